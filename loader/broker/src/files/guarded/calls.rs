//! What the guards make of each kind of call. Each function that serves one comes after the restrictions have
//! allowed it, and returns no answer if the call is to be made as usual.

use super::checkouts::is_git;
use super::proposals::Outcome;
use super::staged::Start;
use super::{Guarding, fresh};
use crate::caller::Answer;
use crate::files::call::Call;
use crate::files::location::Location;
use crate::request::{Change, Node};
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};
use nix::sys::stat::Mode;
use sandbox_plan::guards::questions::{Content, Question};
use sandbox_plan::guards::{Guard, Lead, Reach, Role};
use std::path::Path;

type Served = Result<Option<Answer>>;

const DONE: Served = Ok(Some(Answer::Value(0)));
const ACL: &std::ffi::CStr = c"system.posix_acl_access";

impl<'a, 'b> Call<'a, 'b> {
    fn guarding(&self, at: &Location) -> Option<&'a Guarding<'b>> {
        let rules = self.broker.rules;
        let guarding = self.broker.guarding.as_ref();
        guarding.filter(|_| rules.is_brokered(&at.path) && !rules.is_direct(&at.path))
    }

    fn guard_on(
        &self,
        at: &Location,
        is_symlink: bool,
    ) -> Result<Option<(&'a Guarding<'b>, Guard)>> {
        let Some(guarding) = self.guarding(at) else {
            return Ok(None);
        };
        Ok(guarding
            .guard_on(at, is_symlink)?
            .map(|guard| (guarding, guard)))
    }

    fn refuse_second_name(&self, at: &Location, errno: Errno) -> Served {
        match self.guarding(at).is_some_and(|it| it.is_linked(at)) {
            true => Err(errno),
            false => Ok(None),
        }
    }

    /// Fails as the call would for the caller, were the file not guarded.
    fn try_writing(&self, at: &Location) -> Result<()> {
        let at = self.broker.locator.entry(at.path.clone())?;
        self.rights.act(move || {
            at.open(OFlag::O_WRONLY | OFlag::O_NONBLOCK, Mode::empty())
                .map(drop)
        })
    }

    fn try_changing(&self, at: &Location) -> Result<()> {
        let dir = self.broker.locator.entry(at.path.clone())?.dir;
        self.rights.act(move || fresh::try_changing(&dir))
    }

    /// The steps of a rebase are the run's to write, and the judge cleans them at its end.
    fn note_todo(&self, guarding: &Guarding, at: &Location, guard: Guard) -> Served {
        guarding.survey()?;
        guarding.follow([Lead::new(&at.path, ".", Reach::InPlace, guard.by)])?;
        let is_noted: bool = guarding.ask(Question::Todo(at.path.clone()))?;
        is_noted.then_some(None).ok_or(Errno::EACCES)
    }

    /// A restriction has refused a change of `at`. The user hears of it if git may have been checking it out.
    pub fn note_unwritten(&self, at: &Location) {
        if let Some(guarding) = self.guarding(at)
            && guarding.guards.git_directories(&at.path).is_empty()
            && is_git(self.caller)
        {
            // The call fails either way.
            let _ = guarding.ask::<()>(Question::Unwritten(at.path.clone()));
        }
    }

