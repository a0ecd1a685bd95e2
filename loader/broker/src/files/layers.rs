//! What a process adds to its own confinement: Landlock layers, and the file rules of a second loader.
//!
//! The broker must not do for a caller what the caller's own Landlock layer forbids. So for each, a
//! thread of the broker enters the same ruleset and makes that layer's calls. A process names its
//! layer by a mark: its hard limit on file locks, which the kernel no longer uses, children inherit,
//! and only the broker sets. The mark is the process's, so a layer on one thread narrows all.

use super::waiting::spawn;
use crate::caller::{Answer, Caller};
use nix::Result;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::Pid;
use policy_format::syscalls::Syscall;
use sandbox_plan::FileRules;
use sandbox_sys::{self as sys, process_tree};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

pub const MARK: Resource = Resource::RLIMIT_LOCKS;
/// How many rulesets are remembered until they are entered.
const MAX_RULESETS: usize = 64;
/// How many layers are added between two searches for those that no process has any more.
const SWEEP_INTERVAL: u64 = 32;
const MAX_LAYERS: usize = 1024;
/// As many as Landlock stacks.
const MAX_NESTED_RUNS: usize = 16;
/// Of all layers together.
const MAX_BYTES_OF_RULES: u64 = 8 << 20;
const MAX_ATTRIBUTES: u64 = 4096;

type Job = Box<dyn FnOnce() + Send>;

pub struct Layers {
    /// The mark of a process that has added no layer.
    first_mark: u64,
    /// How many layers there have been.
    added: u64,
    by_mark: BTreeMap<u64, Layer>,
    /// The marks that the last search did not find.
    unseen: BTreeSet<u64>,
    /// The newest first. The broker makes them, because Docker does not let it take a descriptor.
    rulesets: VecDeque<Ruleset>,
}

#[derive(Clone, Default)]
pub struct Layer {
    /// There is none for the broker's own Landlock domain.
    thread: Option<Sender<Job>>,
    pub rules: Vec<Arc<FileRules>>,
    bytes_of_rules: u64,
    /// A loader has handed over restrictions. Its next ruleset lacks the rights that only the broker may use.
    skips_ruleset: bool,
}

impl Layer {
    pub fn rights(&self) -> Rights<'_> {
        Rights(self.thread.as_ref())
    }
}

struct Ruleset {
    maker: Pid,
    number: RawFd,
    file: Arc<OwnedFd>,
}

/// The Landlock domain in which the broker acts for one caller.
#[derive(Clone, Copy)]
pub struct Rights<'a>(Option<&'a Sender<Job>>);

impl Rights<'_> {
    pub const BROKERS: Self = Rights(None);

    pub fn is_layered(self) -> bool {
        self.0.is_some()
    }

    /// Runs `action` in that domain, and waits for it.
    pub fn act<T: Send + 'static>(
        self,
        action: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Some(thread) = self.0 else {
            return action();
        };
        let (send, outcome) = mpsc::channel();
        let job = Box::new(move || drop(send.send(action())));
        thread.send(job).map_err(|_| Errno::EACCES)?;
        outcome.recv().map_err(|_| Errno::EACCES)?
    }

    /// The same for a call that returns 0.
    pub fn finish(self, action: impl FnOnce() -> Result<()> + Send + 'static) -> Result<Answer> {
        self.act(action).map(|()| Answer::Value(0))
    }
}

impl Layers {
    pub fn new() -> Result<Layers> {
        let first_mark = getrlimit(MARK)?.1;
        Ok(Layers {
            first_mark,
            added: 0,
            by_mark: BTreeMap::from([(first_mark, Layer::default())]),
            unseen: BTreeSet::new(),
            rulesets: VecDeque::new(),
        })
    }

    fn mark(&self, caller: &Caller) -> Result<u64> {
        match self.added {
            0 => Ok(self.first_mark),
            _ => sys::swap_limit(caller.thread(), MARK, None),
        }
    }

    pub fn has_added_none(&self, caller: &Caller) -> bool {
        self.mark(caller) == Ok(self.first_mark)
    }

    pub fn of(&self, caller: &Caller) -> Result<&Layer> {
        self.by_mark.get(&self.mark(caller)?).ok_or(Errno::EACCES)
    }

    /// Serves a loader that hands over its rules. They can only add to those that the caller has.
    pub fn take_rules(&mut self, caller: &Caller) -> Result<Answer> {
        let ([_, address, size, ..], mut layer) = (caller.call.data.args, self.of(caller)?.clone());
        if size > FileRules::MAX_SIZE as u64 || layer.rules.len() >= MAX_NESTED_RUNS {
            return Err(Errno::E2BIG);
        }
        let rules =
            FileRules::from_bytes(&caller.memory(address, size as usize)?).ok_or(Errno::EINVAL)?;
        layer.skips_ruleset = !rules.names.is_empty();
        layer.bytes_of_rules += size;
        layer.rules.push(rules.into());
        self.assign(layer, caller).map(|()| Answer::Value(0))
    }

