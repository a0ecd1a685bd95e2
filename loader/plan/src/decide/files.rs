//! Decisions about paths. The file broker's names come first, then the view's mounts, then Landlock's rules.

use super::index::Right;
use super::walk::Walk;
use super::{Cause, Caveat, Decider, Decision, Operation, Restrictor};
use crate::program;
use crate::{Access, Effect, Kind, Requirement, TERMINALS, TMP, abi, in_process_directory, within};
use policy_format::executable::{linkage, shebang};
use policy_format::{Fs, Rule};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Scripts may interpret one another, and the last interpreter has a dynamic linker.
const MAX_INTERPRETERS: usize = 6;

impl Operation {
    /// Whether it changes the directory that holds the path.
    pub fn is_on_entry(self) -> bool {
        matches!(self, Self::Create | Self::MakeDirectory | Self::Remove)
    }

    fn changes(self) -> bool {
        self == Self::Write || self.is_on_entry()
    }

    pub(super) fn is_given_by(self, access: Access) -> bool {
        match self {
            Self::List => access != Access::Connect,
            Self::Read => !matches!(access, Access::List | Access::Connect),
            Self::Execute => access == Access::Execute,
            Self::Connect => access == Access::Connect,
            _ => access == Access::Write,
        }
    }

    fn is_stopped_by(self, effect: Effect) -> bool {
        effect == Effect::Hide || (self.changes() && effect != Effect::Pin)
    }

    fn calls(self) -> &'static [&'static str] {
        match self {
            Self::List => &["getdents64", "getdents"],
            Self::MakeDirectory => &["mkdirat", "mkdir"],
            Self::Remove => &["unlinkat", "unlink", "rmdir"],
            Self::Execute => &[],
            Self::Connect => &["connect"],
            Self::Read | Self::Write | Self::Create => &["openat", "open"],
        }
    }
}

