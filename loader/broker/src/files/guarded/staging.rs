//! Serving the calls on [staged files](super::staged), and judging those when they are finished.

use super::proposals::Outcome;
use super::staged::{SPENT, Staged, Start, memory_file};
use super::state::Guarding;
use crate::caller::{Answer, Caller};
use crate::files::layers::Rights;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use sandbox_plan::guards::Guard;
use std::path::Path;
use std::time::Duration;

const MAX_STAGED: usize = 128;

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
        let outcome = self.judge_staged(&staged).inspect_err(|_| {
            self.refused
                .set(caller.process().ok().zip(Some(staged.path.clone())));
            _ = replace(SPENT)
        })?;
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
