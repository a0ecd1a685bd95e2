//! Whether a change to a guarded file is released or held.

use super::harmless::{self, Facts};
use super::held::version;
use super::judge::{Judge, MAX_PATHS};
use super::objects::Objects;
use super::repository::{References, WorkTree, common_dir};
use super::settings::{self, Configuration, Edit, Setting};
use super::{lfs, pointers, survey, unfinished};
use policy_format::git_file;
use sandbox_plan::guards::questions::{Choice, Content, Proposal, Verdict};
use sandbox_plan::guards::{Lead, Role};
use sandbox_plan::within;
use std::collections::BTreeSet;
use std::path::Path;

fn bytes(content: &Option<Content>) -> &[u8] {
    content.as_ref().map_or(&[], |it| &it.bytes)
}

/// A change to a file of git's configuration, by key.
struct SettingsChange {
    old: Vec<Setting>,
    new: Vec<Setting>,
    edits: Vec<Edit>,
}

impl Judge<'_> {
    pub fn judge(&mut self, change: &Proposal) -> Verdict {
        let Proposal { path, old, new, .. } = change;
        if change.is_checkout && new.is_none() && self.spared.remove(path) {
            return Verdict::HoldQuietly;
        }
        if let Some(old) = old.as_ref().filter(|_| change.guard.role == Role::File) {
            self.history.note(path, old);
        }
        let settings = (change.guard.role == Role::Config && old != new)
            .then(|| self.settings_change(change))
            .flatten();
        let leads = match change.choice {
            Choice::Hold => None,
            _ if old == new => Some(Vec::new()),
            _ if self.changed.len() >= MAX_PATHS => None,
            _ => self.release(change, settings.as_ref()),
        };
        match (leads, change.choice) {
            (Some(leads), _) => {
                self.note_release(change);
                Verdict::Release(leads)
            }
            (None, Choice::ReleaseOrRefuse) => Verdict::Refuse(libc::EACCES),
            (None, _) => self.hold(change, settings.map(|it| it.edits)),
        }
    }

    /// What the new content leads to, if it is released.
    fn release(
        &mut self,
        change: &Proposal,
        settings: Option<&SettingsChange>,
    ) -> Option<Vec<Lead>> {
        let (path, role) = (&*change.path, change.guard.role);
        let leads = self.leads_of(change)?;
        let is_allowed = |lead| pointers::is_allowed(self.rules, self.root, role, lead);
        let is_released = match (role, &change.new) {
            (Role::Fixed | Role::Todo, _) => false,
            (Role::File, Some(new)) => {
                let is_gits_own = || lfs::is_hook(path, new) || self.is_link_test(path, new);
                (change.old.is_none() && is_gits_own()) || self.is_had(path, new)
            }
            (Role::File, None) => {
                self.is_own(path)
                    || change
                        .old
                        .as_ref()
                        .is_some_and(|old| self.is_tracked(path, old))
            }
            (_, Some(new)) if new.is_symlink() => false,
            (Role::Config, _) => return self.release_settings(change, settings?),
            // Another repository could take the place of the project's own.
            (Role::GitFile, _) if path.parent() == Some(self.root) => {
                self.is_own(path) && leads.iter().all(is_allowed)
            }
            (Role::CommonDir, None) => {
                WorkTree::at(self.root).is_none_or(|it| path.parent() != Some(&it.git_dir))
            }
            (_, None) => true,
            (Role::Options, Some(new)) => {
                unfinished::are_options_harmless(&self.programs, path, &new.bytes)
            }
            (Role::GitFile | Role::CommonDir | Role::WorkTree | Role::Alternates, Some(new)) => {
                let pointers = pointers::leads_of_file(path, change.guard, &new.bytes);
                !pointers.is_empty() && pointers.iter().all(is_allowed)
            }
        };
        is_released.then_some(leads)
    }

    /// There are none if they cannot be found out.
    fn leads_of(&self, change: &Proposal) -> Option<Vec<Lead>> {
        let (Proposal { path, guard, .. }, guards) = (change, &self.rules.guards);
        let Some(new) = &change.new else {
            return Some(Vec::new());
        };
        if new.is_symlink() {
            return Some(guards.leads_of_symlink(path, new.target()));
        }
        let mut leads = pointers::leads_of_file(path, *guard, &new.bytes);
        if guard.role == Role::GitFile {
            let global = survey::global(&self.programs, pointers::may_lead);
            leads.extend(survey::leads_of_pointer(&self.programs, &global, &leads).ok()?);
        }
        Some(leads)
    }

    /// Git tests the file system in a submodule's directory before that is a git directory.
    fn is_link_test(&self, path: &Path, content: &Content) -> bool {
        *content == Content::symlink("testing")
            && path
                .file_name()
                .is_some_and(|it| git_file::is_link_test(it.as_ref()))
            && !self.rules.guards.git_directories(path).is_empty()
            && path
                .parent()
                .is_some_and(|dir| dir.join("config").is_file() && !dir.join("objects").exists())
    }

    fn is_had(&mut self, path: &Path, content: &Content) -> bool {
        self.history.was_on_host(path, content) || self.is_in_commits(path, content)
    }

    fn is_in_commits(&mut self, path: &Path, content: &Content) -> bool {
        let state = self.store.as_ref().map(|it| &it.0);
        state.is_ok_and(|state| {
            self.history
                .is_in_commits(state, &self.programs, path, content)
        })
    }

    /// Whether the file is there only because this run has made it.
    fn is_own(&self, path: &Path) -> bool {
        self.changed.get(path) == Some(&None)
    }

    /// The index is the run's to write, so what counts is `HEAD` as the run found it, and trusted history.
    fn is_tracked(&mut self, path: &Path, content: &Content) -> bool {
        let mut is_in_head = || {
            // Whoever removes a whole work tree may have removed its `.git` already.
            let around = self.work_trees.iter().filter(|it| within(path, &it.root));
            let tree = around.max_by_key(|it| &it.root)?.clone();
            self.enter(tree.git_dir.clone());
            let head = [self.entered.get(&tree.git_dir)?.as_ref()?.head.clone()?];
            let relative = path.strip_prefix(&tree.root).ok()?;
            let key = (head[0].clone(), relative.to_owned());
            let mut objects = Objects::new(&self.programs, &tree.git_dir);
            if !self.tracked.contains(&key) && objects.entries(&head, relative).ok()?.is_empty() {
                return None;
            }
            if self.tracked.len() < MAX_PATHS {
                self.tracked.insert(key);
            }
            Some(())
        };
        is_in_head().is_some() || self.is_in_commits(path, content)
    }

    fn note_release(&mut self, change: &Proposal) {
        let Proposal { path, old, new, .. } = change;
        if old != new && change.choice != Choice::ReleaseOrRefuse {
            self.changed
                .entry(path.clone())
                .or_insert_with(|| old.as_ref().map(version));
        }
        let outcome = self.supersede(change);
        self.note_problem("cannot update a held change", outcome);
    }

    /// There is none if git cannot read one side, or if it is no plain file.
    fn settings_change(&self, change: &Proposal) -> Option<SettingsChange> {
        let parse = |content: &Option<Content>| match content {
            Some(it) if it.is_symlink() => None,
            _ => settings::parse(&self.programs, bytes(content)).ok(),
        };
        let (old, new) = (parse(&change.old)?, parse(&change.new)?);
        let edits = settings::edits(&old, &new);
        settings::is_in_order(&old, &new, &edits).then_some(SettingsChange { old, new, edits })
    }

    fn release_settings(
        &mut self,
        change: &Proposal,
        settings: &SettingsChange,
    ) -> Option<Vec<Lead>> {
        let (path, git_dir) = (&change.path, change.path.parent()?);
        let (common, is_main) = (common_dir(git_dir), path.ends_with("config"));
        let is_projects =
            WorkTree::at(self.root).is_some_and(|it| common_dir(&it.git_dir) == common);
        // To remove a repository inside the project is no more than to move it aside, which a run may.
        let is_removed = change.new.is_none() && !is_projects;
        let was_there = || {
            self.work_trees
                .iter()
                .any(|it| common_dir(&it.git_dir) == common)
        };
        let is_made = is_main && change.old.is_none() && !(is_projects && was_there());
        let is_own =
            is_made || is_removed || self.own_configurations.contains(&common.join("config"));

        let mut others = survey::global(&self.programs, |_| true);
        if !is_main {
            others.add_file(&self.programs, &common.join("config"), |_| true);
        }
        let whole = |own: &[Setting]| {
            let mut all: Configuration = others.clone();
            all.add_settings(&self.programs, path, own);
            all.failure.is_none().then_some(all.settings)
        };
        let (old, new) = (whole(&settings.old)?, whole(&settings.new)?);
        self.enter(common.clone());
        let named = BTreeSet::from_iter(
            settings
                .edits
                .iter()
                .filter_map(|it| settings::split(&it.key).1)
                .map(Vec::from),
        );
        let entered = self.entered.get(&common).and_then(Option::as_ref);
        let work_tree = |value: &[u8]| pointers::work_tree(git_dir, value, change.guard.by);
        let outer = self.rules.guards.git_directories(git_dir);
        let is_module = outer.iter().any(|(dir, _)| {
            git_dir
                .strip_prefix(dir)
                .is_ok_and(|it| it.iter().any(|name| name == "modules"))
        });
        let facts = Facts {
            is_own,
            network: self.network,
            own_remotes: &self.own_remotes.get(path).cloned().unwrap_or_default(),
            old: &old,
            new: &new,
            had_branches: entered.map_or(&named, |it| &it.branches),
            has_branch: &|name| {
                References::of(&self.programs, &common)
                    .map_or(true, |it| it.branches.contains(name.as_bytes()))
            },
            is_work_tree_allowed: &|value| {
                (is_module || is_own)
                    && pointers::is_allowed(self.rules, self.root, Role::Config, &work_tree(value))
            },
        };
        let is_kept = change.new.is_none() && is_main && is_projects && !is_own;
        // With one of its own, a linked worktree would have other remotes than its repository.
        let is_in_linked = is_main
            && change.new.is_some()
            && git_dir.parent().is_some_and(|it| it.ends_with("worktrees"));
        (!is_kept
            && !is_in_linked
            && !self.follows_held_upstream(path, &settings.edits)
            && facts.allow(&settings.edits))
        .then_some(())?;

        self.own_configurations
            .extend(is_made.then(|| path.clone()));
        let added = &harmless::remotes(&new) - &harmless::remotes(&old);
        if !is_own && !added.is_empty() {
            self.own_remotes
                .entry(path.clone())
                .or_default()
                .extend(added.into_iter().map(String::from));
        }
        let trees = settings
            .edits
            .iter()
            .filter(|it| it.key == b"core.worktree")
            .flat_map(|it| &it.new);
        let all = Configuration {
            settings: new.clone(),
            ..Configuration::default()
        };
        Some(
            trees
                .flat_map(|it| pointers::leads_of_setting(&self.programs, work_tree(it), &all))
                .collect(),
        )
    }
}
