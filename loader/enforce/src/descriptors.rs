//! The descriptors that the loader inherits.

use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::platform::open_exact;
use sandbox_sys as sys;
use sandbox_sys::close_range;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, IntoRawFd, RawFd};

/// An inherited descriptor that waits, although its owner may have set `O_NONBLOCK`.
pub struct Blocking(pub File);

impl Blocking {
    fn retry(
        &self,
        event: PollFlags,
        mut call: impl FnMut(&File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match call(&self.0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    poll(&mut [PollFd::new(self.0.as_fd(), event)], PollTimeout::NONE)?
                }
                done => return done,
            };
        }
    }
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(PollFlags::POLLIN, |mut file| file.read(buffer))
    }
}

impl Write for &Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::POLLOUT, |mut file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The descriptors that the program gets: the standard ones that are open, and `keep`.
pub fn inherited(keep: &[RawFd]) -> Result<Vec<RawFd>> {
    if let Some(fd) = keep.iter().find(|fd| sys::inherited(**fd).is_none()) {
        return Err(Error::refused(format_args!(
            "--keep-fd {fd}: that descriptor is not open"
        )));
    }
    hold_standard_streams()?;
    let survives_exec =
        |fd: &RawFd| sys::inherited(*fd).is_some_and(|fd| fcntl(fd, FcntlArg::F_GETFD) == Ok(0));
    let mut inherited: Vec<_> = (0..3)
        .filter(survives_exec)
        .chain(keep.iter().copied())
        .collect();
    inherited.sort_unstable();
    inherited.dedup();
    Ok(inherited)
}

/// The descriptor that `path` names.
pub fn named(path: &str) -> Option<RawFd> {
    let number = (path.strip_prefix("/dev/fd/")).or(path.strip_prefix("/proc/self/fd/"));
    number?.parse().ok()
}

/// The inherited pipe that the end of `argument` names, as a shell's `<(…)` does.
pub fn named_pipe(argument: &OsStr) -> Option<RawFd> {
    let text = argument.to_str()?;
    let fd = text
        .rmatch_indices('/')
        .take(4)
        .find_map(|(at, _)| named(&text[at..]))?;
    let found = nix::sys::stat::fstat(sys::inherited(fd)?).ok()?;
    (found.st_mode & libc::S_IFMT == libc::S_IFIFO).then_some(fd)
}

pub fn is_for_writing(fd: std::os::fd::BorrowedFd) -> bool {
    fcntl(fd, FcntlArg::F_GETFL).is_ok_and(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY)
}

/// Until exec, keeps the loader's own files from being taken for a standard stream that is closed.
pub fn hold_standard_streams() -> Result<()> {
    for _ in (0..3).filter(|fd| sys::inherited(*fd).is_none()) {
        let _held = open_exact("/").step("open /")?.into_raw_fd();
    }
    Ok(())
}

/// Closes every descriptor above the standard ones, except `keep`.
pub fn close_all_but(mut keep: Vec<RawFd>) -> Result<()> {
    keep.sort_unstable();
    let mut first = 3;
    for kept in keep.into_iter().map(RawFd::cast_unsigned).chain([u32::MAX]) {
        if kept > first {
            close_range(first, kept - 1).step("close inherited descriptors")?;
        }
        first = first.max(kept.saturating_add(1));
    }
    Ok(())
}

/// Lets go of the program's descriptors, so that a pipe's other end sees the program close it.
pub fn release(fds: impl IntoIterator<Item = RawFd>) -> Result<()> {
    let nothing = open_exact("/").step("open /")?;
    for fd in fds {
        match fd {
            0 => nix::unistd::dup2_stdin(&nothing),
            1 => nix::unistd::dup2_stdout(&nothing),
            2 => nix::unistd::dup2_stderr(&nothing),
            _ => close_range(fd.cast_unsigned(), fd.cast_unsigned()),
        }
        .step("release a descriptor")?;
    }
    Ok(())
}
