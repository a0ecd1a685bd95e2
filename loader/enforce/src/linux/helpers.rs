//! Confining the loader's own helper processes. docs/security.md says what each can still reach.
//!
//! Each gets a Landlock ruleset, loses its capabilities, and then gets a seccomp allow-list.

use super::landlock::{Ports, Ruleset};
use super::seccomp::{Helper, helper_filter};
use crate::job::Job;
use landlock::AccessNet::{BindTcp, BindUdp, ConnectSendUdp, ConnectTcp};
use nix::unistd::{geteuid, setfsgid, setfsuid, setgroups};
use policy_format::executable::linkage;
use sandbox_plan::error::{Result, Step};
use sandbox_plan::{Access, Grant, Ip, Kind, Plan, program};
use sandbox_sys::{self as sys, Capability};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What the C library reads to look up a name.
const RESOLVER_FILES: [&str; 6] = [
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/host.conf",
    "/etc/gai.conf",
    "/etc/ld.so.cache",
];
/// Where it loads lookup modules from. A static executable loads none.
const LIBRARIES: [&str; 5] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store"];

/// Leaves this process the network, and the system's files for name lookup.
pub fn confine_gateway(plan: &Plan) -> Result<()> {
    let ports = Ports {
        denied: BindTcp.into(),
        allowed: plan
            .network
            .listen
            .iter()
            .filter(|_| plan.network.is_adjustable)
            .map(|port| (*port, BindTcp))
            .collect(),
    };
    let mut ruleset = Ruleset::new(plan.landlock, ports)?;
    let owns_etc = stop_owning_etc()?;
    for file in RESOLVER_FILES.map(Path::new) {
        let Ok(real) = file.canonicalize() else {
            continue;
        };
        // A rule on a file ends when the host replaces that, as it does when the network changes.
        // So its directory is granted where that is safe.
        match real.parent() {
            Some(dir) if is_for_resolver(dir, owns_etc) => {
                ruleset.allow_at(dir, Kind::Directory, Access::Read)
            }
            _ => ruleset.allow_at(&real, Kind::File, Access::Read),
        }?;
    }
    let is_static = cfg!(target_feature = "crt-static");
    for dir in LIBRARIES.iter().filter(|_| !is_static) {
        if let Ok(real) = Path::new(dir).canonicalize() {
            ruleset.allow_at(&real, Kind::Directory, Access::Read)?;
        }
    }
    enter(ruleset)?;
    restrict_calls(plan, Helper::Gateway, &[])
}

/// Whether `dir` holds none of the user's files: it is the system's, or that of a network manager.
fn is_for_resolver(dir: &Path, owns_etc: bool) -> bool {
    let is_in_run =
        dir.starts_with("/run") && dir != Path::new("/run") && !dir.starts_with("/run/user");
    is_in_run || dir == Path::new("/mnt/wsl") || (dir == Path::new("/etc") && !owns_etc)
}

/// Root owns the keys in /etc, and needs no capability to read them. So it opens files as `nobody`
/// from here on. Says whether it owns /etc all the same, as in a namespace that has no other user.
fn stop_owning_etc() -> Result<bool> {
    const NOBODY: u32 = 65534;
    let owner = Path::new("/etc").metadata().map_or(0, |etc| etc.uid());
    if geteuid().as_raw() != owner {
        return Ok(false);
    }
    // Each of these returns the old id, whether or not it has set the new one.
    let is_nobody = setgroups(&[]).is_ok()
        && [(); 2].map(|()| setfsgid(NOBODY.into()))[1] == NOBODY.into()
        && [(); 2].map(|()| setfsuid(NOBODY.into()))[1] == NOBODY.into();
    // A change of ids resets this.
    nix::sys::prctl::set_dumpable(false).step("protect the gateway")?;
    Ok(!is_nobody)
}

