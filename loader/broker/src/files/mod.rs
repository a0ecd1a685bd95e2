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
mod entries;
mod layers;
mod locate;
mod metadata;
mod open;
mod procfs;
mod rules;
mod shared;
mod waiting;

pub use waiting::INTERRUPT;

use crate::caller::{Answer, Caller};
use crate::inherited::OpenFile;
use crate::interest::Interest;
use crate::request::{Class, Request};
use layers::{Layers, Rights};
use locate::{Location, Locator, ends_in_dots};
use nix::errno::Errno;
use policy_format::Limit;
use policy_format::syscalls::Syscall;
use rules::Rules;
use sandbox_plan::error::{Result, Step};
use sandbox_plan::{FileRules, Plan, Protection, Reported};
use shared::SharedMemory;
use std::os::fd::RawFd;

impl Interest {
    /// Which uses of `call` the file broker must hear of.
    pub fn of(call: Syscall, rules: &FileRules) -> Option<Interest> {
        let (reported, is_sharing) = (rules.reported(), rules.has_shared_directories());
        Some(match (Class::of(call), call.name()) {
            (Some(Class::Metadata), _) => Interest::All,
            (_, "prctl") => Interest::Equal(0, FileRules::HAND_OVER),
            (_, "setrlimit") => Interest::Equal(0, layers::MARK as i32),
            (_, "prlimit64") => Interest::Equal(1, layers::MARK as i32),
            _ if reported == Reported::Metadata => return None,
            (Some(Class::Open(flags)), _) if reported == Reported::Reads => {
                Interest::Opening(flags)
            }
            (Some(Class::Open(flags)), _) if is_sharing => Interest::WritingOrShared(flags),
            (Some(Class::Open(flags)), _) => Interest::Writing(flags),
            (Some(Class::Execute), _) if reported == Reported::Reads => Interest::All,
            (Some(Class::Write), _) | (_, "bind" | "landlock_restrict_self") => Interest::All,
            (_, "landlock_create_ruleset") => Interest::Equal(2, 0),
            (_, "ioctl") if is_sharing => Interest::Equal(1, libc::TIOCGPTPEER as i32),
            _ => return None,
        })
    }
}

pub struct FileBroker<'a> {
    rules: &'a FileRules,
    locator: Locator,
    layers: Layers,
    shared_memory: SharedMemory,
    inherited: Vec<OpenFile>,
    /// `limits.file_size`, which the kernel does not apply to the broker's calls.
    file_size: Option<u64>,
    /// Under `--explain` the broker may list any directory, and its root is not the program's.
    is_explained: bool,
}

impl<'a> FileBroker<'a> {
    /// It is made in the program's view.
    pub fn new(plan: &Plan, rules: &'a FileRules, inherited: Vec<OpenFile>) -> Result<Self> {
        Ok(FileBroker {
            rules,
            locator: Locator::new().step("open / and /proc for the file broker")?,
            layers: Layers::new().step("read a resource limit")?,
            shared_memory: SharedMemory::default(),
            inherited,
            file_size: plan.policy.limit(Limit::FileSize),
            is_explained: plan.is_explained,
        })
    }

    pub fn descriptors(&self) -> [RawFd; 2] {
        self.locator.descriptors()
    }

    /// Answers the call, unless it is not the file broker's.
    pub fn serve(&mut self, caller: Caller) -> Option<Caller> {
        let is_own =
            |call: &Syscall| Interest::of(*call, self.rules).is_some_and(|it| it.includes(&caller));
        let Some(call) = caller.syscall().filter(is_own) else {
            return Some(caller);
        };
        let answer = match call.name() {
            "landlock_create_ruleset" => self.layers.create_ruleset(&caller),
            "landlock_restrict_self" => self.layers.enter(&caller),
            "setrlimit" | "prlimit64" => layers::keep_mark(call, &caller),
            "prctl" if caller.call.data.args[2] == 0 => {
                Ok(Answer::Value(self.rules.reported() as i32))
            }
            "prctl" => self.layers.take_rules(&caller),
            _ => self.serve_files(call, &caller),
        };
        self.shared_memory.finish_call(answer.is_ok());
        caller.answer(answer);
        None
    }

    fn serve_files(&self, call: Syscall, caller: &Caller) -> nix::Result<Answer> {
        let (own, layer) = (self.rules, self.layers.of(caller)?);
        let handed_over = &layer.rules;
        let call_of = Call {
            broker: self,
            caller,
            rights: layer.rights(),
            rules: Rules { own, handed_over },
        };
        match call.name() {
            "bind" => call_of.bind(),
            "ioctl" => call_of.open_peer(),
            _ => call_of.serve(caller.request(call)?),
        }
    }
}

/// One call while it is served. Each module adds the kinds of call that it serves.
struct Call<'a> {
    broker: &'a FileBroker<'a>,
    caller: &'a Caller,
    rights: Rights<'a>,
    rules: Rules<'a>,
}

impl Call<'_> {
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

    /// The strongest restriction on any name by which the program has come to `location`.
    fn protection(&self, location: &Location) -> Option<Protection> {
        if self.is_foreign(location) {
            return Some(Protection::Deny);
        }
        let linked = location
            .found
            .filter(|it| it.st_nlink > 1 && location.is(libc::S_IFREG));
        self.rules.protection(|names| {
            let by_link = linked
                .and_then(|it| names.restricting_link(&location.path, (it.st_dev, it.st_ino)));
            let by_name = location
                .paths(names)
                .filter_map(|path| names.restricting(path));
            by_name.chain(by_link).max()
        })
    }

    /// Refuses to change an entry that has a restricted name. A call that would fail anyway gets
    /// its usual error, which `mkdir -p` and `rm -f` rely on.
    fn may_change(&self, location: &Location, expected: Expected) -> nix::Result<()> {
        match (self.protection(location), expected, location.found) {
            (None, ..) => Ok(()),
            (_, Expected::Present, None) => Err(Errno::ENOENT),
            (_, Expected::Absent, Some(_)) => Err(Errno::EEXIST),
            _ => Err(Errno::EACCES),
        }
    }

    /// The program's umask applies to what the broker makes next.
    fn take_umask(&self) -> nix::Result<()> {
        let mask = nix::sys::stat::Mode::from_bits_truncate(self.caller.umask()?);
        nix::sys::stat::umask(mask);
        Ok(())
    }
}

/// What a call needs to find at its path.
#[derive(Clone, Copy)]
enum Expected {
    Present,
    Absent,
    Either,
}
