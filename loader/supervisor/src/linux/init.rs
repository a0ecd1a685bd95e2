//! The run's init: pid 1 of its pid namespace, or without one a subreaper in a session of its own.
//!
//! It builds the view, has the clock, and ends every process of the run. It is
//! not confined, but reads nothing of the program's, which can neither trace it nor talk to it.
//! If nothing is left for it to do once the view is built, it becomes the broker instead.

use super::broker::{self, CallService, Superior};
use super::cleanup::Cleanup;
use super::messages::{Ending, FromInit, GatewayToInit, InsideSocket, Proceed, channel};
use super::network::{self, GatewayChannel};
use super::parent::{Parent, Program, SupervisorChannel};
use super::signals::Signals;
use super::{helper, scanner};
use crate::report::ExecNotice;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sched::CloneFlags;
use nix::sys::prctl;
use sandbox_changes::overlay::{self, Stored};
use sandbox_enforce::cgroup::Cgroup;
use sandbox_enforce::namespaces::{self, Identity};
use sandbox_enforce::{Job, Prepared, Stop, descriptors, sanitize_inherited_fds, scratch, view};
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::{Ip, Plan, decide};
use sandbox_sys::channel::Channel;
use sandbox_sys::{self as sys, Capability, is_readable, process_tree};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

pub struct Init<'a> {
    pub plan: &'a Plan,
    pub job: &'a mut Job,
    pub prepared: &'a Prepared,
    pub signals: &'a Signals,
    pub stored: &'a mut Stored,
    pub cleanup: &'a Cleanup,
    pub supervisor: Channel<FromInit, Proceed>,
    pub gateway: Option<GatewayChannel>,
    pub cgroup: Option<Cgroup>,
    /// On the host's loopback, if the run has no network namespace.
    pub proxy_port: Option<u16>,
    /// Init has the clock, because a program can stop the supervisor by stopping itself.
    pub deadline: Option<Instant>,
}

/// Init's only child.
enum Child<'a> {
    /// Init is the program's parent itself.
    Program(Parent<'a>),
    Broker {
        _process: helper::Process,
        channel: Channel<Proceed, Ending>,
    },
}

