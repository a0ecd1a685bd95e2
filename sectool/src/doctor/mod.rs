//! `sectool doctor`: what this host enforces, what it leaves open, and whether a file runs here.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod host;
mod program;
mod row;

use crate::output;
use crate::subject::Subject;
use policy_format::text::escape;
use row::{Row, State};
use sandbox_enforce::Machine;
use sandbox_launch::{admit, check_configuration};
use sandbox_plan::{Context, Host, Level, Outcome, Plan, UnenforcedRule};
use serde_json::json;
use std::error::Error;
use std::fmt::Write;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Show what this host can enforce and how to get the rest; exits 1 if FILE, or anything, would be refused
#[derive(clap::Args)]
pub struct Args {
    /// A policy file or a stamped executable, to be run in the current directory
    file: Option<PathBuf>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let machine = Machine::probed();
    let subject = args.file.as_deref().map(Subject::read).transpose()?;
    let judged = subject.map(|it| judge(&it, &machine)).transpose()?;
    let (plan, refusal) = judged.unzip();
    let refusal = refusal.flatten();
    let mut rows = host::rows(&machine);
    let configuration = check_configuration(&mut Context::here()?);
    rows.extend(configuration.as_ref().err().map(|error| Row {
        id: "configuration",
        topic: "every policy",
        state: State::Refused,
        detail: error.message.clone(),
        remedy: Some("correct that file, or remove it".into()),
    }));
    let runs = host::can_confine(&machine)
        && configuration.is_ok()
        && refusal.is_none()
        && plan
            .iter()
            .all(|plan| plan.refusals(false).next().is_none());
    if args.json {
        let file = plan.as_ref().map(|plan| {
            let unenforced = plan
                .unenforced
                .iter()
                .map(|u| json!({ "rule": u.requirement.to_string(), "outcome": outcome(u), "reason": u.reason, "remedy": u.remedy }));
            let (unenforced, absent): (Vec<_>, Vec<_>) = (
                unenforced.collect(),
                plan.unprotected().map(escape).collect(),
            );
            json!({ "runs": runs, "level": level(plan), "unkept": unenforced, "unprotected": absent, "refusal": refusal })
        });
        output::json(
            &json!({ "ok": runs, "landlock": machine.landlock().ok(), "host": rows, "file": file }),
        )?;
        return Ok(output::verdict(runs));
    }
    let mut text = String::new();
    for Row {
        topic,
        state,
        detail,
        remedy,
        ..
    } in &rows
    {
        let state = serde_json::to_value(state)?;
        writeln!(
            text,
            "{:9} {topic}: {detail}",
            state.as_str().unwrap_or_default()
        )?;
        for line in remedy.iter().flat_map(|remedy| remedy.lines()) {
            writeln!(text, "{:11} {line}", "")?;
        }
    }
    if let (Some(file), Some(plan)) = (&args.file, &plan) {
        describe(&mut text, file, plan, runs, refusal)?;
    }
    output::text(&text)?;
    Ok(output::verdict(runs))
}

/// The plan, and why the host's configuration does not admit it or its program cannot start.
fn judge(subject: &Subject, machine: &Machine) -> std::io::Result<(Plan, Option<String>)> {
    let (mut context, policy) = (subject.context()?, subject.policy());
    let stamped = match subject {
        Subject::Stamped(path, _) => Some(File::open(path)?),
        Subject::Policy(_) | Subject::Project(_, _) => None,
    };
    let admission = admit(&mut context, policy, stamped.as_ref(), false);
    let plan = Plan::new(policy.clone(), &context, machine);
    let mut admitted = admission.and_then(|it| it.check_plan(&plan, &context));
    let runs = |best_effort| plan.refusals(best_effort).next().is_none();
    if admitted.is_ok() && !runs(false) && runs(true) {
        // The host may forbid `--best-effort`.
        admitted = admit(&mut context, policy, stamped.as_ref(), true).map(drop);
    }
    let mut refusal = admitted.err().map(|error| error.message);
    if let Subject::Stamped(path, _) = subject {
        refusal = refusal.or_else(|| program::check(path, &plan).err());
    }
    Ok((plan, refusal))
}

fn describe(
    text: &mut String,
    file: &Path,
    plan: &Plan,
    runs: bool,
    refusal: Option<String>,
) -> std::fmt::Result {
    let file = escape(file);
    match (
        runs,
        refusal.is_some() || plan.refusals(true).next().is_some(),
    ) {
        (true, _) => writeln!(text, "\n{file} runs here, at the {} level", level(plan))?,
        (false, false) => writeln!(text, "\n{file} runs here only with --best-effort")?,
        (false, true) => writeln!(text, "\n{file} does not run here")?,
    }
    refusal.iter().try_for_each(|why| writeln!(text, "{why}"))?;
    for unenforced in &plan.unenforced {
        writeln!(text, "{}: cannot enforce {unenforced}", outcome(unenforced))?;
    }
    (plan.unprotected().map(escape))
        .try_for_each(|path| writeln!(text, "unprotected, because it does not exist yet: {path}"))
}

fn level(plan: &Plan) -> &'static str {
    match plan.level {
        Level::Direct => "direct",
        Level::View => "view",
        Level::Supervised => "supervised",
    }
}

fn outcome(unenforced: &UnenforcedRule) -> &'static str {
    match unenforced.outcome {
        Outcome::Warned => "warning",
        Outcome::Droppable => "droppable",
        Outcome::Refused => "refused",
    }
}
