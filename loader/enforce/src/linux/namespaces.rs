//! Getting namespaces, and telling a host that forbids them from one that has a passing error.

use crate::job::Stop;
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::SockProtocol;
use nix::unistd::{Gid, Pid, Uid, getegid, geteuid};
use sandbox_plan::Namespaces;
use sandbox_plan::error::{Error, Step};
use sandbox_sys as sys;
use sandbox_sys::netlink::{LOOPBACK_INDEX, Netlink};
use std::fs;

pub const VIEW: CloneFlags = CloneFlags::CLONE_NEWUSER.union(CloneFlags::CLONE_NEWNS);
const NONE: Option<&str> = None;

/// The user's ids. They cannot be read from inside a new namespace until they are mapped.
#[derive(Clone, Copy)]
pub struct Identity(Uid, Gid);

impl Identity {
    pub fn current() -> Identity {
        Identity(geteuid(), getegid())
    }

    /// Maps the user to themselves, and no one else.
    fn map(self) -> nix::Result<()> {
        let Identity(uid, gid) = self;
        let write = |path, text: &str| {
            fs::write(path, text).map_err(|error| Errno::try_from(error).unwrap_or(Errno::EIO))
        };
        write("/proc/self/setgroups", "deny")?;
        write("/proc/self/uid_map", &format!("{uid} {uid} 1"))?;
        write("/proc/self/gid_map", &format!("{gid} {gid} 1"))
    }
}

/// Moves this process into a user and a mount namespace of its own.
pub fn enter() -> Result<(), Stop> {
    let identity = Identity::current();
    unshare(VIEW).map_err(|errno| failure(errno, VIEW))?;
    // Without its ids, this process is of no use to another plan either.
    identity.map().step("map the user into a namespace")?;
    detach_mounts().map_err(|errno| failure(errno, VIEW))
}

/// Forks into new `namespaces`, if any. The child goes on with [`set_up`]. That makes the network
/// namespace, which takes the kernel longer than all the others.
pub fn fork_into(namespaces: CloneFlags) -> Result<Option<Pid>, Stop> {
    match sys::fork(namespaces - CloneFlags::CLONE_NEWNET) {
        Err(errno) if !namespaces.is_empty() => Err(failure(errno, namespaces)),
        forked => Ok(forked.step("start a process")?),
    }
}

/// Makes the `namespaces` usable that this process was forked into.
pub fn set_up(identity: Identity, namespaces: CloneFlags) -> nix::Result<()> {
    identity.map()?;
    detach_mounts()?;
    if namespaces.contains(CloneFlags::CLONE_NEWPID) {
        // It shows the processes of this pid namespace only.
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        mount(Some("proc"), "/proc", Some("proc"), flags, NONE)?;
    }
    if namespaces.contains(CloneFlags::CLONE_NEWNET) {
        unshare(CloneFlags::CLONE_NEWNET)?;
        let up = (libc::IFF_UP as u32).to_ne_bytes();
        let link = [[0; 4], LOOPBACK_INDEX, up, up].concat();
        let routes = Netlink::open(SockProtocol::NetlinkRoute)?;
        routes.request(libc::RTM_NEWLINK, libc::NLM_F_ACK, &link, |_| {})?;
    }
    Ok(())
}

/// What it means that making or setting up `namespaces` has failed. Only an error by which a host
/// forbids them leads to a plan without them. Any other may pass, and is a refusal.
pub fn failure(errno: Errno, namespaces: CloneFlags) -> Stop {
    use Errno::*;
    let error = Error::refused(format_args!("cannot set up the run's namespaces: {errno}"));
    match errno {
        EPERM | EACCES | EROFS | EINVAL | ENOSYS | ENOENT | ENODEV | EOPNOTSUPP | EAFNOSUPPORT => {
            Stop::NoNamespaces(error)
        }
        ENOSPC if is_turned_off(namespaces) => Stop::NoNamespaces(error),
        ENOSPC => Stop::Failed(Error::refused(format_args!(
            "{error}\n  a limit in /proc/sys/user is used up; end some sandboxes or containers, or raise it"
        ))),
        _ => Stop::Failed(error),
    }
}

fn is_turned_off(namespaces: CloneFlags) -> bool {
    let kinds = [
        (CloneFlags::CLONE_NEWUSER, "user"),
        (CloneFlags::CLONE_NEWNS, "mnt"),
        (CloneFlags::CLONE_NEWPID, "pid"),
        (CloneFlags::CLONE_NEWNET, "net"),
    ];
    let mut wanted = kinds.iter().filter(|(flag, _)| namespaces.contains(*flag));
    // No count reaches this limit, which every inner namespace starts with. So an outer one forbids
    // more, as Flatpak's does, or they are nested as deeply as they can be.
    wanted.any(|(_, kind)| limit_is(kind, "0")) || limit_is("user", &i32::MAX.to_string())
}

/// Whether `value` is the number of namespaces of this `kind` that a user may have.
pub(super) fn limit_is(kind: &str, value: &str) -> bool {
    fs::read(format!("/proc/sys/user/max_{kind}_namespaces"))
        .is_ok_and(|limit| limit.trim_ascii() == value.as_bytes())
}

/// For `sectool`: enters a user namespace, where no mode closes the user's own files.
pub fn gain_owners_rights() -> bool {
    let identity = Identity::current();
    unshare(CloneFlags::CLONE_NEWUSER).is_ok() && identity.map().is_ok()
}

/// Keeps out what the host mounts later, which would be neither read-only nor masked.
fn detach_mounts() -> nix::Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
}

/// Ubuntu lets `unshare` succeed, and then denies all that the namespace is for.
pub(super) fn apparmor_restricts() -> bool {
    fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|on| on.starts_with(b"1"))
}

/// Tries each kind of namespace in a child.
pub(super) fn probe() -> Result<Namespaces, Stop> {
    try_in_child(VIEW)?;
    let has = |kind| match try_in_child(VIEW | kind) {
        Err(Stop::NoNamespaces(_)) => Ok(false),
        outcome => outcome.map(|()| true),
    };
    Ok(Namespaces {
        pid: has(CloneFlags::CLONE_NEWPID)?,
        net: has(CloneFlags::CLONE_NEWNET)?,
    })
}

fn try_in_child(namespaces: CloneFlags) -> Result<(), Stop> {
    let identity = Identity::current();
    let (fork, attempt) = (|| fork_into(namespaces), || set_up(identity, namespaces));
    super::child::outcome_of(fork, attempt, "try out namespaces")?
        .map_err(|errno| failure(errno, namespaces))
}
