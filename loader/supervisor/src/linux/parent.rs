//! The program's parent: it starts the program, passes on signals, and reports stops and the exit.
//!
//! That is the broker's process if the run has one, and otherwise init. It is in the user's process
//! group, as the supervisor and the program are.

use super::helper;
use super::messages::{Ending, FromParent, ToParent};
use super::signals::Signals;
use crate::report::{ExecNotice, exec_or_exit};
use nix::sched::CloneFlags;
use nix::unistd::{Pid, getpgid};
use sandbox_enforce::cgroup::Cgroup;
use sandbox_enforce::{Job, Prepared, Supervision, confine};
use sandbox_plan::error::{Result, Step};
use sandbox_plan::{Environment, Plan};
use sandbox_sys::channel::Channel;
use sandbox_sys::{self as sys, is_readable};
use std::convert::Infallible;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

/// Stopping and continuing discard each other's unread signals, so any of these may stand for another.
const JOB_CONTROL: u128 =
    1 << libc::SIGCONT | 1 << libc::SIGTSTP | 1 << libc::SIGTTIN | 1 << libc::SIGTTOU;

const MAX_REAPED: usize = 16;

pub type SupervisorChannel = Channel<FromParent, ToParent>;

/// What it takes to start the program.
pub struct Program<'a> {
    pub plan: &'a Plan,
    pub job: &'a Job,
    pub prepared: &'a Prepared,
    pub signals: &'a Signals,
    pub cgroup: Option<&'a Cgroup>,
    pub environment: Environment,
    pub proxy_port: Option<u16>,
    pub notice: Option<ExecNotice>,
}

impl Program<'_> {
    fn exec(&self, supervision: Supervision) -> Result<Infallible> {
        helper::die_with_parent()?;
        if let Some(cgroup) = self.cgroup {
            cgroup.join()?;
        }
        self.signals.restore()?;
        confine(
            self.plan,
            self.job,
            self.prepared,
            &self.environment,
            supervision,
        )
    }
}

pub struct Parent<'a> {
    program: Pid,
    signals: &'a Signals,
    supervisor: SupervisorChannel,
    /// The signals that reached this process, and so the whole process group.
    sent_to_group: u128,
    reminder: Reminder,
    has_more_to_reap: bool,
}

impl<'a> Parent<'a> {
    pub fn start(
        program: &Program<'a>,
        listener: Option<sandbox_enforce::Listener>,
        supervisor: SupervisorChannel,
    ) -> Result<Parent<'a>> {
        // The program misses what the group was sent so far, so the supervisor's copies must reach it.
        while program.signals.next()?.is_some() {}
        let Some(pid) = sys::fork(CloneFlags::empty()).step("start the program")? else {
            let proxy_port = program.proxy_port;
            exec_or_exit(program.notice.as_ref(), || {
                // With a listener, that follows the wait for the broker.
                let notice = program.notice.iter().filter(|_| listener.is_none());
                notice.for_each(ExecNotice::note_attempt);
                program.exec(Supervision {
                    proxy_port,
                    listener,
                })
            })
        };
        Ok(Parent {
            program: pid,
            signals: program.signals,
            supervisor,
            sent_to_group: 0,
            reminder: Reminder::default(),
            has_more_to_reap: false,
        })
    }

    /// When one of these is readable, or after `timeout`, it is time for `step`.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.signals.as_fd(), self.supervisor.as_fd()]
    }

    pub fn timeout(&self) -> Option<Duration> {
        match self.has_more_to_reap {
            true => Some(Duration::ZERO),
            false => self.reminder.left(),
        }
    }

    /// Does what is due, without waiting. Says how the run has ended, if it has.
    pub fn step(&mut self) -> Result<Option<Ending>> {
        // Asked first, so that this process has had its copy of a signal that the message passes on.
        let has_message = is_readable(self.supervisor.as_fd());
        while let Some(signal) = self.signals.next()? {
            self.sent_to_group |= 1 << signal;
        }
        if let Some(status) = self.reap()? {
            return Ok(Some(Ending::Program(status)));
        }
        if self.reminder.is_due() {
            self.send(FromParent::Continued, None)?;
        }
        if has_message {
            match self.supervisor.receive().step("hear from the supervisor")? {
                // The supervisor was killed, and the run does not outlive it.
                None => return Ok(Some(Ending::Program(libc::SIGKILL))),
                Some(ToParent::Stopping(signal)) => {
                    let state = File::open(format!("/proc/{}/stat", self.program)).ok();
                    self.send(FromParent::Stopped(signal), state.as_ref().map(File::as_fd))?;
                }
                Some(ToParent::Signal(signal)) => self.pass_on(signal),
            }
        }
        Ok(None)
    }

    fn send(&self, message: FromParent, fd: Option<BorrowedFd>) -> Result<()> {
        self.supervisor
            .send_with(&message, fd)
            .step("reach the supervisor")
    }

    fn pass_on(&mut self, signal: i32) {
        let bit = 1 << signal;
        let related = if JOB_CONTROL & bit == 0 {
            bit
        } else {
            JOB_CONTROL
        };
        forward(self.program, signal, self.sent_to_group & related != 0);
        if self.sent_to_group & bit != 0 {
            self.sent_to_group &= !related;
        }
    }

    /// Collects the children that have ended, and returns the program's status if it has.
    fn reap(&mut self) -> Result<Option<i32>> {
        self.has_more_to_reap = false;
        // A fork storm has always another child to collect, and init must get back to its clock.
        for _ in 0..MAX_REAPED {
            let flags = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED;
            let Some((pid, status)) = sys::wait(flags).step("wait for the program")? else {
                return Ok(None);
            };
            match libc::WIFSTOPPED(status) {
                _ if pid != self.program => {}
                _ if libc::WIFCONTINUED(status) => {
                    self.reminder = Reminder::start();
                    self.send(FromParent::Continued, None)?
                }
                true => {
                    self.reminder = Reminder::default();
                    self.send(FromParent::Stopping(libc::WSTOPSIG(status)), None)?
                }
                false => return Ok(Some(status)),
            }
        }
        self.has_more_to_reap = true;
        Ok(None)
    }
}

/// Passes on a signal that the supervisor got, unless the program has had it already. The kernel
/// signals a group's newest members first, so this process's copy arrives before the supervisor's.
fn forward(program: Pid, signal: i32, was_sent_to_group: bool) {
    let target = match getpgid(Some(program)) {
        _ if !was_sent_to_group => program.as_raw(),
        group if group == getpgid(None) => return,
        // In a direct run, the program's group would have been the one that was signalled.
        Ok(group) if group == program => -group.as_raw(),
        _ => program.as_raw(),
    };
    // It fails only if the program has just ended.
    let _ = sys::kill(target, signal);
}

/// When the parent says again that the program goes on. News that arrives just before the supervisor
/// stops is lost, because stopping discards a SIGCONT. The intervals double, so the channel never fills.
#[derive(Default)]
struct Reminder(Option<(Instant, Duration)>);

impl Reminder {
    fn start() -> Reminder {
        Reminder(Some((Instant::now(), Duration::from_millis(50))))
    }

    fn left(&self) -> Option<Duration> {
        (self.0).map(|(since, interval)| interval.saturating_sub(since.elapsed()))
    }

    fn is_due(&mut self) -> bool {
        let is_due = self.left() == Some(Duration::ZERO);
        if is_due {
            self.0 = self.0.map(|(_, interval)| (Instant::now(), interval * 2));
        }
        is_due
    }
}
