//! The file broker's part of a run's log: programs, changes, commits, held changes and refusals.

use super::parts::{Files, Refusal};
use super::references::{self, Moved};
use super::screen::{for_shell, inline};
use super::{commits, groups};
use crate::project::Project;
use crate::{allow, names, records};
use policy_format::text::escape;
use policy_format::{Fs, Rule};
use sandbox_broker::is_harmless_path;
use sandbox_changes::Tree;
use sandbox_changes::undo::{
    Access, Content, Entry, History, Item, JOURNAL, Left, Tally, in_git_directory,
};
use sandbox_enforce::Machine;
use sandbox_events::record::Run;
use sandbox_plan::Plan;
use sandbox_plan::decide::{Caveat, Decider, Fix, Operation};
use serde_json::{Value, json};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const KINDS: [&str; 3] = ["created", "changed", "removed"];
const LINES_OF_A_KIND: usize = 5;

fn path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// Its place in `KINDS`, and whether it is a directory.
fn kind(item: &Item) -> Option<(usize, bool)> {
    match (item.old, item.left) {
        (None, Left::Absent | Left::Unknown) => None,
        (None, Left::Exactly(new) | Left::Open(new)) => Some((0, new.is_directory())),
        (Some(old), Left::Absent) => Some((2, old.state.is_directory())),
        (Some(old), Left::Open(new))
            if old.content == Content::Untouched && old.state.mode == new.mode =>
        {
            None
        }
        (Some(old), left) => (!item.is_unchanged()).then_some((
            1,
            old.state.is_directory() && !matches!(left, Left::Open(_)),
        )),
    }
}

