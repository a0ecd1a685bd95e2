//! What the file broker knows of the run's guarded files, and how it asks the judge.

use super::fresh;
use super::staged::Staged;
use crate::files::location::{Location, Locator};
use crate::files::recording::Recording;
use nix::Result;
use nix::errno::Errno;
use nix::sys::stat::FileStat;
use nix::sys::time::TimeSpec;
use nix::unistd::Pid;
use sandbox_plan::FileRules;
use sandbox_plan::guards::questions::{Content, Question};
use sandbox_plan::guards::{Guard, Guards, Lead, is_git_directory};
use sandbox_sys::stream::Stream;
use serde::de::DeserializeOwned;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::{Path, PathBuf};

/// How many git directories are remembered. The judge is told of the others again and again.
const MAX_ENTERED: usize = 10_000;

/// What the file broker knows of the run's guarded files.
pub struct Guarding<'a> {
    pub(super) rules: &'a FileRules,
    pub(super) guards: &'a Guards,
    pub(super) locator: Locator,
    judge: Stream,
    recording: Recording,
    survey: OnceCell<Result<()>>,
    entered: RefCell<BTreeSet<PathBuf>>,
    pub(super) staged: RefCell<Vec<Staged>>,
    pub(super) checkouts: Checkouts,
    /// Whether the judge may have noted a path, which a rename would change.
    pub(super) has_asked: Cell<bool>,
    /// The last file whose `close` has failed, and the process that had written it.
    pub(super) refused: Cell<Option<(Pid, PathBuf)>>,
    /// The paths whose changes were held since `take_held`.
    pub(super) held: RefCell<Vec<PathBuf>>,
}

#[derive(Default)]
pub struct Checkouts {
    /// The newest first.
    pub removed: RefCell<VecDeque<Removed>>,
    /// Symlinks to themselves. Each stands for a held new file until git has written its index.
    pub placeholders: RefCell<Vec<PathBuf>>,
}

/// A guarded file that a process has been told is gone.
pub struct Removed {
    pub process: Pid,
    pub path: PathBuf,
    pub guard: Guard,
    /// With its time of modification. There is none if the file is still there.
    pub former: Option<(Content, TimeSpec)>,
}

impl<'a> Guarding<'a> {
    pub fn new(
        rules: &'a FileRules,
        locator: Locator,
        judge: Stream,
        recording: Recording,
    ) -> Self {
        Guarding {
            rules,
            guards: &rules.guards,
            locator,
            judge,
            recording,
            survey: OnceCell::new(),
            entered: RefCell::default(),
            staged: RefCell::default(),
            checkouts: Checkouts::default(),
            has_asked: Cell::default(),
            refused: Cell::default(),
            held: RefCell::default(),
        }
    }

    pub fn descriptor(&self) -> RawFd {
        self.judge.as_fd().as_raw_fd()
    }

    /// Makes `at` hold a fresh copy of `content`, or removes it.
    pub(super) fn put(&self, at: &Location, content: Option<&Content>) -> Result<()> {
        self.recording
            .before(at, sandbox_changes::undo::Touch::Remove)?;
        let done = content.map_or_else(|| fresh::remove(at), |it| fresh::replace(at, it));
        self.recording.finish_call();
        done
    }

    pub fn take_held(&self) -> Vec<PathBuf> {
        self.held.take()
    }

    /// Without the judge, nothing changes.
    pub(super) fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T> {
        let answer = self
            .judge
            .send(&question)
            .and_then(|()| self.judge.receive());
        answer.ok().flatten().ok_or(Errno::EACCES)
    }

    pub(super) fn ask_leave(&self, question: Question) -> Result<()> {
        self.has_asked.set(true);
        self.ask::<bool>(question)?
            .then_some(())
            .ok_or(Errno::EACCES)
    }

    pub(super) fn follow(&self, leads: impl IntoIterator<Item = Lead>) -> Result<()> {
        self.guards.follow(leads).then_some(()).ok_or(Errno::EDQUOT)
    }

    /// Learns what the user's guarded files lead to, before the run has changed any of that.
    pub(super) fn survey(&self) -> Result<()> {
        let survey = || self.follow(self.ask::<Vec<Lead>>(Question::Survey)?);
        *self.survey.get_or_init(survey)
    }

    /// Lets the judge see things as they are before a change at `path`.
    pub(super) fn enter(&self, path: &Path) -> Result<()> {
        let (name, dir) = (sandbox_plan::last_name(path), || path.with_file_name(""));
        let is_in_git = || !self.guards.git_directories(path).is_empty();
        // `git status` rewrites the index, and must not wait for a search of the project.
        match name {
            b"index.lock" if is_in_git() => return Ok(()),
            _ if (name.eq_ignore_ascii_case(b"index") || name.starts_with(b"sharedindex."))
                && (is_in_git() || is_git_directory(&dir())) =>
            {
                return self.ask_leave(Question::Indexing(dir()));
            }
            b"COMMIT_EDITMSG" if is_in_git() => self.ask_leave(Question::Committing(dir()))?,
            _ => {}
        }
        self.survey()?;
        for (dir, _) in self.guards.git_directories(path) {
            let mut entered = self.entered.borrow_mut();
            if !entered.contains(dir) {
                self.ask::<()>(Question::Entering(dir.into()))?;
                if entered.len() < MAX_ENTERED {
                    entered.insert(dir.into());
                }
            }
        }
        Ok(())
    }

    /// The guard on `at`, which is about to be changed, or made. With `is_symlink` it becomes one.
    pub(super) fn guard_on(&self, at: &Location, is_symlink: bool) -> Result<Option<Guard>> {
        if fresh::is_draft(&at.path) {
            return Err(Errno::EACCES);
        }
        self.enter(&at.path)?;
        // The host may have made one of these since the survey.
        for link in &at.links {
            if let Ok(target) = link.read_link() {
                self.follow(self.guards.leads_of_symlink(link, &target))?;
            }
        }
        self.adopt_completed(&at.path)?;
        Ok(self.guards.on(&at.path, is_symlink || at.is(libc::S_IFLNK)))
    }

    /// Whether `at` is a second name of a guarded file.
    pub(super) fn is_linked(&self, at: &Location) -> bool {
        at.is(libc::S_IFREG) && self.has_guarded_name(at.found.as_ref())
    }

    fn has_guarded_name(&self, file: Option<&FileStat>) -> bool {
        let linked = file.filter(|it| it.st_nlink > 1);
        linked.is_some_and(|it| self.guards.on_link((it.st_dev, it.st_ino)).is_some())
    }

    /// Whether the regular or absent file at `path` is of no concern to the guards. The path may yet have a symlink.
    pub fn has_no_say(&self, path: &Path, found: Option<&FileStat>) -> bool {
        self.enter(path).is_ok()
            && !fresh::is_draft(path)
            && self.guards.on(path, false).is_none()
            && self.guards.completed_by(path).is_none()
            && !self.has_guarded_name(found)
    }
}
