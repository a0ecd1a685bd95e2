//! Reading and changing the entries of git's index.

use super::objects::{Entry, entry_for};
use super::repository::{Programs, WorkTree};
use crate::git::Git;
use sandbox_plan::guards::is_git_directory;
use sandbox_plan::guards::questions::Content;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A sparse checkout clears the first on a file that is there, and a checkout clears the second.
pub(super) const MARKS: [&str; 2] = ["skip-worktree", "assume-unchanged"];

pub(super) struct Indexed {
    pub entry: Entry,
    /// Which of [`MARKS`] it has.
    pub marks: [bool; 2],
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
        .args(["ls-files", "-z", "-v", "--stage", "--"])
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
            marks: [tag.eq_ignore_ascii_case("s"), tag == "s" || tag == "h"],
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

/// Git checks a path when it adds one to the index, but not when it writes the file out. So an index
/// with a path that leaves the work tree, or enters `.git`, is made anew. Says whether there was one.
pub(super) fn repair(programs: &Programs, git_dir: &Path) -> io::Result<bool> {
    let index = git_dir.join("index");
    if !is_git_directory(git_dir) || !index.exists() {
        return Ok(false);
    }
    let paths = programs
        .git_in(git_dir)?
        .args(["ls-files", "-z"])
        .answer()?;
    let is_unsound = |path: &[u8]| {
        let mut names = path.split(|byte| *byte == b'/');
        path.starts_with(b"/") || names.any(|it| it == b".." || it.eq_ignore_ascii_case(b".git"))
    };
    if !paths.split(|byte| *byte == 0).any(is_unsound) {
        return Ok(false);
    }
    std::fs::remove_file(index)?;
    // Without an index, nothing is written either.
    let _ = programs
        .git_in(git_dir)?
        .args(["read-tree", "HEAD"])
        .answer();
    Ok(true)
}
