//! Which entries of the host's /dev/shm the run has made.

use super::location::Location;
use nix::sys::stat::lstat;
use sandbox_plan::SHM;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::PathBuf;

/// How many inodes are remembered before those that have lost their name are forgotten.
const MAX_REMEMBERED: usize = 1 << 14;

/// The entries at the top of /dev/shm that the run has made. Its file system does not reuse an inode number.
#[derive(Default)]
pub struct SharedMemory {
    own: RefCell<BTreeSet<u64>>,
    /// An absent entry that the current call names.
    expected: RefCell<Option<PathBuf>>,
}

impl SharedMemory {
    /// Notes the entry that the call has made, if it `has_succeeded`.
    pub fn finish_call(&self, has_succeeded: bool) {
        let Some(Ok(made)) = (self.expected.take().filter(|_| has_succeeded)).map(|it| lstat(&it))
        else {
            return;
        };
        let mut own = self.own.borrow_mut();
        if own.insert(made.st_ino) && own.len().is_multiple_of(MAX_REMEMBERED) {
            let present = fs::read_dir(SHM).into_iter().flatten().flatten();
            *own = present
                .map(|it| it.ino())
                .filter(|it| own.contains(it))
                .collect();
        }
    }

    /// Whether the current call may make an entry there, which no other program may make first.
    pub fn expects_entry(&self) -> bool {
        self.expected.borrow().is_some()
    }

    /// `top` is the entry of /dev/shm that `location` is, or is in.
    pub fn is_own(&self, location: &Location, top: PathBuf) -> bool {
        let found = if top == location.path {
            location.found
        } else {
            lstat(&top).ok()
        };
        if found.is_none() && top == location.path {
            self.expected.replace(Some(top));
            return true;
        }
        found.is_some_and(|it| self.own.borrow().contains(&it.st_ino))
    }
}
