//! Entering the sandbox.

use super::exec::Exec;
use super::hand_over::HandOver;
use super::landlock::Ruleset;
use super::seccomp;
use crate::job::{self, Job};
use crate::limits;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::{Environment, Plan};
use sandbox_sys as sys;
use std::convert::Infallible;
use std::os::fd::{AsFd, BorrowedFd};

/// What is made before any fork, after which each page that is written costs a fault.
pub struct Prepared {
    filter: Vec<libc::sock_filter>,
}

impl Prepared {
    pub fn new(plan: &Plan, job: &Job) -> Prepared {
        let filter = seccomp::filter(plan, job.confinement_marker);
        Prepared { filter }
    }
}

/// What a supervised run adds to the plan once its sockets exist.
#[derive(Default)]
pub struct Supervision<'a> {
    pub proxy_port: Option<u16>,
    pub listener: Option<Listener<'a>>,
}

/// The filter that reports calls to the broker, and how the broker gets to hear them.
pub struct Listener<'a> {
    pub filter: &'a dyn Fn() -> Vec<libc::sock_filter>,
    /// Returns once the broker is confined and serving, so that no program starts in a run that is refused.
    pub wait_for_broker: &'a dyn Fn() -> nix::Result<()>,
    pub hand_over: &'a dyn Fn(BorrowedFd) -> nix::Result<()>,
}

impl Listener<'_> {
    /// The work that needs no broker overlaps with the broker's own start. A filter that may report
    /// the wait itself, as under `--explain`, comes after it.
    pub fn install(&self, may_report_any_call: bool) -> Result<()> {
        let (filter, wait) = ((self.filter)(), || {
            (self.wait_for_broker)().step("hear from the broker")
        });
        may_report_any_call.then(wait).transpose()?;
        let step = "have seccomp report calls (one listener per process tree)";
        let listener = sys::install_listener(&filter).step(step)?;
        (self.hand_over)(listener.as_fd()).step("hand over the seccomp listener")?;
        (!may_report_any_call).then(wait).transpose().map(drop)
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
        listener.install(plan.is_explained)?;
    }
    limits::set(plan)?;
    // Last, because it may forbid any of the calls above.
    sys::install_filter(&prepared.filter).step("install the seccomp filter")?;
    Err(exec.run())
}
