//! `sectool changes`: what a `--review` run wrote, and what becomes of it.

mod apply;
mod diff;
mod git;
mod later;
mod patch;
mod pending;
mod report;
mod rights;
mod runs;

use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use sandbox_load::internal::review::{Counts, Run, State};
use serde_json::json;

use crate::output;
use pending::Pending;
use runs::Runs;

/// Show, apply or discard what a `sandbox-load --review` run wrote
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List a run's changes
    List {
        #[command(flatten)]
        choice: Choice,
        /// List the runs of every project instead
        #[arg(long, conflicts_with_all = ["run", "paths", "after_dashes", "except"])]
        all: bool,
    },
    /// Print the changes as a patch that `git apply` takes
    Diff(Choice),
    /// Make the changes in the real project; exits 1 and changes nothing if any conflicts
    Apply(Choice),
    /// Delete a run and its changes
    Discard(Target),
}

#[derive(clap::Args)]
struct Target {
    /// The run's name; this directory's latest by default
    run: Option<String>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Choice {
    #[command(flatten)]
    target: Target,
    /// Only the changes at or below these paths
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The same, where no RUN is given
    #[arg(last = true, value_name = "PATH")]
    after_dashes: Vec<PathBuf>,
    /// Leave out the changes at or below this path; may be repeated
    #[arg(long, value_name = "PATH")]
    except: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let runs = Runs::here()?;
    let is_yes = rights::as_owner(|| match &args.action {
        Action::List { choice, all: true } => report::runs(&runs, choice.target.json),
        Action::List { choice, .. } => list(&runs, choice),
        Action::Diff(choice) => {
            let run = runs.open(choice.target.run.as_deref())?;
            diff::print(&Pending::new(run, choice, &runs.cwd)?, choice.target.json)
        }
        Action::Apply(choice) => apply(&runs, choice),
        Action::Discard(target) => discard(&runs, target),
    })?;
    Ok(output::verdict(is_yes))
}

fn list(runs: &Runs, choice: &Choice) -> io::Result<bool> {
    let Target { run, json } = &choice.target;
    let here = runs.of_this_project()?;
    let pending = match run.as_deref().or(here.first().map(|run| &*run.slot.name)) {
        Some(name) => Some(Pending::new(runs.open(Some(name))?, choice, &runs.cwd)?),
        None => None,
    };
    report::changes(pending.as_ref(), &here, *json)
}

fn apply(runs: &Runs, choice: &Choice) -> io::Result<bool> {
    let slot = runs.lock(choice.target.run.as_deref())?;
    let name = slot.name.clone();
    let run = Run::open(slot).map_err(runs::naming(&name))?;
    if run.end() == State::Cut {
        return Err(runs::naming(&name)(io::Error::other(format!(
            "the machine stopped while it ran, so its files may be incomplete\n  \
             read its diff, then let it finish: sandbox-load --review={name} PROGRAM"
        ))));
    }
    // Two runs on one project are applied one after the other, so that each sees its conflicts.
    let project = runs::project(&run)?;
    project.0.lock()?;
    let mut pending = Pending::new(run, choice, &runs.cwd)?;
    if pending.chosen.iter().any(|item| item.conflict.is_some()) {
        return report::conflicts(&pending, choice.target.json);
    }
    let taken = pending.chosen.iter().filter(|item| item.skip.is_none());
    let taken: Vec<_> = taken.map(|item| &item.change).collect();
    pending.run.remember(&pending.scan)?;
    apply::all(&taken, &pending.layer, &pending.project).map_err(|error| {
        let advice = format!("nothing is lost; to go on, apply {name} again");
        io::Error::new(error.kind(), format!("cannot apply {error}\n  {advice}"))
    })?;
    let is_done = taken.len() == pending.scan.changes.len();
    let mut left = None;
    if is_done {
        pending.run.slot.remove()?;
    } else {
        let rest = pending.rescan()?;
        pending.run.remember(&rest)?;
        left = Some(Counts::of(&rest.changes));
        if rest.changes.is_empty() {
            pending.run.slot.remove()?;
            left = None;
        }
    }
    report::applied(&pending, left, choice.target.json)
}

fn discard(runs: &Runs, target: &Target) -> io::Result<bool> {
    // The record is not read, so that a damaged run can go too.
    let slot = runs.lock(target.run.as_deref())?;
    slot.remove()?;
    match target.json {
        true => output::json(&json!({ "discarded": slot.name })),
        false => output::text(&format!("discarded {}\n", slot.name)),
    }
    .map(|()| true)
}
