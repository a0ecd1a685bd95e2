//! `sectool undo`: putting the project back as it was before a run.
//!
//! An undo is recorded as a run is, so it can be undone, and goes on from its own record if it was interrupted.
//! It only reads the record of the run that it undoes.

mod compare;
mod git;
mod leads;
mod leftovers;
mod plan;
mod steps;

use crate::log::screen::Screen;
use crate::log::{commits, groups, minute};
use crate::output;
use crate::records::{self, Records};
use compare::Comparer;
use leads::Leads;
use plan::{Plan, Verdict};
use policy_format::text::escape;
use sandbox_changes::Tree;
use sandbox_changes::undo::{History, JOURNAL, Recorder, Tally};
use sandbox_events::record::{Exit, Run, Start, Writer};
use std::error::Error;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

const LINES_OF_A_KIND: usize = 20;
/// A killed run may have written for this long after its record was last brought up to date.
const UNRECORDED: Duration = Duration::from_secs(1);

/// Put the project back as it was before a run; exits 1 if a file stays or cannot be restored
#[derive(clap::Args)]
pub struct Args {
    /// A name from `sectool log --list`; by default the latest run that is no undo
    run: Option<String>,
    /// Only show what it would do
    #[arg(long)]
    dry_run: bool,
    /// Only these files or directories
    #[arg(last = true)]
    paths: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let mut records = Records::here("undo")?;
    let turn = File::open(&records.dir).ok().filter(|_| !args.dry_run);
    if turn.as_ref().map(File::lock).transpose()?.is_some() {
        records = Records::here("undo")?;
    }
    let (run, events) = records
        .find(args.run.as_deref())
        .map_err(|error| match &args.run {
            Some(name) if Path::new(name).exists() => {
                format!("{error}\n  to name a path, write `sectool undo -- PATH`").into()
            }
            _ => error,
        })?;
    let (name, root) = (&run.name, records.project.root());
    if run.is_going() && !args.dry_run {
        return Err(
            format!("run {name} is still going; end it first, or name an earlier one").into(),
        );
    }
    let journal = records::journal(run)?.ok_or(format!(
        "run {name} had no file broker, so nothing was saved"
    ))?;
    let history = History::read(&journal)?;
    let selected = args
        .paths
        .iter()
        .map(|it| in_project(it, root, &history))
        .collect::<Result<Vec<_>, _>>()?;
    let later = records.all().flatten().take_while(|it| it.0 != run);
    let unfinished = later
        .filter(|(_, it)| it.start.undoes.as_ref() == Some(name) && it.end.is_none())
        .map(|it| it.0.clone())
        .next();
    let comparer = Comparer {
        project: Tree::at(root)?,
        saves: Tree(File::open(&run.dir)?),
        start: run.started,
        end: events
            .end
            .map_or(run.last_written() + UNRECORDED, |it| it.0),
        later: records
            .runs
            .iter()
            .filter(|it| *it > run)
            .cloned()
            .collect(),
    };
    let undos = records.all().flatten().take_while(|it| it.0 != run);
    let undos = Vec::from_iter(undos.filter_map(|it| it.1.start.undoes.and(Some(it.0))));
    let later = comparer
        .later
        .iter()
        .filter(|it| !undos.contains(it))
        .cloned();
    let leads = Leads::new(
        &records.project,
        later.collect(),
        events.start.undoes.is_some(),
    );
    let plan_with = |own: Option<&Run>| -> Result<Plan, Box<dyn Error>> {
        let own = own
            .map(records::journal)
            .transpose()?
            .flatten()
            .unwrap_or_default();
        Ok(Plan::new(
            &comparer,
            &leads,
            root,
            &history,
            &History::read(&own)?,
            &selected,
            events.start.undoes.is_none(),
        )?)
    };

    let mut plan = plan_with(unfinished.as_ref())?;
    let mut undo = None;
    if !args.dry_run
        && (unfinished.is_some() || plan.rows.values().any(|it| it.verdict == Verdict::Change))
    {
        let command = ["sectool", "undo", name].map(String::from).into();
        let start = Start {
            command,
            policy: "none".into(),
            undoes: Some(name.clone()),
        };
        let writer = unfinished
            .map_or_else(|| Writer::create(&records.dir, start), Writer::resume)
            .map_err(|it| stopped(it, name))?;
        let mut recorder =
            Recorder::open(&writer.run.dir, root, u64::MAX).map_err(|it| stopped(it, name))?;
        recorder.is_strict = true;
        let mut steps = steps::Steps {
            comparer: &comparer,
            root,
            recorder,
        };
        if steps
            .open_directories(&history, &plan)
            .map_err(|it| stopped(it, name))?
        {
            plan = plan_with(Some(&writer.run))?;
        }
        undo = Some((writer, steps));
    }

