//! A supervised run.
//!
//! ```text
//! supervisor     the pid that the user started; outside the namespaces; holds the gateway
//! └─ keeper      pid 1 of the namespaces, if there are any; ends the tree and keeps the masks on
//!    └─ program  confined
//! ```
//!
//! All three stay in the user's process group. Each of the first two cleans up if the other dies.
//! Without a pid namespace the keeper has a parent outside that group, for when both die.

mod calls;
mod channel;
mod desk;
mod keeper;
mod litter;
mod masks;
mod signals;
pub mod tree;

pub use channel::{Channel, Tag};

use super::cgroup::{self, Cgroup};
use super::control::Door;
use super::namespaces::{self, Identity};
use super::net::Services;
use super::observe::Observer;
use super::overlay::Stored;
use super::{Prepared, Stop, descriptors, scratch, sys};
use crate::error::{Error, Result, Step, tell};
use crate::explain::Journal;
use crate::launch::Job;
use crate::plan::{Ip, Plan};
use calls::Calls;
use desk::Desk;
use keeper::Keeper;
use litter::Litter;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::CloneFlags;
use nix::sys::prctl;
use policy_format::Limit;
use policy_format::text::escape;
use sandbox_gateway::{Ask, Log};
use signals::Signals;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) fn run(plan: &Plan, job: &Job, prepared: &Prepared) -> Result<u8, Stop> {
    let signals = Signals::hold()?;
    let stored = Stored::open(plan, job)?;
    let mut litter = Litter::default();
    let reports = Reports::new(plan, job)?;
    let status = supervise(
        plan,
        job,
        prepared,
        &signals,
        &stored,
        &reports,
        &mut litter,
    );
    // If the keeper was killed, its processes have come to this one.
    tree::end();
    litter.remove();
    let status = match status {
        Err(Stop::NoNamespaces(error)) => {
            stored.abandon(plan);
            return signals
                .restore()
                .map_err(Stop::Failed)
                .and(Err(Stop::NoNamespaces(error)));
        }
        status => status?,
    };
    signals::reclaim_terminal();
    if plan.is_explained {
        tell(reports.journal.report(status, job.badge.is_some()));
    }
    for (path, rule) in plan.appeared() {
        tell(format_args!(
            "{} appeared during the run, so {rule} did not protect it",
            escape(path)
        ));
    }
    if libc::WIFSIGNALED(status) {
        sys::suffer(libc::WTERMSIG(status));
        return Ok(128 + libc::WTERMSIG(status) as u8);
    }
    Ok(libc::WEXITSTATUS(status) as u8)
}

/// Where a run's denials and questions go.
struct Reports {
    log: Log,
    journal: Arc<Journal>,
    desk: Desk,
}

impl Reports {
    fn new(plan: &Plan, job: &Job) -> Result<Reports> {
        let file = job.log.as_ref().map(File::try_clone).transpose();
        let (log, desk) = (Log::new(file.step("open the log")?), Desk::default());
        let watchers = desk.clone();
        let explained = plan.is_explained.then(|| log.clone());
        let journal = Arc::new(Journal::new(explained, move |line| watchers.tell(line)));
        let listener = journal.clone();
        let log = log.telling(move |refusal| listener.record_refusal(refusal));
        Ok(Reports { log, journal, desk })
    }

    fn ask(&self) -> Ask {
        let desk = self.desk.clone();
        Arc::new(move |entry, waiting| desk.ask(entry, waiting))
    }
}

