//! Read leases: while one is held, a writer's `open` waits.

use libc::c_int;
use nix::errno::Errno;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// The kernel gives one to the file's owner, if nobody has the file open or mapped for writing.
pub fn take(file: &File) -> io::Result<()> {
    fcntl(file, libc::F_SETLEASE, libc::F_RDLCK)?;
    // Otherwise a writer's arrival sends SIGIO.
    fcntl(file, libc::F_SETOWN, 0).map(drop)
}

/// Whether no writer has asked for the file since the lease was taken.
pub fn is_intact(file: &File) -> bool {
    fcntl(file, libc::F_GETLEASE, 0).is_ok_and(|kind| kind == libc::F_RDLCK)
}

fn fcntl(file: &File, command: c_int, number: c_int) -> io::Result<c_int> {
    // SAFETY: the descriptor is open, and none of the three commands takes a pointer.
    Ok(Errno::result(unsafe {
        libc::fcntl(file.as_raw_fd(), command, number)
    })?)
}
