//! Whether the user has had a version of a guarded file: at a launch, or in trusted history.

use super::held::{Version, version};
use super::objects::{GITLINK, Objects};
use super::repository::{Programs, WorkTree};
use super::store::{self, Project, State};
use sandbox_plan::guards::questions::Content;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

const MAX_REMEMBERED: usize = 20_000;

/// A path from the top of its work tree, so that a version counts in a new worktree or clone too.
type Key = (OsString, Version);

fn key(path: &Path, content: &Content) -> Key {
    let tree = WorkTree::around(path).next();
    let relative = tree.and_then(|it| path.strip_prefix(it.root).ok());
    (relative.unwrap_or(path).into(), version(content))
}

#[derive(Default)]
pub struct History {
    /// What guarded files have held at a launch, this one included.
    had: BTreeSet<Key>,
    /// The answers from repositories, which can take a second.
    in_commits: BTreeMap<(PathBuf, Version), bool>,
}

impl History {
    /// Adds `files`, which are as the user has left them, to what earlier runs have found.
    pub fn begin(&mut self, project: Option<&Project>, files: &[PathBuf]) -> io::Result<()> {
        let contents = files
            .iter()
            .filter_map(|path| Some(key(path, &Content::at(path).ok()??)));
        self.had.extend(contents.take(MAX_REMEMBERED));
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

    /// `content` is on the host, so the user or the judge has put it there.
    pub fn note(&mut self, path: &Path, content: &Content) {
        if self.had.len() < 2 * MAX_REMEMBERED {
            self.had.insert(key(path, content));
        }
    }

    pub fn was_on_host(&self, path: &Path, content: &Content) -> bool {
        self.had.contains(&key(path, content))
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
        let search = || search(state, programs, path, content);
        *self
            .in_commits
            .entry((path.into(), version(content)))
            .or_insert_with(search)
    }
}

/// A repository that git cannot read has no version.
fn search(state: &State, programs: &Programs, path: &Path, content: &Content) -> bool {
    let trees = Vec::from_iter(WorkTree::around(path));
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