    /// For an open with a flag that can change the file.
    pub fn open_guarded(&self, at: &Location, flags: OFlag, mode: Mode) -> Served {
        let Some((guarding, guard)) = self.guard_on(at, false)? else {
            return self.refuse_second_name(at, Errno::EACCES);
        };
        let is_exclusive = flags.contains(OFlag::O_CREAT | OFlag::O_EXCL);
        let is_reading = !flags.intersects(OFlag::O_ACCMODE | OFlag::O_TRUNC) && at.found.is_some();
        // The kernel has the errors for these.
        if at.is(libc::S_IFDIR) || flags.contains(OFlag::O_DIRECTORY) || is_reading {
            return Ok(None);
        }
        if guard.role == Role::Todo {
            return self.note_todo(guarding, at, guard);
        }
        let is_remade = flags.contains(OFlag::O_CREAT) && guarding.is_remade(self.caller, &at.path);
        let is_there = at.found.is_some() && !is_remade;
        match (is_there, guarding.is_staged(&at.path)) {
            (true, _) | (_, true) if is_exclusive => return Err(Errno::EEXIST),
            (false, false) if !flags.contains(OFlag::O_CREAT) => return Err(Errno::ENOENT),
            (true, _) if at.is(libc::S_IFLNK) => return Err(Errno::ELOOP),
            (true, _) if !at.is(libc::S_IFREG) => return Err(Errno::EACCES),
            (true, _) => self.try_writing(at)?,
            (false, _) => self.try_changing(at)?,
        }
        let start = || {
            let is_appending =
                flags & (OFlag::O_APPEND | OFlag::O_TRUNC | OFlag::O_EXCL) == OFlag::O_APPEND;
            let held = is_appending
                .then(|| guarding.ask::<Option<Content>>(Question::Held(at.path.clone())));
            let held = held.transpose()?.flatten().filter(|it| !it.is_symlink());
            let old = is_there.then(|| fresh::read(at)).transpose()?.flatten();
            let mode = libc::S_IFREG | (mode - self.broker.threads.umask(self.caller)?).bits();
            Ok(Start {
                is_copy: (held.is_some() || old.is_some()) && !flags.contains(OFlag::O_TRUNC),
                content: held.or(old).unwrap_or(Content {
                    bytes: Vec::new(),
                    mode,
                }),
                // Git's lock files are opened for reading too.
                is_checkout: is_exclusive && flags.contains(OFlag::O_WRONLY) && is_git(self.caller),
            })
        };
        guarding
            .stage(self.caller, &at.path, guard, flags, start)
            .map(Some)
    }

    /// For making anything but a regular file by `open`. `at` may exist.
    pub fn make_guarded(&self, at: &Location, node: &Node) -> Served {
        let found = self.guard_on(at, matches!(node, Node::Symlink { .. }))?;
        match (found, node) {
            (Some((guarding, guard)), Node::Directory { .. }) if guard.role == Role::GitFile => {
                guarding
                    .adopt_work_tree(at.path.parent().unwrap_or(&at.path))
                    .and(Ok(None))
            }
            (None, _) | (_, Node::Directory { .. }) => Ok(None),
            (Some((guarding, guard)), Node::Symlink { target }) => {
                if !guarding.is_remade(self.caller, &at.path) && at.found.is_some() {
                    return Err(Errno::EEXIST);
                }
                self.try_changing(at)?;
                let is_checkout = is_git(self.caller);
                if guarding.propose(&at.path, guard, Some(Content::symlink(target)), is_checkout)?
                    == Outcome::HeldQuietly
                    && is_checkout
                {
                    guarding.put_placeholder(&at.path);
                }
                DONE
            }
            (Some(_), Node::Other { .. }) => Err(at.found.map_or(Errno::EACCES, |_| Errno::EEXIST)),
        }
    }

    pub fn remove_guarded(&self, at: &Location) -> Served {
        let found = self.guard_on(at, false)?;
        let Some((guarding, guard)) =
            found.filter(|it| !at.is(libc::S_IFDIR) && it.1.role != Role::Todo)
        else {
            return Ok(None);
        };
        let is_checkout = is_git(self.caller);
        if at.found.is_none() && is_checkout {
            return Ok(None);
        }
        self.try_changing(at)?;
        // A program that clears up after an error must not take back the change that waits.
        if guarding.refused.take() == Some((self.caller.process()?, at.path.clone())) {
            return Err(at.found.map_or(Errno::ENOENT, |_| Errno::EACCES));
        }
        let was_staged = guarding.is_staged(&at.path);
        guarding.move_staged(&at.path, None);
        match at.found {
            Some(_) => guarding
                .take_away(self.caller, at, guard, is_checkout)
                .and(DONE),
            None if guarding.ask::<bool>(Question::Withdraw(at.path.clone()))? || was_staged => {
                DONE
            }
            None => Ok(None),
        }
    }

