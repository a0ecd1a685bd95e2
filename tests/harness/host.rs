//! What this host offers, found by trying it and never by asking the product.

use crate::{World, cannot_run};
use nix::unistd::{AccessFlags, access, geteuid};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

#[derive(Debug)]
pub struct Host {
    /// The Landlock ABI; 0 without Landlock.
    pub landlock: u32,
    /// Whether `unshare` makes a user namespace, of any use or not.
    pub unshare: bool,
    /// Whether one can mount in a user namespace of one's own.
    pub namespaces: bool,
    /// Whether one can mount in a mount namespace of one's own with no user namespace, as root can.
    pub mounts_as_root: bool,
    /// Whether a pid namespace with its own `/proc` can be had there too.
    pub pid_namespace: bool,
    /// A cgroup that this user may write, whose children get the memory and pids controllers.
    pub cgroup: Option<PathBuf>,
    pub yama: bool,
    /// Whether a system call filter is already in force, as in a container.
    pub filtered: bool,
    pub root: bool,
}

pub fn host() -> &'static Host {
    static HOST: LazyLock<Host> = LazyLock::new(Host::examine);
    &HOST
}

impl Host {
    fn examine() -> Host {
        let world = World::new();
        // `after` stops at the first failure, so root never mounts outside a namespace of its own.
        let works = |steps| {
            world
                .direct()
                .after(steps)
                .probe("pid")
                .output()
                .succeeded()
        };
        let landlock = world.unconfined("syscall landlock_create_ruleset");
        let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
        Host {
            landlock: if landlock.succeeded() {
                landlock.value().parse().unwrap()
            } else {
                0
            },
            unshare: works("unshare-user"),
            namespaces: works("own-mounts; mount tmpfs ~"),
            mounts_as_root: works("own-mounts-as-root; mount tmpfs ~"),
            pid_namespace: works("own-mounts; unshare-pids; fork; mount proc /proc"),
            cgroup: delegated_cgroup(),
            yama: yama.is_ok_and(|scope| scope.trim() != "0"),
            filtered: world.unconfined("status Seccomp").value() != "0",
            root: geteuid().is_root(),
        }
    }

    /// The probe's operation that enters a mount namespace. Ends the test as not run if none does.
    pub fn own_mounts(&self) -> &'static str {
        match (self.namespaces, self.mounts_as_root) {
            (true, _) => "own-mounts",
            (false, true) => "own-mounts-as-root",
            (false, false) => cannot_run("it needs a mount namespace: user namespaces, or root"),
        }
    }

    /// Before Linux 6.12, every run is supervised, to keep its signals inside.
    pub fn has_unsupervised_runs(&self) -> bool {
        self.landlock >= 6
    }

    /// The words by which a cell of the matrix says what it is.
    pub fn facts(&self) -> Vec<String> {
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
        let series: Vec<_> = kernel.split('.').take(2).collect();
        let flags = [
            ("unshare", self.unshare),
            ("namespaces", self.namespaces),
            ("cgroup", self.cgroup.is_some()),
            ("yama", self.yama),
            ("filtered", self.filtered),
            ("root", self.root),
        ];
        let flags = flags.map(|(name, on)| format!("{name}={}", if on { "yes" } else { "no" }));
        let numbers = [
            format!("linux={}", series.join(".")),
            format!("landlock={}", self.landlock),
        ];
        numbers.into_iter().chain(flags).collect()
    }
}

fn delegated_cgroup() -> Option<PathBuf> {
    let mounts = fs::read_to_string("/proc/self/mounts").ok()?;
    let top = mounts
        .lines()
        .find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, path, "cgroup2", ..] => Some(Path::new(path)),
            _ => None,
        })?;
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = top.join(
        membership
            .lines()
            .find_map(|line| line.strip_prefix("0::/"))?,
    );
    let usable = |group: &&Path| {
        let enabled = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
        ["memory", "pids"]
            .iter()
            .all(|name| enabled.split_whitespace().any(|on| on == *name))
            && access(*group, AccessFlags::W_OK).is_ok()
            && access(&group.join("cgroup.procs"), AccessFlags::W_OK).is_ok()
    };
    own.ancestors()
        .take_while(|group| group.starts_with(top))
        .find(usable)
        .map(Path::to_owned)
}
