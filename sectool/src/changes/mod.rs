//! `sectool changes`: what a `--review` run wrote or a guard has held, and applying or discarding it.

mod apply;
mod choice;
mod classify;
mod commits;
mod diff;
mod drafts;
mod edits;
mod git;
mod held;
mod page;
mod patch;
mod pending;
mod report;
mod rights;
mod runs;
mod side;

use std::error::Error;
use std::io;
use std::process::ExitCode;

use sandbox_changes::{Counts, Run, State, Tree, is_disk_full};
use serde_json::json;

use crate::output;
use choice::{Choice, Target};
use pending::Pending;
use runs::Runs;

/// Show, apply or discard what a `sandbox-load --review` run wrote, or what guards have held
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

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let runs = Runs::here()?;
    if let Some(is_yes) = run_on_held(&runs, &args.action)? {
        return Ok(output::verdict(is_yes));
    }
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

/// There is no answer if `action` is not about held changes.
fn run_on_held(runs: &Runs, action: &Action) -> io::Result<Option<bool>> {
    let target = match action {
        Action::List { all: true, .. } => return Ok(None),
        Action::List { choice, .. } | Action::Diff(choice) | Action::Apply(choice) => {
            &choice.target
        }
        Action::Discard(target) => target,
    };
    let answer = runs
        .held_for(target.run.as_deref())?
        .map(|project| match action {
            Action::List { choice, .. } => held::list(&project, choice, runs),
            Action::Diff(choice) => held::diff(&project, choice, &runs.cwd),
            Action::Apply(choice) => held::apply(&project, choice, &runs.cwd),
            Action::Discard(_) => held::discard(&project, target.json),
        });
    answer.transpose()
}

fn list(runs: &Runs, choice: &Choice) -> io::Result<bool> {
    let Target { run, json } = &choice.target;
    let here = runs.of_this_project()?;
    let pending = match run.as_deref().or(here.first().map(|run| &*run.slot.name)) {
        Some(name) => Some(Pending::new(runs.open(Some(name))?, choice, &runs.cwd)?),
        None => None,
    };
    report::changes(pending.as_ref(), &here, &runs.held_here(), *json)
}

fn apply(runs: &Runs, choice: &Choice) -> io::Result<bool> {
    let slot = runs.lock(choice.target.run.as_deref())?;
    let name = slot.name.clone();
    let run = Run::open(slot).map_err(runs::naming(&name))?;
    if run.final_state() == State::Interrupted {
        return Err(runs::naming(&name)(io::Error::other(format!(
            "the machine stopped while it ran, so its files may be incomplete\n  \
             read its diff, then let it finish in a run with --review={name}"
        ))));
    }
    // Two runs on one project are applied one after the other, so that each sees its conflicts.
    let _locks = lock_roots(&run)?;
    drafts::remove_all(&run)?;
    let mut pending = Pending::new(run, choice, &runs.cwd)?;
    if pending.chosen.iter().any(|item| item.conflict.is_some()) {
        return report::conflicts(&pending, choice.target.json);
    }
    save_ledgers(&mut pending)?;
    let mut is_done = !pending.is_partial();
    for (index, side) in pending.sides.iter().enumerate() {
        let taken: Vec<_> = pending.applicable(index).collect();
        apply::all(&taken, &side.upper, &side.host).map_err(|error| {
            let advice = format!("nothing is lost; to go on, apply {name} again");
            io::Error::new(error.kind(), format!("cannot apply {error}\n  {advice}"))
        })?;
        is_done &= taken.len() == side.scan.changes.len();
    }
    let mut left = None;
    if !is_done {
        pending.rescan()?;
        let rest = || pending.sides.iter().flat_map(|side| &side.scan.changes);
        left = (pending.is_partial() || rest().next().is_some()).then(|| Counts::of(rest()));
    }
    match left {
        Some(_) => save_ledgers(&mut pending)?,
        None => pending.run.slot.remove()?,
    }
    report::applied(&pending, left, choice.target.json)
}

/// Waits until no other `apply` or `discard` works on the run's directories that still exist.
fn lock_roots(run: &Run) -> io::Result<Vec<Tree>> {
    let roots = run.layers().filter_map(|layer| Tree::at(layer.root()).ok());
    roots.map(|root| root.0.lock().map(|()| root)).collect()
}

/// A full disk does not stop `apply`, which is the way to make room there. With an older ledger, a
/// later scan can report a conflict where there is none, but it misses no edit of the user's.
fn save_ledgers(pending: &mut Pending) -> io::Result<()> {
    let scans = pending.sides.iter().map(|side| &side.scan);
    match pending.run.save_ledgers(scans) {
        Err(error) if is_disk_full(&error) => Ok(()),
        saved => saved,
    }
}

fn discard(runs: &Runs, target: &Target) -> io::Result<bool> {
    let slot = runs.lock(target.run.as_deref())?;
    // A run whose record is damaged is discarded all the same.
    if let Ok(run) = runs.open(Some(&slot.name)) {
        let clean = || lock_roots(&run).and_then(|_locks| drafts::remove_all(&run));
        if let Err(error) = rights::as_owner(clean) {
            eprintln!("sectool: warning: cannot look for what an interrupted apply left: {error}");
        }
    }
    slot.remove()?;
    match target.json {
        true => output::json(&json!({ "discarded": slot.name })),
        false => output::text(&format!("discarded {}\n", slot.name)),
    }
    .map(|()| true)
}
