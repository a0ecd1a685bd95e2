//! Held changes as text and as JSON, in the forms that a review has.

use std::io;

use policy_format::text::Escaped;
use ring::digest::SHA1_FOR_LEGACY_USE_ONLY;
use sandbox_changes::Run;
use sandbox_judge::Project;
use sandbox_judge::held::Held;
use sandbox_judge::settings::Edit;
use sandbox_plan::guards::questions::Content;
use serde_json::{Value, json};

use super::super::page::Page;
use super::super::patch::{self, Blob, Role, Sink, Style};
use super::super::report::{self, project_json, project_line};
use super::item::{Item, name};
use crate::names;
use crate::output;

/// What a reader must not miss about a change.
fn notes(item: &Item) -> Vec<String> {
    let is_pointer = [".git", "commondir", "gitdir", "alternates"]
        .iter()
        .any(|it| item.name.ends_with(it));
    let names_a_path = |edit: &Edit| {
        let is_path = |value: &Vec<u8>| value.contains(&b'/') && !value.starts_with(b"refs/");
        edit.key == b"core.hookspath"
            || edit.key.starts_with(b"include")
            || edit.new.iter().any(is_path)
    };
    let leads_on = item
        .content()
        .is_some_and(|it| it.is_symlink() || is_pointer)
        || item.edits().is_some_and(|all| all.iter().any(names_a_path));
    let is_binary = item.content().is_some_and(|it| it.bytes.contains(&0));
    let notes = [
        item.conflict.as_ref().map(|it| format!("CONFLICT: {it}")),
        Some(format!(
            "RUNS OUTSIDE the sandbox later, by {}",
            item.runner()
        )),
        item.held.is_checkout().then(|| "checked out by git".into()),
        leads_on.then(|| "so does what it leads to, which a run may have written".into()),
        is_binary.then(|| "NOT TEXT, so it cannot be read here".into()),
    ];
    notes.into_iter().flatten().collect()
}

fn line(item: &Item) -> String {
    let keys = item
        .edits()
        .into_iter()
        .flatten()
        .map(|it| Escaped(&it.key).to_string());
    let notes = String::from_iter(keys.chain(notes(item)).map(|note| format!("  [{note}]")));
    format!("  {:8} {}{notes}\n", item.verb(), names::show(&item.name))
}

fn counts(items: &[Item]) -> String {
    let count = |verb| {
        format!(
            "{} {verb}",
            items.iter().filter(|it| it.verb() == verb).count()
        )
    };
    ["added", "modified", "deleted"].map(count).join(", ")
}

fn item_json(item: &Item) -> Value {
    let is_symlink = item
        .content()
        .or(item.now.as_ref())
        .is_some_and(Content::is_symlink);
    json!({
        "path": names::json(&item.name),
        "path_bytes": names::json_bytes(&item.name),
        "change": item.verb(),
        "type": if is_symlink { "symlink" } else { "file" },
        "conflict": item.conflict,
        "skipped": null,
        "runs_outside": item.runner(),
        "alters_history": false,
        "summarised_as": null,
    })
}

/// `here` has the reviews of this directory's project.
pub fn list(project: &Project, items: &[Item], here: &[Run], is_json: bool) -> io::Result<()> {
    if is_json {
        return output::json(&json!({
            "run": project_json(project),
            "changes": Value::from_iter(items.iter().map(item_json)),
            "history": [],
            "runs": here.iter().map(report::run_json).collect::<io::Result<Value>>()?,
            "held": [project_json(project)],
        }));
    }
    let lines = String::from_iter(items.iter().map(line));
    output::text(&format!(
        "{}{lines}{}\n",
        project_line(project),
        counts(items)
    ))
}

fn write_patch(item: &Item, is_unicode: bool, out: Sink) -> io::Result<()> {
    for edit in item.edits().into_iter().flatten() {
        for (role, values) in [(Role::Removed, &edit.old), (Role::Added, &edit.new)] {
            let text = |value: &[u8]| format!("{} = {}", Escaped(&edit.key), Escaped(value));
            values
                .iter()
                .try_for_each(|it| out(role, text(it).as_bytes()))?;
        }
    }
    if item.edits().is_some() || item.now.as_ref() == item.content() {
        return Ok(());
    }
    let blob = |it: &Content| Blob {
        mode: it.git_mode(),
        bytes: it.bytes.clone(),
    };
    let (old, new) = (item.now.as_ref().map(blob), item.content().map(blob));
    let style = Style {
        hash: &SHA1_FOR_LEGACY_USE_ONLY,
        is_unicode,
    };
    patch::write(&item.name, old.as_ref(), new.as_ref(), &style, out)
}

pub fn diff(project: &Project, items: &[Item], is_json: bool) -> io::Result<()> {
    if is_json {
        let with_patch = |item: &Item| {
            let (mut object, mut patch) = (item_json(item), String::new());
            write_patch(item, true, &mut |role, line| {
                patch.extend([role.sign(), &String::from_utf8_lossy(line), "\n"]);
                Ok(())
            })?;
            object["patch"] = patch.into();
            Ok(object)
        };
        let changes = items
            .iter()
            .map(with_patch)
            .collect::<io::Result<Value>>()?;
        return output::json(
            &json!({ "run": project_json(project), "history": [], "changes": changes }),
        );
    }
    let mut page = Page::new();
    for item in items {
        page.comment(format_args!(
            "{}: {}",
            names::show(&item.name),
            notes(item).join("; ")
        ))?;
        if !item.fits_a_patch() {
            write_patch(item, false, &mut |role, line| {
                page.commented_line(role, line)
            })?;
        }
    }
    for item in items.iter().filter(|it| it.fits_a_patch()) {
        write_patch(item, false, &mut |role, line| page.line(role, line))?;
    }
    page.finish()
}

pub fn conflicts(project: &Project, items: &[Item], is_json: bool) -> io::Result<()> {
    let (name, conflicts) = (
        project.name(),
        items.iter().filter(|it| it.conflict.is_some()),
    );
    if is_json {
        let changes = Value::from_iter(conflicts.map(item_json));
        return output::json(
            &json!({ "name": name, "applied": false, "changes": changes, "kept": true }),
        );
    }
    eprintln!(
        "sectool: nothing was applied, because of these paths\n{}\
         to read them:           sectool changes diff {name}\n\
         to keep your version:   sectool changes apply {name} --except PATH\n\
         to take what you read:  sectool changes diff {name} PATH | git apply",
        String::from_iter(conflicts.map(line))
    );
    Ok(())
}

/// `others` counts what is still held.
pub fn applied(project: &Project, items: &[Item], others: usize, is_json: bool) -> io::Result<()> {
    let name = project.name();
    if is_json {
        let changes = Value::from_iter(items.iter().map(item_json));
        return output::json(
            &json!({ "name": name, "applied": true, "changes": changes, "kept": others > 0 }),
        );
    }
    let mut text = format!("applied {name}: {}\n", counts(items));
    text.extend(items.iter().map(line));
    if others > 0 {
        text += &format!("still held: {others}; `sectool changes discard {name}` drops those\n");
    }
    output::text(&text)
}

pub fn discarded(project: &Project, checkouts: &[Held], is_json: bool) -> io::Result<()> {
    if is_json {
        return output::json(&json!({ "discarded": project.name() }));
    }
    let mut text = format!("discarded {}\n", project.name());
    if !checkouts.is_empty() {
        text += "git has another version of these, so `git status` now shows yours as a change:\n";
        text.extend(
            checkouts
                .iter()
                .map(|it| format!("  {}\n", names::show(name(&it.path, project)))),
        );
    }
    output::text(&text)
}
