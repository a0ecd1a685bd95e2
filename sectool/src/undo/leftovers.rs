//! What a run has left besides the project's files: git's references, and held changes.

use super::compare::Comparer;
use super::plan::{Plan, Verdict, path};
use crate::log::references::{self, Moved};
use crate::log::screen::inline;
use crate::names;
use crate::project::Project;
use sandbox_changes::undo::{Entry, History, State};
use sandbox_judge::held::Change;
use std::io;
use std::path::Path;

const MAX_SHOWN: usize = 10;

/// Each reference that stays as the run has left it, and the command that puts it back.
pub fn references(comparer: &Comparer, history: &History, plan: &Plan) -> Vec<String> {
    let file = |moved: &Moved| Path::new(".git").join(&moved.name);
    let is_as_left = |file: &Path| {
        let (item, found) = (
            history.item(file.as_os_str().as_encoded_bytes())?,
            comparer.look(file).ok()??,
        );
        Some(comparer.is_as_left(
            Some(State::of(&found)),
            (found.st_ctime, found.st_ctime_nsec),
            item.left,
        ))
    };
    let mut moved = references::moved(history, &comparer.saves, &comparer.project);
    moved.retain(|it| {
        plan.rows
            .get(&file(it))
            .is_none_or(|it| it.verdict != Verdict::Change)
    });
    let more = (moved.len() > MAX_SHOWN).then(|| {
        format!(
            "and {} more, in `sectool log --json`",
            moved.len() - MAX_SHOWN
        )
    });
    let lines = moved.iter().take(MAX_SHOWN).flat_map(|it| {
        match it.remedy(is_as_left(&file(it)) == Some(true)) {
            Some(command) => vec![format!("{it}; to go back:"), format!("  {command}")],
            None => vec![format!("{it}, and has moved again since the run")],
        }
    });
    lines.chain(more).collect()
}

/// Names the run's changes that are still held. A removal has no content to lose, and is dropped if `drops`.
pub fn held(project: &Project, history: &History, drops: bool) -> io::Result<Option<String>> {
    let Some(store) = sandbox_plan::stores(&project.context).next() else {
        return Ok(None);
    };
    let (stored, mut left) = (
        sandbox_judge::State::in_store(&store).project(project.root()),
        Vec::new(),
    );
    for note in &history.notes {
        let Entry::Held(file) = note else { continue };
        match stored.held_at(path(file))? {
            Some(held)
                if matches!(held.change, Change::File { new: None, .. }) && !held.is_checkout() =>
            {
                if drops {
                    stored
                        .lock()
                        .and_then(|_lock| stored.drop_held(&held.path))?
                }
            }
            held => left.extend(held.map(|it| it.path)),
        }
    }
    let names = left
        .iter()
        .map(|it| names::show(it.strip_prefix(project.root()).unwrap_or(it)));
    Ok(inline(names).map(|it| format!("{it}; these still wait, until `sectool changes discard`")))
}
