//! Telling which processes belong to a run.
//!
//! macOS has no subreaper, and a process can leave its group and its session. But it cannot leave
//! its profile. So the profile allows looking up a service with a made-up name, the marker, and the
//! kernel says of any process whether it may.

use nix::sys::signal::{SIGKILL, kill};
use nix::unistd::{Pid, getpid};
use sandbox_plan::Plan;
use sandbox_sys as sys;
use std::ffi::{CStr, CString};
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// No profile of the loader allows it, and a process without a profile is allowed everything.
const NOBODYS: &CStr = c"sandbox-load.nobody";
/// A process that is dying can be seen for a while, and one that is stuck in the kernel for ever.
const MAX_ROUNDS: usize = 500;

pub fn of_stamp(digest: &[u8; 32]) -> String {
    let hex: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sandbox-load.stamp.{hex}")
}

pub fn of_run(plan: &Plan) -> String {
    let named = plan.scratch.paths().next().and_then(of_scratch);
    let random = || RandomState::new().hash_one(());
    named.unwrap_or_else(|| format!("sandbox-load.run.{}-{:x}", getpid(), random()))
}

/// What a run makes on the host has a name that no other run has.
fn of_scratch(path: &Path) -> Option<String> {
    Some(format!("sandbox-load.run.{}", path.file_stem()?.to_str()?))
}

pub fn is_confined(pid: Pid) -> bool {
    sys::may_look_up(pid, NOBODYS) == Some(false)
}

/// The answer about the marker counts only between two that say "confined": a process may get its
/// profile, or end and leave its pid to another, at any moment.
fn has_marker(pid: Pid, marker: &str) -> bool {
    is_confined(pid)
        && CString::new(marker).is_ok_and(|marker| sys::may_look_up(pid, &marker) == Some(true))
        && is_confined(pid)
}

fn processes_with(marker: &str) -> impl Iterator<Item = Pid> {
    let processes = sys::processes().into_iter();
    processes.filter(move |pid| has_marker(*pid, marker))
}

pub fn has_confinement_marker(digest: &[u8; 32]) -> bool {
    has_marker(getpid(), &of_stamp(digest))
}

/// A run's background processes may outlive its first one.
pub fn temp_dirs_in_use(parent: &Path) -> Vec<PathBuf> {
    let mut confined = sys::processes();
    confined.retain(|pid| is_confined(*pid));
    let is_in_use = |marker: String| confined.iter().any(|pid| has_marker(*pid, &marker));
    let entries = parent.read_dir().into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    (paths.filter(|path| of_scratch(path).is_some_and(is_in_use))).collect()
}

/// Kills every process of the run. Each round finds those that were forked during the one before.
pub fn end(marker: &str) {
    for _ in 0..MAX_ROUNDS {
        let killed = processes_with(marker).filter(|pid| kill(*pid, SIGKILL).is_ok());
        if killed.count() == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Whether a process of the run holds the other end of the connection from `peer` to `port`.
pub fn is_calling(marker: &str, peer: SocketAddr, port: u16) -> bool {
    let holds_it = |pid| {
        let descriptors = sys::descriptors(pid).unwrap_or_default();
        let mut ends = descriptors.iter().filter_map(|fd| sys::tcp_ports(pid, fd));
        ends.any(|ports| ports == (peer.port(), port))
    };
    peer.ip() == Ipv4Addr::LOCALHOST && processes_with(marker).any(holds_it)
}
