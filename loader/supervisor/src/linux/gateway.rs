//! The gateway's process. It alone holds the secrets, and it parses the program's traffic.
//!
//! Its main thread serves the network. A second one hears the supervisor and the broker.

use super::helper;
use super::messages::{FromGateway, GatewayToInit, InsideSocket, ToGateway};
use policy_format::net::{Endpoint, Host};
use sandbox_broker::{GatewayAnswer, GatewayRequest, Listeners};
use sandbox_enforce::{Job, helpers};
use sandbox_events::Reporter;
use sandbox_gateway::{
    Admitted, AllowList, Ask, InFlight, Names, OnDemand, Sockets, UnboundedSender, Waiting,
};
use sandbox_plan::error::{Error, REFUSED, Result, Step};
use sandbox_plan::{Ip, Plan};
use sandbox_sys::channel::Channel;
use sandbox_sys::{self as sys, is_readable, wait_for};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// How long the gateway tries to deliver what the program sent just before it exited.
pub const TIME_TO_FINISH: Duration = Duration::from_secs(2);

/// How long it may go on after that, to store a login that is being refreshed.
pub const TIME_TO_REFRESH: Duration = Duration::from_secs(30);

type ToSupervisor = Channel<FromGateway, ToGateway>;
/// Where new sockets of a network namespace go, and the ports that are the run's own to serve.
type Later = (UnboundedSender<TcpListener>, Vec<u16>);
type ToInit = Channel<GatewayToInit, InsideSocket>;

/// What the gateway takes with it. Its other descriptors are closed.
pub struct GatewayArgs {
    pub supervisor: ToSupervisor,
    pub init: ToInit,
    pub broker: Option<Channel<GatewayAnswer, GatewayRequest>>,
    /// On the host's loopback, if the run has no network namespace.
    pub proxy: Option<TcpListener>,
    /// The host's ends of the `net.listen` ports.
    pub inbound: Vec<TcpListener>,
}

pub fn run(plan: &Plan, job: &mut Job, args: GatewayArgs) -> ! {
    let GatewayArgs {
        supervisor,
        init,
        broker,
        proxy,
        inbound,
    } = args;
    let shared = Arc::new(Shared {
        supervisor,
        questions: Mutex::default(),
        broker,
        heard: Mutex::default(),
        tables: Default::default(),
        init: Mutex::new(init),
        listeners: Mutex::default(),
    });
    let sockets = Sockets {
        proxy,
        inbound,
        ..Sockets::default()
    };
    let Err(error) = serve(plan, job, &shared, sockets);
    shared.fail(error)
}

fn serve(
    plan: &Plan,
    job: &mut Job,
    shared: &Arc<Shared>,
    mut sockets: Sockets,
) -> Result<Infallible> {
    helper::identify_as(c"sandbox-gateway")?;
    let (reporting, asking) = (shared.clone(), shared.clone());
    let reporter = Reporter::new(
        job.log.is_some() || job.context.recording.is_some(),
        move |event| reporting.send(FromGateway::Event(event)),
    );
    let ask: Ask = Arc::new(move |entry, waiting| asking.ask(entry, waiting));
    let gateway = crate::gateway::prepare(plan, reporter, plan.network.asks.then_some(ask))?;
    let in_view = plan
        .scratch
        .certificates
        .as_ref()
        .filter(|it| it.is_in_view);
    let dir = in_view.map(|_| receive_directory(&lock(&shared.init)));
    crate::gateway::write_certificates(plan, dir.transpose()?, &gateway.ca_bundle())?;
    let busy = gateway.busy();
    // A refresh that is under way must outlast a signal to the user's process group.
    if plan.network.logins.is_some() {
        nix::unistd::setsid().step("leave the process group")?;
    }
    // Inside another sandbox, only the way to the run's own servers through the proxy is lost.
    let host_servers = (plan.network.ip == Ip::Brokered && plan.network.may_serve())
        .then(Listeners::open)
        .and_then(nix::Result::ok);
    sys::use_builtin_name_lookup();
    helper::erase_variables(&mut job.context, |_| false);
    let listeners = sockets
        .proxy
        .iter()
        .chain(&sockets.inbound)
        .map(AsRawFd::as_raw_fd);
    let init = lock(&shared.init);
    let channels = [shared.supervisor.as_raw_fd(), init.as_raw_fd()].into_iter();
    helper::close_all_but(
        listeners
            .chain(channels)
            .chain(gateway.descriptors())
            .chain(host_servers.iter().map(AsRawFd::as_raw_fd))
            .chain(shared.broker.iter().map(AsRawFd::as_raw_fd)),
    )?;
    helpers::confine_gateway(plan)?;

    // The thread comes before the program, which may use up the user's allowance of processes.
    let _ = shared.tables.set((gateway.names(), gateway.allow_list()));
    let (control, in_flight) = (shared.clone(), gateway.in_flight());
    let (later, receiver) = sandbox_gateway::unbounded_channel();
    let later = (plan.network.ip == Ip::Private).then(|| (later, plan.network.listen.clone()));
    sockets.later = Some(receiver);
    let thread = std::thread::Builder::new().spawn(move || {
        let served = control.serve(&in_flight, later);
        busy.finish();
        served.map_or_else(|error| control.fail(error), |()| sys::exit(0))
    });
    thread.step("start the gateway's thread")?;
    let mut listeners = lock(&shared.listeners);
    init.send(&GatewayToInit::Ready)
        .step("reach the run's init")?;
    if plan.network.ip == Ip::Private {
        let servers = receive_inside_sockets(&init, &mut sockets)?;
        let (own, local, ports) = (
            shared.clone(),
            plan.network.local,
            plan.network.listen.clone(),
        );
        sockets.own_server = Some(Box::new(move |to| {
            let is_ipv6 = (local || ports.contains(&to.port())).then_some(to.is_ipv6())?;
            own.ask_init(GatewayToInit::WantsSocket { is_ipv6 }).ok()
        }));
        sockets.on_demand = servers.map(|it| on_demand(plan, it, shared.clone()));
        let shared = shared.clone();
        sockets.inside = Some(Box::new(move |is_ipv6| {
            shared.ask_init(GatewayToInit::WantsSocket { is_ipv6 })
        }));
    } else {
        let own = shared.clone();
        sockets.own_server =
            host_servers.map(|it| Box::new(move |to| own.socket_for_own(&it, to)) as _);
        // Any process on the host can reach this port, and must not get to use the secrets.
        let shared = shared.clone();
        sockets.admit = Some(Box::new(move |peer| shared.admit(peer)));
    }
    let copies = sockets
        .proxy
        .iter()
        .chain(&sockets.transparent)
        .map(TcpListener::try_clone);
    *listeners = copies.collect::<io::Result<_>>().step("copy a socket")?;
    drop((listeners, init));
    gateway.serve(sockets).step("serve the gateway")
}

