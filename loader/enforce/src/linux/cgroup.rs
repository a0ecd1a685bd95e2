//! The run's own cgroup, for `limits.memory` and `limits.processes`.

use nix::unistd::{AccessFlags, access};
use policy_format::{Limit, Policy};
use sandbox_plan::Mount;
use sandbox_plan::error::{Result, Step};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

fn controller(limit: Limit) -> &'static str {
    if limit == Limit::Memory {
        "memory"
    } else {
        "pids"
    }
}

/// The nearest cgroup, from this process's upwards, in which it can make one with `limits`.
/// That is seldom its own: a cgroup that holds processes cannot hand controllers down.
pub fn delegated(mounts: &[Mount], limits: &[Limit]) -> Option<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new(
        memberships
            .lines()
            .find_map(|line| line.strip_prefix("0::"))?,
    );
    let mount = mounts
        .iter()
        .rfind(|mount| mount.is_cgroup2 && own.starts_with(&mount.root))?;
    let mut dirs = own
        .strip_prefix(&mount.root)
        .ok()?
        .ancestors()
        .map(|dir| mount.point.join(dir));
    dirs.find(|dir| {
        let enabled = fs::read_to_string(dir.join("cgroup.subtree_control")).unwrap_or_default();
        limits.iter().all(|limit| enabled.split_whitespace().any(|name| name == controller(*limit)))
            && access(dir, AccessFlags::W_OK).is_ok()
            // Opening it, unlike `access`, also asks an outer sandbox.
            && File::options().write(true).open(dir.join("cgroup.procs")).is_ok()
    })
}

pub fn path_in(parent: &Path) -> PathBuf {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    parent.join(format!(
        "sandbox-load-{}-{:x}",
        std::process::id(),
        now.as_nanos()
    ))
}

/// A cgroup's list of processes, open for writing.
pub struct Cgroup(File);

impl Cgroup {
    pub fn create(dir: &Path, policy: &Policy) -> Result<Cgroup> {
        fs::create_dir(dir).step_at("create the cgroup", dir)?;
        let open = |name: &str| File::options().write(true).open(dir.join(name));
        let set = |name: &str, value: u64| open(name)?.write_all(value.to_string().as_bytes());
        if let Some(bytes) = policy.limit(Limit::Memory) {
            set("memory.max", bytes).step("set limits.memory")?;
            // Memory over the limit would only move to swap. A kernel without swap lacks the file.
            match set("memory.swap.max", 0) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result.step("set limits.memory")?,
            }
        }
        if let Some(count) = policy.limit(Limit::Processes) {
            const MOST_PIDS: u64 = 1 << 22;
            set("pids.max", count.min(MOST_PIDS)).step("set limits.processes")?;
        }
        open("cgroup.procs")
            .map(Cgroup)
            .step_at("open the cgroup", dir)
    }

    pub fn join(&self) -> Result<()> {
        (&self.0).write_all(b"0").step("join the run's cgroup")
    }
}
