//! Handles on the threads that have called lately. Looking one up in /proc costs more than most calls.
//!
//! A handle is for the thread that it was opened for. It fails if that has ended and another has its id.
//! So an answer also shows that what was read by that id just before was the caller's.

use crate::caller::Caller;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::sys::stat::Mode;
use nix::sys::uio::pread;
use sandbox_sys as sys;
use std::cell::RefCell;
use std::os::fd::{OwnedFd, RawFd};

const SLOTS: usize = 32;

#[derive(Default)]
pub struct Threads {
    links: Handles,
    statuses: Handles,
    pidfds: Handles,
}

impl Threads {
    /// Reads the path of the caller's descriptor `dir`, or of its working directory, and gives its length.
    /// The handle is on the link in /proc itself, which gives whatever the number means now.
    pub fn read_path(&self, caller: &Caller, dir: RawFd, to: &mut [u8]) -> Result<usize> {
        let link = || open_in_proc(caller, &link_name(dir), OFlag::O_PATH | OFlag::O_NOFOLLOW);
        (self.links).with(caller, dir, link, |it| sys::read_link(it, c"", to))
    }

    pub fn umask(&self, caller: &Caller) -> Result<Mode> {
        self.statuses.with(
            caller,
            0,
            || open_in_proc(caller, "status", OFlag::O_RDONLY),
            |status| {
                // The second line has it. The kernel escapes a line break in the name before it.
                let mut text = [0; 64];
                let length = pread(status, &mut text, 0)?;
                let line = text[..length].iter().position(|byte| *byte == b'\n');
                let rest = line.and_then(|at| text[at..length].strip_prefix(b"\nUmask:\t"));
                let digits = rest.and_then(|it| str::from_utf8(it.get(..4)?).ok());
                let mask = digits.and_then(|it| u32::from_str_radix(it, 8).ok());
                mask.map(Mode::from_bits_truncate).ok_or(Errno::EIO)
            },
        )
    }

    /// A copy of the caller's descriptor, if that is open for writing. There is none where the host lets the
    /// broker take none, or for any thread but the first of a process, since that may have descriptors of its own.
    pub fn take_for_writing(&self, caller: &Caller, fd: RawFd) -> Option<OwnedFd> {
        let pidfd = || sys::pidfd_open(caller.thread());
        let file = (self.pidfds).with(caller, 0, pidfd, |it| sys::pidfd_getfd(it, fd));
        file.ok().filter(|it| {
            let mode = fcntl(it, FcntlArg::F_GETFL).map(|flags| flags & libc::O_ACCMODE);
            matches!(mode, Ok(libc::O_WRONLY | libc::O_RDWR))
        })
    }
}

/// The link in a thread's /proc directory for the descriptor `dir`.
pub fn link_name(dir: RawFd) -> String {
    match dir {
        libc::AT_FDCWD => "cwd".into(),
        fd => format!("fd/{fd}"),
    }
}

fn open_in_proc(caller: &Caller, name: &str, flags: OFlag) -> Result<OwnedFd> {
    open(
        caller.proc(name).as_str(),
        flags | OFlag::O_CLOEXEC,
        Mode::empty(),
    )
}

/// One kind of handle, each with the id of its thread and the descriptor that it is about.
#[derive(Default)]
struct Handles(RefCell<[Option<(Key, OwnedFd)>; SLOTS]>);

type Key = (u32, RawFd);

impl Handles {
    fn with<T>(
        &self,
        caller: &Caller,
        fd: RawFd,
        open: impl FnOnce() -> Result<OwnedFd>,
        mut ask: impl FnMut(&OwnedFd) -> Result<T>,
    ) -> Result<T> {
        let key = (caller.call.pid, fd);
        let slot = &mut self.0.borrow_mut()[key.0.wrapping_add_signed(fd << 2) as usize % SLOTS];
        let kept = slot.as_ref().filter(|it| it.0 == key);
        match kept.map(|(_, handle)| ask(handle)) {
            Some(Ok(answer)) => Ok(answer),
            _ => {
                let handle = caller.confirm(open()?)?;
                ask(&slot.insert((key, handle)).1)
            }
        }
    }
}
