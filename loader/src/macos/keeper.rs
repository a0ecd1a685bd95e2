//! The process that ends a supervised run: when its time is up, or when the supervisor is gone.

use super::marks;
use crate::error::{Result, Step};
use crate::launch::Job;
use crate::plan::Plan;
use crate::unix::{descriptors, scratch, sys::exit};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SIGCONT, SIGKILL, kill};
use nix::unistd::{Pid, getpid, getppid, setsid};
use std::io::{PipeReader, PipeWriter, pipe};
use std::os::fd::AsFd;
use std::time::Instant;

pub struct Keeper {
    pid: Pid,
    /// The keeper watches the other end.
    lifeline: PipeWriter,
}

pub struct Charge<'a> {
    pub plan: &'a Plan,
    pub mark: &'a str,
    pub program: Pid,
    pub deadline: Option<Instant>,
}

impl Keeper {
    /// The keeper inherits the gateway's socket, so nobody else can take that port while the run lives.
    pub fn start(charge: Charge, job: &Job) -> Result<Keeper> {
        let (watched, lifeline) = pipe().step("make a pipe")?;
        let supervisor = getpid();
        if let Some(pid) = super::sys::fork().step("start the keeper")? {
            return Ok(Keeper { pid, lifeline });
        }
        drop(lifeline);
        // Out of the user's process group, it is neither stopped nor killed along with that.
        let _ = setsid();
        let _ = descriptors::release(job.inherited.iter().copied());
        if !outlasts(&watched, charge.deadline) && getppid() == supervisor {
            // The program may not have its profile yet, and the supervisor may be stopped.
            let _ = kill(charge.program, SIGKILL);
            let _ = kill(supervisor, SIGCONT);
            marks::end(charge.mark);
            outlasts(&watched, None);
        }
        marks::end(charge.mark);
        // What cannot be removed only takes up room, until a later run's sweep.
        for path in charge.plan.scratch.paths() {
            let _ = scratch::remove(path);
        }
        exit(0)
    }

    /// Has the run ended and cleaned up after, and waits for that.
    pub fn dismiss(self) {
        drop(self.lifeline);
        while super::sys::wait(self.pid, 0) == Err(Errno::EINTR) {}
    }
}

/// Waits until the supervisor lets go. Says whether that came before `deadline`.
fn outlasts(watched: &PipeReader, deadline: Option<Instant>) -> bool {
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
