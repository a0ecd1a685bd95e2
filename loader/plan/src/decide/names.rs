//! Decisions about restricted names, from the same [`Names`] that the file broker enforces.

use super::walk::Walk;
use super::{Cause, Caveat, Decider, Decision, Operation, Restrictor};
use crate::guards::Role;
use crate::{Kind, Match, Names};
use policy_format::{Fs, Rule, copies};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

impl<'a> Decider<'a> {
    fn names(&self) -> Option<&'a Names> {
        self.plan.files.as_ref().map(|files| &files.names)
    }

    /// What the `decision` leaves unsaid, if the file is named like a copy of a hidden file.
    pub(super) fn about_copy(&self, decision: &Decision, walk: &Walk) -> Option<Caveat<'a>> {
        let (names, path) = (self.names()?, &walk.path);
        match decision.cause {
            Cause::Restricted(_) if names.matching(path).is_none() => {
                names.hiding_original(path).map(|_| Caveat::Backup)
            }
            _ if decision.is_allowed
                && decision.caveat.is_none()
                && walk.kind() != Kind::Directory
                && copies::is_draft(crate::last_name(path)) =>
            {
                (names.hiding_beside(path)).map(|it| Caveat::Draft(self.restrictor(it)))
            }
            _ => None,
        }
    }

    /// The rule that takes the path of `decision` out of the `**` pattern that hides it.
    pub fn exemption(&self, decision: &Decision) -> Option<Rule> {
        let Cause::Restricted(Restrictor::Rule(Rule::Fs(kind, wide))) = decision.cause else {
            return None;
        };
        let path = decision
            .path
            .as_ref()
            .filter(|_| kind.hides() && wide.has_any_depth())?;
        Some(Rule::Fs(Fs::Exempt, self.pattern(path)?))
    }

    /// The exemption of the symlink in `path` whose own name is hidden. That closes the path, wherever it leads.
    pub fn exemption_of_link(&self, path: &Path) -> Option<Rule> {
        let walk = self.walk(path, true).ok()?;
        let link = self.hiding_link(&walk).and(walk.first_link)?;
        Some(Rule::Fs(Fs::Exempt, self.pattern(&link)?))
    }

    fn hiding_link(&self, walk: &Walk) -> Option<Match> {
        let found = self.names()?.matching(walk.first_link.as_ref()?);
        found.filter(|it| it.protection.hides())
    }

    fn restrictor(&self, found: Match) -> Restrictor<'a> {
        self.index.restrictors[found.restriction]
    }

    /// Why the broker refuses the operation, if it does.
    pub(super) fn restricted_name(&self, operation: Operation, walk: &Walk) -> Option<Cause<'a>> {
        let names = self.names()?;
        let stops = |it: &Match| match operation {
            Operation::List | Operation::Connect => false,
            Operation::Read | Operation::Execute => it.protection.hides(),
            _ => true,
        };
        let linked = walk
            .source()
            .symlink_metadata()
            .ok()
            .filter(|it| it.is_file() && it.nlink() > 1);
        let by_link =
            linked.and_then(|it| names.restricting_link(&walk.path, (it.dev(), it.ino())));
        let found = match operation {
            Operation::Execute => names.matching(&walk.path),
            _ => names
                .restricting(&walk.path)
                .max(by_link)
                .max(self.hiding_link(walk)),
        };
        if let Some(found) = found.filter(stops) {
            return Some(Cause::Restricted(self.restrictor(found)));
        }
        let is_link_removed = operation == Operation::Remove && walk.source().is_symlink();
        let pin = is_link_removed.then(|| names.pinning(&walk.path))?;
        pin.map(|found| Cause::Pinned(self.restrictor(found)))
    }

    /// Why the broker refuses to rename between two names that are not restricted themselves.
    pub(super) fn restricted_move(&self, from: &Walk, to: &Walk) -> Option<Cause<'a>> {
        let (rules, names) = (self.plan.files.as_ref()?, self.names()?);
        let found = rules.stopping_move(&from.path, &to.path, from.kind() == Kind::Directory);
        let found = found.or_else(|| {
            from.source()
                .is_symlink()
                .then(|| names.passing_through(&to.path))?
        });
        found.map(|found| Cause::Pinned(self.restrictor(found)))
    }

    /// The decision for a change that a guard holds.
    pub(super) fn held(&self, operation: Operation, walk: &Walk) -> Option<Decision<'a>> {
        let is_change = matches!(
            operation,
            Operation::Write | Operation::Create | Operation::Remove
        );
        let guards = self.plan.guards().filter(|_| {
            is_change
                && self
                    .plan
                    .files
                    .as_ref()
                    .is_some_and(|it| it.is_brokered(&walk.path))
        })?;
        let found = walk.source().symlink_metadata().ok();
        let linked = found
            .as_ref()
            .filter(|it| it.nlink() > 1 && operation == Operation::Write);
        if let Some(by) = linked
            .and_then(|it| guards.on_link((it.dev(), it.ino())))
            .filter(|_| guards.on(&walk.path, false).is_none())
        {
            return Some(Decision::denied(Cause::Restricted(self.restrictor(by))));
        }
        if operation == Operation::Remove && found.as_ref().is_some_and(|it| it.is_dir()) {
            return None;
        }
        let guard = guards.on(&walk.path, found.is_some_and(|it| it.is_symlink()));
        guard
            .filter(|it| it.role != Role::Todo)
            .and_then(|_| self.held_at(&walk.path))
    }

    /// The decision for a change to `path` that the judge holds.
    pub fn held_at(&self, path: &Path) -> Option<Decision<'a>> {
        let guards = self.plan.guards()?;
        let guard = guards.on(path, false).or_else(|| guards.on(path, true))?;
        let by = self.restrictor(guard.by);
        let lifting = matches!(by, Restrictor::Rule(_)).then(|| self.pattern(guards.top_of(path)));
        let fix = lifting.flatten().map(|path| Rule::Fs(Fs::Unguard, path));
        let caveat = (guard.role != Role::Fixed).then_some(Caveat::Released);
        Some(Decision::denied_without(Cause::Held(by), fix).with_caveat(caveat))
    }

    /// Whether `operation` lists a directory that only the broker closes.
    pub(super) fn is_left_to_list(&self, operation: Operation, path: &Path) -> bool {
        operation == Operation::List
            && self
                .names()
                .is_some_and(|it| it.restricting(path).is_some())
    }
}
