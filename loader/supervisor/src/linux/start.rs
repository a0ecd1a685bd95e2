//! Forking init, the gateway and the judge, each with its ends of the channels.

use super::broker::CallService;
use super::cleanup::Cleanup;
use super::gateway::{self, GatewayArgs};
use super::helper::Process;
use super::init::Init;
use super::judge::{self, Judge};
use super::messages::{
    FromGateway, FromInit, FromParent, Proceed, Reported, ToGateway, ToParent, channel,
};
use super::network::{self, GatewayChannel};
use super::signals::Signals;
use crate::report::{self, ExecWatch};
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::unistd::Pid;
use sandbox_broker::{Brokering, GatewayLink, Listeners, Recording};
use sandbox_changes::overlay::Stored;
use sandbox_changes::undo::Recorder;
use sandbox_enforce::cgroup::{self, Cgroup};
use sandbox_enforce::namespaces::{self, Identity};
use sandbox_enforce::{Job, Prepared, Stop, scratch};
use sandbox_events::Event;
use sandbox_plan::error::{Result, Step};
use sandbox_plan::{Ip, Plan};
use sandbox_sys as sys;
use sandbox_sys::channel::Channel;
use sandbox_sys::stream::Stream;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

/// The supervisor's ends of the channels.
pub struct Helpers {
    pub init: Channel<Proceed, FromInit>,
    pub parent: Channel<ToParent, FromParent>,
    pub broker: Option<Channel<Reported, Event>>,
    pub gateway: Option<Gateway>,
    pub judge: Option<Judge>,
    pub init_pid: Pid,
    pub warnings: Vec<String>,
    pub exec: Option<ExecWatch>,
}

pub struct Gateway {
    pub process: Process,
    pub channel: Arc<Channel<ToGateway, FromGateway>>,
}

/// The supervisor's end of the gateway's channel, and what the gateway takes with it.
struct GatewayEnds {
    own_end: Channel<ToGateway, FromGateway>,
    args: GatewayArgs,
}

/// The ways to the gateway that init takes with it.
#[derive(Default)]
struct GatewayAccess {
    init: Option<GatewayChannel>,
    broker: Option<GatewayLink>,
    proxy_port: Option<u16>,
}

#[expect(clippy::too_many_arguments, reason = "init takes each of them with it")]
pub fn start(
    plan: &Plan,
    job: &mut Job,
    prepared: &Prepared,
    signals: &Signals,
    stored: &mut Stored,
    cleanup: &mut Cleanup,
    deadline: Option<Instant>,
    record: Option<&Path>,
) -> Result<Helpers, Stop> {
    let created = scratch::create(&plan.scratch);
    plan.scratch.paths().for_each(|path| cleanup.add(path));
    created.and_then(|()| crate::gateway::pass_on_certificates(plan))?;
    prctl::set_child_subreaper(true).step("adopt orphans")?;
    let mut warnings = Vec::new();
    let (gateway, access) = gateway_channels(plan, &mut warnings)?.unzip();
    let access = access.unwrap_or_default();
    let judges = plan.guards().and(plan.own_file_rules());
    let judge = judges.map(|_| Stream::pair().step("make a socket pair"));
    let (to_judge, judges_end) = judge.transpose()?.unzip();
    let cgroup = plan.cgroup.as_deref().map(|parent| {
        let dir = cgroup::path_in(parent);
        cleanup.add(&dir);
        Cgroup::create(&dir, &plan.policy)
    });
    let cgroup = cgroup.transpose()?;
    let ((init, inits_end), (parent, parents_end)) = (channel()?, channel()?);
    let (broker, calls) = match plan.has_listener() {
        true => {
            let (broker, events) = channel()?;
            let calls = CallService {
                events,
                gateway: access.broker,
                judge: to_judge,
                recording: recording(plan, job, record).unwrap_or_else(|error| {
                    warnings.push(crate::record::warning(error));
                    Recording::default()
                }),
                brokering: Brokering::of(&plan.network)?,
                // Inside another sandbox, only the report of a server on the host's loopback is lost.
                host_listeners: (plan.is_explained && plan.network.ip == Ip::Private)
                    .then(|| Listeners::open().ok())
                    .flatten(),
                host_tree: None,
            };
            (Some(broker), Some(calls))
        }
        false => (None, None),
    };

    let (exec, notice) = report::watch_exec()?;
    let (identity, namespaces) = (Identity::current(), namespaces_for(plan));
    // It comes first, so that the others start while the kernel makes its network namespace.
    let Some(init_pid) = namespaces::fork_into(namespaces)? else {
        drop((init, parent, broker, gateway, judges_end, exec));
        let init = Init {
            plan,
            job,
            prepared,
            signals,
            stored,
            cleanup,
            supervisor: inits_end,
            gateway: access.init,
            cgroup,
            proxy_port: access.proxy_port,
            deadline,
        };
        init.run(identity, namespaces, parents_end, calls, notice)
    };
    drop((inits_end, parents_end, calls, notice, access.init));
    let gateway = gateway.map(|it| start_gateway(plan, job, it)).transpose()?;
    let judge = judges.zip(judges_end);
    let judge = judge.map(|(rules, broker)| judge::start(plan, rules, job, broker));
    Ok(Helpers {
        init,
        parent,
        broker,
        gateway,
        judge: judge.transpose()?,
        init_pid,
        warnings,
        exec,
    })
}

