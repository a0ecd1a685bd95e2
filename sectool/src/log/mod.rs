//! `sectool log`: what a run did, on one screen.

#[cfg(target_os = "linux")]
pub mod commits;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
pub mod groups;
mod parts;
#[cfg(target_os = "linux")]
pub mod references;
pub mod screen;

use crate::output;
use crate::records::Records;
use parts::Refusal;
use sandbox_events::record::{self, Counted, Events, Exit, Run};
use sandbox_events::rfc3339;
use screen::{Screen, inline};
use serde_json::{Value, json};
use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

const MAX_REFUSALS: usize = 5;

/// Show what a `sectool run` in this project did
#[derive(clap::Args)]
pub struct Args {
    /// A name from --list; by default the latest run
    #[arg(conflicts_with = "list")]
    run: Option<String>,
    /// List this project's runs, the latest first
    #[arg(long)]
    list: bool,
    /// Report everything, in JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let records = Records::here("log")?;
    if args.list {
        return list(&records, args.json);
    }
    let (run, events) = records.find(args.run.as_deref())?;
    #[cfg(target_os = "linux")]
    let files = files::read(&records.project, run, args.json)?;
    #[cfg(target_os = "macos")]
    let files = parts::Files::default();
    let (mut hosts, mut refusals) = (Vec::new(), Vec::new());
    for (what, count) in events.counts.clone() {
        match what {
            Counted::Connection(host) => hosts.push((host, count)),
            Counted::Refusal {
                target,
                reason,
                add,
                host,
            } => {
                let host = host.map(|it| {
                    format!("sectool allow connect {}", screen::for_shell(it.as_bytes()))
                });
                let (program, operation, is_credential, is_harmless) =
                    (None, "connect", false, false);
                refusals.push(Refusal {
                    program,
                    operation,
                    target,
                    reason,
                    count,
                    allow: host,
                    add,
                    is_credential,
                    is_harmless,
                })
            }
        }
    }
    hosts.sort_by_key(|it| std::cmp::Reverse(it.1));
    refusals.extend(files.refusals);
    let unseen = match files.is_seen {
        true => {
            "what it read, changes outside the project, and denials by the kernel alone; `sectool run --explain` shows those denials"
        }
        false => {
            "files and programs, since the run had no file broker; and denials by the kernel alone"
        }
    };
    if args.json {
        let mut all = heading(run, &events);
        all["hosts"] = hosts
            .iter()
            .map(|(host, count)| json!({ "host": host, "connections": count }))
            .collect();
        all["refusals"] = refusals.iter().map(Refusal::json).collect();
        all["not_seen"] = unseen.into();
        files
            .json
            .into_iter()
            .for_each(|(key, value)| all[key] = value);
        return Ok(output::json(&all).map(|()| ExitCode::SUCCESS)?);
    }
    let mut screen = Screen::default();
    screen.row(
        "run",
        [format!("{}: {}", run.name, events.start.command.join(" "))],
    );
    screen.row("policy", [events.start.policy.clone()]);
    screen.row(
        "started",
        [format!(
            "{}, {}",
            minute(run.started),
            outcome(run, &events)
        )],
    );
    screen.append(files.screen);
    screen.row(
        "hosts",
        inline(
            hosts
                .iter()
                .map(|(host, count)| format!("{} ({count})", host.trim_end_matches(":443"))),
        ),
    );
    refusals.retain(|it| !it.is_harmless);
    let more = (refusals.len() > MAX_REFUSALS)
        .then(|| format!("and {} more, in --json", refusals.len() - MAX_REFUSALS));
    screen.row(
        "refused",
        refusals
            .iter()
            .take(MAX_REFUSALS)
            .flat_map(Refusal::lines)
            .chain(more),
    );
    screen.row(
        "not seen",
        unseen.split_inclusive("; ").map(|it| it.trim_end().into()),
    );
    Ok(output::text(&screen.0).map(|()| ExitCode::SUCCESS)?)
}

fn list(records: &Records, is_json: bool) -> Result<ExitCode, Box<dyn Error>> {
    let all = records.all().collect::<Result<Vec<_>, _>>()?;
    let line = |(run, events): &(&Run, Events)| {
        format!(
            "{}  {}  {}: {}\n",
            run.name,
            minute(run.started),
            events.start.command.join(" "),
            outcome(run, events)
        )
    };
    match is_json {
        true => output::json(
            &json!({ "runs": Vec::from_iter(all.iter().map(|it| heading(it.0, &it.1))) }),
        )?,
        false if all.is_empty() => output::text("no run is recorded for this project\n")?,
        false => output::text(&String::from_iter(all.iter().map(line)))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn heading(run: &Run, events: &Events) -> Value {
    let exit = events.end.map(|it| it.1);
    json!({
        "run": run.name, "command": events.start.command, "policy": events.start.policy, "undoes": events.start.undoes,
        "started": rfc3339(run.started),
        "seconds": duration(run, events).as_secs_f64(),
        "state": if exit.is_some() { "ended" } else if run.is_going() { "running" } else { "killed" },
        "status": if let Some(Exit::Status(status)) = exit { Some(status) } else { None },
        "signal": if let Some(Exit::Signal(signal)) = exit { Some(signal) } else { None },
    })
}

fn duration(run: &Run, events: &Events) -> Duration {
    let unended = || {
        if run.is_going() {
            record::now()
        } else {
            run.last_written()
        }
    };
    events
        .end
        .map_or_else(unended, |it| it.0)
        .saturating_sub(run.started)
}

fn outcome(run: &Run, events: &Events) -> String {
    let time = match duration(run, events).as_secs_f64() {
        seconds @ ..60.0 => format!("{seconds:.1} s"),
        seconds @ ..3600.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    };
    match events.end {
        Some((_, Exit::Status(status))) => format!("exit {status} after {time}"),
        Some((_, Exit::Signal(signal))) => format!("ended by signal {signal} after {time}"),
        None if run.is_going() => format!("running for {time}"),
        None => format!("killed after {time} or more"),
    }
}

pub fn minute(time: Duration) -> String {
    format!("{:.16} UTC", rfc3339(time).replace('T', " "))
}
