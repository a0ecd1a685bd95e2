//! The file broker: it makes the program's calls on files where a restricted name could be meant.
//!
//! It resolves each path itself, judges the real location by [`FileRules`], and makes the call with
//! its own copy of the arguments. Its Landlock rules are the policy's grants, so the kernel still
//! judges those. Two facts keep it free of races:
//!
//! - A call goes on to the kernel only if Landlock would deny it on a restricted name, whatever its
//!   arguments have become by then. `execve` is the one exception.
//! - One thread makes every change in the brokered grants, so no directory moves between a verdict
//!   and its call. Only an open that waits, as a FIFO's does, gets a thread of its own.

mod bind;
mod call;
mod drafts;
mod eased;
mod entries;
mod guarded;
mod layers;
mod locate;
mod location;
mod metadata;
mod notes;
mod open;
mod procfs;
mod recording;
mod rules;
mod shared;
mod shared_memory;
mod shortcut;
mod threads;
mod waiting;

pub use recording::Recording;
pub use waiting::INTERRUPT;

use crate::caller::{Answer, Caller};
use crate::inherited::OpenFile;
use crate::interest::Interest;
use crate::request::{Class, Request};
use call::{Call, State};
use drafts::Drafts;
use guarded::{Guarding, RESERVED};
use layers::Layers;
use locate::ends_in_dots;
use location::Locator;
use policy_format::Limit;
use policy_format::syscalls::Syscall;
use rules::Rules;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::{FileRules, Plan, Reported};
use sandbox_sys::stream::Stream;
use shared_memory::SharedMemory;
use shortcut::Shortcut;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Duration;
use threads::Threads;

impl Interest {
    /// Which uses of `call` the file broker must hear of.
    pub fn of(call: Syscall, rules: &FileRules) -> Option<Interest> {
        let (reported, is_sharing) = (rules.reported(), rules.has_shared_directories());
        let has_guards = !rules.guards.is_empty();
        Some(match (Class::of(call), call.name()) {
            (Some(Class::Metadata), _) => Interest::All,
            (_, "prctl") => Interest::Equal(0, FileRules::HAND_OVER),
            (_, "setrlimit") => Interest::Equal(0, layers::MARK as i32),
            (_, "prlimit64") => Interest::Equal(1, layers::MARK as i32),
            _ if reported == Reported::Metadata => return None,
            (Some(Class::Open(flags)), _) if rules.listed_above.is_some() => {
                Interest::OpeningOrWalking(flags)
            }
            (Some(Class::Open(flags)), _) if reported == Reported::Reads => {
                Interest::Opening(flags)
            }
            (Some(Class::Open(flags)), _) if is_sharing => Interest::WritingOrShared(flags),
            (Some(Class::Open(flags)), _) => Interest::Writing(flags),
            // A shell's redirection must have been judged before its next command reads the file.
            (Some(Class::Execute), _)
                if reported == Reported::Reads || has_guards || rules.recorded.is_some() =>
            {
                Interest::All
            }
            (_, "close" | "fstat" | "newfstatat") if has_guards => {
                Interest::Masked(0, -(RESERVED.len() as i32), RESERVED.start)
            }
            (Some(Class::Write), _) | (_, "bind" | "landlock_restrict_self") => Interest::All,
            (_, "sched_setaffinity") => Interest::NonZero(0),
            (_, "landlock_create_ruleset") => Interest::Equal(2, 0),
            (_, "ioctl") if is_sharing => Interest::Equal(1, libc::TIOCGPTPEER as i32),
            _ => return None,
        })
    }
}

pub struct FileBroker<'a> {
    state: State<'a>,
    layers: Layers,
    /// By number, the calls that have been asked about. It has no interest in some.
    known: Vec<(i32, Option<Wanted>)>,
}

type Wanted = (Syscall, Interest, Service);

