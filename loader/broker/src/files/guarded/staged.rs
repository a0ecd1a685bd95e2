//! A guarded file that is opened for writing. The program gets a file in memory instead, which is
//! judged when its last writer has closed it.
//!
//! The descriptor has a reserved number, whose `close` is reported, so that the call can carry the
//! verdict. A copy under another number is noticed later: the kernel gives no lease while one is open.

use super::fresh::errno;
use crate::caller::{Answer, Caller};
use crate::files::location::own_path;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::stat::{FileStat, Mode, fchmod, fstat, stat};
use nix::unistd::Pid;
use sandbox_plan::guards::Guard;
use sandbox_plan::guards::questions::Content;
use sandbox_sys::lease;
use std::fs::File;
use std::io::{Seek, Write};
use std::ops::Range;
use std::os::fd::{OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::time::Instant;

/// The last numbers below the usual limit.
pub const RESERVED: Range<RawFd> = 1008..1024;
const MAX_WRITERS: usize = 4;
/// The name of what a descriptor becomes whose `close` has failed. Its number can be used again.
pub const SPENT: &str = "closed";

pub struct Staged {
    pub path: PathBuf,
    pub guard: Guard,
    pub is_checkout: bool,
    /// What the real file had, if this started as a copy of that.
    pub base: Option<Content>,
    /// Open for reading.
    memory: OwnedFd,
    inode: (u64, u64),
    pub writers: Vec<Writer>,
    pub since: Instant,
}

/// A descriptor with a reserved number.
pub struct Writer {
    pub process: Pid,
    pub number: RawFd,
    /// If this is the last copy to be closed, the kernel lets go of the file at once.
    _copy: OwnedFd,
}

/// What a staged file starts with.
pub struct Start {
    pub content: Content,
    pub is_copy: bool,
    pub is_checkout: bool,
}

fn identity(found: FileStat) -> (u64, u64) {
    (found.st_dev, found.st_ino)
}

pub fn memory_file(name: &str) -> Result<OwnedFd> {
    memfd_create(name, MFdFlags::MFD_CLOEXEC)
}

fn reopen(file: &OwnedFd, flags: OFlag) -> Result<OwnedFd> {
    open(&own_path(file), flags | OFlag::O_CLOEXEC, Mode::empty())
}

/// A process that has got near the reserved numbers may take one at any moment, so it gets none.
fn free_number(caller: &Caller) -> Option<RawFd> {
    let link = |number| caller.link(&format!("fd/{number}"));
    let spent = PathBuf::from(format!("/memfd:{SPENT} (deleted)"));
    let is_free = |number: &RawFd| {
        link(*number).map_or_else(|errno| errno == Errno::ENOENT, |it| it == spent)
    };
    is_free(&(RESERVED.start - 1)).then(|| RESERVED.clone().find(is_free))?
}

impl Staged {
    pub fn new(path: &Path, guard: Guard, start: Start) -> Result<Staged> {
        let mut file = File::from(memory_file("staged")?);
        file.write_all(&start.content.bytes).map_err(errno)?;
        let memory = reopen(&file.into(), OFlag::O_RDONLY)?;
        fchmod(&memory, Mode::from_bits_truncate(start.content.mode))?;
        Ok(Staged {
            path: path.into(),
            guard,
            is_checkout: start.is_checkout,
            base: start.is_copy.then_some(start.content),
            inode: identity(fstat(&memory)?),
            memory,
            writers: Vec::new(),
            since: Instant::now(),
        })
    }

    pub fn give(&mut self, caller: &Caller, flags: OFlag) -> Result<Answer> {
        // A file can be made with a mode that would not let it be opened.
        let mode = Mode::from_bits_truncate(fstat(&self.memory)?.st_mode);
        fchmod(&self.memory, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let file = reopen(
            &self.memory,
            flags & (OFlag::O_ACCMODE | OFlag::O_APPEND | OFlag::O_TRUNC),
        );
        let (file, process) = (fchmod(&self.memory, mode).and(file)?, caller.process()?);
        let number = free_number(caller).filter(|_| self.writers.len() < MAX_WRITERS);
        // The caller's limit may be lower than the number.
        let Some(Ok(number)) = number.map(|it| caller.give(&file, Some(it), flags.bits())) else {
            return caller.give(&file, None, flags.bits()).map(Answer::Value);
        };
        self.writers.push(Writer {
            process,
            number,
            _copy: file,
        });
        Ok(Answer::Value(number))
    }

    pub fn is_finished(&mut self) -> bool {
        let is_open = |it: &Writer| {
            stat(&*format!("/proc/{}/fd/{}", it.process, it.number)).map(identity) == Ok(self.inode)
        };
        self.writers.retain(is_open);
        self.writers.is_empty()
            && self
                .memory
                .try_clone()
                .is_ok_and(|it| lease::take(&it.into()).is_ok())
    }

    pub fn content(&self) -> Result<Content> {
        let mut file = File::from(self.memory.try_clone().map_err(errno)?);
        file.rewind()
            .and_then(|()| Content::of_file(&file))
            .map_err(errno)
    }
}
