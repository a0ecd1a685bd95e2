//! A supervised run on Linux. docs/architecture.md has a diagram of its processes.
//!
//! `start` forks init, the gateway and the judge, and init the broker and the program. `supervise` is the
//! supervisor's loop. The supervisor and init each clean up if the other dies.

mod approvals;
mod broker;
mod cleanup;
mod gateway;
mod helper;
mod init;
mod judge;
mod messages;
mod network;
mod output;
mod parent;
mod scanner;
mod signals;
mod start;
mod supervise;

use crate::report;
use cleanup::Cleanup;
use messages::Ending;
use output::Output;
use policy_format::Limit;
use sandbox_changes::overlay::Stored;
use sandbox_changes::undo::{JOURNAL, Tally};
use sandbox_enforce::home::InUse;
use sandbox_enforce::{Job, Prepared, Stop};
use sandbox_events::Journal;
use sandbox_events::record::{Run, Writer};
use sandbox_plan::Plan;
use sandbox_plan::error::tell;
use sandbox_sys::{self as sys, process_tree};
use signals::Signals;
use std::time::{Duration, Instant};
use supervise::Watched;

/// The status of timeout(1).
const OUT_OF_TIME: u8 = 124;
/// How long the judge may take when the run has ended.
const TIME_TO_REPORT: Duration = Duration::from_secs(10);

/// Returns the status to exit with.
pub fn run(
    plan: &Plan,
    job: &mut Job,
    prepared: &Prepared,
    home: Option<&InUse>,
) -> Result<u8, Stop> {
    let started = Instant::now();
    let deadline =
        (plan.policy.limit(Limit::WallTime)).map(|ms| started + Duration::from_millis(ms));
    let signals = Signals::hold()?;
    let mut stored = Stored::open(plan, &job.command)?;
    let (mut cleanup, mut journal) = (
        Cleanup::default(),
        Journal::new(plan.is_explained, job.context.is_reported),
    );
    let (record, warning) =
        crate::record::begin(job).map_or_else(|it| (None, Some(it)), |it| (it, None));
    journal.record = record;
    let mut output = None;
    let (mut judge, mut start) = (None, supervise::Start::default());
    let outcome = start::start(
        plan,
        job,
        prepared,
        &signals,
        &mut stored,
        &mut cleanup,
        deadline,
        journal.record.as_ref().map(|it| &*it.run.dir),
    )
    .and_then(|mut helpers| {
        helpers.warnings.extend(warning);
        (judge, start.watch) = (helpers.judge.take(), helpers.exec.take());
        let output = output.insert(Output::new(
            job.log.as_ref(),
            job.context.is_reported || plan.is_explained,
        )?);
        let watched = Watched {
            signals: &signals,
            judge: judge.as_mut(),
            start: &mut start,
        };
        supervise::supervise(plan, job, helpers, watched, output, &mut journal, started)
    });
    let soon = Instant::now() + Duration::from_secs(1);
    let limit = deadline
        .into_iter()
        .fold(Instant::now() + TIME_TO_REPORT, Instant::min);
    let judged = judge.map_or(Vec::new(), |it| it.finish(limit.max(soon)));
    // If init was killed, its processes have come to this one.
    process_tree::end();
    cleanup.remove();
    let (ending, review, output) = match (outcome, output) {
        (Ok((ending, review)), Some(output)) => (ending, review, output),
        (Err(Stop::Failed(error)), Some(output)) => (Err(error).into(), None, output),
        (outcome, output) => {
            // Nothing has run.
            journal.record.into_iter().for_each(Writer::discard);
            output
                .into_iter()
                .for_each(|it| it.finish(&signals, deadline));
            scanner::close(plan, job, &mut stored, false, &[])
                .into_iter()
                .for_each(tell);
            Stored::remove_empty_stores(plan);
            signals.restore()?;
            return outcome.map(|_| unreachable!("a run that has ended has an output"));
        }
    };
    signals::reclaim_terminal();
    let has_started = start.finish(&output);
    let (status, error) = match ending {
        Ending::Program(status) => (status, None),
        Ending::OutOfTime => (
            libc::W_EXITCODE(OUT_OF_TIME.into(), 0),
            Some("limits.wall_time ran out, so the run was ended".into()),
        ),
        Ending::Failed(status, message) => (libc::W_EXITCODE(status.into(), 0), Some(message)),
    };
    match &error {
        Some(error) if !job.context.is_reported => output.tell(error),
        Some(error) if !has_started => output.report(report::message_line(
            error,
            Some(libc::WEXITSTATUS(status) as u8),
        )),
        None if job.context.is_reported && !has_started => {
            report::interrupted_line(status)
                .into_iter()
                .for_each(|it| output.report(it));
        }
        _ => {}
    }
    let unsaved = journal.record.as_ref().and_then(|it| unsaved(&it.run));
    let unrecorded = journal
        .record
        .take()
        .and_then(|it| crate::record::end(it, status));
    review
        .into_iter()
        .chain(unsaved.into_iter().chain(unrecorded))
        .chain(judged)
        .chain(std::mem::take(&mut journal.notes))
        .chain(home.and_then(InUse::report))
        .for_each(|message| output.tell(message));
    if job.context.is_reported {
        journal.blind_spots().for_each(|it| output.tell(it));
        has_started.then(|| output.report(report::exit_line(status, error.as_deref())));
    } else if plan.is_explained {
        output.tell(journal.report(status, job.confinement_marker.is_some()));
    }
    // Whoever has ended the program by a signal does not want to wait.
    output.finish(
        &signals,
        libc::WIFSIGNALED(status).then_some(started).or(deadline),
    );
    if libc::WIFSIGNALED(status) {
        sys::reraise_signal(libc::WTERMSIG(status));
        return Ok(128 + libc::WTERMSIG(status) as u8);
    }
    Ok(libc::WEXITSTATUS(status) as u8)
}

/// Says what `sectool undo` could not put back, from the broker's numbers alone.
fn unsaved(run: &Run) -> Option<String> {
    let Tally {
        lost: [files, output],
        unrecorded,
        ..
    } = Tally::read(&std::fs::File::open(run.dir.join(JOURNAL)).ok()?).ok()?;
    let parts = [
        (files, "of your files"),
        (output, "files of build output"),
        (unrecorded, "changes that were not recorded"),
    ];
    let parts = Vec::from_iter(
        parts
            .iter()
            .filter(|it| it.0 > 0)
            .map(|(count, what)| format!("{count} {what}")),
    );
    (!parts.is_empty()).then(|| {
        format!(
            "warning: `sectool undo` cannot restore {}\n  they were past `undo_limit`, the disk was full, or they could not be read; see `sectool undo --dry-run {}`",
            parts.join(", "),
            run.name
        )
    })
}
