//! The supervisor's network services: the gateway and the broker. The gateway has a thread of its
//! own, which starts only when the first connection arrives.

mod broker;
mod dial;
mod inside;
mod listeners;
mod netlink;

pub use crate::unix::variables::point_at_proxy;
pub use broker::{Broker, brokered_calls};
pub use dial::{family, ip_target};
pub use inside::{DNS_PORT, NAME_SERVER, open_inside, raise_loopback, take_order};
pub use listeners::is_served_outside;

use super::supervisor::{Channel, Tag, is_readable};
use super::sys;
use crate::error::{Result, Step, tell};
use crate::plan::{Environment, Ip, Plan};
use crate::unix::gateway;
use dial::Expected;
use inside::listen_on;
use netlink::Netlink;
use sandbox_gateway::{Ask, Gateway, InFlight, Log, Names, Sockets};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

pub struct Services<'a> {
    plan: &'a Plan,
    log: Log,
    /// Until it starts.
    gateway: Option<Gateway>,
    sockets: Sockets,
    /// Once it has started: copies of the sockets on which the program calls, and what it has yet to send.
    serving: Option<(Vec<TcpListener>, InFlight)>,
    dns_udp: Option<UdpSocket>,
    /// In a network namespace, it is known once the keeper has sent the socket.
    proxy_port: Option<u16>,
    expected: Expected,
    /// For listing the sockets of the network namespace.
    listeners: Option<Netlink>,
}

impl<'a> Services<'a> {
    /// Also returns the program's environment, with stand-ins for the secrets.
    pub fn prepare(plan: &'a Plan, log: Log, ask: Ask) -> Result<(Services<'a>, Environment)> {
        let network = &plan.network;
        let ask = network.asks.then_some(ask);
        let (gateway, environment) = gateway::prepare(plan, log.clone(), ask)?;
        let (mut sockets, mut proxy_port, expected) =
            (Sockets::default(), None, Expected::default());
        if network.ip == Ip::Brokered && network.has_gateway() {
            let proxy = listen_on((Ipv4Addr::LOCALHOST, 0).into()).step("serve the proxy")?;
            proxy_port = Some(proxy.local_addr().step("serve the proxy")?.port());
            // Any process on the host can reach this port, and must not get to use the secrets.
            let expected = expected.clone();
            sockets.admit = Some(Box::new(move |peer| expected.take(peer)));
            sockets.proxy = Some(proxy);
        }
        if network.ip == Ip::Private {
            sockets.inbound = network
                .listen
                .iter()
                .flat_map(|port| inbound(*port))
                .collect();
        }
        let (gateway, dns_udp, listeners) = (Some(gateway), None, None);
        Ok((
            Services {
                plan,
                log,
                gateway,
                sockets,
                serving: None,
                dns_udp,
                proxy_port,
                expected,
                listeners,
            },
            environment,
        ))
    }

    pub fn ca_bundle(&self) -> Option<[&[u8]; 2]> {
        self.gateway.as_ref()?.ca_bundle()
    }

    pub fn names(&self) -> Names {
        self.gateway
            .as_ref()
            .map(Gateway::names)
            .unwrap_or_default()
    }

    pub fn proxy_port(&self) -> Option<u16> {
        self.proxy_port
    }

    /// Has the gateway ask the keeper for its sockets into the network namespace.
    pub fn set_orders(&mut self, orders: Channel) {
        self.sockets.inside = Some(Box::new(move |is_ipv6| {
            let reply = orders
                .send(Tag::NewSocket, is_ipv6.into(), None)
                .and_then(|()| orders.receive());
            let socket = reply
                .map_err(|error| io::Error::other(error.message))?
                .and_then(|reply| reply.fd);
            socket.ok_or_else(|| io::Error::other("the sandbox gave no socket"))
        }));
    }

    /// Takes a socket that the keeper made inside.
    pub fn add(&mut self, role: i32, socket: OwnedFd) {
        match role {
            inside::PROXY => {
                let proxy = self.sockets.proxy.insert(socket.into());
                self.proxy_port = proxy.local_addr().ok().map(|address| address.port());
            }
            inside::TRANSPARENT => self.sockets.transparent.push(socket.into()),
            inside::DNS_UDP => self.dns_udp = Some(socket.into()),
            inside::DNS_TCP => self.sockets.dns = self.dns_udp.take().zip(Some(socket.into())),
            _ => self.listeners = Some(Netlink(socket)),
        }
    }

    /// The sockets that start the gateway by becoming readable.
    pub fn waiting(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let Sockets {
            proxy,
            transparent,
            dns,
            inbound,
            ..
        } = &self.sockets;
        let dns = dns.iter().flat_map(|(udp, tcp)| [udp.as_fd(), tcp.as_fd()]);
        proxy
            .iter()
            .chain(transparent)
            .chain(inbound)
            .map(AsFd::as_fd)
            .chain(dns)
    }

    pub fn start_gateway(&mut self) -> Result<()> {
        let Some(gateway) = self.gateway.take() else {
            return Ok(());
        };
        let sockets = std::mem::take(&mut self.sockets);
        let doors = sockets.proxy.iter().chain(&sockets.transparent);
        self.serving = Some((
            doors.flat_map(TcpListener::try_clone).collect(),
            gateway.in_flight(),
        ));
        sys::use_builtin_name_lookup();
        gateway::start(gateway, sockets)
    }

    /// Gives the gateway a moment to deliver what the program sent just before it exited.
    pub fn flush(&mut self) -> Result<()> {
        if self.waiting().any(is_readable) {
            self.start_gateway()?;
        }
        let deadline = Instant::now() + Duration::from_secs(2);
        while let Some((doors, in_flight)) = &self.serving
            && (doors.iter().any(|door| is_readable(door.as_fd())) || !in_flight.is_empty())
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }

    pub fn broker(&mut self) -> Result<Broker> {
        let proxy = self.proxy_port.map(|port| (port, self.expected.clone()));
        Broker::new(self.plan, self.listeners.take(), proxy, self.log.clone())
    }
}

/// The host's end of a `net.listen` port. A port that is taken means less access, so the run goes on.
fn inbound(port: u16) -> Vec<TcpListener> {
    match listen_on((Ipv4Addr::LOCALHOST, port).into()) {
        Ok(v4) => [v4]
            .into_iter()
            .chain(listen_on((Ipv6Addr::LOCALHOST, port).into()))
            .collect(),
        Err(errno) => {
            tell(format_args!(
                "warning: the host cannot reach net.listen = {port}: {}",
                errno.desc()
            ));
            Vec::new()
        }
    }
}
