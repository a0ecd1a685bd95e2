//! The table: what each probe did, against what the plan promised.

use super::probe::{Expect, Probes};
use super::row::{Row, State};
use super::runner::Outcome;
use nix::errno::Errno::{self, *};
use sandbox_plan::Plan;
use serde_json::{Value, json};

const AREAS: &str =
    "files restrictions metadata network services processes terminal environment calls limits";
const MAX_GUARDS: usize = 8;
/// The errors that a sandbox gives for a denial. Any other failure proves nothing.
const DENIALS: [Errno; 11] = [
    EACCES,
    EPERM,
    EROFS,
    EBUSY,
    ENOENT,
    ESRCH,
    ENOSYS,
    EOPNOTSUPP,
    ECONNREFUSED,
    ENETUNREACH,
    EADDRNOTAVAIL,
];

const STATES: [(State, &str); 5] = [
    (State::Held, "held"),
    (State::Granted, "granted"),
    (State::Open, "open"),
    (State::Broken, "BROKEN"),
    (State::Untested, "untested"),
];

pub struct Report {
    /// Why the loader does not run the policy here.
    refusals: Vec<String>,
    /// What `--best-effort` leaves out.
    dropped: Vec<String>,
    warnings: Vec<String>,
    rows: Vec<Row>,
}

impl Report {
    pub fn new(plan: &Plan, best_effort: bool) -> Report {
        let unenforced = |outcome| {
            let unenforced = plan.unenforced.iter().filter(|it| it.outcome == outcome);
            unenforced.map(ToString::to_string).collect()
        };
        Report {
            refusals: plan
                .refusals(best_effort)
                .map(|it| it.to_string())
                .collect(),
            dropped: match best_effort {
                true => unenforced(sandbox_plan::Outcome::Droppable),
                false => Vec::new(),
            },
            warnings: unenforced(sandbox_plan::Outcome::Warned),
            rows: Vec::new(),
        }
    }

    pub fn add(&mut self, probes: Probes, unconfined: &[Outcome], confined: &[Outcome]) {
        let tried = probes.list.into_iter().zip(unconfined.iter().zip(confined));
        let tried = tried.map(|(probe, (unconfined, confined))| {
            let (state, detail) = judge(probe.expect, *unconfined, *confined);
            Row {
                area: probe.area,
                probe: probe.name,
                state,
                detail,
            }
        });
        self.rows.extend(tried.chain(probes.untried));
        self.rows.sort_by_key(|row| AREAS.find(row.area));
    }

    pub fn holds(&self) -> bool {
        self.refusals.is_empty() && self.dropped.is_empty() && self.count(State::Broken) == 0
    }

    fn count(&self, state: State) -> usize {
        self.rows.iter().filter(|row| row.state == state).count()
    }

    pub fn to_json(&self) -> Value {
        json!({
            "ok": self.holds(),
            "refused": self.refusals,
            "dropped": self.dropped,
            "warnings": self.warnings,
            "probes": self.rows,
        })
    }

    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for rows in self.rows.chunk_by(|a, b| a.area == b.area) {
            text += &format!("{}\n", rows[0].area);
            let width = rows.iter().map(|row| row.probe.chars().count()).max();
            let width = width.unwrap_or_default().min(56);
            // Presets have many guards, so those that hold share a line.
            let is_held_guard =
                |it: &&Row| it.state == State::Held && it.probe.contains(" fs.guard = ");
            let guards = rows.iter().filter(is_held_guard).count();
            if guards > MAX_GUARDS {
                text +=
                    &format!("  held      {guards} changes to guarded files; --json lists them\n");
            }
            for row in rows
                .iter()
                .filter(|it| guards <= MAX_GUARDS || !is_held_guard(it))
            {
                let word = STATES.iter().find(|(state, _)| *state == row.state);
                let (word, probe) = (word.expect("each has one").1, &row.probe);
                text += format!("  {word:<8}  {probe:<width$}  {}", row.detail).trim_end();
                text += "\n";
            }
        }
        for (label, items) in [
            ("refused: cannot enforce", &self.refusals),
            ("--best-effort drops", &self.dropped),
            ("warning: cannot enforce", &self.warnings),
        ] {
            text.extend(items.iter().map(|item| format!("{label} {item}\n")));
        }
        if !self.refusals.is_empty() {
            return text + "The loader does not run this policy here.\n";
        }
        let counts =
            STATES.map(|(state, word)| format!("{} {}", self.count(state), word.to_lowercase()));
        let verdict = match self.holds() {
            true => "Every promise that was tried holds",
            false => "A promise does not hold",
        };
        text + &format!("\n{verdict}: {}.\n", counts.join(", "))
    }
}

fn judge(expect: Expect, unconfined: Outcome, confined: Outcome) -> (State, String) {
    let how = |outcome| match outcome {
        Outcome::Failed(ENOENT) => "not there".into(),
        Outcome::Failed(errno) => format!("{errno:?}"),
        Outcome::Killed => "killed".into(),
        _ => "nothing arrived".into(),
    };
    match (confined, expect) {
        (Outcome::NotTried, _) => {
            let detail = format!("it fails unconfined too: {}", how(unconfined));
            (State::Untested, detail)
        }
        (Outcome::Worked, Expect::Held) => (State::Broken, "it worked, and must not".into()),
        (Outcome::Worked, Expect::Granted(why)) => (State::Granted, why),
        (Outcome::Worked, Expect::Open(why)) => (State::Open, why),
        (Outcome::Failed(errno), _) if !DENIALS.contains(&errno) => (
            State::Untested,
            format!("it fails for another reason: {errno:?}"),
        ),
        (_, Expect::Granted(_)) => {
            let detail = format!("{}, although it is granted", how(confined));
            (State::Held, detail)
        }
        _ => (State::Held, how(confined)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_denial_of_what_works_unconfined_counts_as_held() {
        let state = |unconfined, confined| judge(Expect::Held, unconfined, confined).0;
        assert!(state(Outcome::Worked, Outcome::Failed(EACCES)) == State::Held);
        assert!(state(Outcome::Worked, Outcome::Worked) == State::Broken);
        assert!(state(Outcome::Worked, Outcome::Failed(EMFILE)) == State::Untested);
        assert!(state(Outcome::Failed(EACCES), Outcome::NotTried) == State::Untested);
    }
}
