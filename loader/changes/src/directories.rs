//! Which directory of the host lay at which path when a run began.
//!
//! Moving a directory does not change the times of its files. So the scan needs the directory's inode
//! to tell a file that the program saw from one that the host has since moved into its place.

use super::tree::{Time, Tree};
use nix::dir::{Dir, Type};
use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// How many entries of one directory are read.
const MAX_ENTRIES: usize = 1000;

/// Inode numbers by path. Any directory may be missing.
pub type DirectoryInodes = BTreeMap<PathBuf, u64>;

/// Lists the project from the top down, for as long as `may_go_on` says so.
pub fn list(project: &Tree, since: Time, mut may_go_on: impl FnMut() -> bool) -> DirectoryInodes {
    let (mut inodes, mut pending) = (DirectoryInodes::new(), VecDeque::from([PathBuf::new()]));
    while let Some(path) = pending.pop_front().filter(|_| may_go_on()) {
        let tree = project.directory(&path).ok();
        let found = tree.and_then(|tree| subdirectories(&tree, since));
        for (name, inode) in found.unwrap_or_default() {
            pending.push_back(path.join(&name));
            inodes.insert(path.join(name), inode);
        }
    }
    inodes
}

/// Gives `None` if the host has changed the directory since the run began.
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
