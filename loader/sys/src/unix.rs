//! The calls that both systems have, and that `nix` does not offer safely.

use libc::c_int;
use nix::Result;
use nix::sys::signal::{SigHandler, Signal};
use std::os::fd::{BorrowedFd, RawFd};
use std::{mem, ptr};

/// Ends a forked child without running its parent's clean-up.
pub fn exit(status: u8) -> ! {
    // SAFETY: it takes no pointer, and does not return.
    unsafe { libc::_exit(status.into()) }
}

/// Raises `signal`, which is blocked, with its default action: this process stops or ends.
pub fn reraise_signal(signal: c_int) {
    // SAFETY: the set outlives the calls, and the default action runs no code of ours.
    unsafe {
        let mut only: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&mut only, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &only, ptr::null_mut());
    }
}

/// Sets whether SIGCHLD is ignored, and says whether it was.
pub fn ignore_children(ignore: bool) -> Result<bool> {
    let handler = if ignore {
        SigHandler::SigIgn
    } else {
        SigHandler::SigDfl
    };
    // SAFETY: neither setting runs code, and the loader installs no handler that could be returned.
    let before = unsafe { nix::sys::signal::signal(Signal::SIGCHLD, handler) }?;
    Ok(matches!(before, SigHandler::SigIgn))
}

/// A descriptor that this process inherited, if it is open.
pub fn inherited(fd: RawFd) -> Option<BorrowedFd<'static>> {
    // SAFETY: F_GETFD takes no pointer. Only `close_range` closes an inherited descriptor, and no
    // caller holds one across that.
    unsafe { (libc::fcntl(fd, libc::F_GETFD) >= 0).then(|| BorrowedFd::borrow_raw(fd)) }
}
