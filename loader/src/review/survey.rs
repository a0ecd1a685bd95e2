//! Which directory lay where when a run began.
//!
//! Moving a directory leaves the times of its files alone, so only this tells a file that the program
//! saw from one that the host has moved into its place.

use super::tree::{Time, Tree};
use nix::dir::{Dir, Type};
use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Of one directory.
const MAX_ENTRIES: usize = 1000;

/// Inodes by path. It may lack any directory.
pub type Survey = BTreeMap<PathBuf, u64>;

/// Lists the project from the top down, for as long as `may_go_on` says so.
pub fn take(project: &Tree, since: Time, mut may_go_on: impl FnMut() -> bool) -> Survey {
    let (mut survey, mut pending) = (Survey::new(), VecDeque::from([PathBuf::new()]));
    while let Some(path) = pending.pop_front().filter(|_| may_go_on()) {
        let tree = project.directory(&path).ok();
        let found = tree.and_then(|tree| subdirectories(&tree, since));
        for (name, inode) in found.unwrap_or_default() {
            pending.push_back(path.join(&name));
            survey.insert(path.join(name), inode);
        }
    }
    survey
}

/// There are none to go by if the host has changed the directory already.
fn subdirectories(tree: &Tree, since: Time) -> Option<Vec<(PathBuf, u64)>> {
    let mut dir = Dir::from_fd(tree.0.try_clone().ok()?.into()).ok()?;
    let entries = dir.iter().take(MAX_ENTRIES).flatten();
    let found = entries.filter(|entry| entry.file_type() == Some(Type::Directory));
    let found = found.filter_map(|entry| match entry.file_name().to_bytes() {
        b"." | b".." => None,
        name => Some((OsStr::from_bytes(name).into(), entry.ino())),
    });
    let found = found.collect();
    (!tree.node().ok()?.has_changed_since(since)).then_some(found)
}