impl Init<'_> {
    /// This process has just been forked into `namespaces`. It hands `parent`, `calls` and `notice` on.
    pub fn run(
        mut self,
        identity: Identity,
        namespaces: CloneFlags,
        parent: SupervisorChannel,
        calls: Option<CallService>,
        notice: Option<ExecNotice>,
    ) -> ! {
        let set_up = self
            .plan
            .view
            .as_ref()
            .map(|_| namespaces::set_up(identity, namespaces));
        let report = match set_up
            .transpose()
            .map_err(|errno| namespaces::failure(errno, namespaces))
        {
            Err(Stop::NoNamespaces(error)) => FromInit::NoNamespaces(error.message),
            Err(Stop::Failed(error)) => self.end(Err(error).into()),
            Ok(_) => {
                let ending = self
                    .prepare()
                    .and_then(|()| self.start_and_watch(parent, calls, notice));
                self.end(ending.into())
            }
        };
        if self.supervisor.send(&report).is_err() {
            self.cleanup.remove();
        }
        sys::exit(0)
    }

    fn has_pid_namespace(&self) -> bool {
        self.plan
            .view
            .as_ref()
            .is_some_and(|view| view.has_pid_namespace)
    }

    fn prepare(&mut self) -> Result<()> {
        helper::identify_as(c"sandbox-init")?;
        self.job.log = None;
        // The observer resolves the policy's paths again, and suggests lines with variables.
        let used = (self.plan.is_explained).then(|| decide::variables_used(&self.plan.policy));
        let used = used.unwrap_or_default();
        helper::erase_variables(&mut self.job.context, |name| used.contains(name));
        prctl::set_child_subreaper(true).step("adopt orphans")
    }

    fn start_and_watch(
        &self,
        parent: SupervisorChannel,
        mut calls: Option<CallService>,
        notice: Option<ExecNotice>,
    ) -> Result<Ending> {
        let plan = self.plan;
        if let Some(view) = &plan.view {
            sanitize_inherited_fds(view, plan, self.job)?;
            if let Some(calls) = calls.as_mut().filter(|_| plan.is_explained) {
                calls.host_tree = Some(view::HostTree::copy()?);
            }
        }
        self.stored.mount(plan)?;
        let view = (plan.view.as_ref()).map(|view| overlay::without_deleted(view, plan));
        let certificates = view.map(|view| view::build(&view, plan)).transpose()?;
        if let Some((gateway, dir)) = self.gateway.as_ref().zip(certificates.flatten()) {
            // If the gateway has failed, `prepare_start` notices.
            (gateway.notify_with(&InsideSocket::Certificates, Some(dir.as_fd())))
                .step("send the gateway the directory for its certificates")?;
        }

        let proxy_port = match plan.network.ip {
            Ip::Private => network::proxy_port(&plan.network)?,
            _ => self.proxy_port,
        };
        let mut environment = crate::gateway::environment(plan, &self.job.context);
        if let Some(port) = proxy_port {
            crate::variables::point_at_proxy(&mut environment, plan, port);
        }
        let program = Program {
            plan,
            job: self.job,
            prepared: self.prepared,
            signals: self.signals,
            cgroup: self.cgroup.as_ref(),
            environment,
            proxy_port,
            notice,
        };
        let child = self.start_child(&program, parent, calls)?;
        drop(program);
        descriptors::release(self.job.inherited.iter().copied())?;
        sys::keep_capabilities(&self.needed_capabilities()).step("drop capabilities")?;
        self.watch(child)
    }

    /// Does what only the program needs, and returns once the gateway is confined and the supervisor
    /// is ready. No program starts before.
    fn prepare_start(&self, proxy_port: Option<u16>) -> Result<()> {
        scratch::write_summary(self.plan, &decide::summary(self.plan));
        if let Some(gateway) = &self.gateway {
            if self.plan.network.ip == Ip::Private {
                network::open_inside(&self.plan.network, proxy_port, gateway)?;
            }
            let message = gateway.receive().step("hear from the gateway")?;
            if !matches!(message, Some(GatewayToInit::Ready)) {
                return Err(Error::refused("the gateway did not start"));
            }
            // From here on, a gateway that does not read its answers cannot hold up the clock.
            fcntl(gateway, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).step("reach the gateway")?;
        }
        let proceed = self.supervisor.receive().step("hear from the supervisor")?;
        proceed.ok_or(Error::refused("the supervisor is gone"))?;
        self.supervisor
            .send(&FromInit::Started)
            .step("reach the supervisor")
    }

    fn start_child<'p>(
        &self,
        program: &Program<'p>,
        parent: SupervisorChannel,
        calls: Option<CallService>,
    ) -> Result<Child<'p>> {
        if self.has_pid_namespace() && calls.is_none() {
            self.prepare_start(program.proxy_port)?;
            return Parent::start(program, None, parent).map(Child::Program);
        }
        if self.plan.is_init_broker() {
            self.prepare_start(program.proxy_port)?;
            broker::run(
                program,
                Superior::Supervisor(&self.supervisor),
                parent,
                calls,
            )
        }
        let (channel, brokers_end) = channel()?;
        let Some(pid) = sys::fork(CloneFlags::empty()).step("start the broker")? else {
            drop(channel);
            broker::run(program, Superior::Init(&brokers_end), parent, calls)
        };
        let _process = helper::Process(pid);
        // SIGKILL to the user's process group must leave one process to end the rest.
        if !self.has_pid_namespace() {
            nix::unistd::setsid().step("leave the process group")?;
        }
        // The broker sets itself up meanwhile. If it has failed, its message says why.
        self.prepare_start(program.proxy_port)?;
        channel.notify(&Proceed).step("reach the broker")?;
        Ok(Child::Broker { _process, channel })
    }

    /// They count only in the run's user namespace.
    fn needed_capabilities(&self) -> Vec<Capability> {
        // `Cleanup` unmounts the run's own files.
        let mounts = self.plan.scratch.paths().next().is_some();
        // The program may `chmod` a directory in a layer.
        let passes_modes = !self.stored.is_empty();
        let needed = [
            (Capability::SysAdmin, mounts),
            (Capability::DacOverride, passes_modes),
            (Capability::NetBindService, self.plan.network.is_adjustable),
        ];
        let needed = needed
            .into_iter()
            .filter(|(_, is_needed)| *is_needed && self.plan.view.is_some());
        needed.map(|(capability, _)| capability).collect()
    }

    fn watch(&self, mut child: Child) -> Result<Ending> {
        let supervisor = self.supervisor.as_fd();
        if self.plan.layers.review.is_some() {
            let [first, second] = child.descriptors();
            let news = [first, second, Some(supervisor)];
            // The program gets a head start.
            sys::wait_for(news, Some(Duration::from_millis(5))).step("wait for the run")?;
            self.stored
                .note_directories(|| !news.into_iter().flatten().any(is_readable));
        }
        let mut gateway = self.gateway.as_ref();
        loop {
            let left = self
                .deadline
                .map(|end| end.saturating_duration_since(Instant::now()));
            if left.is_some_and(|left| left.is_zero()) {
                return Ok(Ending::OutOfTime);
            }
            let timeout = left.into_iter().chain(child.timeout()).min();
            let [first, second] = child.descriptors();
            let ready = sys::wait_for(
                [Some(supervisor), gateway.map(AsFd::as_fd), first, second],
                timeout,
            );
            let [is_supervisor_gone, has_request, ..] = ready.step("wait for the run")?;
            if is_supervisor_gone {
                return Ok(Ending::Program(libc::SIGKILL));
            }
            if let Some(ending) = child.step()? {
                return Ok(ending);
            }
            gateway = gateway.filter(|it| !has_request || network::serve_socket_request(it));
        }
    }

    fn end(&mut self, ending: Ending) -> FromInit {
        match self.has_pid_namespace() {
            true => process_tree::end_namespace(),
            false => process_tree::end(),
        }
        let has_run = !matches!(ending, Ending::Failed(..));
        let kept = [Capability::DacOverride];
        let review = scanner::close(self.plan, self.job, self.stored, has_run, &kept);
        FromInit::Ended(ending, review)
    }
}

impl Child<'_> {
    fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 2] {
        match self {
            Child::Program(parent) => parent.descriptors().map(Some),
            Child::Broker { channel, .. } => [Some(channel.as_fd()), None],
        }
    }

    fn timeout(&self) -> Option<Duration> {
        match self {
            Child::Program(parent) => parent.timeout(),
            Child::Broker { .. } => None,
        }
    }

    fn step(&mut self) -> Result<Option<Ending>> {
        match self {
            Child::Program(parent) => parent.step(),
            Child::Broker { channel, .. } if is_readable(channel.as_fd()) => {
                let ending = channel.receive().step("hear from the broker")?;
                (ending.map(Some)).ok_or_else(|| helper::was_killed(broker::NAME))
            }
            Child::Broker { .. } => Ok(None),
        }
    }
}
