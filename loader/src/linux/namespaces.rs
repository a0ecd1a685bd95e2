//! Getting a user and a mount namespace, and finding out whether this host gives them.

use super::{Stop, sys};
use crate::error::{Result, Step};
use crate::plan::{Lack, Namespaces};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{Gid, Uid, getegid, geteuid};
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
    pub fn map(self) -> Result<()> {
        let Identity(uid, gid) = self;
        let write = |path, text: &str| fs::write(path, text).step_at("write", path);
        write("/proc/self/setgroups", "deny")?;
        write("/proc/self/uid_map", &format!("{uid} {uid} 1"))?;
        write("/proc/self/gid_map", &format!("{gid} {gid} 1"))
    }
}

/// Moves this process into a user and a mount namespace of its own.
pub fn enter() -> Result<(), Stop> {
    let identity = Identity::current();
    unshare(VIEW)
        .step("create a user namespace")
        .map_err(Stop::NoNamespaces)?;
    // Without its ids, this process is of no use to another plan either.
    identity.map()?;
    detach().map_err(Stop::NoNamespaces)
}

/// For `sectool`: enters a user namespace, where no mode closes the user's own files.
pub fn gain_owners_rights() -> bool {
    let identity = Identity::current();
    unshare(CloneFlags::CLONE_NEWUSER).is_ok() && identity.map().is_ok()
}

/// Keeps out what the host mounts later, which would be neither read-only nor masked.
pub fn detach() -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
        .step("mount in a user namespace")
}

/// Shows the processes of this pid namespace only.
pub fn mount_proc() -> Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "/proc", Some("proc"), flags, NONE).step("mount /proc")
}

/// Ubuntu lets `unshare` succeed, and then denies all that the namespace is for.
pub fn apparmor_restricts() -> bool {
    fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|on| on.starts_with(b"1"))
}

/// Tries each kind of namespace in a child.
pub fn try_out() -> Result<Namespaces, Lack> {
    if works(CloneFlags::empty(), || Ok(())) {
        let pid = works(CloneFlags::CLONE_NEWPID, mount_proc);
        let net = works(CloneFlags::CLONE_NEWNET, super::net::raise_loopback);
        return Ok(Namespaces { pid, net });
    }
    Err(match apparmor_restricts() {
        true => Lack {
            what: "a user namespace, and AppArmor forbids those here".into(),
            remedy: "allow them for this loader once: see `sectool doctor`",
        },
        false => Lack {
            what: "a user namespace, and this host, container or sandbox forbids those".into(),
            remedy: "see `sectool doctor` for how to allow them; --best-effort runs without the rule",
        },
    })
}

fn works(extra: CloneFlags, then: fn() -> Result<()>) -> bool {
    let identity = Identity::current();
    // While SIGCHLD is ignored, no status can be collected.
    let Ok(was_ignored) = sys::ignore_children(false) else {
        return false;
    };
    let status = sys::fork(VIEW | extra).and_then(|child| match child {
        Some(child) => waitpid(child, None),
        None => sys::exit(
            identity
                .map()
                .and_then(|()| detach())
                .and_then(|()| then())
                .is_err()
                .into(),
        ),
    });
    sys::ignore_children(was_ignored).is_ok() && matches!(status, Ok(WaitStatus::Exited(_, 0)))
}
