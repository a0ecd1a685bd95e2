//! Making a connection that the broker has allowed, on the program's own socket.

use crate::caller::{Answer, Caller};
use crate::gateway::{GatewayLink, GatewayRequest};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::socket::{SockaddrStorage, getsockname};
use sandbox_sys as sys;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};

fn source(socket: &OwnedFd) -> Option<SocketAddr> {
    let address: SockaddrStorage = getsockname(socket.as_raw_fd()).ok()?;
    let v4 = address.as_sockaddr_in().map(|a| IpAddr::V4(a.ip()));
    let ip = v4.or(address.as_sockaddr_in6().map(|a| a.ip().to_canonical()))?;
    Some(SocketAddr::new(ip, port(&address)?))
}

type Outcome = nix::Result<()>;

/// A connection that has been allowed.
pub struct Dial {
    pub address: Vec<u8>,
    /// The socket file that `address` leads to, through /proc/self/fd.
    pub file: Option<OwnedFd>,
    pub to_proxy: Option<GatewayLink>,
    /// What the program has dialled, if it is led to the proxy instead.
    pub meant: Option<SocketAddr>,
}

impl Dial {
    pub fn start(self, caller: Caller, can_take_sockets: bool) {
        let socket = match if can_take_sockets {
            caller.socket()
        } else {
            caller.replace_socket(family(&self.address))
        } {
            Ok(socket) => socket,
            Err(errno) => return caller.answer(Err(errno)),
        };
        let flags = match fcntl(&socket, FcntlArg::F_GETFL) {
            Ok(flags) => OFlag::from_bits_retain(flags),
            Err(errno) => return caller.answer(Err(errno)),
        };
        let done = |()| Answer::Value(0);
        if flags.contains(OFlag::O_NONBLOCK) {
            return caller.answer(self.connect(&socket).map(done));
        }
        // Most connections need no wait, and so no thread.
        let set = |flags| fcntl(&socket, FcntlArg::F_SETFL(flags));
        let first = set(flags | OFlag::O_NONBLOCK).and_then(|_| self.connect(&socket));
        let first = set(flags).and(first);
        if !matches!(first, Err(Errno::EINPROGRESS | Errno::EAGAIN)) {
            return caller.answer(first.map(done));
        }
        let refusal = caller.clone();
        let finish = move || caller.answer(self.wait(&socket).map(done));
        // The caller's thread waits meanwhile, so the program's threads bound the number of these.
        let thread = std::thread::Builder::new().stack_size(64 << 10);
        if thread.spawn(finish).is_err() {
            refusal.answer(Err(Errno::EAGAIN));
        }
    }

    /// On a blocking socket, a second call waits for the outcome of the first.
    fn wait(self, socket: &OwnedFd) -> Outcome {
        sys::connect(socket, &self.address)
    }

    fn connect(&self, socket: &OwnedFd) -> Outcome {
        // On loopback the connection is complete at once. Saying so spares the program a second
        // call, which would get it yet another socket where the broker has to replace them.
        let connect = |socket: &OwnedFd| match sys::connect(socket, &self.address) {
            Err(Errno::EINPROGRESS) => match sys::connect(socket, &self.address) {
                Err(Errno::EALREADY) => Err(Errno::EINPROGRESS),
                outcome => outcome,
            },
            outcome => outcome,
        };
        let Some(gateway) = &self.to_proxy else {
            return connect(socket);
        };
        gateway.tell(GatewayRequest::Connecting);
        let outcome = connect(socket);
        let is_under_way = matches!(outcome, Ok(()) | Err(Errno::EINPROGRESS));
        gateway.tell(GatewayRequest::Connected(
            source(socket).filter(|_| is_under_way),
            self.meant,
        ));
        outcome
    }
}

pub fn family(address: &[u8]) -> i32 {
    u16::from_ne_bytes([address[0], address[1]]).into()
}

pub fn port(address: &SockaddrStorage) -> Option<u16> {
    address
        .as_sockaddr_in()
        .map(|a| a.port())
        .or(address.as_sockaddr_in6().map(|a| a.port()))
}

/// The kernel takes an unspecified address for the socket's own, whatever that is. This makes it loopback.
pub fn specify(address: &mut [u8]) {
    match (
        ip_target(address).map(|target| target.ip()),
        family(address),
    ) {
        (Some(IpAddr::V4(Ipv4Addr::UNSPECIFIED)), libc::AF_INET) => {
            address[4..8].copy_from_slice(&[127, 0, 0, 1])
        }
        (Some(IpAddr::V4(Ipv4Addr::UNSPECIFIED)), _) => {
            address[20..24].copy_from_slice(&[127, 0, 0, 1])
        }
        (Some(IpAddr::V6(Ipv6Addr::UNSPECIFIED)), _) => address[23] = 1,
        _ => {}
    }
}

/// Makes an IP `address` that of `port` on 127.0.0.1, in its own family.
pub fn lead_to_loopback(address: &mut [u8], port: u16) {
    address[2..4].copy_from_slice(&port.to_be_bytes());
    match family(address) {
        libc::AF_INET => address[4..8].copy_from_slice(&Ipv4Addr::LOCALHOST.octets()),
        _ => address[8..24].copy_from_slice(&Ipv4Addr::LOCALHOST.to_ipv6_mapped().octets()),
    }
}

pub fn ip_target(address: &[u8]) -> Option<SocketAddr> {
    let ip = match family(address) {
        libc::AF_INET => IpAddr::from(*address.get(4..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*address.get(8..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(SocketAddr::new(
        ip,
        u16::from_be_bytes([address[2], address[3]]),
    ))
}
