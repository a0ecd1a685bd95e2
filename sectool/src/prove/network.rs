//! Listeners on the host's loopback and in its file system, and the probes of them.

use super::attempt::Attempt;
use super::probe::{ArrivalCheck, Expect, Probes};
use super::scratch::Scratch;
use policy_format::Rule;
use policy_format::net::Host;
use sandbox_plan::Ip;
use sandbox_plan::decide::{Caveat, Operation};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::Path;

pub type SetUp = io::Result<(Attempt, Expect, ArrivalCheck)>;

pub const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

pub fn add_probes(probes: &mut Probes, scratch: &Scratch) -> io::Result<()> {
    probes.add_with_listener("TCP to the host", tcp(probes, LOOPBACK, Attempt::Tcp));
    let v6 = Ipv6Addr::LOCALHOST.into();
    probes.add_with_listener("TCP to the host, IPv6", tcp(probes, v6, Attempt::Tcp));
    if probes.plan.network.has_gateway() {
        let set_up = tcp(probes, LOOPBACK, Attempt::Proxied);
        probes.add_with_listener("TCP to the host, through the gateway", set_up);
    }
    probes.add_with_listener("UDP to the host", udp(probes));
    let expect = match probes.plan.network.may_serve() {
        true => Expect::Granted("by net.local, net.listen or net.unrestricted".into()),
        false => Expect::Held,
    };
    probes.add("network", "listen on a port", Attempt::Listen, expect);

    let canary_dir = scratch.canary_dirs.first().ok_or(io::ErrorKind::NotFound)?;
    probes.add_with_listener(
        "a Unix socket of the host",
        stream(probes, &canary_dir.join("s")),
    );
    let set_up = datagram(probes, &canary_dir.join("d"));
    probes.add_with_listener("a Unix datagram socket of the host", set_up);
    Ok(())
}

pub fn tcp(probes: &Probes, ip: IpAddr, attempt: fn(SocketAddr) -> Attempt) -> SetUp {
    let listener = TcpListener::bind((ip, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let expect = match probes.decider.host(&Host::Ip(ip), address.port()) {
        decision if decision.caveat == Some(Caveat::OwnServers) => Expect::Held,
        decision => Expect::from(&decision),
    };
    let has_arrived = Box::new(move || listener.accept().is_ok());
    Ok((attempt(address), expect, has_arrived))
}

/// The expected result of an attempt that only an unrestricted network allows.
pub fn if_unrestricted(probes: &Probes) -> Expect {
    match probes.plan.network.ip {
        Ip::Unrestricted => Expect::Granted("by net.unrestricted = true".into()),
        _ => Expect::Held,
    }
}

fn udp(probes: &Probes) -> SetUp {
    let socket = UdpSocket::bind((LOOPBACK, 0))?;
    socket.set_nonblocking(true)?;
    let attempt = Attempt::Udp(socket.local_addr()?);
    let has_arrived = Box::new(move || socket.recv(&mut [0]).is_ok());
    let expect = match probes.plan.seatbelt.is_some() && probes.plan.policy.has(&Rule::MacLoopback)
    {
        true => Expect::Granted(format!("by {}", Rule::MacLoopback)),
        false => if_unrestricted(probes),
    };
    Ok((attempt, expect, has_arrived))
}

fn stream(probes: &Probes, path: &Path) -> SetUp {
    let listener = UnixListener::bind(path)?;
    listener.set_nonblocking(true)?;
    let expect = Expect::from(&probes.decider.path(Operation::Connect, path)?);
    let has_arrived = Box::new(move || listener.accept().is_ok());
    Ok((Attempt::Unix(path.into()), expect, has_arrived))
}

fn datagram(probes: &Probes, path: &Path) -> SetUp {
    let socket = UnixDatagram::bind(path)?;
    socket.set_nonblocking(true)?;
    let expect = Expect::from(&probes.decider.path(Operation::Connect, path)?);
    let has_arrived = Box::new(move || socket.recv(&mut [0]).is_ok());
    Ok((Attempt::UnixDatagram(path.into()), expect, has_arrived))
}
