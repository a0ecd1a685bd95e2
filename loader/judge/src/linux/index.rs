//! Reading and changing the entries of git's index.

use super::objects::{Entry, entry_for};
use super::repository::{Programs, WorkTree};
use crate::git::Git;
use sandbox_plan::guards::questions::Content;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(super) struct Indexed {
    pub entry: Entry,
    pub is_skipped: bool,
    pub is_unmerged: bool,
}

impl Indexed {
    /// Git may keep a file without its carriage returns.
    pub fn is(&self, content: &Content) -> bool {
        let lines = content.bytes.split_inclusive(|byte| *byte == b'\n');
        let plain =
            lines.flat_map(|it| it.strip_suffix(b"\r\n").map_or([it, b""], |it| [it, b"\n"]));
        let plain = Content {
            bytes: plain.flatten().copied().collect(),
            mode: content.mode,
        };
        [content, &plain]
            .iter()
            .any(|it| entry_for(it, &self.entry.1) == self.entry)
    }

    /// Whether the file at `path` is what the index has.
    pub fn is_at(&self, path: &Path) -> bool {
        matches!(Content::at(path), Ok(Some(it)) if self.is(&it))
    }
}

/// The entries for `paths`, or all if there is none. Paths are absolute.
pub(super) fn list(
    git: Git,
    tree: &WorkTree,
    paths: &[&Path],
) -> io::Result<BTreeMap<PathBuf, Indexed>> {
    let answer = git
        .args(["ls-files", "-z", "-t", "--stage", "--"])
        .args(paths)
        .answer()?;
    let entries = answer.split(|byte| *byte == 0).filter_map(|record| {
        let (fields, name) = record.split_at(record.iter().position(|byte| *byte == b'\t')?);
        let [tag, mode, id, stage] =
            str::from_utf8(fields).ok()?.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let entry = (u32::from_str_radix(mode, 8).ok()?, id.into());
        let indexed = Indexed {
            entry,
            is_skipped: tag == "S",
            is_unmerged: stage != "0",
        };
        Some((tree.root.join(OsStr::from_bytes(&name[1..])), indexed))
    });
    Ok(entries.collect())
}

impl WorkTree {
    /// Runs `git update-index` with `options`, if there are any `paths`.
    pub(super) fn update_index(
        &self,
        programs: &Programs,
        options: &[&str],
        paths: &[&Path],
    ) -> io::Result<()> {
        // None of these can be taken for an option.
        let paths = Vec::from_iter(
            paths
                .iter()
                .map(|it| Path::new(".").join(it.strip_prefix(&self.root).unwrap_or(it))),
        );
        let run = || {
            self.git(programs)?
                .args(["update-index"])
                .args(options)
                .args(&paths)
                .answer()
        };
        (!paths.is_empty()).then(run).transpose().map(drop)
    }

    /// The new entry has no mark, and no size or times, so git reads the file again.
    pub(super) fn set_entry(
        &self,
        programs: &Programs,
        path: &Path,
        (mode, id): &Entry,
    ) -> io::Result<()> {
        let git =
            self.git(programs)?
                .args(["update-index", "--cacheinfo", &format!("{mode:o}"), id]);
        git.args([path.strip_prefix(&self.root).unwrap_or(path)])
            .answer()
            .map(drop)
    }
}

/// Ends git's belief that `path` is as the index has it. It has taken the old file's size and times for
/// those of the new one.
pub fn show_to_git(programs: &Programs, path: &Path) -> io::Result<()> {
    let Some(tree) = WorkTree::around(path).next() else {
        return Ok(());
    };
    let found = list(tree.git(programs)?, &tree, &[path])?.remove(path);
    found
        .filter(|it| !it.is_unmerged)
        .map_or(Ok(()), |it| tree.set_entry(programs, path, &it.entry))
}
