//! The reports of `list` and `apply`, as text and as JSON.

use std::collections::BTreeMap;
use std::io;
use std::time::SystemTime;

use policy_format::text::escape;
use sandbox_changes::{Conflict, Counts, Run, Skip, State, Type};
use sandbox_judge::Project;
use serde_json::{Value, json};

use super::classify::Group;
use super::commits;
use super::pending::{Item, Pending};
use super::runs::{self, Runs};
use crate::names;
use crate::output;

fn verb(item: &Item) -> &'static str {
    match (item.old, item.new) {
        (None, _) => "added",
        (_, None) => "deleted",
        _ => "modified",
    }
}

fn conflict(conflict: Conflict) -> &'static str {
    match conflict {
        Conflict::Changed => "changed on the host",
        Conflict::Created => "created on the host",
        Conflict::Deleted => "deleted on the host",
        Conflict::Damaged => "damaged since the run ended",
    }
}

fn skip(skip: &Skip) -> String {
    match skip {
        Skip::Restricted(rule) => format!("restricted by {rule}"),
        Skip::Special => "a FIFO or a socket".into(),
        Skip::TooDeep => "its path is too long".into(),
        Skip::Reserved => "sectool needs that name".into(),
        Skip::HoldsSkipped => "the directory holds something that is skipped".into(),
    }
}

fn state(run: &Run) -> io::Result<&'static str> {
    Ok(match runs::state(run)? {
        State::Running => "running",
        State::Finished => "finished",
        State::Killed => "killed",
        State::Interrupted => "interrupted",
    })
}

/// What a reader must not miss about a change.
pub fn notes(item: &Item) -> Vec<String> {
    let notes = [
        (item.conflict).map(|it| format!("CONFLICT: {}", conflict(it))),
        (item.runner).map(|runner| format!("RUNS OUTSIDE the sandbox later, by {runner}")),
        (item.alters_history).then(|| commits::ALTERS_HISTORY.into()),
        (item.skip.as_ref()).map(|it| format!("skipped: {}", skip(it))),
    ];
    notes.into_iter().flatten().collect()
}

/// A line for each `.git` and each ignored path.
pub fn summaries<'p>(items: impl Iterator<Item = &'p Item>) -> Vec<String> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for item in items {
        if let Some(group) = &item.group {
            groups.entry(group).or_default().push(&item.change);
        }
    }
    let summaries = groups.into_iter().map(|(group, changes)| {
        let (path, why) = match group {
            Group::Git(path) => (path, "git's own"),
            Group::Ignored(path) => (path, "ignored by git"),
        };
        format!("{} ({why}): {}", names::show(&**path), Counts::of(changes))
    });
    summaries.collect()
}

fn line(item: &Item) -> String {
    let is_directory = item.new.or(item.old).is_some_and(|it| it.is_directory());
    let slash = if is_directory { "/" } else { "" };
    let notes: String = notes(item)
        .iter()
        .map(|note| format!("  [{note}]"))
        .collect();
    format!(
        "  {:8} {}{slash}{notes}\n",
        verb(item),
        names::show(&item.name)
    )
}

pub fn item_json(item: &Item) -> Value {
    let node = item.new.or(item.old);
    json!({
        "path": names::json(&item.name),
        "path_bytes": names::json_bytes(&item.name),
        "change": verb(item),
        "type": match node.map(|node| node.kind) {
            Some(Type::File) => "file",
            Some(Type::Directory) => "directory",
            Some(Type::Symlink) => "symlink",
            _ => "special",
        },
        "conflict": item.conflict.map(conflict),
        "skipped": item.skip.as_ref().map(skip),
        "runs_outside": item.runner,
        "alters_history": item.alters_history,
        "summarised_as": item.group.as_ref().map(|(Group::Git(path) | Group::Ignored(path))| names::json(&**path)),
    })
}

fn items_json<'p>(items: impl IntoIterator<Item = &'p Item>) -> Value {
    items.into_iter().map(item_json).collect()
}

pub fn run_json(run: &Run) -> io::Result<Value> {
    Ok(json!({
        "name": run.slot.name,
        "project": names::json(run.project.root()),
        "state": state(run)?,
        "started": run.project.record.started.0,
        "command": Vec::from_iter(run.project.record.command.iter().map(names::json)),
    }))
}

fn run_line(run: &Run) -> io::Result<String> {
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    let age = match now.saturating_sub(run.project.record.started.0.cast_unsigned()) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    };
    let command = Vec::from_iter(run.project.record.command.iter().map(escape)).join(" ");
    let (name, project) = (&run.slot.name, names::show(run.project.root()));
    let state = state(run)?;
    Ok(format!(
        "{name}  {state}, started {age} ago in {project}: {command:.60}\n"
    ))
}

