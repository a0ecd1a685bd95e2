//! The denials of a supervised run, on their way to the user. Nothing here enforces.

mod advice;
mod harmless;
mod report;

pub use advice::{Adviser, is_git_server, served_repository};
pub use harmless::{is_harmless_call, is_harmless_path};

use crate::error::tell;
use policy_format::Rule;
use policy_format::text::quote;
use sandbox_gateway::{Log, Refusal, json_line};
use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A program can be denied without end, and the supervisor must stay small.
const MAX_KEPT: usize = 5000;

/// The process that was denied.
#[derive(Clone, Debug)]
pub struct Program {
    pub name: String,
    /// Whether it is the process that the loader started, and not one of its descendants.
    pub is_main: bool,
}

/// All of its text is safe on a terminal.
#[derive(Clone, Debug, Default)]
pub struct Denial {
    /// Unknown in a run that is not explained.
    pub program: Option<Program>,
    pub operation: &'static str,
    pub target: String,
    pub reason: String,
    /// The restriction that decides, if one does.
    pub rule: Option<Rule>,
    pub add: Option<Rule>,
    /// Further lines that belong with `add`.
    pub also: Vec<Rule>,
    pub remove: Option<Rule>,
    /// Following the advice would expose a credential.
    pub is_credential: bool,
    /// Programs try this unasked, and go on without it.
    pub is_harmless: bool,
}

impl Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let program = self.program.as_ref().map_or("the run", |it| &it.name);
        write!(f, "{program}: {} {}", self.operation, self.target)
    }
}

impl Denial {
    fn line(&self) -> String {
        let rule = |rule: &Option<Rule>| rule.as_ref().map(|rule| quote(&rule.to_string()));
        let also = Vec::from_iter(self.also.iter().map(|rule| quote(&rule.to_string())));
        let fields = [
            ("program", self.program.as_ref().map(|it| quote(&it.name))),
            ("operation", Some(quote(self.operation))),
            ("target", Some(quote(&self.target))),
            ("reason", Some(quote(&self.reason))),
            ("rule", rule(&self.rule)),
            ("add", rule(&self.add)),
            ("also", Some(format!("[{}]", also.join(",")))),
            ("remove", rule(&self.remove)),
            ("credential", Some(self.is_credential.to_string())),
            ("harmless", Some(self.is_harmless.to_string())),
        ];
        json_line("denial", &fields)
    }
}

pub struct Journal {
    /// Where `--explain` writes. Without that flag there is none, and only watchers are told.
    log: Option<Log>,
    tell_watchers: Box<dyn Fn(&str) + Send + Sync>,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    /// Each different denial, in the order of first occurrence.
    denials: Vec<Denial>,
    /// Who was denied what, for each of them.
    seen: BTreeSet<(Option<String>, &'static str, String)>,
    /// What the observer cannot see in this run.
    blind_spots: BTreeSet<String>,
    /// The gateway does not know who calls it. This program did so last.
    latest_client: Option<Program>,
}

impl Journal {
    pub fn new(log: Option<Log>, tell_watchers: impl Fn(&str) + Send + Sync + 'static) -> Journal {
        Journal {
            log,
            tell_watchers: Box::new(tell_watchers),
            entries: Mutex::default(),
        }
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, denial: Denial) {
        let Some(log) = &self.log else {
            return (self.tell_watchers)(&denial.line());
        };
        let program = denial.program.as_ref().map(|it| it.name.clone());
        let (key, mut entries) = (
            (program, denial.operation, denial.target.clone()),
            self.entries(),
        );
        if entries.seen.contains(&key) {
            return;
        }
        let line = denial.line();
        log.write(&line);
        (self.tell_watchers)(&line);
        if entries.denials.len() == MAX_KEPT {
            let spot = format!("denials after the first {MAX_KEPT}, which only --log keeps");
            entries.blind_spots.insert(spot);
            return;
        }
        if !denial.is_harmless && !is_screen_taken() {
            tell(format_args!("denied {denial}: {}", denial.reason));
        }
        entries.seen.insert(key);
        entries.denials.push(denial);
    }

    /// Records what the gateway or the broker refused.
    pub fn record_refusal(&self, refusal: Refusal) {
        let program = self.entries().latest_client.clone();
        self.record(Denial {
            program,
            operation: refusal.operation,
            target: refusal.target,
            reason: refusal.reason,
            add: refusal.lacking,
            ..Denial::default()
        });
    }

    pub fn note_client(&self, program: Program) {
        self.entries().latest_client = Some(program);
    }

    pub fn note_blind_spot(&self, what: String) {
        let mut entries = self.entries();
        if entries.blind_spots.len() < report::MAX_SHOWN {
            entries.blind_spots.insert(what);
        }
    }

    /// The summary for a run whose program ended with this wait status.
    pub fn report(&self, status: i32, is_stamp: bool) -> String {
        let (entries, status) = (self.entries(), ExitStatus::from_raw(status));
        report::write(&entries.denials, &entries.blind_spots, status, is_stamp)
    }
}

/// A full-screen program has the terminal in raw mode, and a line of ours would garble it.
fn is_screen_taken() -> bool {
    use nix::sys::termios::{LocalFlags, tcgetattr};
    tcgetattr(std::io::stderr()).is_ok_and(|mode| !mode.local_flags.contains(LocalFlags::ICANON))
}
