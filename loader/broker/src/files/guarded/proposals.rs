//! Putting a change before the judge, and carrying out the verdict.
//!
//! A change can make other files guarded: a symlink's target, or all of a directory that it turns into
//! a git directory. The program may have written those, so each is first adopted: judged, and replaced
//! by a fresh copy.

use super::{Guarding, fresh};
use nix::Result;
use nix::errno::Errno;
use sandbox_plan::guards::questions::{Choice, Content, Proposal, Question, Verdict};
use sandbox_plan::guards::{Guard, Guards, Lead, Reach, Role, walk};
use std::path::{Path, PathBuf};

/// As many symlinks as the kernel follows.
const MAX_DEPTH: usize = 40;
const MAX_ADOPTED: usize = 10_000;

/// What has become of a change whose call succeeds.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Released,
    HeldQuietly,
}

impl Guarding<'_> {
    /// Makes `path` hold `new`, or removes it, if the judge agrees. A held change is EACCES.
    pub(super) fn propose(
        &self,
        path: &Path,
        guard: Guard,
        new: Option<Content>,
        is_checkout: bool,
    ) -> Result<Outcome> {
        self.survey()?;
        self.has_asked.set(true);
        self.remove_placeholders(|it| it == path);
        if new.is_some() {
            self.adopt_completed(path)?;
        }
        let at = self.locator.entry(path.into())?;
        let is_symlink = at.is(libc::S_IFLNK) || new.as_ref().is_some_and(Content::is_symlink);
        let mut proposal = Proposal {
            path: path.into(),
            // Its surroundings may have changed since the file was opened.
            guard: self.guards.on(path, is_symlink).unwrap_or(guard),
            old: fresh::read(&at)?,
            new,
            is_checkout,
            choice: Choice::ReleaseOrHold,
        };
        let mut verdict = self.ask(Question::Judge(proposal.clone()))?;
        if matches!(&verdict, Verdict::Release(leads) if self.adopt(leads, 0).is_err()) {
            proposal.choice = Choice::Hold;
            verdict = self.ask(Question::Judge(proposal.clone()))?;
        }
        let outcome = match verdict {
            Verdict::Refuse(errno) => return Err(Errno::from_raw(errno)),
            Verdict::Release(_) if proposal.old == proposal.new => return Ok(Outcome::Released),
            Verdict::Release(_) => {
                return self
                    .put(&at, proposal.new.as_ref())
                    .map(|()| Outcome::Released);
            }
            Verdict::Hold => Err(Errno::EACCES),
            Verdict::HoldQuietly => Ok(Outcome::HeldQuietly),
        };
        self.held.borrow_mut().push(proposal.path);
        outcome
    }

    /// Writes a fresh copy of `content` at `path` if the judge would release it there. Nothing is held.
    pub(super) fn release(
        &self,
        path: &Path,
        guard: Guard,
        content: Content,
        depth: usize,
    ) -> Result<()> {
        let proposal = Proposal {
            path: path.into(),
            guard,
            old: None,
            new: Some(content.clone()),
            is_checkout: false,
            choice: Choice::ReleaseOrRefuse,
        };
        let Verdict::Release(leads) = self.ask(Question::Judge(proposal))? else {
            return Err(Errno::EACCES);
        };
        self.adopt(&leads, depth + 1)?;
        self.put(&self.locator.entry(path.into())?, Some(&content))
    }

    /// Adopts the directory that a new entry at `path` would turn into a git directory.
    pub(super) fn adopt_completed(&self, path: &Path) -> Result<()> {
        let Some((dir, by)) = self.guards.completed_by(path) else {
            return Ok(());
        };
        self.survey()?;
        let role =
            |file: &Path, is_symlink| Guards::role_in_git(file.strip_prefix(dir).ok()?, is_symlink);
        for (file, role) in files_below(dir, role)? {
            // A rebase that is planted whole has no honest use.
            let role = if role == Role::Todo {
                Role::Fixed
            } else {
                role
            };
            self.adopt_file(&file, Guard { by, role }, 0)?;
        }
        self.ask_leave(Question::Indexing(dir.into()))?;
        self.follow([Lead::new(&dir.join("HEAD"), ".", Reach::Repository, by)])
    }

    /// Guards what the user's own configuration of git leads to in a new work tree.
    pub(super) fn adopt_work_tree(&self, root: &Path) -> Result<()> {
        let leads: Option<Vec<Lead>> = self.ask(Question::NewWorkTree(root.into()))?;
        self.adopt(&leads.ok_or(Errno::EACCES)?, 0)
    }

    /// Guards what `leads` lead to. A git directory is adopted when it is completed.
    fn adopt(&self, leads: &[Lead], depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Errno::ELOOP);
        }
        for lead in leads {
            let (by, role) = (lead.by, Role::File);
            // The program could later open or make the way.
            let target = lead
                .target()
                .filter(|_| self.guards.can_be_found(&lead.source));
            let target = target.ok_or(Errno::EACCES)?;
            let mut files = target.links.clone();
            if let Reach::Files(rest) = &lead.reach
                && self.rules.is_brokered(&target.path)
            {
                let is_covered = |file: &Path, is_symlink| {
                    rest.covers(&target.path, file, is_symlink).then_some(())
                };
                files.extend(
                    files_below(&target.path, is_covered)?
                        .into_iter()
                        .map(|it| it.0),
                );
            }
            for file in files {
                let is_known = self.guards.on(&file, file.is_symlink()).is_some()
                    || self.guards.is_exception(&file);
                if !is_known && self.rules.is_brokered(&file) {
                    self.adopt_file(&file, Guard { by, role }, depth)?;
                }
            }
        }
        self.follow(leads.iter().cloned())
    }

    fn adopt_file(&self, path: &Path, guard: Guard, depth: usize) -> Result<()> {
        let content = fresh::read(&self.locator.entry(path.into())?)?;
        content.map_or(Ok(()), |it| self.release(path, guard, it, depth))
    }
}

/// The entries at or below `top` that are no directories, and that `pick` has something for.
fn files_below<T>(
    top: &Path,
    pick: impl Fn(&Path, bool) -> Option<T>,
) -> Result<Vec<(PathBuf, T)>> {
    let mut found = Vec::new();
    let walked = walk(top, &mut |path, kind| {
        let kind = kind?;
        let picked = (!kind.is_dir())
            .then(|| pick(path, kind.is_symlink()))
            .flatten();
        found.extend(picked.map(|it| (path.into(), it)));
        (found.len() <= MAX_ADOPTED)
            .then_some(true)
            .ok_or(Errno::EACCES.into())
    });
    walked.map(|()| found).map_err(fresh::errno)
}
