//! Reporting what a run does to git's history, as text and as JSON.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use policy_format::text::{Escaped, escape};
use serde_json::{Value, json};

use super::git::history::{History, Reference};
use super::pending::{Item, Pending};
use crate::names;

/// How many commits of one reference are named.
const MOST_IN_TEXT: usize = 20;
const MOST_IN_JSON: usize = 1000;
pub const ALTERS_HISTORY: &str = "ALTERS HISTORY: git will show existing commits differently";

/// As from [`Pending::histories`].
type Histories = [(usize, History)];

/// Whether the report of `histories` says all that there is to say about `item`.
pub fn account_for(pending: &Pending, histories: &Histories, item: &Item) -> bool {
    let mut own = histories.iter().filter(|(side, _)| *side == item.side);
    !item.fits_a_patch() && own.any(|(side, it)| it.accounts_for(&pending.sides[*side], item))
}

pub fn lines(pending: &Pending, histories: &Histories) -> Vec<String> {
    let mut lines = Vec::new();
    for (side, History { dir, updates }) in histories {
        let dir = names::show(pending.sides[*side].name(dir));
        let updates = match updates {
            Ok(updates) => updates,
            Err(error) => {
                let error = escape(error.to_string());
                lines.push(format!("the commits in {dir} CANNOT BE SHOWN: {error}"));
                continue;
            }
        };
        lines.push(format!("history in {dir}:"));
        lines.extend((updates.head.iter()).map(|it| format!("  HEAD: now on {}", title(it))));
        for reference in &updates.references {
            lines.push(format!(
                "  {}: {}",
                title(&reference.name),
                outcome(reference)
            ));
            let commits = reference.commits.iter().take(MOST_IN_TEXT);
            lines.extend(commits.map(|it| format!("    {:.12} {}", it.id, Escaped(&it.subject))));
            if let more @ 1.. = reference.commits.len().saturating_sub(MOST_IN_TEXT) {
                lines.push(format!("    and {more} more"));
            }
        }
    }
    lines
}

fn title(reference: &OsStr) -> String {
    let kinds = [("refs/heads/", "branch"), ("refs/tags/", "tag")];
    let short = kinds.iter().find_map(|(prefix, kind)| {
        let name = reference.as_bytes().strip_prefix(prefix.as_bytes())?;
        Some(format!("{kind} {}", names::show(OsStr::from_bytes(name))))
    });
    short.unwrap_or_else(|| names::show(reference))
}

fn outcome(reference: &Reference) -> String {
    let plural = |count| if count == 1 { "commit" } else { "commits" };
    let mut text = match (&reference.old, &reference.new) {
        (Some(old), Some(new)) => format!("{old:.12} to {new:.12}"),
        (None, Some(new)) => format!("created at {new:.12}"),
        (old, None) => format!("deleted, was {:.12}", old.as_deref().unwrap_or_default()),
    };
    if let count @ 1.. = reference.commits.len() {
        text += &format!(", {count} new {}", plural(count));
    }
    if let count @ 1.. = reference.dropped {
        text += &format!("  [DROPS {count} {} that it has now]", plural(count));
    }
    if reference.name.as_bytes().starts_with(b"refs/replace/") {
        text += &format!("  [{ALTERS_HISTORY}]");
    }
    text
}

pub fn json(pending: &Pending, histories: &Histories) -> Value {
    let history = |(side, History { dir, updates }): &(usize, History)| {
        let references = updates.iter().flat_map(|it| &it.references);
        json!({
            "repository": names::json(pending.sides[*side].name(dir)),
            "error": updates.as_ref().err().map(ToString::to_string),
            "head": updates.iter().find_map(|it| it.head.as_ref().map(names::json)),
            "references": Value::from_iter(references.map(reference_json)),
        })
    };
    histories.iter().map(history).collect()
}

fn reference_json(reference: &Reference) -> Value {
    let commits = reference.commits.iter().take(MOST_IN_JSON).map(|commit| {
        json!({
            "id": commit.id,
            "author": String::from_utf8_lossy(&commit.author),
            "subject": String::from_utf8_lossy(&commit.subject),
        })
    });
    json!({
        "name": names::json(&reference.name),
        "old": reference.old,
        "new": reference.new,
        "added": reference.commits.len(),
        "dropped": reference.dropped,
        "commits": Value::from_iter(commits),
    })
}
