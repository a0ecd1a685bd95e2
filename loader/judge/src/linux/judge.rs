//! The judge of one run: what it knows, and its answer to each question but that for a verdict.

use super::checkouts;
use super::held::{Change, Held, Version};
use super::history::History;
use super::repository::{Programs, References, WorkTree};
use super::store::{Project, State};
use super::survey::Survey;
use sandbox_plan::FileRules;
use sandbox_plan::guards::questions::Content;
use sandbox_plan::guards::{Lead, is_git_directory};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

/// The most paths that any one of the judge's lists has. Past it, the judge releases less.
pub(super) const MAX_PATHS: usize = 10_000;

pub struct Judge<'a> {
    pub(super) rules: &'a FileRules,
    pub(super) programs: Programs,
    pub(super) root: &'a Path,
    /// Without one, no history is trusted and nothing can be held. The error says why there is none.
    pub(super) store: Result<(State, Project), String>,
    pub(super) history: History,
    /// The work trees that there were at the start.
    pub(super) work_trees: Vec<WorkTree>,
    /// For each git directory that the run has changed: its references before that.
    pub(super) entered: BTreeMap<PathBuf, Option<References>>,
    /// For each guarded file that the run has changed: what it was before.
    pub(super) changed: BTreeMap<PathBuf, Option<Version>>,
    /// The files of configuration that the run has made, and the remotes that it has added to each.
    pub(super) own_configurations: BTreeSet<PathBuf>,
    pub(super) own_remotes: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The directories that a held `core.hooksPath` names.
    pub(super) waiting_hooks: BTreeSet<PathBuf>,
    /// The untracked files that were left out of a stash, and that git is about to remove.
    pub(super) spared: BTreeSet<PathBuf>,
    /// What has gone wrong, for the user. The first of each kind is enough.
    pub(super) problems: BTreeMap<&'static str, String>,
}

impl<'a> Judge<'a> {
    pub fn new(
        rules: &'a FileRules,
        programs: Programs,
        root: &'a Path,
        store: Result<(State, Project), String>,
    ) -> Self {
        Judge {
            rules,
            programs,
            root,
            store,
            history: History::default(),
            work_trees: Vec::new(),
            entered: BTreeMap::new(),
            changed: BTreeMap::new(),
            own_configurations: BTreeSet::new(),
            own_remotes: BTreeMap::new(),
            waiting_hooks: BTreeSet::new(),
            spared: BTreeSet::new(),
            problems: BTreeMap::new(),
        }
    }

    pub(super) fn project(&self) -> io::Result<&Project> {
        self.store
            .as_ref()
            .map(|it| &it.1)
            .map_err(|why| io::Error::other(why.clone()))
    }

    pub(super) fn note_problem<T>(
        &mut self,
        kind: &'static str,
        outcome: io::Result<T>,
    ) -> Option<T> {
        outcome
            .map_err(|error| _ = self.problems.entry(kind).or_insert(error.to_string()))
            .ok()
    }

    pub fn survey(&mut self) -> io::Result<Vec<Lead>> {
        let Survey {
            leads,
            mut work_trees,
            files,
        } = Survey::of(self.rules, &self.programs)?;
        work_trees.extend(WorkTree::at(self.root).filter(|it| !work_trees.contains(it)));
        let store = self.store.as_ref().ok();
        let trusted = store
            .map(|(state, project)| state.trust_untouched(&self.programs, project, &work_trees));
        let noted = self.history.begin(store.map(|it| &it.1), &files);
        self.note_problem(
            "cannot record which versions you had",
            trusted.unwrap_or(Ok(())).and(noted),
        );
        self.work_trees = work_trees;
        Ok(leads)
    }

    /// It has no references if git cannot list them. Then every branch counts as the user's.
    pub fn enter(&mut self, git_dir: PathBuf) {
        if self.entered.len() >= MAX_PATHS || self.entered.contains_key(&git_dir) {
            return;
        }
        let mut found = match is_git_directory(&git_dir) {
            true => References::of(&self.programs, &git_dir).ok(),
            false => Some(References::default()),
        };
        if let (Some(found), Ok((state, _))) = (&mut found, &self.store) {
            found
                .branches
                .extend(state.record(&git_dir, found, false).unwrap_or_default());
        }
        self.entered.insert(git_dir.clone(), found);
        // Their branches are in there too.
        let linked = self
            .work_trees
            .iter()
            .filter(|it| it.git_dir.starts_with(git_dir.join("worktrees")));
        Vec::from_iter(linked.map(|it| it.git_dir.clone()))
            .into_iter()
            .for_each(|it| self.enter(it));
    }