pub(super) fn read(project: &Project, run: &Run, is_json: bool) -> io::Result<Files> {
    let Some(journal) = records::journal(run)? else {
        return Ok(Files::default());
    };
    let (history, mut files) = (
        History::read(&journal)?,
        Files {
            is_seen: true,
            ..Files::default()
        },
    );
    let mut changes = [const { Vec::new() }; 3];
    history
        .items()
        .filter_map(|it| Some((it.path, kind(&it)?)))
        .for_each(|(path, (kind, is_directory))| changes[kind].push((path, is_directory)));
    let (mut programs, mut held, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    for note in &history.notes {
        match *note {
            Entry::Program(name) => programs.push(path(name)),
            Entry::Held(file) => held.push(path(file)),
            Entry::Refused(access, file, program) => {
                refused.push((access, path(file), path(program)))
            }
            _ => {}
        }
    }
    refused.retain(|it| ![Access::Write, Access::Create].contains(&it.0) || !held.contains(&it.1));
    files.refusals = refusals(project, &refused);
    let held = Vec::from_iter(
        held.iter()
            .map(|it| it.strip_prefix(project.root()).unwrap_or(it)),
    );
    let commits = commits::of(&history, run, &project.context);
    let moved = references::moved(
        &history,
        &Tree(File::open(&run.dir)?),
        &Tree::at(project.root())?,
    );
    let Tally {
        lost, unrecorded, ..
    } = Tally::read(&File::open(run.dir.join(JOURNAL))?).unwrap_or_default();
    if is_json {
        let mut add = |key: &str, value: Value| files.json.insert(key.into(), value);
        for (key, mut entries) in KINDS.into_iter().zip(changes) {
            entries.sort_unstable();
            add(
                key,
                entries
                    .iter()
                    .map(|it| names::json(path(&[it.0, &b"/"[..usize::from(it.1)]].concat())))
                    .collect(),
            );
        }
        add("programs", programs.iter().map(names::json).collect());
        add("held", held.iter().map(names::json).collect());
        add(
            "commits",
            commits
                .iter()
                .map(|(id, subject)| json!({ "id": id, "subject": subject }))
                .collect(),
        );
        add(
            "references",
            moved
                .iter()
                .map(|it| json!({ "name": escape(&it.name), "was": it.old.as_ref().map(escape) }))
                .collect(),
        );
        add(
            "unsaved",
            json!({ "files": lost[0], "build_output": lost[1], "unrecorded": unrecorded }),
        );
        return Ok(files);
    }
    files
        .screen
        .row("programs", inline(programs.iter().map(names::show)));
    for (at, (label, mut entries)) in KINDS.into_iter().zip(changes).enumerate() {
        // The commits and the branches tell what git has done, unless a repository is gone.
        let is_vital = |rest| [&b"HEAD"[..], b"objects", b"refs"].contains(&rest);
        let is_wiped = at == 2
            && entries
                .iter()
                .any(|it| in_git_directory(it.0).is_some_and(|it| is_vital(it.1)));
        entries.retain(|it| is_wiped || in_git_directory(it.0).is_none());
        files
            .screen
            .row(label, groups::lines(entries, LINES_OF_A_KIND));
    }
    let unsaved = lost[0] + lost[1] + unrecorded;
    files.screen.row(
        "unsaved",
        (unsaved > 0)
            .then(|| format!("{unsaved} files; see `sectool undo --dry-run {}`", run.name)),
    );
    files.screen.row("commits", commits::lines(&commits));
    files
        .screen
        .row("git", inline(moved.iter().map(Moved::to_string)));
    files.screen.row(
        "held",
        inline(held.iter().map(names::show)).map(|it| format!("{it}; see `sectool changes list`")),
    );
    Ok(files)
}

/// The advice is for the project's policy as it is now, which is what `sectool allow` would change.
fn refusals(project: &Project, refused: &[(Access, &Path, &Path)]) -> Vec<Refusal> {
    let (context, policy) = (
        &project.context,
        (!refused.is_empty())
            .then(|| project.policy().ok())
            .flatten(),
    );
    let plan = policy.map(|it| Plan::new(it.policy, context, &Machine::probed()));
    let decider = plan.as_ref().map(|it| Decider::new(it, context));
    let refusal = |&(access, file, program): &(Access, &Path, &Path)| {
        let (verb, operation, kind) = match access {
            Access::Read => ("read", Operation::Read, Fs::Read),
            Access::Write | Access::Create => ("write", Operation::Write, Fs::Write),
            Access::Execute => ("execute", Operation::Execute, Fs::Execute),
        };
        // The record has real paths, and a run may have put a symlink there since.
        let answer = decider.as_ref().map(|it| {
            match it.path(operation, file)?.path.as_deref() == Some(file) {
                true => allow::for_path(it, operation, Some(kind), file),
                false => Err("the path now leads elsewhere".into()),
            }
        });
        let (rule, reason): (Option<Rule>, _) = match answer {
            Some(Ok(Some(Rule::Fs(Fs::Exempt, _)))) if access != Access::Read => {
                (None, "the policy withholds this file; if git tracks it, check it out yourself".into())
            }
            Some(Ok(Some(rule))) => (Some(rule), "the policy does not allow it".into()),
            Some(Ok(None)) => match decider.as_ref().and_then(|it| it.path(operation, file).ok()?.caveat) {
                Some(caveat @ Caveat::Draft(_)) => (None, caveat.to_string()),
                _ => (None, "the policy allows it now; a sandbox inside the run, or the file's mode, may forbid it".into()),
            },
            Some(Err(why)) => (None, why.to_string()),
            None => (None, "the project's policy cannot be read".into()),
        };
        let exposed = decider
            .as_ref()
            .zip(rule.clone())
            .and_then(|(it, rule)| it.exposed_credential(&Fix::Add(rule), context));
        Refusal {
            program: Some(names::show(program)),
            operation: verb,
            target: names::show(file.strip_prefix(project.root()).unwrap_or(file)),
            reason,
            count: 1,
            allow: rule.as_ref().map(|rule| {
                let word = for_shell(file.as_os_str().as_bytes());
                match (access, rule) {
                    // What does not exist would be granted as a directory.
                    (Access::Create, Rule::Fs(Fs::Create, _)) => {
                        format!("touch {word} && sectool allow write {word}")
                    }
                    _ => format!("sectool allow {verb} {word}"),
                }
            }),
            is_credential: exposed.is_some() || matches!(rule, Some(Rule::Fs(Fs::Exempt, _))),
            add: rule.map(|it| it.to_string()),
            is_harmless: is_harmless_path(operation, file),
        }
    };
    refused.iter().map(refusal).collect()
}
