//! What `--explain` prints at exit.

use crate::denial::Denial;
use policy_format::{Fs, Rule};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

pub const MAX_SHOWN: usize = 10;
/// The most items in the lines that are suggested.
const MAX_SUGGESTED: usize = 40;
/// Denials that seccomp cannot report, or only by slowing every allowed use too.
const NEVER_SEEN: &str = "signals, device ioctls, limits, a 32-bit system call of a 64-bit program, \
    or a stat inside a denied directory or the host's /tmp";

/// `denials` are in the order of their first occurrence.
pub fn write(
    denials: &[Denial],
    blind_spots: &BTreeSet<String>,
    status: ExitStatus,
    is_stamp: bool,
) -> String {
    // A program usually gives up soon after the denial that it cannot do without. What it retries
    // all the time, such as a check for updates, first occurred early.
    let (mut folded, mut shown): (Vec<&Denial>, Vec<_>) =
        denials.iter().rev().partition(|denial| denial.is_harmless);
    // A program that ended well did without what it was denied. A command that it ran may not have.
    let was_survived =
        |denial: &&Denial| status.success() && denial.program.as_ref().is_some_and(|it| it.is_main);
    shown.sort_by_key(was_survived);
    // A shell reports a command's death by a signal as 128 plus its number.
    let was_killed =
        status.signal() == Some(libc::SIGSYS) || status.code() == Some(128 + libc::SIGSYS);
    let mut lines = vec![match (shown.len(), folded.len()) {
        (0, _) if was_killed => "the run ended with SIGSYS, by which the sandbox kills a process \
            for a 32-bit system call, or for a denied one under syscalls.on_violation"
            .into(),
        (0, 0) => "saw no denial".into(),
        (0, _) if !status.success() => {
            shown.append(&mut folded);
            "saw only denials that are usually harmless, but the run failed".into()
        }
        (0, _) => "saw no denial that matters".into(),
        (1, _) => "1 denial".into(),
        (count, _) if shown.iter().all(was_survived) => {
            format!("{count} denials, the latest first; the program succeeded all the same")
        }
        (count, _) => format!("{count} denials, the likely cause first"),
    }];
    for denial in shown.iter().take(MAX_SHOWN) {
        lines.extend([denial.to_string(), format!("  {}", denial.reason)]);
    }
    if shown.len() > MAX_SHOWN {
        lines.push(format!("and {} more", shown.len() - MAX_SHOWN));
    }
    match folded.len() {
        0 => {}
        1 => lines.push("1 harmless probe is left out; --log has it".into()),
        n => lines.push(format!("{n} harmless probes are left out; --log has them")),
    }
    let fixes = fixes(&shown);
    if !fixes.is_empty() {
        lines.push("to allow them, change the policy:".into());
        lines.extend(fixes.iter().map(|line| format!("  {line}")));
        let again = "this run's policy is a stamp, so then run `sectool embed` or `wrap` again";
        lines.extend(is_stamp.then(|| again.into()));
    }
    lines.extend(blind_spots.iter().map(|what| format!("cannot see {what}")));
    if shown.is_empty() {
        lines.push(format!("it never sees {NEVER_SEEN}"));
    }
    lines.join("\n  ")
}

/// TOML with one line for each key. A removal, or a line that exposes a credential, is a comment.
fn fixes(denials: &[&Denial]) -> Vec<String> {
    let (mut rules, mut comments) = (BTreeSet::new(), BTreeSet::new());
    for denial in denials.iter().take(MAX_SUGGESTED) {
        let added = denial.add.iter().chain(&denial.also);
        let mark = match denial.is_credential {
            true => "!! EXPOSES A CREDENTIAL: ",
            false => "",
        };
        comments.extend(denial.remove.iter().map(|r| format!("# {mark}remove {r}")));
        match denial.is_credential {
            true => comments.extend(added.map(|rule| format!("# {mark}{rule}"))),
            false => rules.extend(added),
        }
    }
    let is_needed = |rule: &&&Rule| !rules.iter().any(|other| is_covered(rule, other));
    let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
    for line in rules.iter().filter(is_needed).map(|rule| rule.line()) {
        let values = keys.entry((!line.in_list, line.table, line.key));
        values.or_default().insert(line.value);
    }
    let lines = keys.into_iter().map(|((is_single, table, key), values)| {
        let values = Vec::from_iter(values).join(", ");
        match is_single {
            true => format!("{table}.{key} = {values}"),
            false => format!("{table}.{key} = [{values}]"),
        }
    });
    lines.chain(comments.into_iter().rev()).collect()
}

/// Whether `other` is a different grant that allows all that `rule` does.
fn is_covered(rule: &Rule, other: &Rule) -> bool {
    let (Rule::Fs(kind, path), Rule::Fs(other_kind, other_path)) = (rule, other) else {
        return false;
    };
    let is_included = match (kind, other_kind) {
        (Fs::Read, wider) => !wider.is_restriction(),
        // A grant to write an absent directory does not create it.
        (Fs::Create, Fs::Write) => path != other_path,
        _ => kind == other_kind,
    };
    rule != other && is_included && path.is_within(other_path)
}
