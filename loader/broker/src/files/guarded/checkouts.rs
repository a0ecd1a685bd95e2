//! Letting git finish a checkout of which a file is held.
//!
//! Git replaces a file by removing it and making a new one, and then records what it has made. A
//! checkout that stops halfway leaves a tree that is neither commit.

use super::fresh;
use super::proposals::Outcome;
use super::state::{Guarding, Removed};
use crate::caller::Caller;
use crate::files::location::Location;
use nix::Result;
use nix::fcntl::readlinkat;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{Pid, symlinkat};
use sandbox_plan::guards::questions::Question;
use sandbox_plan::guards::{Guard, Role};
use sandbox_plan::within;
use sandbox_sys::process_tree;
use std::path::Path;
use std::time::SystemTime;

const MAX_REMOVED: usize = 64;
const MAX_PLACEHOLDERS: usize = 1000;

/// Whether the caller says that it is git, and goes on to write its index. `git apply` has an error to show.
pub fn is_git(caller: &Caller) -> bool {
    if caller.name() != b"git" {
        return false;
    }
    let line = std::fs::read(caller.proc("cmdline")).unwrap_or_default();
    let mut words = line.split(|byte| *byte == 0).skip(1);
    loop {
        match words.next() {
            Some(b"-c" | b"-C" | b"--git-dir" | b"--work-tree") => _ = words.next(),
            Some([b'-', ..]) => {}
            command => return command != Some(b"apply"),
        }
    }
}

impl Guarding<'_> {
    /// Proposes to remove `at`.
    pub(super) fn take_away(
        &self,
        caller: &Caller,
        at: &Location,
        guard: Guard,
        is_checkout: bool,
    ) -> Result<()> {
        let modified = at
            .found
            .map(|it| TimeSpec::new(it.st_mtime, it.st_mtime_nsec));
        let (former, process) = (fresh::read(at)?.zip(modified), caller.process()?);
        let outcome = self.propose(&at.path, guard, None, is_checkout)?;
        if matches!(guard.role, Role::File | Role::Fixed) {
            let (path, former) = (
                at.path.clone(),
                former.filter(|_| outcome == Outcome::Released),
            );
            let mut removed = self.checkouts.removed.borrow_mut();
            removed.retain(|it| it.path != path);
            removed.truncate(MAX_REMOVED - 1);
            removed.push_front(Removed {
                process,
                path,
                guard,
                former,
            });
        }
        Ok(())
    }

    /// Whether the caller has removed `path`, and now makes it anew. The old file is put back first,
    /// so that it stays as it was if the new one is held.
    pub(super) fn is_remade(&self, caller: &Caller, path: &Path) -> bool {
        let mut all = self.checkouts.removed.borrow_mut();
        // A parallel checkout has workers.
        let is_by = |process: Pid| {
            caller.process().is_ok_and(|own| {
                own == process || (process_tree::parent(own) == Some(process) && is_git(caller))
            })
        };
        let found = all
            .iter()
            .position(|it| it.path == path && is_by(it.process));
        let Some(Removed { guard, former, .. }) = found.and_then(|at| all.remove(at)) else {
            return false;
        };
        drop(all);
        let Some((content, modified)) = former else {
            return true;
        };
        let restore = || {
            self.adopt_completed(path)?;
            self.release(path, guard, content, 0)?;
            // Git compares the contents of a file that is as new as its index.
            let now = TimeSpec::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
            let (at, time) = (
                self.locator.entry(path.into())?,
                modified.min(now - TimeSpec::new(2, 0)),
            );
            utimensat(
                &*at.dir,
                &*at.name,
                &time,
                &time,
                UtimensatFlags::NoFollowSymlink,
            )
        };
        path.symlink_metadata().is_err() && restore().is_ok()
    }

    /// Whether `dir` is not empty because of a file that the caller believes to be gone.
    pub(super) fn seems_empty(&self, caller: &Caller, dir: &Path) -> bool {
        let removed = self.checkouts.removed.borrow();
        let mut kept = removed
            .iter()
            .filter(|it| it.former.is_none() && within(&it.path, dir));
        kept.any(|it| caller.process() == Ok(it.process))
    }

    /// Git gives up if it cannot `lstat` what it has just made.
    pub(super) fn put_placeholder(&self, path: &Path) {
        let mut placeholders = self.checkouts.placeholders.borrow_mut();
        if placeholders.len() < MAX_PLACEHOLDERS
            && self.guards.git_directories(path).is_empty()
            && let Ok(at) = self.locator.entry(path.into())
            && symlinkat(&*at.name, &*at.dir, &*at.name).is_ok()
        {
            placeholders.push(at.path);
        }
    }

    pub(super) fn remove_placeholders(&self, is_meant: impl Fn(&Path) -> bool) {
        for path in self
            .checkouts
            .placeholders
            .borrow_mut()
            .extract_if(.., |it| is_meant(it))
        {
            let is_placeholder =
                |at: &Location| readlinkat(&*at.dir, &*at.name).is_ok_and(|it| it == at.name);
            // One that stays leads nowhere.
            let _ = self
                .locator
                .entry(path)
                .ok()
                .filter(is_placeholder)
                .map(|at| fresh::remove(&at));
        }
    }

    /// Lets the judge mark the held paths, if the file that has just been renamed to `path` is an index.
    pub(super) fn note_index(&self, caller: &Caller, path: &Path) -> Result<()> {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        if (name != b"index" && !name.starts_with(b"index.stash."))
            || self.guards.git_directories(path).is_empty()
        {
            return Ok(());
        }
        self.remove_placeholders(|_| true);
        let (index, work_tree) = (path.into(), caller.link("cwd")?);
        self.ask(Question::Index { index, work_tree })
    }
}
