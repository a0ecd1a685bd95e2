//! The program's parent. It is not confined, but the program can neither trace it nor talk to it.

use super::super::cgroup::Cgroup;
use super::super::namespaces::{self, Identity};
use super::super::overlay::{self, Stored};
use super::super::{Prepared, Supervision, confine, descriptors, inherited, net, sys, view};
use super::litter::Litter;
use super::masks::Watch;
use super::signals::{Reminder, Signals};
use super::{Channel, Tag, is_readable, tree, wait_for};
use crate::error::{Error, Result, Step, tell};
use crate::launch::Job;
use crate::plan::{Environment, Ip, Plan};
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid};
use std::convert::Infallible;
use std::fs::File;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

/// The status of timeout(1).
const OUT_OF_TIME: u8 = 124;
/// Stopping and continuing discard each other's unread signals, so any of these may stand for another.
const JOB_CONTROL: u128 =
    1 << libc::SIGCONT | 1 << libc::SIGTSTP | 1 << libc::SIGTTIN | 1 << libc::SIGTTOU;

pub struct Keeper<'a> {
    pub plan: &'a Plan,
    pub job: &'a Job,
    pub prepared: &'a Prepared,
    pub signals: &'a Signals,
    pub stored: &'a Stored,
    pub litter: &'a Litter,
    pub channel: Channel,
    /// Where the gateway asks for sockets.
    pub orders: Channel,
    pub cgroup: Option<Cgroup>,
    /// The keeper has the clock, because a program can stop the supervisor by stopping itself.
    pub deadline: Option<Instant>,
}