    let mut screen = Screen::default();
    screen.row(
        "run",
        [format!(
            "{name}: {}, started {}",
            events.start.command.join(" "),
            minute(run.started)
        )],
    );
    describe(&plan, &mut screen);
    let firsts = plan
        .rows
        .iter()
        .filter_map(|(path, it)| Some((path, run.dir.join(it.first?.name()))));
    screen.row(
        "earlier",
        firsts.map(|(path, saved)| {
            format!("{} from before the run is {}", escape(path), escape(saved))
        }),
    );
    let unrecorded = Tally::read(&File::open(run.dir.join(JOURNAL))?)
        .unwrap_or_default()
        .unrecorded;
    screen.row(
        "unknown",
        (unrecorded > 0).then(|| format!("{unrecorded} changes were not recorded, and stay")),
    );
    let commits = commits::of(&history, run, &records.project.context);
    screen.row("commits", commits::lines(&commits));
    let is_whole = selected.is_empty();
    if is_whole {
        screen.row("git", leftovers::references(&comparer, &history, &plan));
        screen.row(
            "held",
            leftovers::held(&records.project, &history, !args.dry_run)?,
        );
    }
    output::text(&screen.0)?;
    match undo {
        Some((writer, mut steps)) => {
            steps.take(&plan).map_err(|it| stopped(it, name))?;
            let own = writer.run.name.clone();
            writer
                .end(Exit::Status(0))
                .map_err(|it| stopped(it, name))?;
            output::text(&format!("done; `sectool undo {own}` takes it back\n"))?
        }
        None if plan.rows.values().all(|it| it.verdict != Verdict::Change) => {
            let others = args.run.is_none() && is_whole && records.runs.len() > 1;
            let others = if others {
                "; `sectool log --list` has the earlier runs"
            } else {
                ""
            };
            output::text(&format!("there is nothing to put back{others}\n"))?
        }
        None => output::text("nothing was changed\n")?,
    }
    Ok(output::verdict(
        unrecorded == 0
            && plan
                .rows
                .values()
                .all(|it| it.verdict == Verdict::Change && !it.is_altered && !it.is_shared),
    ))
}

fn stopped(error: std::io::Error, name: &str) -> String {
    format!(
        "the undo has stopped: {error}\n  nothing is lost; remove the cause, and go on with `sectool undo {name}` and the same paths"
    )
}

/// `path` from the project's directory. Its last names may be gone, or be symlinks.
fn in_project(path: &Path, root: &Path, history: &History) -> Result<PathBuf, Box<dyn Error>> {
    let mut absolute = PathBuf::new();
    for name in std::env::current_dir()?.join(path).components() {
        match name {
            Component::ParentDir => _ = absolute.pop(),
            name => absolute.push(name),
        }
    }
    let top = absolute
        .ancestors()
        .find(|it| it.canonicalize().is_ok_and(|it| it == root));
    let rest = top
        .and_then(|it| absolute.strip_prefix(it).ok())
        .ok_or(format!("{} is not in the project", escape(path)))?;
    match history
        .items()
        .any(|it| plan::path(it.path).starts_with(rest))
    {
        true => Ok(rest.into()),
        false => Err(format!("the run has not touched {}", escape(path)).into()),
    }
}

fn describe(plan: &Plan, screen: &mut Screen) {
    let mut row = |label: &str, remark: &str, is_meant: &dyn Fn(&plan::Row) -> bool| {
        let rows = plan.rows.iter().filter(|it| is_meant(it.1));
        let entries = rows.map(|(path, it)| {
            (
                path.as_os_str().as_bytes(),
                it.old
                    .map(|it| it.state)
                    .or(it.now)
                    .is_some_and(|it| it.is_directory()),
            )
        });
        let lines = groups::lines(entries.collect(), LINES_OF_A_KIND);
        let remark = (!lines.is_empty() && !remark.is_empty()).then(|| format!("({remark})"));
        screen.row(label, lines.into_iter().chain(remark))
    };
    row("restore", "", &|it| {
        it.verdict == Verdict::Change && it.now.is_none()
    });
    row("revert", "", &|it| {
        it.verdict == Verdict::Change && it.now.is_some() && it.old.is_some()
    });
    row("remove", "", &|it| {
        it.verdict == Verdict::Change && it.old.is_none() && it.now.is_some()
    });
    row(
        "altered",
        "restored, but written through another name since it was saved",
        &|it| it.verdict == Verdict::Change && it.is_altered,
    );
    row(
        "yours",
        "you or another run wrote it during this one; it goes back to that version",
        &|it| it.verdict == Verdict::Change && it.is_shared,
    );
    row(
        "conflict",
        "changed since, or in the way of what has; left as it is",
        &|it| it.verdict == Verdict::Conflict && !it.is_risky,
    );
    row(
        "guarded",
        "it could make a run's file run outside; undo the later runs first",
        &|it| it.is_risky,
    );
    row(
        "lost",
        "cannot be restored: past `undo_limit`, pruned, or not readable",
        &|it| it.verdict == Verdict::Lost,
    );
}
