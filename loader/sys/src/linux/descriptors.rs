//! Descriptors, and what they lead to.

use super::result::{done, new_fd};
use libc::{c_int, c_uint, syscall};
use nix::errno::Errno;
use nix::unistd::Pid;
use nix::{NixPath, Result};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

/// Closes descriptors that no Rust value of this process will use again.
pub fn close_range(first: c_uint, last: c_uint) -> Result<()> {
    // SAFETY: it takes no pointer, and callers leave out every descriptor that has an owner.
    done(unsafe { syscall(libc::SYS_close_range, first, last, 0) })
}

/// Takes over a descriptor that `recvmsg` or `fcntl` has just made.
pub(super) fn received(fd: RawFd) -> OwnedFd {
    // SAFETY: the channel, which is the only caller, passes each such descriptor once.
    unsafe { OwnedFd::from_raw_fd(fd) }
}

/// Makes an inherited descriptor stand for `with`.
pub fn replace(inherited: BorrowedFd, with: &OwnedFd) -> Result<()> {
    // SAFETY: it takes no pointer, and the descriptor stays open.
    done(unsafe { libc::dup2(with.as_raw_fd(), inherited.as_raw_fd()) }.into())
}

/// Turns on or off that the kernel sends this process SIGCONT when `socket` becomes readable.
pub fn continue_on_input(socket: BorrowedFd, is_on: bool) -> Result<()> {
    const F_SETSIG: c_int = 10;
    let (pid, flags) = (
        std::process::id() as c_int,
        if is_on { libc::O_ASYNC } else { 0 },
    );
    [
        (libc::F_SETOWN, pid),
        (F_SETSIG, libc::SIGCONT),
        (libc::F_SETFL, flags),
    ]
    .into_iter()
    // SAFETY: each of these takes a number.
    .try_for_each(|(what, to)| done(unsafe { libc::fcntl(socket.as_raw_fd(), what, to) }.into()))
}

pub fn pidfd_open(pid: Pid) -> Result<OwnedFd> {
    // SAFETY: it takes no pointer, and returns a new descriptor.
    unsafe { new_fd(syscall(libc::SYS_pidfd_open, pid.as_raw(), 0)) }
}

#[inline]
pub fn pidfd_getfd(process: &OwnedFd, fd: RawFd) -> Result<OwnedFd> {
    // SAFETY: it takes no pointer, and returns a new descriptor.
    unsafe { new_fd(syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0)) }
}

/// The value of an extended attribute.
pub fn attribute(file: &impl AsRawFd, name: &str) -> Result<Vec<u8>> {
    let read = |capacity: usize| {
        let mut value = vec![0u8; capacity];
        // SAFETY: the name is a C string, and `value` has the size that is given.
        let length = Errno::result(name.with_nix_path(|name| unsafe {
            libc::fgetxattr(
                file.as_raw_fd(),
                name.as_ptr(),
                value.as_mut_ptr().cast(),
                value.len(),
            )
        })?)?;
        value.truncate(length.cast_unsigned());
        Ok(value)
    };
    // Nearly every value is short, and the kernel keeps none of over 64 KiB.
    match read(256) {
        Err(Errno::ERANGE) => read(64 << 10),
        value => value,
    }
}

pub fn has_file_capabilities(file: &impl AsRawFd) -> Result<bool> {
    match attribute(file, "security.capability") {
        Err(Errno::ENODATA | Errno::EOPNOTSUPP) => Ok(false),
        value => value.map(|_| true),
    }
}

/// Sets an extended attribute. `None` removes it.
pub fn set_attribute(file: &impl AsRawFd, name: &str, value: Option<&[u8]>) -> Result<()> {
    let fd = file.as_raw_fd();
    // SAFETY: the name is a C string, and `value` has the size that is given.
    let status = name.with_nix_path(|name| unsafe {
        match value {
            Some(it) => libc::fsetxattr(fd, name.as_ptr(), it.as_ptr().cast(), it.len(), 0),
            None => libc::fremovexattr(fd, name.as_ptr()),
        }
    })?;
    Errno::result(status).map(drop)
}

/// As `readlinkat` of nix, but into the caller's `buffer`: the broker does this for most calls. Returns the length.
#[inline]
pub fn read_link(dir: &OwnedFd, name: &std::ffi::CStr, buffer: &mut [u8]) -> Result<usize> {
    let (start, room) = (buffer.as_mut_ptr().cast(), buffer.len());
    // SAFETY: the name is a C string, and the kernel writes at most `room` bytes.
    let length = unsafe { libc::readlinkat(dir.as_raw_fd(), name.as_ptr(), start, room) };
    let length = Errno::result(length)?.cast_unsigned();
    (length < room).then_some(length).ok_or(Errno::ENAMETOOLONG)
}
