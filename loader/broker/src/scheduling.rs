//! Which processors the broker and its caller run on.
//!
//! As a rule they take turns on one. But the kernel has the caller install a descriptor that is handed
//! over, and wakes it on an idle processor to do so. In a virtual machine, to move there and back costs
//! more than all the rest of the call. So in a burst of calls the caller is kept from moving, in one of two ways:
//!
//! - *Together:* it is bound to the broker's processor while it gets a descriptor.
//! - *Apart:* it and the broker each stay on a processor of their own. That takes half as many switches,
//!   but each wakes a processor. Whether it pays for opens that only read depends on the machine and its
//!   load, so both ways are timed. Other calls are quicker together.

use crate::caller::{Answer, Caller};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

const OWN_THREAD: Pid = Pid::from_raw(0);
/// A longer time between two calls ends a burst.
const MAX_INTERVAL: Duration = Duration::from_micros(300);
/// From this many calls of a burst on, it pays.
const BURST: u32 = 4;
/// After this many, the scheduler chooses a processor again.
const TERM: u32 = 256;
/// How long no caller is bound after one has asked to set another thread's processors.
const PAUSE: Duration = Duration::from_secs(1);
/// So many reads are timed before the way can change.
const ROUND: usize = 16;
/// One round in so many takes the slower way, to see whether it still is.
const RETRY: u32 = 128;

#[derive(Default)]
pub struct Scheduling {
    burst: Cell<Option<Burst>>,
    timing: RefCell<Timing>,
    paused_until: Cell<Option<Instant>>,
    /// The processor to which this thread is bound.
    cpu: Cell<Option<usize>>,
    /// The processors that it had before that.
    former: Cell<CpuSet>,
}

/// Calls that follow each other closely, from any threads.
#[derive(Clone, Copy)]
struct Burst {
    /// When the last one came.
    time: Instant,
    /// How many came before that.
    calls: u32,
    /// How many of the last were opens for reading.
    reads: u32,
}

fn only(cpu: usize) -> Option<CpuSet> {
    let mut set = CpuSet::new();
    set.set(cpu).ok().map(|()| set)
}

impl Scheduling {
    /// Notes each call.
    pub fn note(&self, caller: &Caller, is_read: bool) {
        let (time, was_apart) = (Instant::now(), self.is_apart());
        let before = self.burst.get().filter(|it| time - it.time < MAX_INTERVAL);
        let calls = before.map_or(0, |it| it.calls.wrapping_add(1));
        let reads = (before.filter(|_| is_read)).map_or(0, |it| it.reads.saturating_add(1));
        self.burst.set(Some(Burst { time, calls, reads }));
        if let Some(before) = before.filter(|_| reads > BURST) {
            self.timing.borrow_mut().note(time - before.time);
        }
        if self.is_apart() != was_apart {
            sandbox_sys::set_sync_wake_up(&caller.listener, was_apart);
        }
        if calls.is_multiple_of(TERM) || self.is_apart() {
            self.release();
        }
    }

    /// Gives this thread its processors back. A thread that it starts would keep the binding for life.
    pub fn release(&self) {
        if self.cpu.take().is_some() {
            let _ = sched_setaffinity(OWN_THREAD, &self.former.get());
        }
    }

    /// Serves a `sched_setaffinity` that names a thread. If its target were bound meanwhile, the binding's end would undo the call.
    pub fn set_affinity(&self, caller: &Caller) -> Answer {
        if caller.int(0) != caller.thread().as_raw() {
            self.paused_until.set(Some(Instant::now() + PAUSE));
        }
        Answer::Continue
    }

    fn is_apart(&self) -> bool {
        self.burst.get().is_some_and(|it| it.reads >= BURST) && self.timing.borrow().is_apart
    }

    /// Binds the caller to this thread's processor until the result is dropped. It must not be answered
    /// before that, so that it runs none of its own code while it is bound.
    pub fn bind(&self, caller: &Caller) -> Option<Binding> {
        let burst = (self.burst.get()).filter(|it| it.calls >= BURST && !self.is_apart())?;
        (self.paused_until.get() < Some(burst.time)).then_some(())?;
        let caller = caller.thread();
        if self.cpu.get().is_none() {
            let cpu = sched_getcpu().ok()?;
            self.former.set(sched_getaffinity(OWN_THREAD).ok()?);
            sched_setaffinity(OWN_THREAD, &only(cpu)?).ok()?;
            self.cpu.set(Some(cpu));
        }
        let (cpu, former) = (self.cpu.get()?, sched_getaffinity(caller).ok()?);
        let here = only(cpu).filter(|_| former.is_set(cpu) == Ok(true))?;
        sched_setaffinity(caller, &here)
            .ok()
            .map(|()| Binding { caller, former })
    }
}

pub struct Binding {
    caller: Pid,
    former: CpuSet,
}

impl Drop for Binding {
    fn drop(&mut self) {
        let _ = sched_setaffinity(self.caller, &self.former);
    }
}

/// Finds the quicker way for reads.
#[derive(Default)]
struct Timing {
    is_apart: bool,
    /// The times from one read to the next, in this round.
    intervals: Vec<Duration>,
    /// Of the last round together, and of the last one apart. A way that is untried seems the quicker.
    medians: [Duration; 2],
    rounds: u32,
}

impl Timing {
    fn note(&mut self, interval: Duration) {
        self.intervals.push(interval);
        if self.intervals.len() < ROUND {
            return;
        }
        self.medians[usize::from(self.is_apart)] = *self.intervals.select_nth_unstable(ROUND / 2).1;
        self.intervals.clear();
        self.rounds = self.rounds.wrapping_add(1);
        let [together, apart] = self.medians;
        self.is_apart = (apart < together) != self.rounds.is_multiple_of(RETRY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_take_the_quicker_way_and_follow_a_change_despite_pauses() {
        let (mut timing, mut random) = (Timing::default(), fastrand::Rng::with_seed(16));
        let reads = 20 * ROUND * RETRY as usize;
        for microseconds in [[30, 60], [30, 20], [30, 60], [90, 60], [30, 60]] {
            let is_slower = |_: &usize| {
                let taken = microseconds[usize::from(timing.is_apart)];
                let pause = if random.u8(..10) == 0 { 5_000 } else { 0 };
                timing.note(Duration::from_micros(taken + pause + random.u64(..5)));
                Some(&taken) == microseconds.iter().max()
            };
            let slower = (0..reads).filter(is_slower).count();
            assert!(slower < reads / 10, "{microseconds:?}: {slower}");
        }
    }
}
