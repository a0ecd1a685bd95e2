//! Operations on sockets.

use super::{Attempt, done, misuse, parse, sys};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, AddressFamily, Backlog, MsgFlags, SockFlag, SockType};
use nix::sys::socket::{SockaddrIn, UnixAddr};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;

pub fn attempt(words: &[&str]) -> Attempt {
    Ok(Some(match *words {
        ["socket", kind] => done(open(kind)?),
        ["tcp", address] => done(TcpStream::connect(address)?),
        ["mptcp", address] => done(socket::connect(
            open("mptcp")?.as_raw_fd(),
            &parse::<SockaddrIn>(address),
        )?),
        ["tcp-fast-open", address] => {
            let flags = MsgFlags::from_bits_retain(libc::MSG_FASTOPEN);
            let to = parse::<SockaddrIn>(address);
            done(socket::sendto(open("tcp")?.as_raw_fd(), b"+", &to, flags)?)
        }
        ["udp", address] => {
            let to = parse::<SockaddrIn>(address);
            done(socket::sendto(
                open("udp")?.as_raw_fd(),
                b"+",
                &to,
                MsgFlags::empty(),
            )?)
        }
        ["udp-bind", address] => done(UdpSocket::bind(address)?),
        ["listen", address] => done(TcpListener::bind(address)?),
        ["listen-unbound"] => done(socket::listen(&open("tcp")?, Backlog::MAXCONN)?),
        ["unix", name] => done(socket::connect(open("unix")?.as_raw_fd(), &unix(name)?)?),
        ["unix-listen", path] => done(UnixListener::bind(path)?),
        ["unix-datagram", name] => send_to(&open("unix-datagram")?, name)?,
        ["pair", kind] => {
            let (ours, theirs) = pair(kind)?;
            socket::send(ours.as_raw_fd(), b"+", MsgFlags::empty())?;
            done(socket::recv(
                theirs.as_raw_fd(),
                &mut [0],
                MsgFlags::empty(),
            )?)
        }
        // One end of a datagram pair can address any other socket.
        ["pair-send-to", kind, name] => send_to(&pair(kind)?.0, name)?,
        ["pair-connect", kind, name] => {
            done(socket::connect(pair(kind)?.0.as_raw_fd(), &unix(name)?)?)
        }
        // These serve for as long as the probe lives.
        ["echo-on", address] => {
            let listener = TcpListener::bind(address)?;
            let port = listener.local_addr()?.port();
            thread::spawn(move || listener.incoming().flatten().for_each(echo));
            port.to_string()
        }
        ["unix-echo-on", name] => {
            let socket = open("unix")?;
            socket::bind(socket.as_raw_fd(), &unix(name)?)?;
            socket::listen(&socket, Backlog::MAXCONN)?;
            let listener = UnixListener::from(socket);
            done(thread::spawn(move || {
                listener.incoming().flatten().for_each(echo)
            }))
        }
        ["call", address] => call(TcpStream::connect(address)?)?,
        ["unix-call", name] => {
            let socket = open("unix")?;
            socket::connect(socket.as_raw_fd(), &unix(name)?)?;
            call(UnixStream::from(socket))?
        }
        // Ruby, for one, learns how a connection fared by asking for it again.
        ["call-repeating", address] => {
            let (stream, to) = (TcpStream::from(open("tcp")?), parse::<SockaddrIn>(address));
            stream.set_nonblocking(true)?;
            if socket::connect(stream.as_raw_fd(), &to) == Err(Errno::EINPROGRESS) {
                let writable = PollFd::new(stream.as_fd(), PollFlags::POLLOUT);
                poll(&mut [writable], PollTimeout::NONE)?;
                socket::connect(stream.as_raw_fd(), &to)?;
            }
            stream.set_nonblocking(false)?;
            call(stream)?
        }
        ["look-up", name] => match (name, 0).to_socket_addrs().map(|mut all| all.next()) {
            Ok(Some(address)) => address.ip().to_string(),
            _ => return Err(Errno::ENOENT.into()),
        },
        ["interfaces"] => nix::ifaddrs::getifaddrs()?.count().to_string(),
        _ => return Ok(None),
    }))
}

fn echo(mut stream: impl Read + Write) {
    let mut byte = [0];
    let _ = stream
        .read_exact(&mut byte)
        .and_then(|()| stream.write_all(&byte));
}

/// Succeeds only if the other end answers. A gateway accepts a connection before it judges it.
fn call(mut stream: impl Read + Write) -> io::Result<String> {
    stream.write_all(b"+")?;
    match stream.read(&mut [0])? {
        0 => Err(Errno::ECONNRESET.into()),
        count => Ok(done(count)),
    }
}

fn open(kind: &str) -> io::Result<OwnedFd> {
    use libc::*;
    let (family, kind, protocol) = match kind {
        "tcp" => (AF_INET, SOCK_STREAM, 0),
        "tcp6" => (AF_INET6, SOCK_STREAM, 0),
        "mptcp" => (AF_INET, SOCK_STREAM, IPPROTO_MPTCP),
        "sctp" => (AF_INET, SOCK_STREAM, IPPROTO_SCTP),
        "udp" => (AF_INET, SOCK_DGRAM, 0),
        "udp6" => (AF_INET6, SOCK_DGRAM, 0),
        "ping" => (AF_INET, SOCK_DGRAM, IPPROTO_ICMP),
        "raw" => (AF_INET, SOCK_RAW, IPPROTO_ICMP),
        "packet" => (AF_PACKET, SOCK_RAW, 0),
        "vsock" => (AF_VSOCK, SOCK_STREAM, 0),
        "crypto" => (AF_ALG, SOCK_SEQPACKET, 0),
        "unix" => (AF_UNIX, SOCK_STREAM, 0),
        "unix-datagram" => (AF_UNIX, SOCK_DGRAM, 0),
        "route" => (AF_NETLINK, SOCK_RAW, NETLINK_ROUTE),
        "uevent" => (AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT),
        "sock-diag" => (AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG),
        _ => misuse(&format!("unknown kind of socket `{kind}`")),
    };
    sys::socket(family, kind, protocol)
}

fn pair(kind: &str) -> nix::Result<(OwnedFd, OwnedFd)> {
    let kind = match kind {
        "stream" => SockType::Stream,
        "seqpacket" => SockType::SeqPacket,
        "datagram" => SockType::Datagram,
        // The kernel takes SOCK_RAW to mean SOCK_DGRAM in this family.
        "raw" => SockType::Raw,
        _ => misuse(&format!("unknown kind of pair `{kind}`")),
    };
    socket::socketpair(AddressFamily::Unix, kind, None, SockFlag::SOCK_CLOEXEC)
}

/// A path, or with a leading `@` an abstract name.
fn unix(name: &str) -> nix::Result<UnixAddr> {
    match name.strip_prefix('@') {
        Some(name) => UnixAddr::new_abstract(name.as_bytes()),
        None => UnixAddr::new(name),
    }
}

fn send_to(from: &OwnedFd, name: &str) -> nix::Result<String> {
    socket::sendto(from.as_raw_fd(), b"+", &unix(name)?, MsgFlags::empty()).map(done)
}
