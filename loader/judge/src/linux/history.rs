//! Whether the user has had a version of a guarded file: at a launch, or in trusted history.

use super::held::{Version, version};
use super::objects::{GITLINK, Objects};
use super::repository::{Programs, WorkTree};
use super::store::{self, Project, State};
use sandbox_plan::guards::Guards;
use sandbox_plan::guards::questions::Content;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

const MAX_REMEMBERED: usize = 20_000;

type Key = (OsString, Version);

fn key(path: &Path, content: &Content) -> Key {
    (path.into(), version(content))
}

/// The work trees that hold `path`, nearest first. A run can make a `.git` anywhere, so one does not count
/// if it would cut a guarded name in two.
fn work_trees(guards: &Guards, path: &Path) -> Vec<WorkTree> {
    let is_free = |it: &WorkTree| {
        !guards.is_part_of_name(&it.root)
            && guards.git_directories(&it.root.join("HEAD")).is_empty()
    };
    WorkTree::around(path).filter(is_free).collect()
}

pub struct History<'a> {
    guards: &'a Guards,
    /// The project's directory.
    root: &'a Path,
    /// What guarded files have held at a launch, this one included.
    had: BTreeSet<Key>,
    /// The answers from repositories, which can take a second.
    in_commits: BTreeMap<(PathBuf, Version), bool>,
}

impl<'a> History<'a> {
    pub fn new(guards: &'a Guards, root: &'a Path) -> Self {
        let (had, in_commits) = Default::default();
        History {
            guards,
            root,
            had,
            in_commits,
        }
    }

    /// Adds `files`, which are as the user has left them, to what earlier runs have found.
    pub fn begin(&mut self, project: Option<&Project>, files: &[PathBuf]) -> io::Result<()> {
        for path in files.iter().take(MAX_REMEMBERED) {
            Content::at(path)
                .into_iter()
                .flatten()
                .for_each(|it| self.note(path, &it));
        }
        let Some(project) = project else {
            return Ok(());
        };
        let (_lock, file) = (project.lock()?, project.file("had"));
        let earlier: BTreeSet<Key> = store::read(&file)?.unwrap_or_default();
        let is_changed = !self.had.is_subset(&earlier);
        let room = MAX_REMEMBERED.saturating_sub(self.had.len());
        self.had.extend(earlier.into_iter().take(room));
        is_changed
            .then(|| store::write(&file, &self.had))
            .transpose()
            .map(drop)
    }

    /// `content` is on the host. If a pattern names the path, the user or the judge has put it there. What
    /// is guarded only for lying in a git directory can have been written before that was one.
    pub fn note(&mut self, path: &Path, content: &Content) {
        if self.had.len() < 2 * MAX_REMEMBERED && self.guards.is_named(path) {
            self.had.insert(key(path, content));
        }
    }

    /// The project's versions also count at the same place in its other work trees and clones.
    pub fn was_on_host(&self, path: &Path, content: &Content) -> bool {
        let trees = work_trees(self.guards, path);
        let in_project = trees
            .iter()
            .filter_map(|it| Some(self.root.join(path.strip_prefix(&it.root).ok()?)));
        let (mut paths, version) = (
            [path.into()].into_iter().chain(in_project),
            version(content),
        );
        paths.any(|it| self.had.contains(&(it.into(), version)))
    }

    pub fn is_in_commits(
        &mut self,
        state: &State,
        programs: &Programs,
        path: &Path,
        content: &Content,
    ) -> bool {
        if self.in_commits.len() > MAX_REMEMBERED {
            self.in_commits.clear();
        }
        let search = || {
            search(
                state,
                programs,
                &work_trees(self.guards, path),
                path,
                content,
            )
        };
        *self
            .in_commits
            .entry((path.into(), version(content)))
            .or_insert_with(search)
    }
}

/// A repository that git cannot read has no version.
fn search(
    state: &State,
    programs: &Programs,
    trees: &[WorkTree],
    path: &Path,
    content: &Content,
) -> bool {
    let relative = |tree: &WorkTree| path.strip_prefix(&tree.root).unwrap_or(path);
    (0..trees.len()).any(|at| {
        let (tips, tree) = (tips(state, programs, &trees[at..]), &trees[at]);
        // A clone inside the project has the same files as the project, further down.
        let paths = BTreeSet::from([relative(&trees[0]), relative(tree)]);
        let mut paths = paths.into_iter().filter(|it| !it.starts_with(".git"));
        let mut objects = Objects::new(programs, &tree.git_dir);
        paths.any(|path| objects.history_has(&tips, path, content).unwrap_or(false))
    })
}

/// The trusted commits of the first of `trees`: its own, and those that the next has it at as a submodule.
fn tips(state: &State, programs: &Programs, trees: &[WorkTree]) -> Vec<String> {
    let mut all = state
        .trusted(&trees[0].git_dir)
        .map_or(Vec::new(), |it| it.tips);
    if let Some(outer) = trees.get(1)
        && let Ok(path) = trees[0].root.strip_prefix(&outer.root)
        && let outer_tips @ [_, ..] = &tips(state, programs, &trees[1..])[..]
    {
        let entries = Objects::new(programs, &outer.git_dir).entries(outer_tips, path);
        let links = entries
            .into_iter()
            .flatten()
            .filter(|(_, (mode, _))| *mode == GITLINK);
        all.extend(BTreeSet::from_iter(links.map(|(_, (_, id))| id)));
    }
    all
}
