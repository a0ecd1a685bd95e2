//! `net.listen`. IPv6 loopback plays the host, and IPv4 loopback the sandbox.
mod common;
use common::*;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use sandbox_gateway::Sockets;

#[test]
fn a_connection_from_the_host_reaches_the_same_port_inside() {
    let port = echo();
    let inbound = vec![std::net::TcpListener::bind(("::1", port)).expect("IPv6 loopback")];
    let inside = |_| {
        Ok(socket(
            AddressFamily::Inet,
            SockType::Stream,
            SockFlag::empty(),
            None,
        )?)
    };
    start(
        gateway(&[]),
        Sockets {
            inbound,
            inside: Some(Box::new(inside)),
            ..Sockets::default()
        },
    );
    assert_eq!(
        finish(std::net::TcpStream::connect(("::1", port)).unwrap(), b"hi"),
        b"hi"
    );
}
