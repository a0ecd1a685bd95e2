//! Getting past the modes of one's own files. A program may leave any, such as 000.

use std::fs;
use std::io::{self, ErrorKind};

use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

/// Runs `work`. If a mode stops it, it runs again in a user namespace, where the owner of a file
/// needs no permission. A passing `chmod` would do too, but would stay if this process were killed.
pub fn as_owner<T>(work: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match work() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied && enter().is_ok() => work(),
        result => result,
    }
}

fn enter() -> io::Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}
