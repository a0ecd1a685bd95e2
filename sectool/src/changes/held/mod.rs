//! `sectool changes` for what guards have held. Each project has one such set, which all its runs add to.

mod apply;
mod item;
mod report;

use std::io;
use std::path::{Path, PathBuf};

use sandbox_judge::{Programs, Project, show_to_git};
use sandbox_plan::Context;

use super::choice::Choice;
use super::pending::absolute;
use super::runs::Runs;
use crate::names;
use item::Item;

/// The git that a run in `project` cannot have written.
fn programs(project: &Project) -> io::Result<Programs> {
    let is_writable = |path: &Path| path.starts_with(&project.root);
    Ok(Programs::find(&Context::here()?, is_writable))
}

/// The chosen changes, and how many others there are.
fn choose(project: &Project, choice: &Choice, cwd: &Path) -> io::Result<(Vec<Item>, usize)> {
    let (mut all, programs) = (project.held()?, programs(project)?);
    let resolve = |given: &PathBuf| {
        let unquoted = names::unquote(given.as_os_str()).map(PathBuf::from);
        let spellings = [given.clone()].into_iter().chain(unquoted);
        let mut paths = spellings.map(|it| absolute(&it, cwd, &project.root));
        let found = paths.find(|path| all.iter().any(|it| it.path.starts_with(path)));
        found
            .ok_or_else(|| io::Error::other(format!("no change is held at {}", names::show(given))))
    };
    let only = choice.paths.iter().chain(&choice.after_dashes);
    let only = only.map(resolve).collect::<io::Result<Vec<_>>>()?;
    let except = choice
        .except
        .iter()
        .map(resolve)
        .collect::<io::Result<Vec<_>>>()?;
    let count = all.len();
    all.retain(|it| {
        let covers = |paths: &[PathBuf]| paths.iter().any(|path| it.path.starts_with(path));
        (only.is_empty() || covers(&only)) && !covers(&except)
    });
    let others = count - all.len();
    let items = all.into_iter().map(|it| Item::new(it, project, &programs));
    Ok((items.collect(), others))
}

pub fn list(project: &Project, choice: &Choice, runs: &Runs) -> io::Result<bool> {
    let (items, _) = choose(project, choice, &runs.cwd)?;
    report::list(
        project,
        &items,
        &runs.of_this_project()?,
        choice.target.json,
    )
    .map(|()| true)
}

pub fn diff(project: &Project, choice: &Choice, cwd: &Path) -> io::Result<bool> {
    let (items, _) = choose(project, choice, cwd)?;
    // A reader that is slow must not keep a run's judge waiting, so the lock ends here.
    let noted = project
        .lock()
        .and_then(|_lock| project.note_shown(items.iter().map(|it| &it.held)));
    if let Err(error) = noted {
        eprintln!("sectool: warning: cannot record which changes you have read: {error}");
    }
    match report::diff(project, &items, choice.target.json) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        _ => Ok(true),
    }
}

pub fn apply(project: &Project, choice: &Choice, cwd: &Path) -> io::Result<bool> {
    let (_lock, programs) = (project.lock()?, programs(project)?);
    let (mut items, others) = choose(project, choice, cwd)?;
    for item in &mut items {
        if project.is_unseen(&item.held)? {
            item.conflict
                .get_or_insert("held since you last read the diff".into());
        }
    }
    if items.iter().any(|it| it.conflict.is_some()) {
        return report::conflicts(project, &items, choice.target.json).map(|()| false);
    }
    // Settings can turn hooks on, so those are whole first.
    let (settings, files): (Vec<_>, Vec<_>) = items.iter().partition(|it| it.edits().is_some());
    for item in files.into_iter().chain(settings) {
        apply::make(item, &programs)
            .and_then(|()| project.drop_held(&item.held.path))
            .map_err(|error| {
                let (path, name) = (names::show(&item.name), project.name());
                io::Error::other(format!(
                    "cannot apply {path}: {error}\n  nothing is lost; to go on, apply {name} again"
                ))
            })?;
    }
    if others == 0 {
        project.drop_all_held()?;
    }
    report::applied(project, &items, others, choice.target.json).map(|()| true)
}

pub fn discard(project: &Project, is_json: bool) -> io::Result<bool> {
    let (_lock, programs) = (project.lock()?, programs(project)?);
    // Changes whose records are damaged are discarded all the same.
    let mut checkouts = project.readable_held()?;
    checkouts.retain(|it| it.is_checkout());
    for held in &checkouts {
        show_to_git(&programs, &held.path).map_err(|error| {
            io::Error::other(format!(
                "cannot tell git that {} is as it was: {error}",
                names::show(&held.path)
            ))
        })?;
    }
    project.drop_all_held()?;
    report::discarded(project, &checkouts, is_json).map(|()| true)
}
