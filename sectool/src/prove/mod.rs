//! `sectool prove`: try each boundary of a policy on this host.
//!
//! `stage` lays out canaries. `files`, `restrictions`, `network`, `process` and `platform` aim probes
//! at them, and say what the plan promises for each. `runner` has a copy of sectool make the
//! `attempt`s: first unconfined, then under the installed loader. `report` compares.

mod attempt;
mod files;
mod network;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
mod probe;
mod process;
mod report;
mod restrictions;
mod runner;
mod stage;

use crate::output;
use crate::subject::Subject;
use nix::sys::signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SigSet};
use probe::Probes;
use report::Report;
use runner::Runner;
use sandbox_enforce::Machine;
use sandbox_plan::Plan;
use sandbox_plan::decide::Decider;
use stage::Stage;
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
    let machine = Machine::tried();
    let mut context = subject.context()?;
    subject.supply_secrets(&mut context);
    let plan = Plan::new(subject.policy().clone(), &context, &machine);
    let mut report = Report::new(&plan, best_effort);
    if plan.refusals(best_effort).next().is_some() {
        return Ok(report);
    }
    let mut stage = Stage::new(&plan, &context)?;
    let (policy, context) = stage.rehearsal(&plan, context)?;

    // Restrictions cover what exists at launch, so each plan comes after its canaries.
    let canaries = files::Canaries::lay(&mut stage, &context);
    let plan = Plan::new(policy, &context, &machine);
    let decider = Decider::new(&plan, &context);
    let runner = Runner::new(&stage, &context, best_effort)?;
    let bystander = process::Bystander::start()?;
    let mut probes = Probes::new(&plan, &decider);
    canaries.aim(&mut probes)?;
    network::aim(&mut probes, &stage)?;
    process::aim(&mut probes, &bystander, &runner);
    platform::aim(&mut probes, &stage, &bystander);
    let unconfined = runner.unconfined(&probes.list)?;
    canaries.restore()?;
    let confined = runner.confined(&probes.list, &unconfined)?;
    report.add(probes, &unconfined, &confined);

    // A canary that is a pattern's first match brings a view about, which would flatter the probes
    // above. Where it brings a refusal about, the other restrictions can still be tried.
    let canaries = restrictions::Canaries::lay(&mut stage, &plan, &context);
    let plan = Plan::new(plan.policy.clone(), &context, &machine);
    let decider = Decider::new(&plan, &context);
    let runner = Runner::new(&stage, &context, plan.refusals(false).next().is_some())?;
    let mut probes = Probes::new(&plan, &decider);
    canaries.aim(&mut probes, best_effort)?;
    let unconfined = runner.unconfined(&probes.list)?;
    let confined = runner.confined(&probes.list, &unconfined)?;
    report.add(probes, &unconfined, &confined);
    Ok(report)
}