/// Returns the program's wait status.
fn supervise(
    plan: &Plan,
    job: &Job,
    prepared: &Prepared,
    signals: &Signals,
    stored: &Stored,
    reports: &Reports,
    litter: &mut Litter,
) -> Result<i32, Stop> {
    let started = Instant::now();
    let deadline =
        (plan.policy.limit(Limit::WallTime)).map(|ms| started + Duration::from_millis(ms));
    let (mut services, environment) = Services::prepare(plan, reports.log.clone(), reports.ask())?;
    let created = scratch::create(&plan.scratch, services.ca_bundle());
    plan.scratch.paths().for_each(|path| litter.add(path));
    created?;
    let cgroup = plan.cgroup.as_deref().map(|parent| {
        let dir = cgroup::path_in(parent);
        litter.add(&dir);
        Cgroup::create(&dir, &plan.policy)
    });
    let cgroup = cgroup.transpose()?;
    let ((channel, keepers_channel), (orders, keepers_orders)) =
        (Channel::pair()?, Channel::pair()?);
    prctl::set_child_subreaper(true).step("adopt orphans")?;

    // It is open before the program starts. Inside another sandbox there may be no Unix socket; then
    // nobody can be asked, which means no.
    let door = Door::of_run().ok();

    let identity = Identity::current();
    let forked = sys::fork(namespaces_for(plan)).step("start the keeper");
    if forked.map_err(Stop::NoNamespaces)?.is_none() {
        let proxy_port = services.proxy_port();
        drop((services, channel, orders, door));
        let (channel, orders) = (keepers_channel, keepers_orders);
        Keeper {
            plan,
            job,
            prepared,
            signals,
            stored,
            litter,
            channel,
            orders,
            cgroup,
            deadline,
        }
        .run(identity, environment, proxy_port);
    }
    drop((keepers_channel, keepers_orders));
    // This process holds the secrets. The keeper needs its own /proc files until its ids are mapped.
    prctl::set_dumpable(false).step("protect the supervisor")?;
    services.set_orders(orders);
    let observer = || Observer::new(plan, job, &reports.journal, services.names());
    let mut calls = Calls::new(plan.is_explained.then(observer));

    let mut has_started = false;
    loop {
        // What is not there yet has a stand-in that is heard anyway.
        let [caller, knock] = [calls.waiting(), door.as_ref().map(Door::as_fd)];
        let [caller, knock] =
            [caller, knock.filter(|_| has_started)].map(|fd| fd.unwrap_or(channel.as_fd()));
        let mut fds = vec![signals.as_fd(), channel.as_fd(), caller, knock];
        fds.extend(services.waiting().filter(|_| has_started));
        let ready = wait_for(&fds, None, None)?;
        if ready[2] {
            calls.serve_one()?;
        }
        if ready[3]
            && has_started
            && let Some(stream) = door.as_ref().and_then(Door::call_back)
        {
            reports.desk.admit(stream, plan, job, started);
        }
        if ready[4..].contains(&true) {
            services.start_gateway()?;
        }
        // Signals wait for the program, so that they are not lost if another plan must be tried.
        while has_started
            && ready[0]
            && let Some(signal) = signals.next()?
        {
            // A keeper that has gone is noticed below.
            let _ = channel.send(Tag::Signal, signal, None);
        }
        if !ready[1] && has_started {
            continue;
        }
        let Some(message) = channel.receive()? else {
            return Err(Error::refused("the run's keeper was killed, so the run was ended").into());
        };
        match (message.tag, message.fd) {
            (Tag::NoNamespaces, _) => {
                return Err(Stop::NoNamespaces(Error::refused(
                    "cannot set up the run's namespaces",
                )));
            }
            (Tag::Socket, Some(socket)) => services.add(message.value, socket),
            (Tag::Started, _) => {
                has_started = true;
                descriptors::release(job.inherited.iter().copied().filter(|fd| *fd != 2))?;
                // The gateway and the broker act for the program, so they get no more than it has.
                sys::clear_capabilities().step("drop capabilities")?;
            }
            (Tag::Listener, Some(listener)) => calls.start(listener, plan, &mut services)?,
            (Tag::Stopping, _) => drop(channel.send(Tag::Stopping, message.value, None)),
            // A second Ctrl-Z can stop this process by itself, and its report is then out of date.
            (Tag::Stopped, Some(state)) if !tree::is_stopped(&state) => {}
            (Tag::Stopped, _) => signals::stop_like(message.value, channel.as_fd())?,
            (Tag::Continued, _) => {}
            (Tag::Ended, _) => {
                if libc::WIFEXITED(message.value) {
                    services.flush()?;
                }
                // The keeper is exiting, which takes longer than closing these.
                drop((calls, services, door));
                sys::wait(0).step("wait for the keeper")?;
                return Ok(message.value);
            }
            (tag, _) => {
                return Err(Error::refused(format_args!("unexpected message: {tag:?}")).into());
            }
        }
    }
}

fn namespaces_for(plan: &Plan) -> CloneFlags {
    let Some(view) = &plan.view else {
        return CloneFlags::empty();
    };
    let mut flags = namespaces::VIEW;
    flags.set(CloneFlags::CLONE_NEWPID, view.has_pid_namespace);
    flags.set(CloneFlags::CLONE_NEWNET, plan.network.ip == Ip::Private);
    flags
}

pub fn is_readable(fd: BorrowedFd) -> bool {
    poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
}

/// Waits until one of `fds` is readable, `mounts` changes or `timeout` passes. Says which of `fds` are.
pub fn wait_for(
    fds: &[BorrowedFd],
    mounts: Option<BorrowedFd>,
    timeout: Option<Duration>,
) -> Result<Vec<bool>> {
    let readable = fds.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN));
    let mut polled: Vec<_> = readable
        .chain(mounts.map(|fd| PollFd::new(fd, PollFlags::POLLPRI)))
        .collect();
    let rounded_up =
        |time: Duration| PollTimeout::try_from(time.as_millis() + 1).unwrap_or(PollTimeout::MAX);
    match poll(&mut polled, timeout.map_or(PollTimeout::NONE, rounded_up)) {
        Err(Errno::EINTR) => {}
        result => drop(result.step("wait for the run")?),
    }
    Ok(polled[..fds.len()]
        .iter()
        .map(|fd| fd.any() == Some(true))
        .collect())
}
