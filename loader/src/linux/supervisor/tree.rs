//! The processes below this one, which is a subreaper.

use super::super::sys;
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::unistd::{Pid, getpid, pipe, read, setsid};
use std::fs;
use std::os::fd::OwnedFd;

/// SIGKILL to the process group ends the supervisor and the keeper at once, and only a pid namespace
/// then ends the rest. So this forks, and the parent waits in a session of its own to do that.
pub fn leave_a_reaper() -> nix::Result<()> {
    let (ready, not_yet) = pipe()?;
    prctl::set_child_subreaper(true)?;
    if sys::fork(CloneFlags::empty())?.is_none() {
        drop(not_yet);
        return read(ready, &mut [0]).map(drop);
    }
    if setsid().and_then(|_| sys::close_range(0, u32::MAX)).is_ok() {
        // Orphans go to the keeper for as long as it lives, so it is the only child.
        let _ = sys::wait(0);
    }
    end();
    sys::exit(0)
}

/// Kills and collects every descendant.
pub fn end() {
    // Each round's orphans become children for the next. A child's pid is not reused until it is
    // collected here, so no other process can be hit.
    loop {
        match sys::wait(libc::WNOHANG) {
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        let killed = children()
            .into_iter()
            .filter(|child| sys::kill(child.as_raw(), libc::SIGKILL).is_ok());
        if killed.count() == 0 || sys::wait(0).is_err() {
            return;
        }
    }
}

fn children() -> Vec<Pid> {
    let own = getpid();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.map(Pid::from_raw)
        .filter(|pid| parent(*pid) == Some(own))
        .collect()
}

/// Whether `pid` is a descendant.
pub fn holds(pid: Pid) -> bool {
    std::iter::successors(parent(pid), |pid| parent(*pid)).any(|ancestor| ancestor == getpid())
}

/// Whether a process is stopped now, by its open `stat` file.
pub fn is_stopped(stat: &OwnedFd) -> bool {
    let mut bytes = [0; 512];
    let length = read(stat, &mut bytes).unwrap_or(0);
    let after_name = bytes[..length].rsplit(|byte| *byte == b')').next();
    let fields: Vec<_> = (after_name.unwrap_or_default().split(|byte| *byte == b' ')).collect();
    match fields.get(1).copied() {
        // The first thread has ended, and others have not.
        Some(b"Z") => fields.get(18).is_some_and(|threads| threads != b"1"),
        state => matches!(state, Some(b"T" | b"t")),
    }
}

fn parent(pid: Pid) -> Option<Pid> {
    // The command's name comes before it, and may hold anything.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let parent = str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?;
    parent.parse().ok().map(Pid::from_raw)
}
