//! Disk space that a run keeps for itself, so that it can end and be resumed after the program has
//! filled the disk.

use super::tree::{Tree, is_disk_full};
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::fstatvfs;
use std::io;

const DIRECTORY: &str = "reserve";
/// Enough for the ledger of several thousand files.
const LARGEST_MARGIN: u64 = 1 << 20;
/// A disk can also run out of inodes. A record's draft and overlayfs's mount each need a few.
const INODES: usize = 8;

/// How much to keep beyond the size of the run's records.
pub fn margin(slot: &Tree) -> u64 {
    let capacity = fstatvfs(&slot.0).map(|disk| disk.blocks().saturating_mul(disk.fragment_size()));
    LARGEST_MARGIN.min(capacity.unwrap_or(u64::MAX) / 16)
}

pub fn release(slot: &Tree) -> io::Result<()> {
    match slot.look(DIRECTORY.as_ref())? {
        Some(_) => slot.directory(DIRECTORY)?.empty(),
        None => Ok(()),
    }
}

/// Makes the reserve `size` bytes large. On a full disk it takes what there is, and fails.
pub fn take(slot: &Tree, size: u64) -> io::Result<()> {
    let dir = slot.create_directory(DIRECTORY)?;
    let file = dir.create_file("space")?;
    // Going past this limit would raise SIGXFSZ.
    let size = size.min(getrlimit(Resource::RLIMIT_FSIZE)?.0);
    let (mut taken, mut step, mut outcome) = (0, size, Ok(()));
    while taken < size && step > 0 {
        let (offset, length) = (taken.cast_signed(), step.min(size - taken).cast_signed());
        match fallocate(&file, FallocateFlags::empty(), offset, length).map_err(io::Error::from) {
            Ok(()) => taken += step,
            Err(error) if is_disk_full(&error) => (step, outcome) = (step / 2, Err(error)),
            // This file system cannot set space aside.
            Err(_) => break,
        }
    }
    (1..INODES).try_for_each(|number| dir.create_file(&number.to_string()).map(drop))?;
    outcome
}
