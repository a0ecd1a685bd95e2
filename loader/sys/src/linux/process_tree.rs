//! The processes below this one, which is a subreaper.

use super::process::{kill, wait};
use nix::errno::Errno;
use nix::unistd::{Pid, getpid, read};
use std::collections::BTreeSet;
use std::fs;
use std::os::fd::OwnedFd;

/// Kills and collects every descendant.
///
/// A process is killed only if its parent is this one or has been killed. Then nobody else collects
/// it, so its pid cannot have passed to a stranger. Nothing is collected until a pass finds nobody
/// new: each pid that was freed would let a fork storm go on.
pub fn end() {
    while collect_ended() {
        let mut killed = BTreeSet::from([getpid()]);
        while kill_children_of(&mut killed) {}
        if killed.len() == 1 || wait(0).is_err() {
            return;
        }
    }
}

/// As [`end`], for pid 1 of a pid namespace. One signal reaches all others there at once.
pub fn end_namespace() {
    if getpid().as_raw() == 1 && kill(-1, libc::SIGKILL).is_ok() {
        while matches!(wait(0), Ok(_) | Err(Errno::EINTR)) {}
    }
    end()
}

/// Says whether a child is left.
fn collect_ended() -> bool {
    loop {
        match wait(libc::WNOHANG) {
            Ok(Some(_)) => {}
            left => return left.is_ok(),
        }
    }
}

/// Adds those that it kills to `killed`, and says whether there were any.
fn kill_children_of(killed: &mut BTreeSet<Pid>) -> bool {
    let before = killed.len();
    while kill_newest(killed) {}
    let mut pids = Vec::from_iter(all());
    pids.retain(|pid| !killed.contains(pid));
    let mut kill_if_orphaned = |pid: &Pid| kill_if_orphaned(*pid, killed);
    // The newest come first, because a process that forks and exits in a loop has its pid only for
    // a moment. Then the oldest do, which takes a whole tree from the top down.
    pids.reverse();
    pids.retain(|pid| !kill_if_orphaned(pid));
    pids.iter().rev().for_each(|pid| _ = kill_if_orphaned(pid));
    killed.len() > before
}

fn kill_if_orphaned(pid: Pid, killed: &mut BTreeSet<Pid>) -> bool {
    !killed.contains(&pid)
        && parent(pid).is_some_and(|parent| killed.contains(&parent))
        && kill(pid.as_raw(), libc::SIGKILL).is_ok()
        && killed.insert(pid)
}

/// Tries the last few pids that were given out. On a slow machine, a storm has moved on before all of
/// /proc is listed. Says whether it has killed any.
fn kill_newest(killed: &mut BTreeSet<Pid>) -> bool {
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let last = load
        .split_whitespace()
        .nth(4)
        .and_then(|it| it.parse::<i32>().ok());
    let newest = last
        .into_iter()
        .flat_map(|last| (2.max(last - 8)..=last).rev());
    newest
        .filter(|pid| kill_if_orphaned(Pid::from_raw(*pid), killed))
        .count()
        > 0
}

/// Every process that /proc shows.
pub fn all() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.map(Pid::from_raw)
}

pub fn is_descendant(pid: Pid) -> bool {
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

pub fn parent(pid: Pid) -> Option<Pid> {
    // The command's name comes before it, and may hold anything.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let parent = str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?;
    parent.parse().ok().map(Pid::from_raw)
}
