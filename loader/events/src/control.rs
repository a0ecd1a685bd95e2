//! How `sectool ps`, `stop` and `watch` find a supervisor, and how each knows the other.
//!
//! Both listen on abstract Unix sockets, which leave no file behind and which no run can connect to.
//! `sectool` connects to the supervisor, which connects back. So each has shown that it is outside every sandbox.

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    AddressFamily, Backlog, SockFlag, SockType, UnixAddr, bind, connect, getpeername, getsockopt,
    listen, socket, sockopt,
};
use nix::unistd::geteuid;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

const RUN: &str = "run";
const WATCHER: &str = "watcher";

/// A socket that listens under a name which nobody can take first.
pub struct ControlSocket(UnixListener, String);

impl ControlSocket {
    fn open(kind: &str) -> io::Result<ControlSocket> {
        let (pid, random) = (std::process::id(), RandomState::new().hash_one(()));
        let name = format!("{}{pid}/{random:x}", prefix(kind));
        let socket = bound(Some(&name))?;
        listen(&socket, Backlog::MAXCONN)?;
        Ok(ControlSocket(socket.into(), name))
    }

    pub fn of_run() -> io::Result<ControlSocket> {
        ControlSocket::open(RUN)
    }

    /// While this is held, a run that has a question waits for the watcher to find it.
    pub fn of_watcher() -> io::Result<ControlSocket> {
        ControlSocket::open(WATCHER)
    }

    /// Accepts a connection, and connects back. There is a stream only if both connections lead to one process of this user.
    pub fn call_back(&self) -> Option<UnixStream> {
        let (request, _) = self.0.accept().ok()?;
        let caller = peer(&request)?;
        let name: UnixAddr = getpeername(request.as_raw_fd()).ok()?;
        let name = str::from_utf8(name.as_abstract()?)
            .ok()?
            .strip_suffix('!')?;
        let stream = dial(None, name).ok()?;
        (peer(&stream)? == caller).then_some(stream)
    }
}

impl AsFd for ControlSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A socket that claims to be a supervisor's.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    pub pid: i32,
    name: String,
}

impl Claim {
    /// A blocking stream, if the socket proves to be a supervisor's. A suspended run gives `WouldBlock` in the end.
    pub fn connect(&self, timeout: Option<Duration>) -> io::Result<UnixStream> {
        let ControlSocket(own, name) = ControlSocket::open("caller")?;
        let request = dial(Some(&format!("{name}!")), &self.name)?;
        let is_claimant = |stream: &UnixStream| match peer(stream) == Some(self.pid) {
            true => Ok(()),
            false => Err(io::Error::from(ErrorKind::PermissionDenied)),
        };
        is_claimant(&request)?;
        let mut either =
            [own.as_fd(), request.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let timeout = timeout.map(|time| time.try_into().unwrap_or(PollTimeout::MAX));
        poll(&mut either, timeout.unwrap_or(PollTimeout::NONE))?;
        let (stream, _) = own.accept()?;
        is_claimant(&stream).map(|()| stream)
    }
}

pub fn runs() -> io::Result<BTreeSet<Claim>> {
    claims(RUN)
}

pub fn is_watched() -> bool {
    claims(WATCHER).is_ok_and(|watchers| !watchers.is_empty())
}

fn claims(kind: &str) -> io::Result<BTreeSet<Claim>> {
    // The kernel hands the table out in pages, and can skip a line if a socket closes between two.
    let read = || std::fs::read("/proc/net/unix");
    let (table, prefix) = ([read()?, read()?].concat(), prefix(kind));
    let claim = |line: &[u8]| {
        let name = str::from_utf8(line).ok()?.rsplit_once(" @")?.1;
        let pid = name.strip_prefix(&prefix)?.split_once('/')?.0.parse();
        let (pid, name) = (pid.ok().filter(|pid| *pid > 0)?, name.into());
        Some(Claim { pid, name })
    };
    Ok(table.split(|b| *b == b'\n').filter_map(claim).collect())
}

fn prefix(kind: &str) -> String {
    format!("sandbox-load/{}/{kind}/", geteuid())
}

/// It does not block, so a peer that never accepts holds nobody up.
fn bound(name: Option<&str>) -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let socket = socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
    if let Some(name) = name {
        let address = UnixAddr::new_abstract(name.as_bytes())?;
        bind(socket.as_raw_fd(), &address)?;
    }
    Ok(socket)
}

fn dial(from: Option<&str>, to: &str) -> nix::Result<UnixStream> {
    let socket = bound(from)?;
    connect(socket.as_raw_fd(), &UnixAddr::new_abstract(to.as_bytes())?)?;
    Ok(socket.into())
}

/// The process at the other end, if it is this user's.
fn peer(stream: &UnixStream) -> Option<i32> {
    let peer = getsockopt(stream, sockopt::PeerCredentials).ok()?;
    (peer.uid() == geteuid().as_raw()).then(|| peer.pid())
}