impl<'a> Decider<'a> {
    /// A relative `path` starts in the plan's directory. It is an error if no process could follow it.
    pub fn path(&self, operation: Operation, path: &Path) -> io::Result<Decision<'a>> {
        let (operation, walk) = self.locate(operation, path)?;
        if let (Some(cause @ Cause::Private(_)), Some(hidden)) = (walk.stop, &walk.hidden)
            && !within(&walk.path, hidden)
        {
            let direct = self.path(operation, &walk.path)?;
            let decision = Decision {
                is_allowed: false,
                cause,
                ..direct
            };
            return Ok(decision.with_caveat(Some(Caveat::ThroughHiddenPath)));
        }
        let decision = self.unless_calls_denied(operation.calls(), self.judge(operation, &walk));
        match operation {
            Operation::Connect => Ok(self.unless_calls_denied(&["socket"], decision)),
            // No grant would make a 32-bit program run, so that cause comes first.
            Operation::Execute => match self.denied_start(walk)? {
                Some(denied) if decision.is_allowed || denied.cause == Cause::ThirtyTwoBit => {
                    Ok(denied)
                }
                _ => Ok(decision),
            },
            _ => Ok(decision),
        }
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<Decision<'a>> {
        let (from, mut to) = (self.walk(from, false)?, self.walk(to, false)?);
        self.ignore_hidden_end(&mut to);
        let arrival = match to.kind() {
            Kind::Absent => Operation::Create,
            _ => Operation::Remove,
        };
        let mut decision = self.judge(Operation::Remove, &from);
        if decision.is_allowed {
            decision = self.judge(arrival, &to).with_caveat(decision.caveat);
        }
        let is_under_layer = from.kind() == Kind::Directory && self.is_under_layer(&from);
        let obstacle = (self.restricted_move(&from, &to))
            .or(self.crosses(&from, &to).then_some(Cause::Crossing))
            .or(is_under_layer.then_some(Cause::UnderLayer));
        if let Some(cause) = obstacle.filter(|_| decision.is_allowed) {
            let path = decision.path;
            decision = Decision {
                path,
                ..Decision::denied(cause)
            };
        }
        Ok(self.unless_calls_denied(&["renameat2", "renameat", "rename"], decision))
    }

    /// Where `path` leads, and what `operation` means there: reading a directory is listing it.
    fn locate(&self, operation: Operation, path: &Path) -> io::Result<(Operation, Walk<'a>)> {
        let mut walk = self.walk(path, !operation.is_on_entry())?;
        if matches!(operation, Operation::Create | Operation::MakeDirectory) {
            self.ignore_hidden_end(&mut walk);
        }
        let operation = match (operation, walk.kind()) {
            (Operation::Read, Kind::Directory) => Operation::List,
            (Operation::Write, Kind::Absent) if self.terminals(&walk.path).is_none() => {
                Operation::Create
            }
            _ => operation,
        };
        Ok((operation, walk))
    }

    fn judge(&self, operation: Operation, walk: &Walk<'a>) -> Decision<'a> {
        let path = &walk.path;
        if self.plan.seatbelt.is_some() {
            return Decision {
                path: Some(path.clone()),
                ..super::seatbelt::path(self, operation, walk)
            };
        }
        let obstacle = (walk.stop)
            .or_else(|| self.restricted_name(operation, walk))
            .or_else(|| self.obstacle(operation, walk));
        let right = self
            .rights(walk, operation.is_on_entry().into())
            .find(|right| operation.is_given_by(right.access));
        let decision = match (obstacle, right) {
            (Some(Cause::Descriptor), _) => Decision::allowed(Cause::Descriptor),
            (Some(cause @ (Cause::Private(_) | Cause::Ungranted)), _) => {
                self.ungranted(operation, walk, cause)
            }
            (
                Some(cause @ Cause::Restricted(Restrictor::Rule(Rule::Fs(Fs::Redact, _)))),
                Some(_),
            ) if operation == Operation::Read && self.plan.files.is_some() => {
                Decision::denied(cause).with_caveat(Some(Caveat::Redacted))
            }
            (Some(cause), _) => Decision::denied(cause),
            (None, Some(Right { rule, .. })) => self.held(operation, walk).unwrap_or_else(|| {
                Decision::allowed(rule.map_or(Cause::OwnFile, Cause::Granted))
                    .with_caveat(
                        self.private(path)
                            .or(self.terminals(path))
                            .map(Caveat::Private),
                    )
                    .with_caveat(
                        (self.layer(path).filter(|_| operation.changes())).map(Caveat::Throwaway),
                    )
                    .with_caveat(self.ineffective_restriction(operation, path))
            }),
            (None, None) => (self.own_socket(operation, walk))
                .unwrap_or_else(|| self.ungranted(operation, walk, Cause::Ungranted)),
        };
        Decision {
            path: Some(path.clone()),
            caveat: (self.about_copy(&decision, walk)).or(decision.caveat),
            ..decision
        }
    }

    /// The rule of the throwaway directory that holds `path`.
    fn layer(&self, path: &Path) -> Option<&'a Requirement> {
        let mut layers = self.plan.layers.throwaway.iter();
        layers.find_map(|(dir, rule)| within(path, dir).then_some(rule))
    }

    fn is_under_layer(&self, walk: &Walk) -> bool {
        let is_the_hosts = walk.kind() != Kind::Absent && walk.source() == walk.path;
        is_the_hosts && self.layer(&walk.path).is_some()
    }

    fn terminals(&self, path: &Path) -> Option<&'static str> {
        let view = self.plan.view.as_ref()?;
        (view.has_own_terminals && within(path, TERMINALS)).then_some(TERMINALS)
    }

    /// Why the view's mounts deny the operation, if they do.
    fn obstacle(&self, operation: Operation, walk: &Walk) -> Option<Cause<'a>> {
        let view = self.plan.view.as_ref()?;
        let path = &walk.path;
        // A read-only mount does not stop writes to a device or a FIFO.
        let is_special = walk.kind() == Kind::Special || self.terminals(path).is_some();
        let changes = operation.is_on_entry() || (operation.changes() && !is_special);
        let mut masks = self.index.masks.above(path);
        if let Some(mask) = masks.find(|mask| changes || mask.effect == Effect::Hide) {
            return Some(Cause::Restricted(mask.by));
        }
        if !changes {
            let is_cut_off = operation == Operation::Connect && self.is_under_layer(walk);
            return is_cut_off.then_some(Cause::UnderLayer);
        }
        let changed = match operation.is_on_entry() {
            true => walk.directory(),
            false => path,
        };
        if let Some(dir) = self.private(changed) {
            let is_made_by_loader =
                |p: &Path| p != Path::new(dir) && self.index.private_parents.get(p).is_some();
            return (is_made_by_loader(path) || is_made_by_loader(changed))
                .then_some(Cause::Private(dir));
        }
        let is_writable = self.index.binds.above(changed).next();
        if !is_writable.map_or(!view.rest_is_read_only, |is_writable| *is_writable) {
            return Some(Cause::Ungranted);
        }
        let pin = self.index.pins.get(path);
        pin.filter(|_| operation == Operation::Remove)
            .map(|by| Cause::Pinned(*by))
    }

    /// The decision for a path that no grant covers. If a restriction matches it, that is the cause,
    /// because it would override a new grant too.
    pub(super) fn ungranted(
        &self,
        operation: Operation,
        walk: &Walk,
        cause: Cause<'a>,
    ) -> Decision<'a> {
        let path = &walk.path;
        let restrictor = self.covering(operation, path);
        if let Some(by) = restrictor.or_else(|| self.matching(operation, path)) {
            return Decision::denied(Cause::Restricted(by));
        }
        let meant = self.index.patterns.iter().find(|pattern| {
            let access = match pattern.kind {
                Fs::Read => Access::Read,
                Fs::Execute => Access::Execute,
                Fs::Write | Fs::Create | Fs::Throwaway => Access::Write,
                _ => return false,
            };
            operation.is_given_by(access) && pattern.glob.covers(path)
        });
        if let Some(by) = self.splitting(operation, walk, meant.is_some()) {
            return Decision::denied(Cause::Split(by));
        }
        if in_process_directory(path).is_some() {
            return Decision::denied(cause).with_caveat(Some(Caveat::PerProcess));
        }
        let missing = meant.filter(|_| walk.kind() == Kind::Absent);
        let grant = self.grant_for(operation, walk);
        Decision::denied_without(cause, grant.filter(|rule| !self.plan.policy.has(rule)))
            .with_caveat(self.replacement(walk))
            .with_caveat(missing.map(|pattern| Caveat::Missing(pattern.rule)))
    }

    /// What the run has in place of an ungranted path.
    fn replacement(&self, walk: &Walk) -> Option<Caveat<'a>> {
        let home = self
            .plan
            .home
            .as_ref()
            .filter(|it| it.place_of(&walk.path).is_some());
        match home {
            Some(home) if home.has_own(&walk.path) => Some(Caveat::OwnVersion),
            Some(_) => (walk.kind() != Kind::Absent).then_some(Caveat::OnlyOnHost),
            None => {
                (self.plan.view.is_none() && within(&walk.path, TMP)).then_some(Caveat::SharedTmp)
            }
        }
    }

    /// The `deny` because of which a grant was split into the entries of a directory.
    fn splitting(
        &self,
        operation: Operation,
        walk: &Walk,
        is_meant: bool,
    ) -> Option<Restrictor<'a>> {
        let can_mask =
            self.plan.view.is_some() || self.plan.seatbelt.is_some() || operation.changes();
        let dir = match walk.kind() {
            Kind::Directory if is_meant && !can_mask => &walk.path,
            Kind::Absent if is_meant && !can_mask => walk.directory(),
            _ => return None,
        };
        let below = self.index.covered.iter().filter(|(at, _)| within(at, dir));
        let mut covers = below.flat_map(|(_, covers)| covers);
        covers.find(|c| c.effect == Effect::Hide).map(|c| c.by)
    }

    /// A restriction that `path` falls under, although the operation is allowed.
    fn ineffective_restriction(&self, operation: Operation, path: &Path) -> Option<Caveat<'a>> {
        if self.is_left_to_list(operation, path) {
            return self.matching(operation, path).map(Caveat::NamesShow);
        }
        (self.covering(operation, path).map(Caveat::Unenforced))
            .or_else(|| self.matching(operation, path).map(Caveat::Unprotected))
    }

    pub(super) fn covering(&self, operation: Operation, path: &Path) -> Option<Restrictor<'a>> {
        let mut covers = self.index.covered.above(path).flatten();
        let cover = covers.find(|cover| {
            operation.is_stopped_by(cover.effect) && !self.is_exception(cover.by, path)
        });
        cover.map(|cover| cover.by)
    }

    pub(super) fn matching(&self, operation: Operation, path: &Path) -> Option<Restrictor<'a>> {
        let mut restrictions = self.index.patterns.iter().filter(|pattern| {
            pattern.kind.is_restriction() && operation.is_stopped_by(Effect::of(pattern.kind))
        });
        let found = restrictions
            .find(|it| it.glob.covers(path) && !self.is_exception(Restrictor::Rule(it.rule), path));
        found.map(|pattern| Restrictor::Rule(pattern.rule))
    }

    fn is_exception(&self, to: Restrictor, path: &Path) -> bool {
        let mut all = self.plan.restrictions.iter().zip(&self.index.restrictors);
        let is_exempt = || {
            self.plan
                .files
                .as_ref()
                .is_some_and(|it| it.names.is_exempt(path))
        };
        all.any(|(it, by)| {
            *by == to
                && (it.exceptions.iter().any(|glob| glob.covers(path))
                    || (it.has_exemptions() && is_exempt()))
        })
    }

    /// Allows a connection to an absent socket that the run could create itself, under `net.local`.
    fn own_socket(&self, operation: Operation, walk: &Walk<'a>) -> Option<Decision<'a>> {
        let is_new_socket = operation == Operation::Connect && walk.kind() == Kind::Absent;
        let local = self.stated(&Rule::Local).filter(|_| is_new_socket)?;
        (self.plan.network.local && self.judge(Operation::Create, walk).is_allowed)
            .then(|| Decision::allowed(Cause::Granted(local)).with_caveat(Some(Caveat::OwnServers)))
    }

    fn crosses(&self, from: &Walk, to: &Walk) -> bool {
        let (old, new) = (from.directory(), to.directory());
        let is_had = |access| self.rights(from, 0).any(|right| right.access == access);
        let gains = self.rights(to, 1).any(|right| match right.access {
            Access::Execute => !is_had(right.access),
            Access::Connect => self.plan.landlock >= abi::UNIX && !is_had(right.access),
            _ => false,
        });
        old != new
            && self.plan.seatbelt.is_none()
            && (gains || self.plan.landlock < abi::RENAME || self.mount(old) != self.mount(new))
    }

    /// The top of the view's mount that holds the writable `dir`.
    fn mount<'p>(&self, dir: &'p Path) -> Option<&'p Path> {
        let view = self.plan.view.as_ref()?;
        dir.ancestors().find(|above| {
            self.index.binds.get(above).is_some()
                || (self.plan.layers.throwaway.iter()).any(|(dir, _)| dir == above)
                || view.private.iter().any(|dir| Path::new(dir) == *above)
                // A pin is a mount of its own only here; otherwise a bind mount lies on top of it.
                || (!view.rest_is_read_only && self.index.pins.get(above).is_some())
        })
    }

    /// What stops the program at `walk` even if it may be executed: its word size, or an interpreter.
    fn denied_start(&self, mut walk: Walk<'a>) -> io::Result<Option<Decision<'a>>> {
        for _ in 0..MAX_INTERPRETERS {
            let file = (walk.kind() == Kind::File).then_some(walk.source());
            if self.plan.seatbelt.is_none() && file.is_some_and(is_32_bit) {
                let path = Some(walk.path);
                return Ok(Some(Decision {
                    path,
                    ..Decision::denied(Cause::ThirtyTwoBit)
                }));
            }
            let Some(path) = file.and_then(interpreter) else {
                break;
            };
            walk = self.walk(&path, true)?;
            let decision = self.judge(Operation::Execute, &walk);
            if !decision.is_allowed {
                return Ok(Some(decision));
            }
        }
        Ok(None)
    }
}

/// Whether `path` is a 32-bit ELF file that this processor runs itself, with no emulator.
fn is_32_bit(path: &Path) -> bool {
    const EM_386: u8 = 3;
    const EM_ARM: u8 = 40;
    let machine = if cfg!(target_arch = "aarch64") {
        EM_ARM
    } else {
        EM_386
    };
    let mut header = [0; 20];
    program::open(path).is_ok_and(|file| file.read_exact_at(&mut header, 0).is_ok())
        && header.starts_with(b"\x7fELF\x01")
        && header[18..] == [machine, 0]
}

/// What the kernel runs in order to run `path`.
fn interpreter(path: &Path) -> Option<PathBuf> {
    let file = program::open(path).ok()?;
    match shebang(&file) {
        Some(line) => Some(line.interpreter),
        None => linkage(&file).ok()?.interpreter,
    }
}
