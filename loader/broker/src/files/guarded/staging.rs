//! A guarded file that is opened for writing. The program gets a file in memory instead, which is
//! judged when its last writer has closed it.
//!
//! The descriptor has a reserved number, whose `close` is reported, so that the call can carry the
//! verdict. A copy under another number is noticed later: the kernel gives no lease while one is open.

use super::Guarding;
use super::fresh::errno;
use super::proposals::Outcome;
use crate::caller::{Answer, Caller};
use crate::files::layers::Rights;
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
use std::time::{Duration, Instant};

/// The last numbers below the usual limit.
pub const RESERVED: Range<RawFd> = 1008..1024;
const MAX_STAGED: usize = 128;
const MAX_WRITERS: usize = 4;
/// The name of what a descriptor becomes whose `close` has failed. Its number can be used again.
const SPENT: &str = "closed";

pub struct Staged {
    pub path: PathBuf,
    guard: Guard,
    is_checkout: bool,
    /// What the real file had, if this started as a copy of that.
    base: Option<Content>,
    /// Open for reading.
    memory: OwnedFd,
    inode: (u64, u64),
    writers: Vec<Writer>,
    since: Instant,
}

/// A descriptor with a reserved number.
struct Writer {
    process: Pid,
    number: RawFd,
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

fn memory_file(name: &str) -> Result<OwnedFd> {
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
    fn new(path: &Path, guard: Guard, start: Start) -> Result<Staged> {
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

    fn give(&mut self, caller: &Caller, flags: OFlag) -> Result<Answer> {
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

    fn is_finished(&mut self) -> bool {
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

    fn content(&self) -> Result<Content> {
        let mut file = File::from(self.memory.try_clone().map_err(errno)?);
        file.rewind()
            .and_then(|()| Content::of_file(&file))
            .map_err(errno)
    }
}

impl Guarding<'_> {
    pub(super) fn is_staged(&self, path: &Path) -> bool {
        self.staged.borrow().iter().any(|it| it.path == path)
    }

    /// Answers an open of `path`. All who have it open share one staged file.
    pub(super) fn stage(
        &self,
        caller: &Caller,
        path: &Path,
        guard: Guard,
        flags: OFlag,
        start: impl FnOnce() -> Result<Start>,
    ) -> Result<Answer> {
        let mut all = self.staged.borrow_mut();
        if let Some(staged) = all.iter_mut().find(|it| it.path == path) {
            return staged.give(caller, flags);
        }
        if all.len() >= MAX_STAGED {
            return Err(Errno::ENFILE);
        }
        let mut staged = Staged::new(path, guard, start()?)?;
        staged.give(caller, flags).inspect(|_| all.push(staged))
    }

    /// Follows a rename of staged files or of a directory above them. With no `to`, they are removed.
    pub(super) fn move_staged(&self, from: &Path, to: Option<&Path>) {
        self.staged.borrow_mut().retain_mut(|staged| {
            let Ok(rest) = staged.path.strip_prefix(from) else {
                return true;
            };
            let moved = to.map(|to| to.join(rest).components().collect());
            moved.map(|path| staged.path = path).is_some()
        })
    }

    fn judge_staged(&self, staged: &Staged) -> Result<Outcome> {
        match staged.content()? {
            content if staged.base.as_ref() == Some(&content) => Ok(Outcome::Released),
            content => self.propose(
                &staged.path,
                staged.guard,
                Some(content),
                staged.is_checkout,
            ),
        }
    }

    /// How long the broker may wait for a call before it looks at the staged files again.
    pub fn patience(&self) -> Option<Duration> {
        let youngest = self
            .staged
            .borrow()
            .iter()
            .map(|it| it.since.elapsed())
            .min()?;
        Some((youngest / 8).clamp(Duration::from_millis(2), Duration::from_millis(200)))
    }

    /// Judges the staged files that nobody writes any more, or at the run's end all of them.
    pub fn settle(&self, is_end: bool) {
        let finished = Vec::from_iter(
            self.staged
                .borrow_mut()
                .extract_if(.., |it| is_end || it.is_finished()),
        );
        // No call is left to carry a verdict.
        finished.iter().for_each(|it| _ = self.judge_staged(it));
        self.remove_placeholders(|_| is_end);
    }

    /// The position of the staged file that the caller has been given under the number in its call.
    fn staged_for(&self, caller: &Caller) -> Option<usize> {
        let (all, number) = (self.staged.borrow(), caller.int(0));
        let process = (!all.is_empty()).then(|| caller.process().ok())??;
        all.iter().position(|it| {
            it.writers
                .iter()
                .any(|it| (it.process, it.number) == (process, number))
        })
    }

    /// Serves `close`.
    pub fn close(&self, caller: &Caller) -> Result<Answer> {
        let Some(position) = self.staged_for(caller) else {
            return Ok(Answer::Continue);
        };
        let replace = |name| caller.give(&memory_file(name)?, Some(caller.int(0)), libc::O_CLOEXEC);
        replace("closing")?;
        let Some(staged) = self
            .staged
            .borrow_mut()
            .extract_if(position..=position, Staged::is_finished)
            .next()
        else {
            return Ok(Answer::Continue);
        };
        let outcome = self
            .judge_staged(&staged)
            .inspect_err(|_| _ = replace(SPENT))?;
        if outcome == Outcome::HeldQuietly && staged.is_checkout {
            self.put_placeholder(&staged.path);
        }
        Ok(Answer::Continue)
    }

    /// Serves `fstat`. Git makes that call when it has written a file, and takes the file for changed
    /// unless the answer is about the real one.
    pub fn describe(&self, caller: &Caller, rights: Rights) -> Result<Answer> {
        let Some(position) = self
            .staged_for(caller)
            .filter(|it| self.staged.borrow()[*it].is_checkout)
        else {
            return Ok(Answer::Continue);
        };
        let staged = self.staged.borrow_mut().remove(position);
        if self.judge_staged(&staged).is_err() {
            // `close` then has the error.
            self.staged.borrow_mut().push(staged);
        } else if let Ok(at) = self.locator.entry(staged.path)
            && let Ok(real) = rights.act(move || at.open(OFlag::O_NONBLOCK, Mode::empty()))
        {
            caller.give(&real, Some(caller.int(0)), libc::O_CLOEXEC)?;
        }
        Ok(Answer::Continue)
    }
}
