//! Namespaces and mounts: ways out of a view, and ways to set a scene around the loader.

use super::{Attempt, done, sys};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getgid, getuid};
use std::{fs, io};

const NONE: Option<&str> = None;

pub fn attempt(words: &[&str]) -> Attempt {
    Ok(Some(match *words {
        ["unshare-user"] => done(unshare(CloneFlags::CLONE_NEWUSER)?),
        ["unshare-mounts"] => done(unshare(
            CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS,
        )?),
        ["unshare-pids"] => done(unshare(CloneFlags::CLONE_NEWPID)?),
        ["clone-user"] => done(sys::clone_and_reap(libc::CLONE_NEWUSER)?),
        ["join-group", group] => done(nix::unistd::setgroups(&[group
            .parse::<u32>()
            .unwrap()
            .into()])?),
        ["own-mounts"] => done(own_mounts()?),
        ["own-mounts-as-root"] => {
            unshare(CloneFlags::CLONE_NEWNS)?;
            done(make_mounts_private()?)
        }
        ["forbid-user-namespaces"] => {
            // The limit belongs to the namespace just made, not to the host.
            own_mounts()?;
            done(fs::write("/proc/sys/user/max_user_namespaces", "0")?)
        }
        ["mount", kind, path] => {
            let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
            done(mount(Some(kind), path, Some(kind), flags, NONE)?)
        }
        ["bind", from, to] => done(mount(Some(from), to, NONE, MsFlags::MS_BIND, NONE)?),
        ["remount-writable", path] => done(mount(
            NONE,
            path,
            NONE,
            MsFlags::MS_BIND | MsFlags::MS_REMOUNT,
            NONE,
        )?),
        ["clear-read-only", path] => done(sys::clear_read_only(path)?),
        ["unmount", path] => done(umount2(path, MntFlags::MNT_DETACH)?),
        // A copy of one mount lacks the mounts on top of it.
        ["read-beneath", directory, name] => {
            let flags = nix::fcntl::OFlag::O_RDONLY;
            let copy = sys::copy_mount(directory)?;
            let file = nix::fcntl::openat(copy, name, flags, nix::sys::stat::Mode::empty())?;
            io::read_to_string(fs::File::from(file))?
        }
        _ => return Ok(None),
    }))
}

/// Enters a user and mount namespace, keeping the user and group ids.
fn own_mounts() -> io::Result<()> {
    let (user, group) = (getuid(), getgid());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    make_mounts_private()
}

/// Keeps what is mounted in this namespace from spreading to the host.
fn make_mounts_private() -> io::Result<()> {
    Ok(mount(
        NONE,
        "/",
        NONE,
        MsFlags::MS_REC | MsFlags::MS_PRIVATE,
        NONE,
    )?)
}
