//! Which processors the broker and its caller run on.
//!
//! As a rule they take turns on one. But the kernel has the caller install a descriptor that is handed
//! over, and wakes it on an idle processor to do so. In a virtual machine, to move there and back costs
//! more than all the rest of the call. So a thread that calls many times in a row is kept from moving:
//!
//! - If it only opens files for reading, it and the broker each stay on a processor of their own.
//! - Otherwise it is bound to the broker's processor while it gets a descriptor.

use crate::caller::Caller;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use std::cell::Cell;

const OWN_THREAD: Pid = Pid::from_raw(0);
/// From this many calls in a row on, it pays.
const BURST: u32 = 4;
/// After this many, the scheduler chooses a processor again.
const TERM: u32 = 256;

#[derive(Default)]
pub struct Scheduling {
    /// The last caller, and how many calls it has made in a row.
    streak: Cell<Option<(Pid, u32)>>,
    /// How many of the last of those were opens for reading.
    reads: Cell<u32>,
    /// The processor to which this thread is bound.
    cpu: Cell<Option<usize>>,
    /// The processors that it had before that.
    former: Cell<CpuSet>,
}

fn only(cpu: usize) -> Option<CpuSet> {
    let mut set = CpuSet::new();
    set.set(cpu).ok().map(|()| set)
}

impl Scheduling {
    /// Notes each call.
    pub fn note(&self, caller: &Caller, is_read: bool) {
        let streak = self.streak.get().filter(|it| it.0 == caller.thread());
        let count = streak.map_or(0, |it| it.1.wrapping_add(1));
        self.streak.set(Some((caller.thread(), count)));
        let was_apart = self.is_apart();
        self.reads.update(|it| match is_read && streak.is_some() {
            true => it.saturating_add(1),
            false => 0,
        });
        if self.is_apart() != was_apart {
            sandbox_sys::set_sync_wake_up(&caller.listener, was_apart);
        }
        if (count.is_multiple_of(TERM) || self.is_apart()) && self.cpu.take().is_some() {
            let _ = sched_setaffinity(OWN_THREAD, &self.former.get());
        }
    }

    fn is_apart(&self) -> bool {
        self.reads.get() >= BURST
    }

    /// Binds the caller to this thread's processor until the result is dropped. It must not be answered
    /// before that, so that neither it nor a child ever sees the binding.
    pub fn bind(&self) -> Option<Binding> {
        let (caller, _) = (self.streak.get()).filter(|it| it.1 >= BURST && !self.is_apart())?;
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
