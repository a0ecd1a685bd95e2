//! Starting a planned run with the least machinery that keeps it.

use sandbox_enforce::{self as enforce, Job, Stop, scratch};
use sandbox_plan::{Level, Plan};

/// Only a supervised run returns a status. Any other takes this process's place.
#[cfg(target_os = "linux")]
pub fn start(plan: &Plan, job: &mut Job) -> Result<u8, Stop> {
    scratch::create_granted(plan)?;
    let home = plan.home.as_ref().map(enforce::home::prepare).transpose()?;
    sandbox_supervisor::hand_out_logins(plan)?;
    let prepared = enforce::Prepared::new(plan, job);
    if plan.level == Level::Supervised {
        return sandbox_supervisor::run(plan, job, &prepared, home.as_ref());
    }
    if plan.view.is_some() {
        enforce::namespaces::enter()?;
    }
    scratch::create(&plan.scratch)?;
    sandbox_supervisor::pass_on_certificates(plan)?;
    if let Some(view) = &plan.view {
        enforce::sanitize_inherited_fds(view, plan, job)?;
        sandbox_changes::overlay::Stored::default().mount(plan)?;
        enforce::view::build(view, plan)?;
    }
    scratch::write_summary(plan, &sandbox_plan::decide::summary(plan));
    match enforce::confine(plan, job, &prepared, &plan.environment, Default::default())? {}
}

/// Only a supervised run returns a status. Any other takes this process's place.
#[cfg(target_os = "macos")]
pub fn start(plan: &Plan, job: &mut Job) -> Result<u8, Stop> {
    scratch::create_granted(plan)?;
    let home = plan.home.as_ref().map(enforce::home::prepare).transpose()?;
    sandbox_supervisor::hand_out_logins(plan)?;
    let marker = enforce::markers::of_run(plan);
    let run = enforce::prepare(plan, job, &marker);
    if plan.level == Level::Supervised {
        let status = sandbox_supervisor::run(plan, job, run, marker)?;
        home.iter()
            .filter_map(|it| it.report())
            .for_each(sandbox_plan::error::tell);
        return Ok(status);
    }
    scratch::create(&plan.scratch)?;
    sandbox_supervisor::pass_on_certificates(plan)?;
    match enforce::confine(plan, job, &plan.environment, &run, None)? {}
}