impl Keeper<'_> {
    pub fn run(self, identity: Identity, environment: Environment, proxy_port: Option<u16>) -> ! {
        let report = if self.enter_namespaces(identity).is_err() {
            self.channel.send(Tag::NoNamespaces, 0, None)
        } else {
            let status = self.keep(environment, proxy_port);
            let has_run = !matches!(&status, Err(error) if error.status != OUT_OF_TIME);
            let status = status.unwrap_or_else(|error| {
                tell(&error);
                libc::W_EXITCODE(error.status.into(), 0)
            });
            tree::end();
            self.stored.close(has_run);
            self.channel.send(Tag::Ended, status, None)
        };
        if report.is_err() {
            self.litter.remove();
        }
        sys::exit(0)
    }

    fn enter_namespaces(&self, identity: Identity) -> Result<()> {
        let Some(view) = &self.plan.view else {
            return Ok(());
        };
        identity.map()?;
        namespaces::detach()?;
        if view.has_pid_namespace {
            namespaces::mount_proc()?;
        }
        if self.plan.network.ip == Ip::Private {
            net::raise_loopback()?;
        }
        Ok(())
    }

    /// Returns the program's wait status.
    fn keep(&self, mut environment: Environment, mut proxy_port: Option<u16>) -> Result<i32> {
        let plan = self.plan;
        // Its memory is a copy of the supervisor's, secrets and all.
        prctl::set_dumpable(false).step("protect the keeper")?;
        if !plan
            .view
            .as_ref()
            .is_some_and(|view| view.has_pid_namespace)
        {
            tree::leave_a_reaper().step("start the keeper")?;
        }
        prctl::set_child_subreaper(true).step("adopt orphans")?;
        if let Some(view) = &plan.view {
            inherited::disarm(view, plan, self.job)?;
        }
        self.stored.mount(plan)?;
        let view = (plan.view.as_ref()).map(|view| overlay::without_deleted(view, plan));
        let watch = view
            .as_ref()
            .map(|view| Watch::new(view, view::build(view, plan)?));
        let mut watch = watch.transpose()?.flatten();
        if plan.network.ip == Ip::Private {
            proxy_port = net::open_inside(&plan.network, &self.channel)?;
        }
        if let Some(port) = proxy_port {
            net::point_at_proxy(&mut environment, &plan.network, port);
        }
        // The supervisor hears of the start before the program's process can say anything.
        self.channel.send(Tag::Started, 0, None)?;
        let Some(program) = sys::fork(CloneFlags::empty()).step("start the program")? else {
            let Err(error) = self.become_program(&environment, proxy_port);
            tell(&error);
            sys::exit(error.status)
        };
        descriptors::release(self.job.inherited.iter().copied().filter(|fd| *fd != 2))?;
        let news = [self.signals.as_fd(), self.channel.as_fd()];
        let is_quiet = || news.iter().all(|fd| !is_readable(*fd));
        if plan.layers.review.is_some() {
            // The program gets a head start.
            wait_for(&news, None, Some(Duration::from_millis(5)))?;
            self.stored.note_directories(is_quiet);
        }

        // The signals that reached this process, and so the whole process group.
        let mut sent_to_group = 0u128;
        let mut orders = Some(&self.orders);
        let mut reminder = Reminder::default();
        loop {
            let left = self
                .deadline
                .map(|end| end.saturating_duration_since(Instant::now()));
            if left.is_some_and(|left| left.is_zero()) {
                return Err(Error {
                    status: OUT_OF_TIME,
                    message: "limits.wall_time ran out, so the run was ended".into(),
                });
            }
            let mut fds = vec![self.signals.as_fd(), self.channel.as_fd()];
            fds.extend(orders.map(Channel::as_fd));
            let timeout = left
                .into_iter()
                .chain(watch.as_ref().map(Watch::interval))
                .chain(reminder.left())
                .min();
            let ready = wait_for(&fds, watch.as_ref().map(Watch::as_fd), timeout)?;
            if let Some(watch) = &mut watch {
                watch.repair()?;
            }
            while let Some(signal) = self.signals.next()? {
                sent_to_group |= 1 << signal;
            }
            if let Some(status) = self.reap(program, &mut reminder)? {
                return Ok(status);
            }
            if reminder.is_due() {
                self.channel.send(Tag::Continued, 0, None)?;
            }
            if ready[1] {
                let Some(message) = self.channel.receive()? else {
                    // The supervisor was killed, and the run does not outlive it.
                    return Ok(libc::SIGKILL);
                };
                if matches!(message.tag, Tag::Stopping) {
                    let state = File::open(format!("/proc/{program}/stat")).ok();
                    let state = state.as_ref().map(File::as_fd);
                    self.channel.send(Tag::Stopped, message.value, state)?;
                    continue;
                }
                let bit = 1 << message.value;
                let kin = if JOB_CONTROL & bit == 0 {
                    bit
                } else {
                    JOB_CONTROL
                };
                forward(program, message.value, sent_to_group & kin != 0);
                if sent_to_group & bit != 0 {
                    sent_to_group &= !kin;
                }
            }
            if ready.get(2) == Some(&true) && !net::take_order(&self.orders)? {
                orders = None;
            }
        }
    }

    fn become_program(
        &self,
        environment: &Environment,
        proxy_port: Option<u16>,
    ) -> Result<Infallible> {
        prctl::set_pdeathsig(Signal::SIGKILL).step("tie the program to its keeper")?;
        if let Some(cgroup) = &self.cgroup {
            cgroup.join()?;
        }
        self.signals.restore()?;
        confine(
            self.plan,
            self.job,
            self.prepared,
            environment,
            Some(Supervision {
                channel: &self.channel,
                proxy_port,
            }),
        )
    }

    /// Collects the children that have ended, and returns the status of `program` if it has.
    fn reap(&self, program: Pid, reminder: &mut Reminder) -> Result<Option<i32>> {
        while let Some((pid, status)) =
            sys::wait(libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED)
                .step("wait for the program")?
        {
            match libc::WIFSTOPPED(status) {
                _ if pid != program => {}
                _ if libc::WIFCONTINUED(status) => {
                    *reminder = Reminder::start();
                    self.channel.send(Tag::Continued, 0, None)?
                }
                true => {
                    *reminder = Reminder::default();
                    let signal = libc::WSTOPSIG(status);
                    self.channel.send(Tag::Stopping, signal, None)?
                }
                false => return Ok(Some(status)),
            }
        }
        Ok(None)
    }
}

/// Passes on a signal that the supervisor got, unless the program has had it already. The kernel
/// signals a group's newest members first, so the keeper's copy arrives before the supervisor's.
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
