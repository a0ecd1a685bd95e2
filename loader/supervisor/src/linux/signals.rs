//! Making the supervisor look like the program, to a shell and to a terminal.

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use sandbox_plan::error::{Result, Step};
use sandbox_sys as sys;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};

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
            let is_own_write = [libc::SIGPIPE, libc::SIGXFSZ].contains(&signal)
                && info.ssi_pid == std::process::id();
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

/// Stops this process as the program has stopped, until it is continued or there is `news`: that the
/// program goes on, has ended, or is out of time.
pub fn stop_like(signal: i32, news: [BorrowedFd; 2]) -> Result<()> {
    let before = foreground();
    let wake_on_news = |is_on| {
        (news
            .iter()
            .try_for_each(|fd| sys::continue_on_input(*fd, is_on)))
        .step("watch the run")
    };
    wake_on_news(true)?;
    let is_stop = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&signal);
    if is_stop && !news.into_iter().any(sys::is_readable) {
        sys::reraise_signal(signal);
    }
    wake_on_news(false)?;
    // `fg` gives the terminal to this group. The program may have given it to one of its own.
    if let (Some((terminal, theirs)), Some((_, now))) = (before, foreground())
        && now == getpgrp()
        && theirs != now
        && sys::process_tree::is_descendant(theirs)
    {
        let _ = tcsetpgrp(terminal, theirs);
    }
    Ok(())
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