fn on_demand(plan: &Plan, servers: Listeners, shared: Arc<Shared>) -> OnDemand {
    let mut reported = BTreeSet::new();
    OnDemand {
        ports: plan.network.listen.clone(),
        is_served: Box::new(move |port| {
            let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
            let mut found = loopback
                .into_iter()
                .flat_map(|ip| servers.tcp_listeners((ip, port).into()));
            found.any(|it| !it.is_empty())
        }),
        bind: Box::new(move |port| {
            let listeners = super::network::inbound(port).unwrap_or_default();
            if listeners.is_empty() && reported.insert(port) {
                shared.send(FromGateway::PortTaken(port));
            }
            listeners
        }),
    }
}

fn receive_directory(init: &ToInit) -> Result<OwnedFd> {
    match init.receive_with().step("hear from the run's init")? {
        Some((InsideSocket::Certificates, Some(dir))) => Ok(dir),
        Some(_) => Err(Error::refused(
            "the gateway has no room for its certificates",
        )),
        // Init has given up, and tells the supervisor why.
        None => sys::exit(0),
    }
}

fn receive_inside_sockets(init: &ToInit, sockets: &mut Sockets) -> Result<Option<Listeners>> {
    let (mut dns_udp, mut servers) = (None, None);
    loop {
        match init.receive_with().step("hear from the run's init")? {
            Some((InsideSocket::NoMore, _)) => return Ok(servers),
            Some((InsideSocket::Listeners, Some(it))) => servers = Some(it.into()),
            Some((InsideSocket::Proxy, Some(it))) => sockets.proxy = Some(it.into()),
            Some((InsideSocket::Transparent, Some(it))) => sockets.transparent.push(it.into()),
            Some((InsideSocket::DnsUdp, Some(it))) => dns_udp = Some(it.into()),
            Some((InsideSocket::DnsTcp, Some(it))) => {
                sockets.dns = dns_udp.take().zip(Some(it.into()))
            }
            Some(_) => return Err(Error::refused("the gateway has no room for its sockets")),
            // Init has given up, and tells the supervisor why.
            None => loop {
                std::thread::park()
            },
        }
    }
}

/// What both threads use.
struct Shared {
    supervisor: ToSupervisor,
    questions: Mutex<Questions>,
    broker: Option<Channel<GatewayAnswer, GatewayRequest>>,
    /// Whoever reads the broker's channel holds this lock.
    heard: Mutex<Heard>,
    tables: OnceLock<(Names, AllowList)>,
    /// It stays open until the supervisor has the reason for a failure. Once it closes, init gives up,
    /// and this process is killed.
    init: Mutex<ToInit>,
    /// Copies of the sockets on which the program calls.
    listeners: Mutex<Vec<TcpListener>>,
}

/// What the broker has told.
#[derive(Default)]
struct Heard {
    /// Of the connections that it has made to the proxy, and that are yet to be accepted.
    sources: BTreeMap<SocketAddr, Admitted>,
    /// The inodes of the sockets on which the run has called `listen`.
    own_servers: BTreeSet<u32>,
}

#[derive(Default)]
struct Questions {
    waiting: BTreeMap<u64, Waiting>,
    asked: u64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    /// A supervisor that has gone is noticed by the second thread.
    fn send(&self, message: FromGateway) {
        let _ = self.supervisor.send(&message);
    }

