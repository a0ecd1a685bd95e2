//! Enforcing a plan on Linux.

mod caller;
mod cgroup;
pub mod control;
pub mod descriptors;
mod exec;
mod landlock;
mod machine;
mod namespaces;
mod net;
pub mod observe;
mod overlay;
mod scratch;
mod seccomp;
mod supervisor;
mod sys;
mod view;

pub use descriptors::open_exact;
pub use machine::{Machine, OWN_EXECUTABLE, favoured_loader, has_one_thread};
pub use overlay::attribute;
pub use seccomp::wears_badge;
pub use sys::exit;

use crate::error::{Error, Result, Step};
use crate::launch::{self, Job};
use crate::plan::{Environment, Level, Plan};
use exec::Exec;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use policy_format::Limit;
use std::convert::Infallible;
use supervisor::Channel;

pub enum Stop {
    /// The plan counts on namespaces that this host refuses. Another plan may still work.
    NoNamespaces(Error),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Failed(error)
    }
}

/// Runs the job. Only a supervised run returns a status; any other takes this process's place.
pub fn enforce(plan: &Plan, job: &Job) -> Result<u8, Stop> {
    scratch::create_granted(plan)?;
    if plan.level == Level::Supervised {
        return supervisor::run(plan, job);
    }
    if plan.view.is_some() {
        namespaces::enter()?;
    }
    scratch::create(&plan.scratch, None)?;
    if let Some(view) = &plan.view {
        overlay::Stored::default().mount(plan)?;
        view::build(view, plan, job)?;
    }
    match confine(plan, job, &plan.environment, None)? {}
}

/// What a supervised run adds to the plan once its sockets exist.
struct Supervision<'a> {
    channel: &'a Channel,
    proxy_port: Option<u16>,
}

/// Confines this process and execs the program. Every level ends here, and any error is final.
fn confine(
    plan: &Plan,
    job: &Job,
    environment: &Environment,
    supervision: Option<Supervision>,
) -> Result<Infallible> {
    launch::warn(plan);
    // All that allocates or opens files comes first, while no limit or filter is in the way.
    let exec = Exec::prepare(plan, job, environment)?;
    let filter = seccomp::filter(plan, job.badge);
    let ruleset = landlock::ruleset(plan, job, supervision.as_ref().and_then(|s| s.proxy_port))?;
    let reporting = plan.has_listener().then_some(supervision).map(|it| {
        let channel = it
            .ok_or("it has none")
            .step("report calls to the supervisor")?
            .channel;
        Ok::<_, Error>((channel, seccomp::listener_filter(plan)))
    });
    let reporting = reporting.transpose()?;
    scratch::write_summary(plan);

    // Without this, exec would give root its capabilities back; with it, the bounding set means
    // nothing. Landlock and seccomp require it too.
    nix::sys::prctl::set_no_new_privs().step("forbid new privileges")?;
    sys::clear_capabilities().step("drop capabilities")?;
    sys::landlock_restrict(ruleset).step("enter the Landlock domain")?;
    if let Some((channel, filter)) = &reporting {
        channel.send_listener(filter)?;
    }
    set_limits(plan)?;
    // Last, because it may forbid any of the calls above.
    sys::install_filter(&filter).step("install the seccomp filter")?;
    Err(exec.run())
}

fn set_limits(plan: &Plan) -> Result<()> {
    for (limit, resource, unit) in [
        (Limit::OpenFiles, Resource::RLIMIT_NOFILE, 1),
        (Limit::FileSize, Resource::RLIMIT_FSIZE, 1),
        (Limit::CpuTime, Resource::RLIMIT_CPU, 1000),
    ] {
        if let Some(amount) = plan.policy.limit(limit) {
            let (_, ceiling) = getrlimit(resource).step("read a resource limit")?;
            let amount = amount.div_ceil(unit).min(ceiling);
            setrlimit(resource, amount, amount).step_at("set limits", limit.key())?;
        }
    }
    Ok(())
}
