//! The sockets that the gateway serves, and the routes that lead to them in a network namespace.

use super::messages::{GatewayToInit, InsideSocket};
use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, Backlog, SockFlag, SockProtocol, SockType, SockaddrStorage, bind, listen,
    setsockopt, socket, sockopt,
};
use policy_format::net::{Hosts, Range};
use sandbox_plan::error::{Result, Step};
use sandbox_plan::{DNS_PORT, Network};
use sandbox_sys::channel::Channel;
use sandbox_sys::netlink::{LOOPBACK_INDEX, Netlink, attribute};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

/// Init's end.
pub type GatewayChannel = Channel<InsideSocket, GatewayToInit>;

/// In a new network namespace, whatever the host has set.
const FIRST_UNPRIVILEGED: u16 = 1024;
const CREATE: i32 = libc::NLM_F_ACK | libc::NLM_F_CREATE | libc::NLM_F_REPLACE;

/// Sends the gateway its sockets in this process's network namespace.
pub fn open_inside(
    network: &Network,
    proxy_port: Option<u16>,
    gateway: &GatewayChannel,
) -> Result<()> {
    let mut sockets = Vec::new();
    if let Some(port) = proxy_port {
        open_gateway(network, port, &mut sockets)?;
    }
    if network.is_adjustable && !network.listen.is_empty() {
        let listeners =
            Netlink::open(SockProtocol::NetlinkSockDiag).step("watch for the run's servers")?;
        sockets.push((InsideSocket::Listeners, listeners.0));
    }
    // Sent back to back, they wake the gateway once.
    (sockets.iter())
        .try_for_each(|(role, socket)| gateway.send_with(role, Some(socket.as_fd())))
        .and_then(|()| gateway.send(&InsideSocket::NoMore))
        .step("reach the gateway")
}

fn open_gateway(
    network: &Network,
    proxy_port: u16,
    sockets: &mut Vec<(InsideSocket, OwnedFd)>,
) -> Result<()> {
    add_routes(network).step("route to the gateway")?;
    let dns = (Ipv4Addr::LOCALHOST, DNS_PORT);
    sockets.push((
        InsideSocket::DnsUdp,
        UdpSocket::bind(dns).step("serve DNS")?.into(),
    ));
    sockets.push((
        InsideSocket::DnsTcp,
        TcpListener::bind(dns).step("serve DNS")?.into(),
    ));
    // Hosts on a port that has another use here are reached through the proxy only.
    for port in (network.gateway_ports())
        .into_iter()
        .filter(|port| *port != DNS_PORT && !network.listen.contains(port))
    {
        let listener = listen_on_all(port).step(&format!("serve port {port}"))?;
        sockets.push((InsideSocket::Transparent, listener.into()));
    }
    let proxy = listen_on((Ipv4Addr::LOCALHOST, proxy_port).into()).step("serve the proxy")?;
    sockets.push((InsideSocket::Proxy, proxy.into()));
    Ok(())
}

/// The proxy's port in a network namespace, if the run has a proxy. The policy does not name it and, if
/// one is left, the program cannot bind it. On a `net.listen` port, the proxy would serve the host.
pub fn proxy_port(network: &Network) -> Result<Option<u16>> {
    if !network.has_gateway() {
        return Ok(None);
    }
    let mut named = network.gateway_ports();
    named.extend(network.listen.iter().chain([&DNS_PORT]));
    let mut ports = (1..FIRST_UNPRIVILEGED)
        .rev()
        .chain(FIRST_UNPRIVILEGED..=u16::MAX);
    let free = ports.find(|port| !named.contains(port));
    (free.map(Some).ok_or(Errno::EADDRINUSE)).step("serve the proxy")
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
        &[
            &head,
            &LOOPBACK_INDEX,
            &attribute(libc::IFA_LOCAL, &own)[..],
        ]
        .concat(),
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
            &attribute(libc::RTA_OIF, &LOOPBACK_INDEX),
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

pub fn tcp_socket(is_ipv6: bool) -> nix::Result<OwnedFd> {
    let family = if is_ipv6 {
        AddressFamily::Inet6
    } else {
        AddressFamily::Inet
    };
    socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)
}

/// Its queue is long, because connections wait in it until the gateway has started.
pub fn listen_on(address: SocketAddr) -> nix::Result<TcpListener> {
    let socket = tcp_socket(address.is_ipv6())?;
    setsockopt(&socket, sockopt::ReuseAddr, &true)?;
    bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    listen(&socket, Backlog::MAXCONN)?;
    Ok(socket.into())
}

fn listen_on_all(port: u16) -> nix::Result<TcpListener> {
    match listen_on((Ipv6Addr::UNSPECIFIED, port).into()) {
        Err(Errno::EAFNOSUPPORT) => listen_on((Ipv4Addr::UNSPECIFIED, port).into()),
        listener => listener,
    }
}

/// Answers the gateway's request for a socket in this network namespace. Says whether more can come.
pub fn serve_socket_request(gateway: &GatewayChannel) -> bool {
    let socket = match gateway.receive() {
        Ok(Some(GatewayToInit::WantsSocket { is_ipv6 })) => tcp_socket(is_ipv6).ok(),
        Ok(Some(GatewayToInit::WantsListener(port))) => listen_on_all(port).ok().map(OwnedFd::from),
        _ => return false,
    };
    let socket = socket.as_ref().map(AsFd::as_fd);
    gateway.send_with(&InsideSocket::Requested, socket).is_ok()
}

/// The host's ends of a `net.listen` port, or a warning. A port that is taken means less access, so
/// the run goes on.
pub fn inbound(port: u16) -> Result<Vec<TcpListener>, String> {
    let v4 = listen_on((Ipv4Addr::LOCALHOST, port).into()).map_err(|errno| {
        format!(
            "warning: the host cannot reach net.listen = {port}: {}",
            errno.desc()
        )
    })?;
    Ok(Vec::from_iter(
        [v4].into_iter()
            .chain(listen_on((Ipv6Addr::LOCALHOST, port).into())),
    ))
}
