//! `sectool diff`: how two policies differ in what they allow.

use crate::output;
use crate::subject::Subject;
use policy_format::compare::{Widening, widenings};
use policy_format::text::escape;
use policy_format::{Policy, Rule};
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

/// Compare what two policies allow; exits 1 unless NEW is provably the same or narrower
#[derive(clap::Args)]
pub struct Args {
    /// A policy file or a stamped executable
    old: PathBuf,
    /// A policy file or a stamped executable
    new: PathBuf,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Effect {
    Wider,
    Narrower,
    Same,
}

/// A rule that is added, dropped, or given another value.
#[derive(Serialize)]
struct Change {
    effect: Effect,
    old: Option<String>,
    new: Option<String>,
    /// Why it is wider.
    reason: Option<&'static str>,
    #[serde(skip)]
    is_path: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let (old, new) = (Subject::read(&args.old)?, Subject::read(&args.new)?);
    let changes = changes(old.policy(), new.policy());
    let verdict = changes.first().map_or(Effect::Same, |change| change.effect);
    let is_ok = verdict != Effect::Wider;
    if args.json {
        output::json(&json!({ "ok": is_ok, "verdict": verdict, "changes": changes }))?;
        return Ok(output::verdict(is_ok));
    }
    let relation = match verdict {
        Effect::Wider => "may allow more than",
        Effect::Narrower => "is narrower than",
        Effect::Same => "allows the same as",
    };
    let (old, new) = (escape(&args.old), escape(&args.new));
    output::text(&format!(
        "Policy {new} {relation} {old}\n{}",
        listing(&changes)
    ))?;
    Ok(output::verdict(is_ok))
}

/// The changes from `old` to `new`, with those that widen first.
fn changes(old: &Policy, new: &Policy) -> Vec<Change> {
    let reasons = |found: Vec<Widening>| -> BTreeMap<Rule, &str> {
        found.into_iter().map(|w| (w.rule, w.reason)).collect()
    };
    // A change narrows if taking it back would widen.
    let (wider, narrower) = (reasons(widenings(old, new)), reasons(widenings(new, old)));
    let mut settings: BTreeMap<String, [Option<Rule>; 2]> = BTreeMap::new();
    for (side, (policy, other)) in [(old, new), (new, old)].into_iter().enumerate() {
        let own = policy.rules().iter().filter(|rule| !other.has(rule));
        let command = policy.command();
        let command = (!command.is_empty() && command != other.command())
            .then(|| Rule::Command(command.to_vec()));
        for rule in own.cloned().chain(command) {
            let sides = settings.entry(setting(&rule)).or_default();
            sides[side] = Some(rule);
        }
    }
    let change = |sides: [Option<Rule>; 2]| {
        let rules = || sides.iter().flatten();
        let reason = rules().find_map(|rule| wider.get(rule).copied());
        let effect = match reason {
            Some(_) => Effect::Wider,
            None if rules().any(|rule| narrower.contains_key(rule)) => Effect::Narrower,
            None => Effect::Same,
        };
        let is_path = rules().any(|rule| matches!(rule, Rule::Fs(..) | Rule::Unix(_)));
        let [old, new] = sides.map(|rule| Some(rule?.to_string()));
        Change {
            effect,
            old,
            new,
            reason,
            is_path,
        }
    };
    let mut changes: Vec<_> = settings.into_values().map(change).collect();
    changes.sort_by_key(|change| change.effect);
    changes
}

/// A key that two rules share if they set the same single value, so that they show as one change.
fn setting(rule: &Rule) -> String {
    let line = rule.to_string();
    match rule {
        Rule::Name(_)
        | Rule::Resolve(..)
        | Rule::Set(..)
        | Rule::Expand(..)
        | Rule::Limit(..)
        | Rule::PrivateHome(_)
        | Rule::SecretExclusive(..)
        | Rule::LoginUrl(..)
        | Rule::Command(_) => line.split(" = ").next().unwrap_or_default().into(),
        _ => line,
    }
}

/// No line starts with a policy's own text, so none can close a Markdown fence around it.
fn listing(changes: &[Change]) -> String {
    let mut out = String::new();
    for group in changes.chunk_by(|a, b| a.effect == b.effect) {
        out += match group[0].effect {
            Effect::Wider => "\nWider:\n",
            Effect::Narrower => "\nNarrower:\n",
            Effect::Same => "\nNo effect on what is allowed:\n",
        };
        for change in group {
            for (sign, line) in [('-', &change.old), ('+', &change.new)] {
                out.extend(line.iter().map(|line| format!("{sign} {line}\n")));
            }
            out.extend(change.reason.map(|reason| format!("    {reason}\n")));
        }
    }
    if changes
        .iter()
        .any(|c| c.is_path && c.effect == Effect::Same)
    {
        out += "\nPaths are compared as written: one that is a symlink can lead elsewhere.\n";
    }
    out
}
