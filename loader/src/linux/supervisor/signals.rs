//! Making the supervisor look like the program, to a shell and to a terminal.

use super::super::sys;
use crate::error::{Result, Step};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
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
            // `stop_like` has asked the kernel for this one.
            let is_own_waking =
                signal == libc::SIGCONT && (1..libc::SI_KERNEL).contains(&info.ssi_code);
            if signal != libc::SIGCHLD && !is_own_write && !is_own_waking {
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

/// Stops this process as the program has stopped, until it is continued or the keeper has `news`:
/// that the program goes on, has ended, or is out of time.
pub fn stop_like(signal: i32, news: BorrowedFd) -> Result<()> {
    let before = foreground();
    sys::continue_on_input(news, true).step("watch the keeper")?;
    if !super::is_readable(news) {
        sys::suffer(signal);
    }
    sys::continue_on_input(news, false).step("watch the keeper")?;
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

/// When the keeper says again that the program goes on. News that arrives just before [`stop_like`]
/// stops is lost, because stopping discards a SIGCONT. The intervals double, so the channel never fills.
#[derive(Default)]
pub struct Reminder(Option<(Instant, Duration)>);

impl Reminder {
    pub fn start() -> Reminder {
        Reminder(Some((Instant::now(), Duration::from_millis(50))))
    }

    pub fn left(&self) -> Option<Duration> {
        (self.0).map(|(since, interval)| interval.saturating_sub(since.elapsed()))
    }

    pub fn is_due(&mut self) -> bool {
        let is_due = self.left() == Some(Duration::ZERO);
        if is_due {
            self.0 = self.0.map(|(_, interval)| (Instant::now(), interval * 2));
        }
        is_due
    }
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
