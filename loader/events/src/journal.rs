//! The supervisor's account of a run's events: who hears of each, and the summary of `--explain`.

use crate::denial::{Denial, Program};
use crate::report;
use crate::reporter::Event;
use policy_format::text::escape;
use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// The most denials that are remembered, since a program can cause any number of them.
const MAX_KEPT: usize = 5000;

/// Where events go.
pub trait Outputs {
    /// Takes a JSON line for `--log`.
    fn log(&self, line: &str);
    /// Takes a JSON line for `sectool watch`.
    fn broadcast(&self, line: &str);
    /// Takes a message for standard error.
    fn tell(&self, message: &str);
    /// Takes a JSON line for `--report-fd`.
    fn report(&self, line: &str);
}

#[derive(Default)]
pub struct Journal {
    /// Without `--explain`, only watchers and a report hear of denials.
    is_explained: bool,
    is_reported: bool,
    /// Each different denial, in the order of first occurrence.
    denials: Vec<Denial>,
    /// Who was denied what, for each of them.
    seen: BTreeSet<(Option<String>, String, String)>,
    /// What the observer cannot see in this run.
    blind_spots: BTreeSet<String>,
    /// The program that connected last. The gateway's refusals are attributed to it.
    latest_client: Option<Program>,
    pub record: Option<crate::record::Writer>,
    /// For the user, when the run has ended.
    pub notes: Vec<String>,
}

impl Journal {
    pub fn new(is_explained: bool, is_reported: bool) -> Journal {
        Journal {
            is_explained,
            is_reported,
            ..Journal::default()
        }
    }

    pub fn add(&mut self, event: Event, outputs: &impl Outputs) {
        self.record.iter_mut().for_each(|it| it.add(&event));
        match event {
            Event::Traffic(traffic) => outputs.log(&traffic.line()),
            Event::Denial(denial) => self.add_denial(*denial, outputs),
            Event::Client(program) => self.latest_client = Some(program),
            Event::BlindSpot(what) if self.blind_spots.len() < report::MAX_SHOWN => {
                self.blind_spots.insert(what);
            }
            Event::BlindSpot(_) => {}
            Event::Login(name, account) => {
                let account =
                    account.map_or(String::new(), |it| format!(" as {:.100}", escape(it)));
                let name = escape(name);
                self.notes.push(format!(
                    "the run has logged in to {name}{account}, for all of your runs; `sectool logins remove {name}` ends that"
                ))
            }
        }
    }

    fn add_denial(&mut self, mut denial: Denial, outputs: &impl Outputs) {
        denial.program = denial.program.or_else(|| self.latest_client.clone());
        let program = denial.program.as_ref().map(|it| it.name.clone());
        let key = (program, denial.operation.clone(), denial.target.clone());
        let is_new = !self.seen.contains(&key);
        if self.is_explained && !is_new {
            return;
        }
        let line = denial.line();
        outputs.broadcast(&line);
        if self.is_explained {
            outputs.log(&line);
        } else if !self.is_reported || !is_new {
            return;
        }
        if self.denials.len() == MAX_KEPT {
            let spot = format!("denials after the first {MAX_KEPT}, which only --log keeps");
            self.blind_spots.insert(spot);
            return;
        }
        if !denial.is_harmless && self.is_reported {
            outputs.report(&line);
        } else if !denial.is_harmless && !is_screen_taken() {
            outputs.tell(&format!("denied {denial}: {}", denial.reason));
        }
        self.seen.insert(key);
        self.denials.push(denial);
    }

    pub fn blind_spots(&self) -> impl Iterator<Item = String> {
        self.blind_spots
            .iter()
            .map(|what| format!("cannot see {what}"))
    }

    /// The summary for a run whose program ended with this wait status.
    pub fn report(&self, status: i32, is_stamp: bool) -> String {
        let status = ExitStatus::from_raw(status);
        report::write(&self.denials, &self.blind_spots, status, is_stamp)
    }
}

/// A full-screen program has the terminal in raw mode, and a line of ours would garble it.
fn is_screen_taken() -> bool {
    use nix::sys::termios::{LocalFlags, tcgetattr};
    tcgetattr(std::io::stderr()).is_ok_and(|mode| !mode.local_flags.contains(LocalFlags::ICANON))
}
