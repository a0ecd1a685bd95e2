//! Conflicts in git's index.
//!
//! The index holds what is staged, and a cache of the working files' times. Every `git status`
//! rewrites the cache, in the run and in the user's editor alike. That alone is no conflict.

use std::fs::File;
use std::io;
use std::path::Path;

use ring::digest::{SHA256, digest};
use sandbox_changes::{Change, Conflict, Layer};

use super::scratch::Scratch;
use crate::changes::side::Side;
use crate::tools::Tools;

/// Whose index has all that anyone has staged.
pub enum Winner {
    Host,
    Run,
}

/// Resolves `change`, if it is a conflict in an index and only one side has staged anything.
pub fn resolve(tools: &Tools, side: &Side, layer: &Layer, change: &Change) -> Option<Winner> {
    if change.conflict != Some(Conflict::Changed) || !change.path.ends_with("index") {
        return None;
    }
    let (dir, entry) = super::split(side, &change.path)?;
    let is_of_worktree = entry.starts_with("worktrees") && entry.iter().count() == 3;
    if entry != "index" && !is_of_worktree {
        return None;
    }
    let own_dir = change.path.parent()?;
    let staged = |index: File| staged(tools, side, &dir, own_dir, index).ok();
    let host = staged(side.host.file(&change.path).ok()?)?;
    let base = layer.base_index().filter(|_| own_dir == side.own_git_dir);
    let base = base.and_then(staged);
    // Git's memory grows with the index, and one of a very different size stages something else.
    let is_comparable = change.new?.size / 4 <= change.old?.size + (64 << 10);
    let run = side.upper.file(&change.path).ok().filter(|_| is_comparable);
    let run = run.and_then(staged);
    if run.is_some() && (run.as_ref() == Some(&host) || run == base) {
        return Some(Winner::Host);
    }
    let is_host_unchanged = base == Some(host) || host_has_staged_nothing(tools, side, own_dir);
    is_host_unchanged.then_some(Winner::Run)
}

/// A digest of the paths, modes, objects and flags in `index`, which belongs in `own_dir`.
fn staged(
    tools: &Tools,
    side: &Side,
    dir: &Path,
    own_dir: &Path,
    index: File,
) -> io::Result<Vec<u8>> {
    let mut scratch = Scratch::new(tools, side, dir)?;
    scratch.copy("index", index)?;
    // A split index keeps most of its entries in one of these.
    for name in side.host.directory(own_dir)?.names()? {
        if name.as_encoded_bytes().starts_with(b"sharedindex.") {
            scratch.link(&name, &side.root.join(own_dir).join(&name))?;
        }
    }
    let listing = scratch
        .git(&["ls-files", "--stage", "-v", "-z"])?
        .answer()?;
    Ok(digest(&SHA256, &listing).as_ref().into())
}

/// For a run that has no copy of the index that it began with, such as a killed one. The host's
/// index must equal its `HEAD`, and the run's commits must continue the host's reflog of `HEAD`.
fn host_has_staged_nothing(tools: &Tools, side: &Side, own_dir: &Path) -> bool {
    let reflog = own_dir.join("logs/HEAD");
    let is_continued = |it: &Change| it.path == reflog && it.old.is_some() && it.conflict.is_none();
    let differences = || {
        let git = crate::git::in_directory(tools, &side.root.join(own_dir))?.env("GIT_DIR", ".");
        let options = ["--cached", "--raw", "--ignore-submodules=none"];
        git.args(["diff-index"])
            .args(options)
            .args(["HEAD", "--"])
            .answer()
    };
    side.scan.changes.iter().any(is_continued) && differences().is_ok_and(|it| it.is_empty())
}
