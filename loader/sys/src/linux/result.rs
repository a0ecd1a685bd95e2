//! The results of raw system calls.

use libc::c_long;
use nix::Result;
use nix::errno::Errno;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

pub fn done(result: c_long) -> Result<()> {
    Errno::result(result).map(drop)
}

/// # Safety
/// `result` is that of a call that returns a new descriptor.
pub unsafe fn new_fd(result: c_long) -> Result<OwnedFd> {
    // SAFETY: nothing else owns a descriptor that the kernel has just made.
    Errno::result(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}