    /// For `rmdir`, which `remove` makes.
    pub fn remove_guarded_directory(
        &self,
        at: Location,
        remove: impl FnOnce(Location) -> Result<Answer>,
    ) -> Result<Answer> {
        let (Some(guarding), path) = (self.guarding(&at), at.path.clone()) else {
            return remove(at);
        };
        guarding.enter(&path)?;
        match remove(at) {
            Err(Errno::ENOTEMPTY) if guarding.seems_empty(self.caller, &path) => {
                Ok(Answer::Value(0))
            }
            answer => answer,
        }
    }

    /// What the caller may read at `from`.
    fn content_of(&self, from: &Location) -> Result<Option<Content>> {
        let from = from.entry();
        self.rights.act(move || fresh::read(&from))
    }

    /// `from` may be absent: a new file that is staged or held exists only for the program.
    pub fn rename_guarded(&self, from: &Location, to: &Location, flags: RenameFlags) -> Served {
        let (old, new) = (
            self.guard_on(from, false)?,
            self.guard_on(to, from.is(libc::S_IFLNK))?,
        );
        if flags.contains(RenameFlags::RENAME_EXCHANGE) {
            let as_symlink = self.guard_on(from, to.is(libc::S_IFLNK))?;
            let [first, second] = [from, to].map(|at| {
                self.guarding(at)
                    .is_some_and(|it| it.guards.has_leads_in(&at.path) || it.is_linked(at))
            });
            let is_free = as_symlink.or(new).is_none() && !first && !second;
            return is_free.then_some(None).ok_or(Errno::EINVAL);
        }
        // `may_move` judges a directory.
        if from.is(libc::S_IFDIR) || from.path == to.path {
            return Ok(None);
        }
        let Some((guarding, _)) = old.or(new) else {
            return self.refuse_second_name(from, Errno::EXDEV);
        };
        let old = old.map(|it| it.1).filter(|it| it.role != Role::Todo);
        if let (
            None,
            Some((
                _,
                guard @ Guard {
                    role: Role::Todo, ..
                },
            )),
        ) = (old, new)
        {
            // Elsewhere, the program could put a symlink in its place after the broker has looked.
            let is_plain = from.is(libc::S_IFREG)
                && self.guarding(from).is_some()
                && !guarding.is_linked(from);
            return is_plain
                .then(|| self.note_todo(guarding, to, guard))
                .ok_or(Errno::EXDEV)?;
        }
        match to.found {
            Some(_) if flags.contains(RenameFlags::RENAME_NOREPLACE) => return Err(Errno::EEXIST),
            Some(_) if to.is(libc::S_IFDIR) => return Err(Errno::EISDIR),
            _ => [from, to]
                .into_iter()
                .try_for_each(|at| self.try_changing(at))?,
        }
        if from.found.is_none() && guarding.is_staged(&from.path) && new.is_some() {
            guarding.move_staged(&to.path, None);
            guarding.move_staged(&from.path, Some(&to.path));
            return DONE;
        }
        let content = match from.found {
            None => guarding.ask(Question::Held(from.path.clone()))?,
            Some(_) => self.content_of(from)?,
        };
        let content = content.ok_or(Errno::ENOENT)?;
        let take_away = || match (from.found, old) {
            (None, _) => guarding
                .ask::<bool>(Question::Withdraw(from.path.clone()))
                .map(drop),
            (Some(_), Some(guard)) => guarding.take_away(self.caller, from, guard, false),
            (Some(_), None) => guarding.put(from, None),
        };
        match new {
            Some((_, guard)) => {
                guarding.is_remade(self.caller, &to.path);
                let outcome = guarding.propose(&to.path, guard, Some(content), false);
                // A draft that exists only as a held change has no other way to go.
                if outcome.is_ok() || (from.found.is_none() && outcome == Err(Errno::EACCES)) {
                    take_away()?;
                }
                outcome.and(DONE)
            }
            // A symlink is judged where it is made.
            None if content.is_symlink() => Err(Errno::EXDEV),
            None => take_away()
                .and_then(|()| guarding.put(to, Some(&content)))
                .and(DONE),
        }
    }

