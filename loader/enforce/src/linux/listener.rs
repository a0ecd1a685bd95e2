//! Whether this host lets a broker hear of system calls, and read their arguments.

use nix::errno::Errno;
use nix::sched::CloneFlags;
use sandbox_plan::error::{Result, Step};
use sandbox_plan::{FileRules, Listener, MissingFeature, Reported};
use sandbox_sys as sys;
use std::io::ErrorKind;

const STEP: &str = "try out a seccomp listener";

/// The listener, or what the host lacks for one. An outer error may pass, and says nothing about the host.
pub(super) fn find(has_namespaces: impl Fn() -> bool) -> Result<Result<Listener, MissingFeature>> {
    let answer = sys::ask_broker(FileRules::HAND_OVER, &[]);
    let mut levels = [Reported::Metadata, Reported::Writes, Reported::Reads].into_iter();
    if let Some(heard) = levels.find(|level| answer == Ok(*level as i32)) {
        return Ok(Ok(Listener::Outer(heard)));
    }
    let yama = std::fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    // At level 2 it takes a capability, which the broker has in a user namespace.
    if yama.starts_with(b"3") || (yama.starts_with(b"2") && !has_namespaces()) {
        return Ok(Err(MissingFeature {
            what: "a broker that reads the program's arguments, and Yama forbids that here".into(),
            remedy: "set kernel.yama.ptrace_scope to 1; --best-effort protects only what exists at launch",
        }));
    }
    match std::fs::File::open("/proc/self/status") {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::PermissionDenied
            ) =>
        {
            return Ok(Err(MissingFeature {
                what: "a broker, which needs /proc".into(),
                remedy: "mount /proc, or grant it in the outer policy",
            }));
        }
        opened => opened.step(STEP)?,
    };
    // Only a filter can have a listener.
    if !sys::has_seccomp_filter() {
        return Ok(Ok(Listener::Free));
    }
    match super::child::outcome_of(|| sys::fork(CloneFlags::empty()).step(STEP), install, STEP) {
        Ok(Ok(())) => Ok(Ok(Listener::Free)),
        Ok(Err(Errno::EBUSY | Errno::EPERM | Errno::EACCES | Errno::EINVAL | Errno::ENOSYS)) => {
            Ok(Err(MissingFeature {
                what: "a seccomp listener, and an outer sandbox or WSL has the only one".into(),
                remedy: "inside another sandbox, put the rule in the outer policy; on WSL 2, set networkingMode=nat \
                         in .wslconfig; --best-effort protects only what exists at launch",
            }))
        }
        Ok(Err(errno)) => Err(errno).step(STEP),
        Err(error) => Err(error),
    }
}

fn install() -> nix::Result<()> {
    let allow_all = libc::sock_filter {
        code: (libc::BPF_RET | libc::BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: libc::SECCOMP_RET_ALLOW,
    };
    nix::sys::prctl::set_no_new_privs()?;
    sys::install_listener(&[allow_all]).map(drop)
}
