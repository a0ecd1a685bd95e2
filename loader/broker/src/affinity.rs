//! Keeping the broker and its caller on one processor while a descriptor is handed over.
//!
//! The kernel has the caller install the descriptor, and wakes each of the two on an idle processor to
//! do so. In a virtual machine those two wake-ups cost more than all the rest of the call.

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use std::cell::Cell;

const OWN_THREAD: Pid = Pid::from_raw(0);
/// From this many calls in a row on, it pays.
const BURST: u32 = 4;
/// After this many, the scheduler chooses a processor again.
const TERM: u32 = 64;

#[derive(Default)]
pub struct Affinity {
    /// The last caller, and how many calls it has made in a row.
    streak: Cell<Option<(Pid, u32)>>,
    /// While this thread is bound: its processor, and the ones that it had.
    bound: Cell<Option<(usize, CpuSet)>>,
}

fn only(cpu: usize) -> Option<CpuSet> {
    let mut set = CpuSet::new();
    set.set(cpu).ok().map(|()| set)
}

impl Affinity {
    /// Notes each call.
    pub fn note(&self, caller: Pid) {
        let count = self
            .streak
            .get()
            .filter(|it| it.0 == caller)
            .map_or(0, |it| it.1.wrapping_add(1));
        self.streak.set(Some((caller, count)));
        if count.is_multiple_of(TERM)
            && let Some((_, former)) = self.bound.take()
        {
            let _ = sched_setaffinity(OWN_THREAD, &former);
        }
    }

    /// Binds the caller to this thread's processor until the result is dropped. It must not be answered
    /// before that, so that neither it nor a child ever sees the binding.
    pub fn bind(&self) -> Option<Binding> {
        let (caller, _) = self.streak.get().filter(|it| it.1 >= BURST)?;
        if self.bound.get().is_none() {
            let (cpu, former) = (sched_getcpu().ok()?, sched_getaffinity(OWN_THREAD).ok()?);
            sched_setaffinity(OWN_THREAD, &only(cpu)?).ok()?;
            self.bound.set(Some((cpu, former)));
        }
        let (cpu, former) = (self.bound.get()?.0, sched_getaffinity(caller).ok()?);
        let here = only(cpu).filter(|it| former.is_set(cpu) == Ok(true) && former != *it)?;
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