    /// After an entry has been renamed as usual.
    pub fn note_rename(&self, from: &Path, to: &Path, is_directory: bool) {
        let Some(guarding) = &self.broker.guarding else {
            return;
        };
        if is_directory {
            guarding.guards.note_move(from, to);
            guarding.move_staged(from, Some(to));
            if guarding.has_asked.get() {
                let (from, to) = (from.into(), to.into());
                let _ = guarding.ask::<()>(Question::Moved { from, to });
            }
        }
        // The judge does it again at the run's end.
        let _ = guarding.note_index(self.caller, to);
    }

    /// After EXDEV, programs copy.
    pub fn link_guarded(&self, from: &Location, to: &Location) -> Served {
        // Elsewhere, the program could put a symlink in its place after the broker has looked.
        let may_be_symlink = from.is(libc::S_IFLNK) || self.guarding(from).is_none();
        match self
            .guard_on(from, false)?
            .or(self.guard_on(to, may_be_symlink)?)
        {
            Some(_) => Err(to.found.map_or(Errno::EXDEV, |_| Errno::EEXIST)),
            None => self.refuse_second_name(from, Errno::EXDEV),
        }
    }

    /// For a regular or absent file.
    pub fn truncate_guarded(&self, at: &Location, size: u64) -> Served {
        let Some((guarding, guard)) = self
            .guard_on(at, false)?
            .filter(|it| it.1.role != Role::Todo)
        else {
            return self.refuse_second_name(at, Errno::EACCES);
        };
        self.try_writing(at)?;
        let mut content = fresh::read(at)?.ok_or(Errno::ENOENT)?;
        content.bytes.resize(
            (size <= Content::MAX_SIZE)
                .then_some(size as usize)
                .ok_or(Errno::EFBIG)?,
            0,
        );
        guarding
            .propose(&at.path, guard, Some(content), false)
            .and(DONE)
    }

    /// For a change of metadata. Whoever could hide a guarded file from a later run's survey, or open it
    /// to another user, would get round the guard.
    pub fn change_guarded(&self, at: &Location, change: &Change) -> Served {
        let (Some(guarding), Some(found)) = (self.guarding(at), at.found) else {
            return Ok(None);
        };
        let keeps = |needed: u32| match change {
            Change::Times(_) => true,
            Change::Mode(mode) => {
                mode & needed == needed & found.st_mode && mode & !found.st_mode & 0o4002 == 0
            }
            Change::Owner { user, .. } => [u32::MAX, found.st_uid].contains(user),
            Change::Attribute { name, .. } => **name != *ACL,
        };
        if matches!(change, Change::Times(_)) {
            return Ok(None);
        }
        // `cp -a` then sets the mode instead.
        let is_acl = matches!(change, Change::Attribute { .. });
        let refusal = if is_acl {
            Errno::EOPNOTSUPP
        } else {
            Errno::EACCES
        };
        let guard = guarding.guard_on(at, false)?;
        if at.is(libc::S_IFDIR) {
            let needed = if guarding.guards.git_directories(&at.path).is_empty() {
                0o500
            } else {
                0o700
            };
            let is_allowed = keeps(needed) || guarding.guards.keeping_open(&at.path).is_none();
            return is_allowed.then_some(None).ok_or(refusal);
        }
        match (guard, change) {
            (None, _) => self.refuse_second_name(at, Errno::EACCES),
            _ if !keeps(0o400) => Err(refusal),
            (
                Some(
                    guard @ Guard {
                        role: Role::File | Role::Fixed,
                        ..
                    },
                ),
                Change::Mode(mode),
            ) if (mode ^ found.st_mode) & 0o100 != 0 && at.is(libc::S_IFREG) => {
                let content = fresh::read(at)?.map(|it| Content {
                    mode: libc::S_IFREG | mode,
                    ..it
                });
                guarding.propose(&at.path, guard, content, false).and(DONE)
            }
            _ => Ok(None),
        }
    }
}