/// Which part serves a call.
#[derive(Clone, Copy)]
enum Service {
    CreateRuleset,
    EnterRuleset,
    KeepMark,
    SetAffinity,
    HandOver,
    Bind,
    OpenPeer,
    Close,
    Describe,
    Execute,
    Request(Option<Shortcut>),
}

impl Service {
    fn of(call: Syscall) -> Service {
        match call.name() {
            "landlock_create_ruleset" => Service::CreateRuleset,
            "landlock_restrict_self" => Service::EnterRuleset,
            "setrlimit" | "prlimit64" => Service::KeepMark,
            "sched_setaffinity" => Service::SetAffinity,
            "prctl" => Service::HandOver,
            "bind" => Service::Bind,
            "ioctl" => Service::OpenPeer,
            "close" => Service::Close,
            "fstat" | "newfstatat" => Service::Describe,
            "execve" | "execveat" => Service::Execute,
            _ => Service::Request(Shortcut::of(call)),
        }
    }
}

impl<'a> FileBroker<'a> {
    /// It is made in the program's view. A run with guards has a `judge`.
    pub fn new(
        plan: &Plan,
        rules: &'a FileRules,
        inherited: Vec<OpenFile>,
        judge: Option<Stream>,
        recording: Recording,
    ) -> Result<Self> {
        if judge.is_none() && !rules.guards.is_empty() {
            return Err(Error::refused("this run needs a judge, and has none"));
        }
        let locator = Locator::new().step("open / and /proc for the file broker")?;
        let state = State {
            rules,
            guarding: judge
                .map(|judge| Guarding::new(rules, locator.clone(), judge, recording.clone())),
            recording,
            locator,
            shared_memory: SharedMemory::default(),
            drafts: Drafts::default(),
            threads: Threads::default(),
            scheduling: Default::default(),
            opens_only_regular: true.into(),
            inherited,
            above: eased::open_above(rules),
            file_size: plan.policy.limit(Limit::FileSize),
            is_explained: plan.is_explained,
        };
        let layers = Layers::new().step("read a resource limit")?;
        Ok(FileBroker {
            state,
            layers,
            known: Vec::new(),
        })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        let judge = self.state.guarding.as_ref().map(Guarding::descriptor);
        let above = self
            .state
            .above
            .iter()
            .map(|it| std::os::fd::AsRawFd::as_raw_fd(&it.1));
        self.state
            .locator
            .descriptors()
            .into_iter()
            .chain(judge)
            .chain(above)
            .chain(self.state.recording.descriptors())
    }

    /// How soon `settle` is due, if no call comes.
    pub fn patience(&self) -> Option<Duration> {
        self.state.guarding.as_ref()?.patience()
    }

    /// Judges the guarded files that the program has finished writing. At the run's end, that is all.
    pub fn settle(&self, is_end: bool) {
        self.state.guarding.iter().for_each(|it| it.settle(is_end));
        self.state.recording.finish_call()
    }

    /// Brings the run's record up to date with the files that the program has finished writing.
    pub fn settle_record(&self) {
        self.take_held();
        self.state.recording.settle()
    }

    /// The paths whose changes have been held since this was last asked.
    pub fn take_held(&self) -> Vec<PathBuf> {
        let held = self
            .state
            .guarding
            .as_ref()
            .map_or(Vec::new(), Guarding::take_held);
        held.iter()
            .for_each(|it| self.state.recording.note_held(it));
        held
    }

    /// Answers the call, unless it is not the file broker's. Says whether it has.
    pub fn serve(&mut self, caller: &Caller) -> bool {
        self.settle(false);
        let Some((call, _, service)) = self.look_up(caller).filter(|it| it.1.includes(caller))
        else {
            return false;
        };
        let is_read = matches!(service, Service::Request(Some(it)) if it.is_read(caller));
        self.state.scheduling.note(caller, is_read);
        let answer = match service {
            Service::Request(Some(call)) if self.layers.has_added_none(caller) => {
                self.state.take_shortcut(call, caller)
            }
            _ => None,
        };
        caller.answer(answer.unwrap_or_else(|| self.serve_fully(call, service, caller)));
        self.state.recording.finish_call();
        true
    }

