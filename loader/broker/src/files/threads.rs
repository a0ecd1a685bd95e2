//! Handles on the threads that have called lately. Looking one up in /proc costs more than most calls.
//!
//! A handle is for the thread that it was opened for. It fails if that has ended and another has its id.

use crate::caller::Caller;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use nix::sys::uio::pread;
use sandbox_sys as sys;
use std::cell::RefCell;
use std::os::fd::{OwnedFd, RawFd};
use std::path::PathBuf;

const SLOTS: usize = 32;

#[derive(Default)]
pub struct Threads {
    directories: Handles,
    statuses: Handles,
    pidfds: Handles,
}

impl Threads {
    /// Where a link in the caller's /proc directory leads.
    pub fn link(&self, caller: &Caller, name: &str) -> Result<PathBuf> {
        let directory = || open_in_proc(caller, "", OFlag::O_PATH);
        (self.directories).with(caller, directory, |dir| sys::read_link(dir, name))
    }

    pub fn umask(&self, caller: &Caller) -> Result<Mode> {
        self.statuses.with(
            caller,
            || open_in_proc(caller, "status", OFlag::O_RDONLY),
            |status| {
                // The second line has it. The kernel escapes a line break in the name before it.
                let mut text = [0; 256];
                let length = pread(status, &mut text, 0)?;
                let line = text[..length].split(|byte| *byte == b'\n').nth(1);
                let digits = line.and_then(|it| str::from_utf8(it.strip_prefix(b"Umask:\t")?).ok());
                let mask = digits.and_then(|it| u32::from_str_radix(it, 8).ok());
                mask.map(Mode::from_bits_truncate).ok_or(Errno::EIO)
            },
        )
    }

    /// A copy of the caller's descriptor. It fails where the host lets the broker take none, and for
    /// any thread but the first of a process, since that may have descriptors of its own.
    pub fn take(&self, caller: &Caller, fd: RawFd) -> Result<OwnedFd> {
        self.pidfds.with(
            caller,
            || sys::pidfd_open(caller.thread()),
            |pidfd| sys::pidfd_getfd(pidfd, fd),
        )
    }
}

fn open_in_proc(caller: &Caller, name: &str, flags: OFlag) -> Result<OwnedFd> {
    open(
        caller.proc(name).as_str(),
        flags | OFlag::O_CLOEXEC,
        Mode::empty(),
    )
}

/// One kind of handle, each with the id of its thread.
#[derive(Default)]
struct Handles(RefCell<[Option<(u32, OwnedFd)>; SLOTS]>);

impl Handles {
    fn with<T>(
        &self,
        caller: &Caller,
        open: impl FnOnce() -> Result<OwnedFd>,
        ask: impl Fn(&OwnedFd) -> Result<T>,
    ) -> Result<T> {
        let thread = caller.call.pid;
        let slot = &mut self.0.borrow_mut()[thread as usize % SLOTS];
        let kept = slot.as_ref().filter(|(id, _)| *id == thread);
        match kept.map(|(_, handle)| ask(handle)) {
            Some(Ok(answer)) => Ok(answer),
            _ => ask(&slot.insert((thread, open()?)).1),
        }
    }
}
