//! `sectool prove`: try each boundary of a policy on this host.
//!
//! A canary is a file, listener or process that `prove` creates so that no test touches the user's
//! own. A probe is one attempt to reach a canary, with the result that the plan predicts. `files`,
//! `restrictions`, `network`, `process` and `platform` define the probes. `runner` has a copy of
//! sectool make each attempt, first unconfined and then under the installed loader, and `report`
//! compares the results with the predictions.

mod attempt;
mod files;
mod network;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
#[cfg_attr(target_os = "linux", path = "linux_attempt.rs")]
#[cfg_attr(target_os = "macos", path = "macos_attempt.rs")]
mod platform_attempt;
mod presence;
mod probe;
mod process;
mod report;
mod requests;
mod restrictions;
mod row;
mod runner;
mod scratch;

use crate::output;
use crate::subject::Subject;
use nix::sys::signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SigSet};
use probe::Probes;
use report::Report;
use runner::Runner;
use sandbox_enforce::Machine;
use sandbox_plan::Plan;
use sandbox_plan::decide::Decider;
use scratch::Scratch;
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

/// Try each boundary of a policy on this host; exits 1 if a promise does not hold
#[derive(clap::Args)]
pub struct Args {
    /// A policy file or a stamped executable
    #[arg(required_unless_present = "probe")]
    file: Option<PathBuf>,
    /// Try a run with the loader's --best-effort
    #[arg(long)]
    best_effort: bool,
    /// Report in JSON
    #[arg(long)]
    json: bool,
    #[arg(long, hide = true, exclusive = true, num_args = 1..)]
    probe: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let Some(file) = &args.file else {
        return attempt::serve(&args.probe);
    };
    let subject = Subject::read(file)?;
    // An interrupt takes effect once the canaries are gone. Each run has a time limit.
    let interrupts = SigSet::from_iter([SIGINT, SIGQUIT, SIGTERM, SIGHUP]);
    interrupts.thread_block()?;
    let report = prove(&subject, args.best_effort);
    interrupts.thread_unblock()?;
    let report = report?;
    match args.json {
        true => output::json(&report.to_json())?,
        false => output::text(&report.to_text())?,
    }
    Ok(output::verdict(report.holds()))
}

fn prove(subject: &Subject, best_effort: bool) -> Result<Report, Box<dyn Error>> {
    let machine = Machine::probed();
    let mut context = subject.context()?;
    subject.supply_secrets(&mut context);
    let plan = Plan::new(subject.policy().clone(), &context, &machine);
    let mut report = Report::new(&plan, best_effort);
    if plan.refusals(best_effort).next().is_some() {
        return Ok(report);
    }
    let (listeners, policy) = requests::Canaries::create(&plan.policy)?;
    let plan = Plan::new(policy, &context, &machine);
    let mut scratch = Scratch::new(&plan, &context)?;
    let (policy, context) = scratch.probe_policy(&plan, context)?;

    // A grant covers what exists at launch, so each plan comes after its canaries.
    let canaries = files::Canaries::create(&mut scratch, &context);
    let plan = Plan::new(policy, &context, &machine);
    let decider = Decider::new(&plan, &context);
    let runner = Runner::new(&scratch, &context, best_effort)?;
    let other_process = process::OtherProcess::start()?;
    let mut probes = Probes::new(&plan, &decider);
    canaries.add_probes(&mut probes)?;
    network::add_probes(&mut probes, &scratch)?;
    listeners.add_probes(&mut probes)?;
    process::add_probes(&mut probes, &other_process, &runner);
    platform::add_probes(&mut probes, &scratch, &other_process);
    let unconfined = runner.unconfined(&probes.list)?;
    canaries.restore()?;
    let confined = runner.confined(&probes.list, &unconfined)?;
    report.add(probes, &unconfined, &confined);

    // Restrictions get a run of their own. A canary that is a pattern's first match can give the run a
    // mount namespace, under which the probes above would show more protection than a real run has.
    // If it makes the loader refuse, `--best-effort` lets the other restrictions be tried.
    let canaries = restrictions::Canaries::create(&mut scratch, &plan, &context);
    let plan = Plan::new(plan.policy.clone(), &context, &machine);
    let decider = Decider::new(&plan, &context);
    let runner = Runner::new(&scratch, &context, plan.refusals(false).next().is_some())?;
    let mut probes = Probes::new(&plan, &decider);
    canaries.add_probes(&mut probes, best_effort)?;
    let unconfined = runner.unconfined(&probes.list)?;
    canaries.restore()?;
    let confined = runner.confined(&probes.list, &unconfined);
    #[cfg(target_os = "linux")]
    canaries.drop_held(&plan)?;
    report.add(probes, &unconfined, &confined?);
    Ok(report)
}
