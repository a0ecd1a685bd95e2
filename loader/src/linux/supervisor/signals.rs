//! Making the supervisor look like the program, to a shell and to a terminal.

use super::super::sys;
use crate::error::{Result, Step};
use nix::errno::Errno;
use nix::sys::signal::{SigEvent, SigSet, SigevNotify, SigmaskHow, Signal, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

/// Every signal, blocked and read from a descriptor. After a fork, each process reads its own.
pub struct Signals {
    queue: SignalFd,
    /// What the program inherits in a direct run.
    mask: SigSet,
    ignored_children: bool,
}

impl Signals {
    pub fn hold() -> Result<Signals> {
        let (all, flags) = (
            SigSet::all(),
            SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
        );
        Ok(Signals {
            queue: SignalFd::with_flags(&all, flags).step("watch signals")?,
            mask: all
                .thread_swap_mask(SigmaskHow::SIG_BLOCK)
                .step("block signals")?,
            // While SIGCHLD is ignored, no status can be collected.
            ignored_children: sys::ignore_children(false).step("watch children")?,
        })
    }

    pub fn restore(&self) -> Result<()> {
        sys::ignore_children(self.ignored_children)
            .and_then(|_| self.mask.thread_set_mask())
            .step("restore signals")
    }

    /// The next signal that is meant for the program.
    pub fn next(&self) -> Result<Option<i32>> {
        while let Some(info) = self.queue.read_signal().step("read a signal")? {
            let signal = info.ssi_signo.cast_signed();
            let is_own_write = signal == libc::SIGPIPE && info.ssi_pid == std::process::id();
            if signal != libc::SIGCHLD && !is_own_write {
                return Ok(Some(signal));
            }
        }
        Ok(None)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

/// Stops this process as the program has stopped, until it is continued or `deadline` passes.
pub fn stop_like(signal: i32, deadline: Option<Instant>) -> Result<()> {
    let _alarm = deadline.map(continue_at).transpose().step("set a timer")?;
    let before = foreground();
    sys::suffer(signal);
    // `fg` gives the terminal to this group. The program may have given it to one of its own.
    if let (Some((terminal, theirs)), Some((_, now))) = (before, foreground())
        && now == getpgrp()
        && theirs != now
        && super::tree::holds(theirs)
    {
        let _ = tcsetpgrp(terminal, theirs);
    }
    Ok(())
}

fn continue_at(deadline: Instant) -> nix::Result<Timer> {
    let event = SigEvent::new(SigevNotify::SigevSignal {
        signal: Signal::SIGCONT,
        si_value: 0,
    });
    let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, event)?;
    let left = deadline.saturating_duration_since(Instant::now()) + Duration::from_millis(50);
    timer.set(Expiration::OneShot(left.into()), TimerSetTimeFlags::empty())?;
    Ok(timer)
}

/// A shell in a pid namespace cannot name the group that it took the terminal from, so it cannot
/// give it back.
pub fn reclaim_terminal() {
    if let Some((terminal, group)) = foreground()
        && killpg(group, None) == Err(Errno::ESRCH)
    {
        let _ = tcsetpgrp(terminal, getpgrp());
    }
}

/// The controlling terminal, and the process group that has it.
fn foreground() -> Option<(File, Pid)> {
    let terminal = File::open("/dev/tty").ok()?;
    let group = tcgetpgrp(&terminal)
        .ok()
        .filter(|group| group.as_raw() > 0)?;
    Some((terminal, group))
}