/// The first half of the broker's confinement: the plan's grants, /proc, the directory for `saves`, and the ports that it
/// connects to for the program. The program is forked after this and adds its own layer, because
/// Landlock lets a process look only into those that are confined at least as tightly.
pub fn enter_broker_domain(
    plan: &Plan,
    job: &Job,
    proxy_port: Option<u16>,
    saves: Option<BorrowedFd>,
) -> Result<()> {
    let network = &plan.network;
    let mut ports = Ports::default();
    if network.ip == Ip::Brokered {
        ports.denied = BindUdp | ConnectSendUdp;
        ports.allowed.extend(network.local.then_some((0, BindUdp)));
    }
    if network.ip == Ip::Brokered && !network.local && !network.is_adjustable {
        let listed = network.gateway_ports().into_iter().chain(proxy_port);
        let reached = listed.chain(network.listen.iter().copied());
        ports.denied |= ConnectTcp;
        ports.allowed.extend(reached.map(|port| (port, ConnectTcp)));
    }
    let mut ruleset = Ruleset::new(plan.landlock, ports)?.with_grants(plan, job)?;
    ruleset.allow_at("/proc".as_ref(), Kind::Directory, Access::Read)?;
    saves.map(|it| ruleset.allow_saving(it)).transpose()?;
    if plan.is_explained {
        // The observer looks for the names of credentials in a directory before it suggests a grant.
        ruleset.allow_at("/".as_ref(), Kind::Directory, Access::List)?;
    }
    enter(ruleset)
}

/// The second half, which the program must not inherit.
pub fn confine_broker(plan: &Plan) -> Result<()> {
    // With it, the broker can serve a program that has made itself non-dumpable.
    let in_namespace = plan.view.as_ref().map(|_| Capability::SysPtrace);
    restrict_calls(plan, Helper::Broker, in_namespace.as_slice())
}

/// Leaves this process the directories to `read` and to `change`, and no network. It may take
/// the latter out of their `stores`, but can open nothing else there.
pub fn confine_scanner(
    plan: &Plan,
    read: &[BorrowedFd],
    change: &[BorrowedFd],
    stores: &[BorrowedFd],
    kept: &[Capability],
) -> Result<()> {
    let mut ruleset = Ruleset::new(plan.landlock, Ports::default())?;
    for (directories, access) in [(read, Access::Read), (change, Access::Write)] {
        (directories.iter()).try_for_each(|dir| ruleset.allow_directory(*dir, access))?;
    }
    (stores.iter()).try_for_each(|store| ruleset.allow_removing_directories(*store))?;
    enter(ruleset)?;
    restrict_calls(plan, Helper::Scanner, kept)
}

/// Leaves this process what the program may read, the grants in which guarded files lie, its own
/// directories of `state`, and no network. It can start `git`, and git nothing: a filter that the
/// user has configured might run the program's code.
pub fn confine_judge(
    plan: &Plan,
    git: Option<&Path>,
    configurations: &[PathBuf],
    state: &[PathBuf],
) -> Result<()> {
    let mut ruleset = Ruleset::new(plan.landlock, Ports::default())?;
    for Grant { place, access, .. } in &plan.grants {
        let is_brokered = (plan.files.as_ref()).is_some_and(|it| it.is_brokered(&place.path));
        match access {
            _ if place.kind == Kind::Special
                || ["/dev", "/proc"]
                    .iter()
                    .any(|it| place.path == Path::new(it)) => {}
            Access::List | Access::Connect => {}
            Access::Write if is_brokered => {
                ruleset.allow_at(&place.path, place.kind, Access::Write)?
            }
            _ => ruleset.allow_at(&place.path, place.kind, Access::Read)?,
        }
    }
    let linkage = git.and_then(|it| linkage(&program::open(it).ok()?).ok());
    let programs = git
        .map(PathBuf::from)
        .into_iter()
        .chain(linkage.and_then(|it| it.interpreter));
    let own_libraries = git.and_then(|it| Some(it.parent()?.with_file_name("lib")));
    let read = (LIBRARIES
        .iter()
        .chain(&["/etc/ld.so.cache", "/dev/urandom"])
        .map(PathBuf::from))
    .chain(own_libraries)
    .chain(configurations.iter().cloned());
    let written = state.iter().cloned().chain(["/dev/null".into()]);
    let others = (programs.map(|it| (it, Access::Execute)))
        .chain(read.map(|it| (it, Access::Read)))
        .chain(written.map(|it| (it, Access::Write)));
    for (path, access) in others {
        if let Ok(real) = path.canonicalize() {
            let kind = if real.is_dir() {
                Kind::Directory
            } else {
                Kind::File
            };
            ruleset.allow_at(&real, kind, access)?;
        }
    }
    enter(ruleset)?;
    restrict_calls(plan, Helper::Judge, &[])
}

fn enter(ruleset: Ruleset) -> Result<()> {
    nix::sys::prctl::set_no_new_privs().step("forbid a helper new privileges")?;
    ruleset.enter()
}

fn restrict_calls(plan: &Plan, helper: Helper, kept: &[Capability]) -> Result<()> {
    sys::keep_capabilities(kept).step("drop a helper's capabilities")?;
    sys::install_filter(&helper_filter(plan, helper)).step("install a helper's seccomp filter")
}
