//! The supervisor's network services: the gateway and the broker. Each has a thread of its own,
//! and the gateway's starts only when the first connection arrives.

mod broker;
mod caller;
mod dial;
mod inside;
mod listeners;
mod netlink;
mod variables;

pub use broker::brokered_calls;
pub use inside::{DNS_PORT, RESOLV_CONF, open_inside, raise_loopback, take_order};
pub use variables::point_at_proxy;

use super::supervisor::{Channel, Tag};
use super::sys;
use crate::error::{Error, REFUSED, Result, Step, tell};
use crate::launch::Job;
use crate::plan::{Environment, Ip, Plan};
use broker::Broker;
use dial::Expected;
use inside::listen_on;
use netlink::Netlink;
use sandbox_gateway::{Config, Gateway, Log, Secret, Sockets};
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::thread;

pub struct Services<'a> {
    plan: &'a Plan,
    log: Log,
    /// Until it starts.
    gateway: Option<Gateway>,
    sockets: Sockets,
    dns_udp: Option<UdpSocket>,
    /// The proxy's port, where that is on the host's loopback.
    proxy_port: Option<u16>,
    expected: Expected,
    /// For listing the sockets of the network namespace.
    listeners: Option<Netlink>,
}

impl<'a> Services<'a> {
    /// Also returns the program's environment, with stand-ins for the secrets.
    pub fn prepare(plan: &'a Plan, job: &Job) -> Result<(Services<'a>, Environment)> {
        let network = &plan.network;
        let log = Log::new(
            job.log
                .as_ref()
                .map(File::try_clone)
                .transpose()
                .step("open the log")?,
        );
        let secrets = network.secrets.iter().map(|secret| Secret {
            name: secret.name.clone(),
            value: std::env::var_os(&secret.name)
                .unwrap_or_default()
                .into_vec(),
            hosts: secret.hosts.clone(),
            requests: secret.requests.clone(),
        });
        let (allow, resolve) = (network.allow.clone(), network.resolve.clone());
        let config = Config {
            allow,
            resolve,
            secrets: secrets.collect(),
            log: log.clone(),
        };
        let gateway = Gateway::new(config).map_err(Error::refused)?;
        let mut environment = plan.environment.clone();
        variables::hide_secrets(
            &mut environment,
            &gateway,
            plan.scratch.ca_bundle.as_deref(),
        );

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
                dns_udp,
                proxy_port,
                expected,
                listeners,
            },
            environment,
        ))
    }

    pub fn ca_bundle(&self) -> Option<Vec<u8>> {
        self.gateway.as_ref()?.ca_bundle()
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
            inside::PROXY => self.sockets.proxy = Some(socket.into()),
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
        sys::use_builtin_name_lookup();
        spawn("serve the gateway", move || {
            let Err(error) = gateway.serve(sockets);
            Err(error)
        })
    }

    pub fn start_broker(&mut self, listener: OwnedFd) -> Result<()> {
        let proxy = self.proxy_port.map(|port| (port, self.expected.clone()));
        let broker = Broker::new(
            self.plan,
            listener,
            self.listeners.take(),
            proxy,
            self.log.clone(),
        )?;
        spawn("serve connections", move || broker.serve())
    }
}

/// If a service fails, the supervisor exits, and the keeper ends the run.
fn spawn(
    step: &'static str,
    service: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> Result<()> {
    let started = thread::Builder::new().spawn(move || {
        if let Err(error) = service().step(step) {
            tell(error);
            sys::exit(REFUSED)
        }
    });
    started.map(drop).step(step)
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