    fn fail(&self, error: Error) -> ! {
        self.send(FromGateway::Failed(error.message));
        sys::exit(REFUSED)
    }

    fn ask(&self, entry: Endpoint, connection: Waiting) {
        let mut questions = lock(&self.questions);
        let lapsed = questions.waiting.extract_if(.., |_, it| it.has_given_up());
        let lapsed = Vec::from_iter(lapsed.map(|(number, _)| FromGateway::Withdrawn(number)));
        questions.asked += 1;
        let number = questions.asked;
        questions.waiting.insert(number, connection);
        drop(questions);
        lapsed.into_iter().for_each(|message| self.send(message));
        self.send(FromGateway::Question(number, entry));
    }

    fn ask_init(&self, request: GatewayToInit) -> io::Result<OwnedFd> {
        let init = lock(&self.init);
        init.send(&request)?;
        let socket = init.receive_with()?.and_then(|(_, socket)| socket);
        socket.ok_or_else(|| io::Error::other("the sandbox gave no socket"))
    }

    fn allow(&self, entry: Endpoint, later: Option<&Later>) {
        self.tables.get().inspect(|it| it.1.add(entry.clone()));
        if let (Some(port), Some((sender, own_ports))) = (entry.port, later)
            && !own_ports.contains(&port)
            && let Ok(listener) = self.ask_init(GatewayToInit::WantsListener(port))
        {
            let _ = sender.send(listener.into());
        }
        self.send(FromGateway::Allowed(entry));
    }

    fn admit(&self, peer: SocketAddr) -> Option<Admitted> {
        let mut heard = lock(&self.heard);
        self.hear_broker(&mut heard);
        heard.sources.remove(&peer)
    }

    fn socket_for_own(&self, servers: &Listeners, to: SocketAddr) -> Option<OwnedFd> {
        let (found, mut heard) = (servers.tcp_listeners(to).ok()?, lock(&self.heard));
        self.hear_broker(&mut heard);
        let is_own = !found.is_empty() && found.iter().all(|it| heard.own_servers.contains(it));
        is_own.then(|| super::network::tcp_socket(to.is_ipv6()).ok())?
    }

    /// Takes what the broker has sent, and waits for the source of a connection that it is making.
    /// Says whether more can come.
    fn hear_broker(&self, heard: &mut Heard) -> bool {
        let Some(broker) = &self.broker else {
            return false;
        };
        let mut is_connecting = false;
        while is_connecting || is_readable(broker.as_fd()) {
            let Ok(Some(request)) = broker.receive() else {
                return false;
            };
            is_connecting = matches!(request, GatewayRequest::Connecting);
            match request {
                GatewayRequest::Connecting => {}
                GatewayRequest::Connected(source, target) => heard.sources.extend(
                    source.map(|it| (it, target.map_or(Admitted::ToProxy, Admitted::Toward))),
                ),
                GatewayRequest::Listening(inode) => _ = heard.own_servers.insert(inode),
                GatewayRequest::NameAt(ip) => {
                    let name = match self.tables.get().map(|it| it.0.host_at(ip)) {
                        Some(Host::Name(name)) => GatewayAnswer::Name(name),
                        _ => GatewayAnswer::None,
                    };
                    let _ = broker.send(&name);
                }
                GatewayRequest::EntryFor(target) => {
                    let entry = (self.tables.get())
                        .and_then(|it| it.1.entry(&Host::Ip(target.ip()), target.port()));
                    let _ = broker.send(&entry.map_or(GatewayAnswer::None, GatewayAnswer::Entry));
                }
            }
        }
        true
    }

    /// The second thread. It returns when the gateway is to exit.
    fn serve(&self, in_flight: &InFlight, later: Option<Later>) -> Result<()> {
        let mut broker = self.broker.as_ref().map(AsFd::as_fd);
        loop {
            let ready = wait_for([Some(self.supervisor.as_fd()), broker], None);
            let [from_supervisor, from_broker] = ready.step("wait for the supervisor")?;
            if from_broker && !self.hear_broker(&mut lock(&self.heard)) {
                broker = None;
            }
            if !from_supervisor {
                continue;
            }
            match self.supervisor.receive().step("hear from the supervisor")? {
                Some(ToGateway::Answer(number, is_allowed)) => {
                    let connection = lock(&self.questions).waiting.remove(&number);
                    connection
                        .filter(|_| is_allowed)
                        .into_iter()
                        .for_each(Waiting::allow);
                }
                Some(ToGateway::Allow(entry)) => self.allow(entry, later.as_ref()),
                Some(ToGateway::Finish { delivers: true }) => {
                    return Ok(()).inspect(|()| self.deliver(in_flight));
                }
                Some(ToGateway::Finish { delivers: false }) | None => return Ok(()),
            }
        }
    }

    fn deliver(&self, in_flight: &InFlight) {
        let (deadline, listeners) = (Instant::now() + TIME_TO_FINISH, lock(&self.listeners));
        while (listeners.iter().any(|it| is_readable(it.as_fd())) || !in_flight.is_empty())
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
