//! What `--explain` prints at exit.

use super::Denial;
use policy_format::Rule;
use std::collections::{BTreeMap, BTreeSet};

pub const MAX_SHOWN: usize = 10;
/// The most items in the lines that are suggested.
const MAX_SUGGESTED: usize = 40;
/// No seccomp filter can tell these from the allowed ones at a bearable cost.
const NEVER_SEEN: &str = "signals, device ioctls, limits, or a stat inside a denied directory";

/// `denials` has the latest first.
pub fn write(
    denials: &[&Denial],
    blind_spots: &BTreeSet<String>,
    has_failed: bool,
    is_stamp: bool,
) -> String {
    let (mut folded, mut shown): (Vec<&Denial>, Vec<_>) =
        denials.iter().partition(|denial| denial.is_harmless);
    let mut lines = vec![match (shown.len(), folded.len()) {
        (0, 0) => "saw no denial".into(),
        (0, _) if has_failed => {
            shown.append(&mut folded);
            "saw only denials that are usually harmless, but the run failed".into()
        }
        (0, _) => "saw no denial that matters".into(),
        (1, _) => "1 denial".into(),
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

/// TOML with one line for each key. What takes a second thought is a comment.
fn fixes(denials: &[&Denial]) -> Vec<String> {
    let (mut lists, mut others) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
    for denial in denials.iter().take(MAX_SUGGESTED) {
        let mark = match denial.is_credential {
            true => "!! EXPOSES A CREDENTIAL: ",
            false => "",
        };
        others.extend(denial.remove.iter().map(|r| format!("# {mark}remove {r}")));
        let Some(rule) = &denial.add else { continue };
        let line = rule.to_string();
        match line.split_once(" = ") {
            _ if denial.is_credential => others.insert(format!("# {mark}{line}")),
            Some((key, item)) if *rule != Rule::Local && *rule != Rule::Unrestricted => {
                (lists.entry(key.to_owned()).or_default()).insert(item.to_owned())
            }
            _ => others.insert(line),
        };
    }
    let lists = lists.into_iter().map(|(key, items)| {
        let is_below = |item: &str, dir: &str| {
            let dir = dir.strip_suffix('"').unwrap_or(dir);
            item.strip_prefix(dir)
                .is_some_and(|rest| rest.starts_with('/'))
        };
        let is_needed = |item: &&String| !items.iter().any(|dir| is_below(item, dir));
        let items: Vec<_> = items.iter().filter(is_needed).cloned().collect();
        format!("{key} = [{}]", items.join(", "))
    });
    lists.chain(others.into_iter().rev()).collect()
}
