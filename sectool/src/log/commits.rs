//! The commits among the objects that a run has written. The record has only their ids, and git the rest.

use crate::git;
use crate::tools::Tools;
use policy_format::text::Escaped;
use sandbox_changes::undo::{Entry, History};
use sandbox_events::record::Run;
use sandbox_plan::Context;
use std::io;

const MAX_SHOWN: usize = 4;

/// Each id with its subject, the newest first. There are none if git cannot tell.
pub fn of(history: &History, run: &Run, context: &Context) -> Vec<(String, String)> {
    let ids = history.notes.iter().filter_map(|it| {
        if let Entry::Object(id) = it {
            Some(*id)
        } else {
            None
        }
    });
    let ids = Vec::from_iter(ids.filter(|id| id.bytes().all(|it| it.is_ascii_hexdigit())));
    let ask = |args: &[&str], ids: &[&str]| match ids {
        [] => io::Result::Ok(Vec::new()),
        _ => git::in_directory(&Tools::new(context), &context.cwd)?
            .args(args)
            .input_bytes((ids.join("\n") + "\n").as_bytes())?
            .answer(),
    };
    let kinds = ask(
        &["cat-file", "--batch-check=%(objectname) %(objecttype)"],
        &ids,
    )
    .unwrap_or_default();
    let kinds = String::from_utf8_lossy(&kinds);
    let commits = Vec::from_iter(
        kinds
            .lines()
            .rev()
            .filter_map(|it| it.strip_suffix(" commit")),
    );
    let listing = ask(
        &[
            "log",
            "--no-walk=unsorted",
            "--stdin",
            "--no-show-signature",
            "-z",
            "--format=%H %ct %s",
        ],
        &commits,
    )
    .unwrap_or_default();
    let commit = |line: &[u8]| {
        let mut words = line.splitn(3, |byte| *byte == b' ');
        let (id, time, subject) = (words.next()?, words.next()?, words.next()?);
        // A fetch writes older ones too.
        let is_own = str::from_utf8(time).ok()?.parse::<u64>().ok()? + 1 >= run.started.as_secs();
        is_own.then(|| (Escaped(id).to_string(), Escaped(subject).to_string()))
    };
    listing
        .split(|byte| *byte == 0)
        .filter_map(commit)
        .collect()
}

pub fn lines(commits: &[(String, String)]) -> impl Iterator<Item = String> {
    let more =
        (commits.len() > MAX_SHOWN).then(|| format!("and {} more", commits.len() - MAX_SHOWN));
    commits
        .iter()
        .take(MAX_SHOWN)
        .map(|(id, subject)| format!("{id:.7} {subject:.80}"))
        .chain(more)
}
