//! The denials of a supervised run, on their way to the user. Nothing here enforces.

mod harmless;
mod report;

pub use harmless::{is_harmless_call, is_harmless_path};

use crate::error::tell;
use policy_format::Rule;
use policy_format::text::quote;
use sandbox_gateway::{Log, Refusal, json_line};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A program can be denied without end, and the supervisor must stay small.
const MAX_KEPT: usize = 5000;

/// All of its text is safe on a terminal.
#[derive(Clone, Debug, Default)]
pub struct Denial {
    /// Unknown in a run that is not explained.
    pub program: Option<String>,
    pub operation: &'static str,
    pub target: String,
    pub reason: String,
    /// The restriction that decides, if one does.
    pub rule: Option<Rule>,
    pub add: Option<Rule>,
    pub remove: Option<Rule>,
    /// The fix would expose one.
    pub is_credential: bool,
    /// Programs try this unasked, and go on without it.
    pub is_harmless: bool,
}

impl Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let program = self.program.as_deref().unwrap_or("the run");
        write!(f, "{program}: {} {}", self.operation, self.target)
    }
}

impl Denial {
    fn line(&self) -> String {
        let rule = |rule: &Option<Rule>| rule.as_ref().map(|rule| quote(&rule.to_string()));
        let fields = [
            ("program", self.program.as_deref().map(quote)),
            ("operation", Some(quote(self.operation))),
            ("target", Some(quote(&self.target))),
            ("reason", Some(quote(&self.reason))),
            ("rule", rule(&self.rule)),
            ("add", rule(&self.add)),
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
    /// Each different denial, by its text, with the number of its latest occurrence.
    denials: BTreeMap<String, (u64, Denial)>,
    count: u64,
    /// What the observer cannot see in this run.
    blind_spots: BTreeSet<String>,
    /// The gateway does not know who calls it. This program did so last.
    latest_client: Option<String>,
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
        let (text, mut entries) = (denial.to_string(), self.entries());
        entries.count += 1;
        let count = entries.count;
        if let Some((latest, _)) = entries.denials.get_mut(&text) {
            return *latest = count;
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
            tell(format_args!("denied {text}: {}", denial.reason));
        }
        entries.denials.insert(text, (count, denial));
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

    pub fn note_client(&self, program: String) {
        self.entries().latest_client = Some(program);
    }

    pub fn note_blind_spot(&self, what: String) {
        let mut entries = self.entries();
        if entries.blind_spots.len() < report::MAX_SHOWN {
            entries.blind_spots.insert(what);
        }
    }

    pub fn report(&self, has_failed: bool, is_stamp: bool) -> String {
        let entries = self.entries();
        let mut denials: Vec<_> = entries.denials.values().collect();
        // A program usually gives up soon after the denial that it cannot do without.
        denials.sort_by_key(|(latest, _)| u64::MAX - latest);
        let denials: Vec<_> = denials.into_iter().map(|(_, denial)| denial).collect();
        report::write(&denials, &entries.blind_spots, has_failed, is_stamp)
    }
}

/// A full-screen program has the terminal in raw mode, and a line of ours would garble it.
fn is_screen_taken() -> bool {
    use nix::sys::termios::{LocalFlags, tcgetattr};
    tcgetattr(std::io::stderr()).is_ok_and(|mode| !mode.local_flags.contains(LocalFlags::ICANON))
}
