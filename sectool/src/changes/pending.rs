//! The changes of a run that the user has asked about, with all that is known of each.

use std::collections::HashSet;
use std::io;
use std::ops::Deref;
use std::path::{Component, Path, PathBuf};

use policy_format::text::escape;
use sandbox_load::internal::review::{Change, Run, Scan, Tree};

use super::git::{self, Repository};
use super::{Choice, later, runs};

pub struct Pending {
    pub run: Run,
    pub layer: Tree,
    pub project: Tree,
    pub scan: Scan,
    pub chosen: Vec<Item>,
    pub repository: Repository,
}

pub struct Item {
    pub change: Change,
    /// Who will run it, outside any sandbox.
    pub runner: Option<&'static str>,
    /// The `.git` or ignored directory that stands for it in a summary, or the ignored file itself.
    pub group: Option<PathBuf>,
}

impl Deref for Item {
    type Target = Change;

    fn deref(&self) -> &Change {
        &self.change
    }
}

impl Pending {
    pub fn new(run: Run, choice: &Choice, cwd: &Path) -> io::Result<Pending> {
        let (layer, project) = (run.layer()?, runs::project(&run)?);
        let scan = scan(&run, &layer, &project).map_err(runs::naming(&run.slot.name))?;
        let resolve = |path: &PathBuf| in_project(path, cwd, run.project(), &scan.changes);
        let only = choice.paths.iter().chain(&choice.after_dashes);
        let only = only.map(resolve).collect::<io::Result<Vec<_>>>()?;
        let except = choice.except.iter().map(resolve);
        let except = except.collect::<io::Result<Vec<_>>>()?;

        let mut repository = Repository::read(&project);
        let paths: HashSet<_> = scan.changes.iter().map(|change| &*change.path).collect();
        let mut chosen = Vec::new();
        for change in scan.changes.iter().filter(|c| is_chosen(c, &only, &except)) {
            let is_directory = change.new.or(change.old).is_some_and(|n| n.is_directory());
            let group = repository.group(&project, &change.path, is_directory);
            // Nobody opens an editor in each package under node_modules.
            let runner = later::runner(change, &paths).filter(|(_, place)| {
                let is_ignored = |group: &PathBuf| !git::is_internal(group);
                !(group.as_ref().filter(|it| is_ignored(it)))
                    .is_some_and(|it| place.starts_with(it))
            });
            chosen.push(Item {
                change: change.clone(),
                runner: runner.map(|(runner, _)| runner),
                group,
            });
        }
        Ok(Pending {
            run,
            layer,
            project,
            scan,
            chosen,
            repository,
        })
    }

    pub fn rescan(&self) -> io::Result<Scan> {
        scan(&self.run, &self.layer, &self.project)
    }
}

fn scan(run: &Run, layer: &Tree, project: &Tree) -> io::Result<Scan> {
    let mut scan = run.scan(project)?;
    // Every `git status` rewrites the index, in the run and in the user's editor alike.
    scan.changes.retain(|change| {
        let is_index = change.path.ends_with(".git/index") && change.conflict.is_some();
        !(is_index && git::stage_the_same(layer, project, &change.path))
    });
    Ok(scan)
}

fn is_chosen(change: &Change, only: &[PathBuf], except: &[PathBuf]) -> bool {
    let path = &change.path;
    let is_made = change.new.is_some_and(|new| new.is_directory())
        && !change.old.is_some_and(|old| old.is_directory());
    let is_wanted = |it: &PathBuf| path.starts_with(it) || (is_made && it.starts_with(path));
    let is_left =
        |it: &PathBuf| path.starts_with(it) || (change.removes_directory() && it.starts_with(path));
    (only.is_empty() || only.iter().any(is_wanted)) && !except.iter().any(is_left)
}

/// From outside the project, a relative path starts at its top. It need not exist on the host, so
/// it is taken as it is written.
fn in_project(given: &Path, cwd: &Path, project: &Path, all: &[Change]) -> io::Result<PathBuf> {
    let start = if cwd.starts_with(project) {
        cwd
    } else {
        project
    };
    let mut absolute = PathBuf::new();
    for component in start.join(given).components() {
        match component {
            Component::ParentDir => drop(absolute.pop()),
            _ => absolute.push(component),
        }
    }
    let path = absolute.strip_prefix(project).ok();
    let path = path.filter(|path| all.iter().any(|change| change.path.starts_with(path)));
    let problem = || io::Error::other(format!("the run has no change at {}", escape(given)));
    path.map(PathBuf::from).ok_or_else(problem)
}
