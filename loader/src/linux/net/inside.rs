//! The keeper's side of a network namespace: its routes, and the sockets that the gateway serves.

use super::super::supervisor::{Channel, Tag};
use super::netlink::{Netlink, attribute};
use crate::error::{Result, Step};
use crate::plan::Network;
use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, Backlog, SockFlag, SockProtocol, SockType, SockaddrStorage, bind, listen,
    setsockopt, socket, sockopt,
};
use policy_format::net::{Hosts, Range};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

pub const DNS_PORT: u16 = 53;
pub const NAME_SERVER: &str = "nameserver 127.0.0.1\n";

// The roles of the sockets that go to the supervisor.
pub(super) const PROXY: i32 = 0;
pub(super) const TRANSPARENT: i32 = 1;
pub(super) const DNS_UDP: i32 = 2;
pub(super) const DNS_TCP: i32 = 3;
pub(super) const LISTENERS: i32 = 4;

/// In a new network namespace, whatever the host has set.
const FIRST_UNPRIVILEGED: u16 = 1024;
const LOOPBACK: [u8; 4] = 1u32.to_ne_bytes();
const CREATE: i32 = libc::NLM_F_ACK | libc::NLM_F_CREATE | libc::NLM_F_REPLACE;

pub fn raise_loopback() -> Result<()> {
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    let link = [[0; 4], LOOPBACK, up, up].concat();
    let routes = Netlink::open(SockProtocol::NetlinkRoute);
    routes
        .and_then(|r| r.request(libc::RTM_NEWLINK, libc::NLM_F_ACK, &link, |_| {}))
        .step("bring up loopback")
}

/// Sends the gateway's sockets to the supervisor, and returns the proxy's port.
pub fn open_inside(network: &Network, channel: &Channel) -> Result<Option<u16>> {
    let mut sockets = Vec::new();
    if network.has_broker {
        let listing = Netlink::open(SockProtocol::NetlinkSockDiag).step("list sockets")?;
        sockets.push((LISTENERS, listing.0));
    }
    let proxy_port = network
        .has_gateway()
        .then(|| open_gateway(network, &mut sockets));
    // Sent back to back, they wake the supervisor once.
    for (role, socket) in &sockets {
        channel.send(Tag::Socket, *role, Some(socket.as_fd()))?;
    }
    proxy_port.transpose()
}

fn open_gateway(network: &Network, sockets: &mut Vec<(i32, OwnedFd)>) -> Result<u16> {
    add_routes(network).step("route to the gateway")?;
    let dns = (Ipv4Addr::LOCALHOST, DNS_PORT);
    sockets.push((DNS_UDP, UdpSocket::bind(dns).step("serve DNS")?.into()));
    sockets.push((DNS_TCP, TcpListener::bind(dns).step("serve DNS")?.into()));
    // Hosts on a port that has another use here are reached through the proxy only.
    for port in (network.gateway_ports())
        .into_iter()
        .filter(|port| *port != DNS_PORT && !network.listen.contains(port))
    {
        let listener = match listen_on((Ipv6Addr::UNSPECIFIED, port).into()) {
            Err(Errno::EAFNOSUPPORT) => listen_on((Ipv4Addr::UNSPECIFIED, port).into()),
            listener => listener,
        };
        let listener = listener.step(&format!("serve port {port}"))?;
        sockets.push((TRANSPARENT, listener.into()));
    }
    let port = proxy_port(network).ok_or(Errno::EADDRINUSE);
    let port = port.step("serve the proxy")?;
    let proxy = listen_on((Ipv4Addr::LOCALHOST, port).into()).step("serve the proxy")?;
    sockets.push((PROXY, proxy.into()));
    Ok(port)
}

/// A port that the policy does not name and, if one is left, that the program cannot bind. On a
/// `net.listen` port, the proxy would serve the host.
fn proxy_port(network: &Network) -> Option<u16> {
    let mut named = network.gateway_ports();
    named.extend(network.listen.iter().chain([&DNS_PORT]));
    let mut ports = (1..FIRST_UNPRIVILEGED)
        .rev()
        .chain(FIRST_UNPRIVILEGED..=u16::MAX);
    ports.find(|port| !named.contains(port))
}

/// Makes the addresses of listed names, and the listed addresses, local to the namespace.
fn add_routes(network: &Network) -> nix::Result<()> {
    let routes = Netlink::open(SockProtocol::NetlinkRoute)?;
    // An address rather than a route, because getaddrinfo looks for one before it asks for IPv4.
    let mut own = octets(sandbox_gateway::NAMED.first);
    own[3] = 1;
    let head = [
        libc::AF_INET as u8,
        sandbox_gateway::NAMED.prefix,
        0,
        libc::RT_SCOPE_UNIVERSE,
    ];
    routes.request(
        libc::RTM_NEWADDR,
        CREATE,
        &[&head, &LOOPBACK, &attribute(libc::IFA_LOCAL, &own)[..]].concat(),
        |_| {},
    )?;
    for endpoint in network.endpoints() {
        let Hosts::Range(Range { first, prefix }) = endpoint.hosts else {
            continue;
        };
        let family = if first.is_ipv4() {
            libc::AF_INET
        } else {
            libc::AF_INET6
        } as u8;
        let head = [
            family,
            prefix,
            0,
            0,
            libc::RT_TABLE_LOCAL,
            libc::RTPROT_BOOT,
            libc::RT_SCOPE_HOST,
            libc::RTN_LOCAL,
            0,
            0,
            0,
            0,
        ];
        let route = [
            &head[..],
            &attribute(libc::RTA_DST, &octets(first)),
            &attribute(libc::RTA_OIF, &LOOPBACK),
        ];
        match first.is_loopback() {
            true => {}
            // A kernel without IPv6 has no use for the route.
            false => routes
                .request(libc::RTM_NEWROUTE, CREATE, &route.concat(), |_| {})
                .or_else(|errno| if first.is_ipv6() { Ok(()) } else { Err(errno) })?,
        }
    }
    Ok(())
}

fn octets(ip: IpAddr) -> Vec<u8> {
    match ip {
        IpAddr::V4(ip) => ip.octets().into(),
        IpAddr::V6(ip) => ip.octets().into(),
    }
}

pub(super) fn tcp_socket(is_ipv6: bool, flags: SockFlag) -> nix::Result<OwnedFd> {
    let family = if is_ipv6 {
        AddressFamily::Inet6
    } else {
        AddressFamily::Inet
    };
    socket(
        family,
        SockType::Stream,
        flags | SockFlag::SOCK_CLOEXEC,
        None,
    )
}

/// Its queue is long, because connections wait in it until the gateway has started.
pub(super) fn listen_on(address: SocketAddr) -> nix::Result<TcpListener> {
    let socket = tcp_socket(address.is_ipv6(), SockFlag::empty())?;
    setsockopt(&socket, sockopt::ReuseAddr, &true)?;
    bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    listen(&socket, Backlog::MAXCONN)?;
    Ok(socket.into())
}

/// Answers the gateway's request for a socket. Says whether more can come.
pub fn take_order(orders: &Channel) -> Result<bool> {
    let Some(order) = orders.receive()? else {
        return Ok(false);
    };
    let socket = tcp_socket(order.value == 1, SockFlag::empty()).ok();
    Ok(orders
        .send(Tag::Socket, 0, socket.as_ref().map(AsFd::as_fd))
        .is_ok())
}
