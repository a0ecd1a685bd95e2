//! The judge of one run: what it knows, and how it finds that out.

use super::held::Version;
use super::history::History;
use super::pointers;
use super::repository::{Programs, References, WorkTree};
use super::store::{Project, State};
use super::survey::{self, Survey};
use sandbox_plan::guards::{Lead, is_git_directory};
use sandbox_plan::{FileRules, Network, Plan};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

/// The most paths that any one of the judge's lists has. Past it, the judge releases less.
pub(super) const MAX_PATHS: usize = 10_000;

pub struct Judge<'a> {
    pub(super) rules: &'a FileRules,
    pub(super) network: &'a Network,
    pub(super) programs: Programs,
    pub(super) root: &'a Path,
    /// Without one, no history is trusted and nothing can be held. The error says why there is none.
    pub(super) store: Result<(State, Project), String>,
    pub(super) history: History<'a>,
    /// The work trees that there were at the start.
    pub(super) work_trees: Vec<WorkTree>,
    /// For each git directory that the run has changed: its references before that.
    pub(super) entered: BTreeMap<PathBuf, Option<References>>,
    /// The guarded files that were found in `HEAD`, each with that commit.
    pub(super) tracked: BTreeSet<(String, PathBuf)>,
    /// For each guarded file that the run has changed: what it was before.
    pub(super) changed: BTreeMap<PathBuf, Option<Version>>,
    /// The files of configuration that the run has made, and the remotes that it has added to each.
    pub(super) own_configurations: BTreeSet<PathBuf>,
    pub(super) own_remotes: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The git directories whose index the run has changed.
    pub(super) indexes: BTreeSet<PathBuf>,
    /// Where this run has had a change held.
    pub(super) held_paths: BTreeSet<PathBuf>,
    /// The directories that a held `core.hooksPath` names.
    pub(super) waiting_hooks: BTreeSet<PathBuf>,
    /// The untracked files that were left out of a stash, and that git is about to remove.
    pub(super) spared: BTreeSet<PathBuf>,
    /// The restricted files that git has failed to make or remove. `git switch` goes on after that.
    pub(super) unwritten: BTreeSet<PathBuf>,
    /// What has gone wrong, for the user. The first of each kind is enough.
    pub(super) problems: BTreeMap<&'static str, String>,
}

impl<'a> Judge<'a> {
    pub fn new(
        plan: &'a Plan,
        rules: &'a FileRules,
        programs: Programs,
        store: Result<(State, Project), String>,
    ) -> Self {
        let root = &*plan.cwd;
        Judge {
            rules,
            network: &plan.network,
            programs,
            root,
            store,
            history: History::new(&rules.guards, root),
            work_trees: Vec::new(),
            entered: BTreeMap::new(),
            tracked: BTreeSet::new(),
            changed: BTreeMap::new(),
            own_configurations: BTreeSet::new(),
            own_remotes: BTreeMap::new(),
            indexes: BTreeSet::new(),
            held_paths: BTreeSet::new(),
            waiting_hooks: BTreeSet::new(),
            spared: BTreeSet::new(),
            unwritten: BTreeSet::new(),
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

    /// What the user's and the system's configuration will run in a new repository at `root`.
    pub fn leads_of_new_work_tree(&self, root: &Path) -> Option<Vec<Lead>> {
        let global = survey::global(&self.programs, pointers::may_lead);
        let by = self.rules.guards.on_repository(&root.join(".git"))?;
        let mut leads = pointers::leads_of_work_tree(&self.programs, root, &global, by);
        leads.retain(|it| it.text.is_relative());
        global.failure.is_none().then_some(leads)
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
}