    #[inline(never)]
    fn serve_fully(
        &mut self,
        call: Syscall,
        service: Service,
        caller: &Caller,
    ) -> nix::Result<Answer> {
        let answer = match service {
            Service::CreateRuleset => self.layers.create_ruleset(caller),
            Service::EnterRuleset => {
                self.state.scheduling.release();
                self.layers.enter(caller)
            }
            Service::SetAffinity => Ok(self.state.scheduling.set_affinity(caller)),
            Service::KeepMark => layers::keep_mark(call, caller),
            Service::HandOver if caller.call.data.args[2] == 0 => {
                Ok(Answer::Value(self.state.rules.reported() as i32))
            }
            Service::HandOver => self.layers.take_rules(caller),
            _ => self.serve_files(call, service, caller),
        };
        self.state.shared_memory.finish_call(answer.is_ok());
        (self.state.drafts).finish_call(&self.state.locator, answer.is_ok());
        answer
    }

    /// Only the calls that the filter reports come here, so the list stays short.
    fn look_up(&mut self, caller: &Caller) -> Option<Wanted> {
        let number = caller.call.data.nr;
        if let Some((_, known)) = self.known.iter().find(|it| it.0 == number) {
            return *known;
        }
        let call = caller.syscall()?;
        let found = Interest::of(call, self.state.rules).map(|it| (call, it, Service::of(call)));
        self.known.push((number, found));
        found
    }

    fn serve_files(&self, call: Syscall, service: Service, caller: &Caller) -> nix::Result<Answer> {
        let (own, layer) = (self.state.rules, self.layers.of(caller)?);
        let handed_over = &layer.rules;
        let call_of = Call {
            broker: &self.state,
            caller,
            rights: layer.rights(),
            rules: Rules { own, handed_over },
        };
        match (service, &self.state.guarding) {
            (Service::Bind, _) => call_of.bind(),
            (Service::OpenPeer, _) => call_of.open_peer(),
            (Service::Close, Some(guarding)) => guarding.close(caller),
            (Service::Describe, Some(guarding)) => guarding.describe(caller, layer.rights()),
            (Service::Execute, _) if own.reported() < Reported::Reads => {
                let request = own.recorded.as_ref().map(|_| caller.request(call));
                if let Some(Ok(Request::Execute(name))) = request {
                    call_of
                        .locate_file(&name)
                        .iter()
                        .for_each(|at| call_of.note_program(&name, at));
                }
                Ok(Answer::Continue)
            }
            _ => call_of.serve(caller.request(call)?).inspect_err(|errno| {
                let refused = ([libc::EACCES, libc::EROFS].contains(&(*errno as i32))
                    && own.recorded.is_some())
                .then(|| caller.request(call));
                refused
                    .iter()
                    .flatten()
                    .for_each(|it| call_of.note_refusal(it))
            }),
        }
    }
}

impl Call<'_, '_> {
    fn serve(&self, request: Request) -> nix::Result<Answer> {
        match request {
            // The kernel has an error for each of these.
            Request::Make(name, _)
            | Request::Remove { name, .. }
            | Request::Link { to: name, .. }
                if ends_in_dots(&name) =>
            {
                Ok(Answer::Continue)
            }
            Request::Rename { from, to, .. } if ends_in_dots(&from) || ends_in_dots(&to) => {
                Ok(Answer::Continue)
            }
            Request::Open { name, flags, mode } => self.open(name, flags, mode),
            Request::Execute(name) => self.execute(&name),
            Request::Make(name, node) => self.make(&name, node),
            Request::Remove { name, is_directory } => self.remove(&name, is_directory),
            Request::Rename { from, to, flags } => self.rename(&from, &to, flags),
            Request::Link { from, to } => self.link(&from, &to),
            Request::Truncate(name, length) => self.truncate(&name, length),
            Request::Change(name, change) => self.change(&name, change),
        }
    }
}
