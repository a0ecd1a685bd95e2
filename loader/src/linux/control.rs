//! How `sectool ps`, `stop` and `watch` find a supervisor, and how each knows the other.
//!
//! Both listen on abstract Unix sockets, which leave no file behind and which no run can connect to.
//! `sectool` knocks, and the supervisor calls back. So each has shown that it is outside every sandbox.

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

pub use sandbox_gateway::TIME_TO_ANSWER;

const RUN: &str = "run";
const WATCHER: &str = "watcher";

/// A socket that listens under a name which nobody can take first.
pub struct Door(UnixListener, String);

impl Door {
    fn open(kind: &str) -> io::Result<Door> {
        let (pid, random) = (std::process::id(), RandomState::new().hash_one(()));
        let name = format!("{}{pid}/{random:x}", prefix(kind));
        let socket = bound(Some(&name))?;
        listen(&socket, Backlog::MAXCONN)?;
        Ok(Door(socket.into(), name))
    }

    pub fn of_run() -> io::Result<Door> {
        Door::open(RUN)
    }

    /// While this is held, a run that has a question waits for the watcher to find it.
    pub fn of_watcher() -> io::Result<Door> {
        Door::open(WATCHER)
    }

    /// Answers a knock. There is a stream only if both connections lead to one process of this user.
    pub fn call_back(&self) -> Option<UnixStream> {
        let (knock, _) = self.0.accept().ok()?;
        let caller = peer(&knock)?;
        let name: UnixAddr = getpeername(knock.as_raw_fd()).ok()?;
        let name = str::from_utf8(name.as_abstract()?)
            .ok()?
            .strip_suffix('!')?;
        let stream = dial(None, name).ok()?;
        (peer(&stream)? == caller).then_some(stream)
    }
}

impl AsFd for Door {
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
    pub fn is_suspended(&self) -> bool {
        let stat = std::fs::File::open(format!("/proc/{}/stat", self.pid));
        stat.is_ok_and(|stat| super::supervisor::tree::is_stopped(&stat.into()))
    }

    /// A stream that blocks, if the claim proves true. A suspended run gives `WouldBlock` in the end.
    pub fn knock(&self, patience: Option<Duration>) -> io::Result<UnixStream> {
        let Door(door, name) = Door::open("caller")?;
        let knock = dial(Some(&format!("{name}!")), &self.name)?;
        let is_claimant = |stream: &UnixStream| match peer(stream) == Some(self.pid) {
            true => Ok(()),
            false => Err(io::Error::from(ErrorKind::PermissionDenied)),
        };
        is_claimant(&knock)?;
        super::supervisor::wait_for(&[door.as_fd(), knock.as_fd()], None, patience)
            .map_err(|error| io::Error::other(error.message))?;
        let (stream, _) = door.accept()?;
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