    pub fn create_ruleset(&mut self, caller: &Caller) -> Result<Answer> {
        let [address, size, ..] = caller.call.data.args;
        let size = (size <= MAX_ATTRIBUTES)
            .then_some(size as usize)
            .ok_or(Errno::E2BIG)?;
        let file = Arc::new(sys::create_ruleset(&caller.memory(address, size)?)?);
        let (maker, number) = (
            caller.process()?,
            caller.give(&file, None, libc::O_CLOEXEC)?,
        );
        self.rulesets
            .retain(|it| (it.maker, it.number) != (maker, number));
        self.rulesets.truncate(MAX_RULESETS - 1);
        self.rulesets.push_front(Ruleset {
            maker,
            number,
            file,
        });
        Ok(Answer::Value(number))
    }

    /// Serves `landlock_restrict_self`. The caller's own call follows.
    pub fn enter(&mut self, caller: &Caller) -> Result<Answer> {
        // This only changes what is logged.
        if caller.int(0) == -1 {
            return Ok(Answer::Continue);
        }
        let mut layer = self.of(caller)?.clone();
        if !std::mem::take(&mut layer.skips_ruleset) {
            let ruleset = self.ruleset(caller).ok_or(Errno::EBADFD)?;
            layer.thread = Some(layer.rights().act(move || start_thread(ruleset))?);
        }
        self.assign(layer, caller).map(|()| Answer::Continue)
    }

    fn assign(&mut self, layer: Layer, caller: &Caller) -> Result<()> {
        self.added += 1;
        if self.added.is_multiple_of(SWEEP_INTERVAL) {
            self.sweep();
        }
        let bytes: u64 = self.by_mark.values().map(|it| it.bytes_of_rules).sum();
        let has_room = self.by_mark.len() < MAX_LAYERS && bytes <= MAX_BYTES_OF_RULES;
        // Marks count down, because a hard limit cannot be raised.
        let mark = self.first_mark.checked_sub(self.added);
        let mark = mark.filter(|_| has_room).ok_or(Errno::ENOSPC)?;
        sys::swap_limit(caller.confirm(caller.thread())?, MARK, Some(mark))?;
        self.by_mark.insert(mark, layer);
        Ok(())
    }

    /// The ruleset that the caller, or the nearest ancestor, was given under that number.
    fn ruleset(&self, caller: &Caller) -> Option<Arc<OwnedFd>> {
        let mut makers =
            std::iter::successors(caller.process().ok(), |it| process_tree::parent(*it));
        makers.find_map(|maker| {
            let mut rulesets = self.rulesets.iter();
            rulesets.find_map(|it| {
                (it.maker == maker && it.number == caller.int(0)).then(|| it.file.clone())
            })
        })
    }

    /// Drops the layers that no process has had in two searches. One search can miss a process that
    /// forks and exits.
    fn sweep(&mut self) {
        let marks = process_tree::all().filter_map(|pid| sys::swap_limit(pid, MARK, None).ok());
        let seen = BTreeSet::from_iter(marks.chain([self.first_mark]));
        self.by_mark
            .retain(|mark, _| seen.contains(mark) || !self.unseen.contains(mark));
        self.unseen = self
            .by_mark
            .keys()
            .filter(|it| !seen.contains(it))
            .copied()
            .collect();
    }
}

/// A new thread has the domain of this one, and adds `ruleset` to it.
fn start_thread(ruleset: Arc<OwnedFd>) -> Result<Sender<Job>> {
    let ((thread, jobs), (report, entered)) = (mpsc::channel::<Job>(), mpsc::channel());
    spawn(move || {
        let outcome = sys::enter_ruleset(&ruleset);
        drop(ruleset);
        if report.send(outcome).is_ok() && outcome.is_ok() {
            jobs.into_iter().for_each(|job| job());
        }
    })?;
    entered.recv().map_err(|_| Errno::ENOMEM)?.map(|()| thread)
}

/// A process may read its mark. Setting it has no effect, as it has none on file locks.
pub fn keep_mark(call: Syscall, caller: &Caller) -> Result<Answer> {
    match (call.name(), caller.call.data.args) {
        ("prlimit64", [_, _, 0, ..]) => Ok(Answer::Continue),
        ("prlimit64", [_, _, _, old, ..]) if old != 0 => Err(Errno::EPERM),
        _ => Ok(Answer::Value(0)),
    }
}