/// `record` is the run's directory. It is opened here, where the project and the store may share a mount.
fn recording(plan: &Plan, job: &Job, record: Option<&Path>) -> std::io::Result<Recording> {
    let project = plan.own_file_rules().and_then(|it| it.recorded.as_ref());
    let (Some(project), Some(dir), Some(settings)) = (project, record, &job.context.recording)
    else {
        return Ok(Recording::default());
    };
    let mut recorder = Recorder::open(dir, project, settings.limit)?;
    recorder.layered = plan
        .layers
        .reviewed()
        .chain(plan.layers.throwaway.iter().map(|it| &it.0))
        .cloned()
        .collect();
    Ok(Recording::new(recorder, dir))
}

/// A run that reaches no host and that no host reaches has none.
fn gateway_channels(
    plan: &Plan,
    warnings: &mut Vec<String>,
) -> Result<Option<(GatewayEnds, GatewayAccess)>> {
    let network = &plan.network;
    let inbound = network
        .listen
        .iter()
        .filter(|_| network.ip == Ip::Private && !network.is_adjustable);
    let inbound = Vec::from_iter(
        inbound
            .flat_map(|port| network::inbound(*port).map_err(|it| warnings.push(it)))
            .flatten(),
    );
    if !network.has_gateway() && inbound.is_empty() {
        return Ok(None);
    }
    let proxy =
        (network.ip == Ip::Brokered).then(|| network::listen_on((Ipv4Addr::LOCALHOST, 0).into()));
    let proxy = proxy.transpose().step("serve the proxy")?;
    let address = proxy.as_ref().map(|it| it.local_addr()).transpose();
    let proxy_port = address.step("serve the proxy")?.map(|it| it.port());
    let ((own_end, supervisor), (inits_end, init)) = (channel()?, channel()?);
    let (brokers_end, broker) = plan.has_listener().then(channel).transpose()?.unzip();
    let args = GatewayArgs {
        supervisor,
        init,
        broker,
        proxy,
        inbound,
    };
    let access = GatewayAccess {
        init: Some(inits_end),
        broker: brokers_end.map(|it| GatewayLink(it.into())),
        proxy_port,
    };
    Ok(Some((GatewayEnds { own_end, args }, access)))
}

fn start_gateway(plan: &Plan, job: &mut Job, ends: GatewayEnds) -> Result<Gateway> {
    let Some(pid) = sys::fork(CloneFlags::empty()).step("start the gateway")? else {
        gateway::run(plan, job, ends.args)
    };
    Ok(Gateway {
        process: Process(pid),
        channel: ends.own_end.into(),
    })
}

fn namespaces_for(plan: &Plan) -> CloneFlags {
    let Some(view) = &plan.view else {
        return CloneFlags::empty();
    };
    let mut flags = namespaces::VIEW;
    flags.set(CloneFlags::CLONE_NEWPID, view.has_pid_namespace);
    flags.set(CloneFlags::CLONE_NEWIPC, view.has_ipc_namespace);
    flags.set(CloneFlags::CLONE_NEWNET, plan.network.ip == Ip::Private);
    flags
}
