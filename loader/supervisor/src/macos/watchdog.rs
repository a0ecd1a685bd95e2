//! The process that ends a supervised run: when its time is up, or when the supervisor is gone.

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SIGCONT, SIGKILL, kill};
use nix::unistd::{Pid, getpid, getppid, setsid};
use sandbox_enforce::Job;
use sandbox_enforce::{descriptors, markers, scratch};
use sandbox_plan::Plan;
use sandbox_plan::error::{Result, Step};
use sandbox_sys::{self as sys, exit};
use std::io::{PipeReader, PipeWriter, pipe};
use std::os::fd::AsFd;
use std::time::Instant;

pub struct Watchdog {
    pid: Pid,
    /// The watchdog watches the other end.
    keep_alive: PipeWriter,
}

pub struct WatchdogArgs<'a> {
    pub plan: &'a Plan,
    pub marker: &'a str,
    pub program: Pid,
    pub deadline: Option<Instant>,
}

impl Watchdog {
    /// The watchdog inherits the gateway's socket, so nobody else can take that port while the run lives.
    pub fn start(args: WatchdogArgs, job: &Job) -> Result<Watchdog> {
        let (watched, keep_alive) = pipe().step("make a pipe")?;
        let supervisor = getpid();
        if let Some(pid) = sys::fork().step("start the watchdog")? {
            return Ok(Watchdog { pid, keep_alive });
        }
        drop(keep_alive);
        // Out of the user's process group, it is neither stopped nor killed along with that.
        let _ = setsid();
        let _ = descriptors::release(job.inherited.iter().copied());
        if !wait_for_supervisor(&watched, args.deadline) && getppid() == supervisor {
            // The program may not have its profile yet, and the supervisor may be stopped.
            let _ = kill(args.program, SIGKILL);
            let _ = kill(supervisor, SIGCONT);
            markers::end(args.marker);
            wait_for_supervisor(&watched, None);
        }
        markers::end(args.marker);
        // What cannot be removed only takes up room, until a later run's sweep.
        for path in args.plan.scratch.paths() {
            let _ = scratch::remove(path);
        }
        exit(0)
    }

    /// Has the run ended and cleaned up after, and waits for that.
    pub fn finish(self) {
        drop(self.keep_alive);
        while sys::wait(self.pid, 0) == Err(Errno::EINTR) {}
    }
}

/// Waits until the supervisor closes its end. Says whether that came before `deadline`.
fn wait_for_supervisor(watched: &PipeReader, deadline: Option<Instant>) -> bool {
    loop {
        let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
        let timeout = match left {
            Some(left) if left.is_zero() => return false,
            Some(left) => PollTimeout::try_from(left.as_millis() + 1).unwrap_or(PollTimeout::MAX),
            None => PollTimeout::NONE,
        };
        let mut polled = [PollFd::new(watched.as_fd(), PollFlags::POLLIN)];
        if !matches!(poll(&mut polled, timeout), Ok(0) | Err(Errno::EINTR)) {
            return true;
        }
    }
}
