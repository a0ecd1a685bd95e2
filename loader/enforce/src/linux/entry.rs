//! Entering the sandbox.

use super::exec::Exec;
use super::hand_over::HandOver;
use super::landlock::Ruleset;
use super::seccomp::{self, Report};
use crate::job::{self, Job};
use crate::limits;
use policy_format::Rule;
use policy_format::syscalls::Syscall;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::{Environment, Plan};
use sandbox_sys as sys;
use std::convert::Infallible;
use std::os::fd::{AsFd, BorrowedFd};

/// What is made before any fork, after which each page that is written costs a fault.
pub struct Prepared {
    /// There is none if the listener's filter is the only one.
    filter: Option<Vec<libc::sock_filter>>,
}

impl Prepared {
    pub fn new(plan: &Plan, job: &Job) -> Prepared {
        // With one filter, the loader's last calls are made under the policy's own. And it waits for
        // the broker only after them, too late to look once more at a file whose signature was checked.
        let denies_more = |it: &Rule| matches!(it, Rule::DenyCall(_) | Rule::Strict);
        let needs_its_own = !plan.has_listener()
            || plan.is_explained
            || job.hold.is_some()
            || plan.policy.rules().iter().any(denies_more);
        let filter = needs_its_own.then(|| seccomp::filter(plan, job.confinement_marker));
        Prepared { filter }
    }
}

/// What a supervised run adds to the plan once its sockets exist.
#[derive(Default)]
pub struct Supervision<'a> {
    pub proxy_port: Option<u16>,
    pub listener: Option<Listener<'a>>,
}

/// Which calls are reported to the broker, and how the broker gets to hear them.
pub struct Listener<'a> {
    pub report: &'a dyn Fn(Syscall) -> Report,
    /// Returns once the broker and the gateway are confined, so that no program starts in a run that is refused.
    pub wait_for_broker: &'a dyn Fn() -> nix::Result<()>,
    pub hand_over: &'a dyn Fn(BorrowedFd) -> nix::Result<()>,
}

/// Installs `filter`, and gives away the only descriptor on which its calls are reported.
pub fn install_listener(
    filter: &[libc::sock_filter],
    hand_over: impl FnOnce(BorrowedFd) -> nix::Result<()>,
) -> Result<()> {
    let step = "have seccomp report calls (one listener per process tree)";
    let listener = sys::install_listener(filter).step(step)?;
    hand_over(listener.as_fd()).step("hand over the seccomp listener")
}

impl Listener<'_> {
    fn wait(&self) -> Result<()> {
        (self.wait_for_broker)().step("hear from the broker")
    }
}

/// Confines this process and execs the program. Every kind of run ends here, and any error is final.
pub fn confine(
    plan: &Plan,
    job: &Job,
    prepared: &Prepared,
    environment: &Environment,
    supervision: Supervision,
) -> Result<Infallible> {
    job::warn(plan);
    if plan.has_listener() && supervision.listener.is_none() {
        return Err(Error::refused("this run needs a broker, and has none"));
    }
    // All that allocates or opens files comes first, while no limit or filter is in the way.
    let exec = Exec::prepare(plan, job, environment)?;
    let ruleset = Ruleset::for_program(plan, job, supervision.proxy_port)?;
    let handed_over = plan.files.as_ref().filter(|it| it.is_handed_over);
    let hand_over = (handed_over.map(|rules| HandOver::prepare(plan, job, rules))).transpose()?;

    // Without this, exec would give root its capabilities back; with it, the bounding set means
    // nothing. Landlock and seccomp require it too.
    nix::sys::prctl::set_no_new_privs().step("forbid new privileges")?;
    sys::keep_capabilities(&[]).step("drop capabilities")?;
    hand_over.map_or(Ok(()), HandOver::finish)?;
    ruleset.enter()?;
    if let Some(listener) = &supervision.listener {
        // The broker reads the path of the exec below. This process has erased its secrets.
        nix::sys::prctl::set_dumpable(true).step("open this process to the broker")?;
        let filter = match prepared.filter {
            None => seccomp::only_filter(plan, job.confinement_marker, listener.report),
            Some(_) => {
                listener.wait().and_then(|()| job.check_unchanged())?;
                seccomp::listener_filter(plan, listener.report)
            }
        };
        install_listener(&filter, listener.hand_over)?;
    }
    limits::set(plan)?;
    match (&prepared.filter, &supervision.listener) {
        // Last, because it may forbid any of the calls above.
        (Some(filter), _) => sys::install_filter(filter).step("install the seccomp filter")?,
        // Last, so that all above overlaps with the helpers' own start.
        (None, Some(listener)) => listener.wait()?,
        (None, None) => return Err(Error::refused("this run has no seccomp filter")),
    }
    Err(exec.run())
}
