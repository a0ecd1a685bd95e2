//! Keeping git's index true to a checkout that was held.
//!
//! Git believes that it has written the new version. Were the old file to look like an edit, the next
//! `commit -a` would revert the change. So the path is marked skip-worktree for as long as it is held.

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
}

impl Indexed {
    /// Whether the file at `path` is what the index has.
    pub fn is_at(&self, path: &Path) -> bool {
        matches!(Content::at(path), Ok(Some(it)) if entry_for(&it, &self.entry.1) == self.entry)
    }
}

/// The entries without a conflict among `paths`, or all if there is none. Paths are absolute.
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
        let [tag, mode, id, "0"] = str::from_utf8(fields).ok()?.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (entry, is_skipped) = ((u32::from_str_radix(mode, 8).ok()?, id.into()), tag == "S");
        Some((
            tree.root.join(OsStr::from_bytes(&name[1..])),
            Indexed { entry, is_skipped },
        ))
    });
    Ok(entries.collect())
}

fn mark(programs: &Programs, tree: &WorkTree, paths: &[&Path], is_skipped: bool) -> io::Result<()> {
    let option = if is_skipped {
        "--skip-worktree"
    } else {
        "--no-skip-worktree"
    };
    let run = || {
        tree.git(programs)?
            .args(["update-index", option, "--"])
            .args(paths)
            .answer()
    };
    (!paths.is_empty()).then(run).transpose().map(drop)
}

/// Marks those of `paths` that are not as the index has them, and no others. Returns those that it has.
pub(super) fn reconcile(
    programs: &Programs,
    tree: &WorkTree,
    paths: &[&Path],
) -> io::Result<Vec<PathBuf>> {
    let index = list(tree.git(programs)?, tree, paths)?;
    let wrong = index
        .iter()
        .filter(|(path, it)| it.is_skipped == it.is_at(path));
    let (marked, unmarked): (Vec<_>, Vec<_>) = wrong.partition(|(_, it)| it.is_skipped);
    for (entries, is_skipped) in [(marked, false), (unmarked, true)] {
        mark(
            programs,
            tree,
            &Vec::from_iter(entries.iter().map(|it| &**it.0)),
            is_skipped,
        )?;
    }
    Ok(index.into_keys().collect())
}

/// Clears the mark on `path`, if git tracks it. Git also forgets the size and times that it took for
/// those of the new version, and so reads the file again.
pub fn show_to_git(programs: &Programs, path: &Path) -> io::Result<()> {
    let Some(tree) = WorkTree::around(path).next() else {
        return Ok(());
    };
    let Some(Indexed {
        entry: (mode, id), ..
    }) = list(tree.git(programs)?, &tree, &[path])?.remove(path)
    else {
        return Ok(());
    };
    let git = tree
        .git(programs)?
        .args(["update-index", "--cacheinfo", &format!("{mode:o}"), &id]);
    git.args([path.strip_prefix(&tree.root).unwrap_or(path)])
        .answer()
        .map(drop)
}
