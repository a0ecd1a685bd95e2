//! Enforcing a plan on Linux.

mod account;
mod caller;
mod cgroup;
pub mod control;
mod exec;
mod files;
mod inherited;
mod landlock;
mod machine;
mod namespaces;
mod net;
pub mod observe;
mod overlay;
mod seccomp;
mod supervisor;
mod sys;
mod view;

pub use account::home_of_account;
pub use files::{open_exact, respell, temp_dirs_in_use};
pub use machine::{Machine, favoured_loader, has_one_thread, own_executable};
pub use namespaces::gain_owners_rights;
pub use overlay::{attribute, set_attribute};
pub use seccomp::wears_badge;
pub use sys::close_range;

use crate::error::{Error, Result, Step};
use crate::launch::{self, Job, Stop};
use crate::plan::{Environment, Level, Plan, decide};
use crate::unix::{descriptors, limits, scratch};
use exec::Exec;
use std::convert::Infallible;
use supervisor::Channel;

/// Runs the job. Only a supervised run returns a status; any other takes this process's place.
pub fn enforce(plan: &mut Plan, job: &Job) -> Result<u8, Stop> {
    scratch::create_granted(plan)?;
    let prepared = Prepared {
        filter: seccomp::filter(plan, job.badge),
        ruleset: landlock::Ruleset::begin(plan)?,
        summary: decide::summary(plan),
    };
    if plan.level != Level::Direct {
        // A view and a gateway need the descriptors.
        plan.close_handles();
    }
    if plan.level == Level::Supervised {
        return supervisor::run(plan, job, &prepared);
    }
    if plan.view.is_some() {
        namespaces::enter()?;
    }
    scratch::create(&plan.scratch, None)?;
    if let Some(view) = &plan.view {
        inherited::disarm(view, plan, job)?;
        overlay::Stored::default().mount(plan)?;
        view::build(view, plan)?;
    }
    match confine(plan, job, &prepared, &plan.environment, None)? {}
}

/// What needs no view. It is made before any fork, after which each page that is used costs a fault.
struct Prepared {
    filter: Vec<libc::sock_filter>,
    ruleset: landlock::Ruleset,
    summary: String,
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
    prepared: &Prepared,
    environment: &Environment,
    supervision: Option<Supervision>,
) -> Result<Infallible> {
    launch::warn(plan);
    // All that allocates or opens files comes first, while no limit or filter is in the way.
    let exec = Exec::prepare(plan, job, environment)?;
    let proxy_port = supervision.as_ref().and_then(|it| it.proxy_port);
    let ruleset = prepared.ruleset.finish(plan, job, proxy_port)?;
    let reporting = match supervision {
        _ if !plan.has_listener() => None,
        Some(supervision) => Some((supervision.channel, seccomp::listener_filter(plan))),
        None => return Err(Error::refused("this run needs a supervisor, and has none")),
    };
    scratch::write_summary(plan, &prepared.summary);

    // Without this, exec would give root its capabilities back; with it, the bounding set means
    // nothing. Landlock and seccomp require it too.
    nix::sys::prctl::set_no_new_privs().step("forbid new privileges")?;
    sys::clear_capabilities().step("drop capabilities")?;
    sys::landlock_restrict(ruleset).step("enter the Landlock domain")?;
    if let Some((channel, filter)) = &reporting {
        channel.send_listener(filter)?;
    }
    limits::set(plan)?;
    // Last, because it may forbid any of the calls above.
    sys::install_filter(&prepared.filter).step("install the seccomp filter")?;
    Err(exec.run())
}
