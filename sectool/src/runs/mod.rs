//! `sectool ps` and `stop`: this user's supervised runs.

pub mod watch;

use crate::output;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use policy_format::net::Endpoint;
use sandbox_events::control::{self, Claim};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::error::Error;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// How long a run gets to call back.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long a program gets to end by itself.
const GRACE: Duration = Duration::from_secs(3);

/// List your supervised runs
#[derive(clap::Args)]
pub struct Ps {
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

/// End a supervised run with all its processes; exits 1 if there is no such run
#[derive(clap::Args)]
pub struct Stop {
    /// The number that `sectool ps` shows
    run: i32,
}

/// A run that has called back: what it says of itself, and its further events.
struct Contact {
    about: Value,
    events: BufReader<UnixStream>,
}

impl Contact {
    fn make(claim: &Claim, patience: Option<Duration>) -> io::Result<Contact> {
        let (mut events, mut line) = (BufReader::new(claim.connect(patience)?), String::new());
        events.get_ref().set_read_timeout(patience)?;
        events.read_line(&mut line)?;
        let about = serde_json::from_str(&line)?;
        Ok(Contact { about, events })
    }
}

pub fn ps(args: Ps) -> Result<ExitCode, Box<dyn Error>> {
    let claims = control::runs()?;
    // All at once, because each suspended run takes the whole wait.
    let mut runs: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (claims.iter().map(|it| scope.spawn(|| describe(it)))).collect();
        threads.into_iter().flat_map(|it| it.join().ok()?).collect()
    });
    runs.dedup_by_key(|run| run["run"].as_i64());
    match args.json {
        true => output::json(&json!({ "runs": runs }))?,
        false => output::text(&table(&runs))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(claim: &Claim) -> Option<Value> {
    let (state, about) = match Contact::make(claim, Some(PATIENCE)) {
        Ok(contact) => ("running", contact.about),
        Err(error) if error.kind() == ErrorKind::WouldBlock && is_suspended(claim) => {
            ("suspended", Value::Null)
        }
        Err(_) => return None,
    };
    let mut run = json!({ "run": claim.pid, "state": state });
    for key in ["name", "program", "directory", "seconds"] {
        run[key] = about[key].clone();
    }
    Some(run)
}

fn is_suspended(claim: &Claim) -> bool {
    let stat = std::fs::File::open(format!("/proc/{}/stat", claim.pid));
    stat.is_ok_and(|stat| sandbox_sys::process_tree::is_stopped(&stat.into()))
}

fn table(runs: &[Value]) -> String {
    let row = |[run, state, age, program, directory]: [&str; 5]| {
        let line = format!("{run:<8} {state:<10} {age:<9} {program:<16} {directory}");
        format!("{}\n", line.trim_end())
    };
    let rows = runs.iter().map(|run| {
        let age = run["seconds"].as_u64();
        let age = age.map(|s| format!("{}:{:02}:{:02}", s / 3600, s / 60 % 60, s % 60));
        let [state, program, directory] = ["state", "program", "directory"].map(|k| text(run, k));
        let (number, age) = (run["run"].to_string(), age.unwrap_or_default());
        row([&number, &state, &age, &program, &directory])
    });
    row(["RUN", "STATE", "TIME", "PROGRAM", "DIRECTORY"]) + &rows.collect::<String>()
}

/// A field of an event, safe on a terminal.
fn text(event: &Value, key: &str) -> String {
    policy_format::text::escape(event[key].as_str().unwrap_or_default())
}

/// Adds `entry` to the runs of `sectool run` in `project`, and says what came of that.
pub fn allow(project: &Path, entry: &Endpoint) -> io::Result<String> {
    let (mut reached, mut missed) = (BTreeSet::new(), BTreeSet::new());
    let (directory, target) = (policy_format::text::escape(project), entry.to_string());
    for claim in control::runs()? {
        let Ok(Contact { about, events }) = Contact::make(&claim, Some(PATIENCE)) else {
            missed.extend(is_suspended(&claim).then_some(claim.pid));
            continue;
        };
        if about["directory"] != *directory {
            continue;
        }
        let is_sent =
            about["adjustable"] == true && writeln!(events.get_ref(), "allow {entry}").is_ok();
        let mut events = events
            .lines()
            .map_while(Result::ok)
            .flat_map(|it| serde_json::from_str::<Value>(&it));
        match is_sent && events.any(|it| it["event"] == "allowed" && it["target"] == *target) {
            true => reached.insert(claim.pid),
            false => missed.insert(claim.pid),
        };
    }
    let mut text = match reached.len() {
        0 => "it applies to each run from now on".into(),
        1 => "it applies now, also to the run that is going".into(),
        count => format!("it applies now, also to the {count} runs that are going"),
    };
    if !missed.is_empty() {
        let numbers = Vec::from_iter(missed.iter().map(i32::to_string)).join(", ");
        text += &format!("\n  not to these, which are suspended or cannot take a host: {numbers}");
    }
    Ok(text)
}

pub fn stop(args: Stop) -> Result<ExitCode, Box<dyn Error>> {
    let (claims, pid) = (control::runs()?, Pid::from_raw(args.run));
    let mut claims = claims.iter().filter(|claim| claim.pid == args.run);
    // A suspended run cannot call back, and its program can suspend it again at any time.
    let contact = claims.find_map(|claim| {
        (0..PATIENCE.as_millis() / 100).find_map(|_| {
            let _ = is_suspended(claim).then(|| kill(pid, Signal::SIGCONT));
            Contact::make(claim, Some(Duration::from_millis(100))).ok()
        })
    });
    let Some(mut contact) = contact else {
        eprintln!("sectool: no supervised run of yours is {pid}; see `sectool ps`");
        return Ok(ExitCode::FAILURE);
    };
    // The supervisor passes the first on to the program. At the second, the run's init ends the tree.
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let _ = kill(pid, signal);
        if ends(&mut contact.events)? {
            return Ok(ExitCode::SUCCESS);
        }
    }
    Err(format!("run {pid} does not end").into())
}

fn ends(events: &mut BufReader<UnixStream>) -> io::Result<bool> {
    let deadline = Instant::now() + GRACE;
    while Instant::now() < deadline {
        match events.skip_until(b'\n') {
            Ok(0) => return Ok(true),
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
    }
    Ok(false)
}