    pub fn held(&self, path: &Path) -> Option<Content> {
        match self.project().ok()?.held_at(path).ok()??.change {
            Change::File { new, .. } => new,
            Change::Settings(_) => None,
        }
    }

    /// Says whether a change was held there.
    pub fn withdraw(&mut self, path: &Path) -> bool {
        let drop = |project: &Project| {
            let _lock = project.lock()?;
            match project.held_at(path)? {
                Some(Held {
                    is_checkout: false,
                    change: Change::File { base: None, .. },
                    ..
                }) => project.drop_held(path).map(|()| true),
                _ => Ok(false),
            }
        };
        self.project().and_then(drop).unwrap_or(false)
    }

    pub fn note_index(&mut self, index: &Path, root: &Path) {
        let Some(tree) = WorkTree::at(root).filter(|it| Some(&*it.git_dir) == index.parent())
        else {
            return;
        };
        let outcome = match index.ends_with("index") {
            true => self.mark_checkouts(Some(&tree)),
            false => self.spare_from_stash(&tree, index),
        };
        self.note_problem(
            "cannot tell git of a held file, so a commit may revert it",
            outcome,
        );
    }

    /// Marks the held checkouts in `only` that work tree or in all, and drops those that git has undone.
    pub(super) fn mark_checkouts(&mut self, only: Option<&WorkTree>) -> io::Result<()> {
        let Some(project) = self.project().ok().filter(|it| it.has_held()) else {
            return Ok(());
        };
        let (_lock, mut held) = (project.lock()?, project.held()?);
        held.retain(|it| it.is_checkout);
        let mut by_root = BTreeMap::new();
        for it in &held {
            if let Some(tree) = WorkTree::around(&it.path)
                .next()
                .filter(|tree| only.is_none_or(|it| it == tree))
            {
                by_root
                    .entry(tree.root.clone())
                    .or_insert((tree, Vec::new()))
                    .1
                    .push(it);
            }
        }
        for (tree, held) in by_root.values() {
            let tracked = checkouts::reconcile(
                &self.programs,
                tree,
                &Vec::from_iter(held.iter().map(|it| &*it.path)),
            )?;
            for it in held {
                let (is_tracked, Change::File { base, new }) =
                    (tracked.contains(&it.path), &it.change)
                else {
                    continue;
                };
                if Content::at(&it.path).is_ok_and(|now| *new == now)
                    || (it.is_tracked && !is_tracked && base.is_none())
                {
                    project.drop_held(&it.path)?;
                } else if is_tracked && !it.is_tracked {
                    project.hold(&Held {
                        is_tracked,
                        ..(*it).clone()
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Takes the untracked guarded files out of the `index` from which `git stash -u` makes its commit.
    /// They cannot be removed, and git would refuse to bring back a file that is there.
    fn spare_from_stash(&mut self, tree: &WorkTree, index: &Path) -> io::Result<()> {
        let on_index =
            || Ok::<_, io::Error>(tree.git(&self.programs)?.env("GIT_INDEX_FILE", index));
        let mut stashed = checkouts::list(on_index()?, tree, &[])?;
        stashed.retain(|path, it| {
            self.rules.guards.on(path, path.is_symlink()).is_some() && it.is_at(path)
        });
        let mut paths = Vec::from_iter(stashed.keys().map(PathBuf::as_path));
        if paths.is_empty() {
            return Ok(());
        }
        let tracked = checkouts::list(tree.git(&self.programs)?, tree, &paths)?;
        paths.retain(|it| !tracked.contains_key(*it));
        if !paths.is_empty() {
            on_index()?
                .args(["update-index", "--force-remove", "--"])
                .args(&paths)
                .answer()?;
        }
        let room = MAX_PATHS.saturating_sub(self.spared.len());
        self.spared
            .extend(paths.into_iter().take(room).map(PathBuf::from));
        Ok(())
    }
}
