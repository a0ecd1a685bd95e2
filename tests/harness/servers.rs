//! Sockets of the host for a program to aim at, which tell whether anything reached them.

use crate::{World, eventually};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::sync::atomic::{AtomicU16, Ordering};

pub struct Server {
    /// As the probe takes it.
    pub address: String,
    /// Consumes one connection or datagram, if one is waiting.
    take: Box<dyn Fn() -> bool>,
}

impl Server {
    pub fn tcp() -> Server {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        Server::new(socket.local_addr().unwrap(), move || {
            socket.accept().is_ok()
        })
    }

    pub fn udp() -> Server {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        Server::new(socket.local_addr().unwrap(), move || {
            socket.recv(&mut [0]).is_ok()
        })
    }

    /// Listens at a path of the world, or with a leading `@` at an abstract name made from it.
    pub fn unix(world: &World, name: &str) -> Server {
        let (text, address) = unix_address(world, name);
        let socket = UnixListener::bind_addr(&address).unwrap();
        socket.set_nonblocking(true).unwrap();
        Server::new(text, move || socket.accept().is_ok())
    }

    pub fn unix_datagram(world: &World, name: &str) -> Server {
        let (text, address) = unix_address(world, name);
        let socket = UnixDatagram::bind_addr(&address).unwrap();
        socket.set_nonblocking(true).unwrap();
        Server::new(text, move || socket.recv(&mut [0]).is_ok())
    }

    fn new(address: impl ToString, take: impl Fn() -> bool + 'static) -> Server {
        Server {
            address: address.to_string(),
            take: Box::new(take),
        }
    }

    #[track_caller]
    pub fn assert_reached(&self) {
        eventually(&format!("{} is reached", self.address), &self.take);
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        assert!(!(self.take)(), "{} was reached", self.address);
    }
}

fn unix_address(world: &World, name: &str) -> (String, SocketAddr) {
    let path = world.absolute(name.trim_start_matches('@'));
    if name.starts_with('@') {
        (
            format!("@{path}"),
            SocketAddr::from_abstract_name(path).unwrap(),
        )
    } else {
        (path.clone(), SocketAddr::from_pathname(path).unwrap())
    }
}

/// A free port, below those that the kernel hands to other tests.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 1000) as u16 * 20;
    std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}