pub fn project_json(project: &Project) -> Value {
    json!({ "name": project.name(), "project": names::json(&project.root), "state": "held" })
}

pub fn project_line(project: &Project) -> String {
    format!(
        "{}  changes to guarded files, held in {}\n",
        project.name(),
        names::show(&project.root)
    )
}

pub fn runs(runs: &Runs, is_json: bool) -> io::Result<bool> {
    let (all, held) = (runs.all()?, runs.held()?);
    if is_json {
        let all = all.iter().map(run_json).collect::<io::Result<Value>>()?;
        let held = Value::from_iter(held.iter().map(project_json));
        return output::json(&json!({ "runs": all, "held": held })).map(|()| true);
    }
    let mut text = all.iter().map(run_line).collect::<io::Result<String>>()?;
    text.extend(held.iter().map(project_line));
    output::text(&text).map(|()| true)
}

/// `here` has the runs on this directory's project, and `held` its held changes.
pub fn changes(
    pending: Option<&Pending>,
    here: &[Run],
    held: &[Project],
    is_json: bool,
) -> io::Result<bool> {
    if is_json {
        let report = json!({
            "run": pending.map(|it| run_json(&it.run)).transpose()?,
            "changes": items_json(pending.iter().flat_map(|it| &it.chosen)),
            "history": pending.map_or(json!([]), |it| commits::json(it, &it.histories())),
            "runs": here.iter().map(run_json).collect::<io::Result<Value>>()?,
            "held": Value::from_iter(held.iter().map(project_json)),
        });
        return output::json(&report).map(|()| true);
    }
    let Some(pending @ Pending { run, chosen, .. }) = pending else {
        return output::text("no run has changes for this directory\n").map(|()| true);
    };
    let mut text = run_line(run)?;
    let is_shown = |item: &&Item| item.group.is_none() || !notes(item).is_empty();
    text.extend(chosen.iter().filter(is_shown).map(line));
    let histories = pending.histories();
    let is_counted =
        |item: &&Item| is_shown(item) || !commits::account_for(pending, &histories, item);
    let counted: Vec<_> = chosen.iter().filter(is_counted).collect();
    let summaries = summaries(counted.iter().copied().filter(|item| !is_shown(item)));
    let lines = summaries
        .into_iter()
        .chain(commits::lines(pending, &histories));
    text.extend(lines.map(|line| format!("  {line}\n")));
    text += &format!("{}\n", Counts::of(counted.iter().map(|item| &item.change)));
    for other in here.iter().filter(|it| it.slot.name != run.slot.name) {
        text += &format!("also here: {}", run_line(other)?);
    }
    text.extend(
        held.iter()
            .map(|it| format!("also here: {}", project_line(it))),
    );
    output::text(&text).map(|()| true)
}

pub fn conflicts(pending: &Pending, is_json: bool) -> io::Result<bool> {
    let name = &pending.run.slot.name;
    let conflicts = pending.chosen.iter().filter(|item| item.conflict.is_some());
    if is_json {
        let changes = items_json(conflicts);
        let report = json!({ "name": name, "applied": false, "changes": changes, "kept": true });
        return output::json(&report).map(|()| false);
    }
    eprintln!(
        "sectool: nothing was applied, because these paths have also changed since {name} began\n{}\
         to keep your version:   sectool changes apply {name} --except PATH",
        conflicts.clone().map(line).collect::<String>()
    );
    if conflicts.clone().any(Item::fits_a_patch) {
        eprintln!("to take the run's:      sectool changes diff {name} PATH | git apply");
    }
    if conflicts
        .into_iter()
        .any(|item| !item.fits_a_patch() && item.path.ends_with("index"))
    {
        eprintln!(
            "for git's index:        keep your version; `git reset` then unstages all, and changes no file"
        );
    }
    Ok(false)
}

/// `left` counts what the run still holds, if it is kept.
pub fn applied(pending: &Pending, left: Option<Counts>, is_json: bool) -> io::Result<bool> {
    let (name, items) = (&pending.run.slot.name, &pending.chosen);
    if is_json {
        let (changes, kept) = (items_json(items), left.is_some());
        let report = json!({ "name": name, "applied": true, "changes": changes, "kept": kept });
        return output::json(&report).map(|()| true);
    }
    let taken = items.iter().filter(|item| item.skip.is_none());
    let mut text = format!(
        "applied {name}: {}\n",
        Counts::of(taken.map(|it| &it.change))
    );
    text.extend(
        items
            .iter()
            .filter(|item| !notes(item).is_empty())
            .map(line),
    );
    if let Some(left) = left {
        text += &format!("not applied: {left}; `sectool changes discard {name}` drops those\n");
    }
    output::text(&text).map(|()| true)
}
