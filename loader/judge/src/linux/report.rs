//! The end of a run: a few lines for the user.

use super::held::{Change, Held, InIndex, version};
use super::index;
use super::judge::Judge;
use super::repository::WorkTree;
use policy_format::text::{Escaped, escape};
use sandbox_plan::guards::Role;
use sandbox_plan::guards::questions::Content;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How many names a line has.
const SHOWN: usize = 4;

/// `start`, and the first few of `names`. There is no line if there is no name.
fn line(start: &str, names: impl IntoIterator<Item = String>) -> Option<String> {
    let names = Vec::from_iter(names);
    let more = (names.len() > SHOWN).then(|| format!(" and {} more", names.len() - SHOWN));
    let shown = names[..names.len().min(SHOWN)]
        .iter()
        .map(|it| format!("{it:.120}"));
    (!names.is_empty()).then(|| {
        format!(
            "{start}: {}{}",
            Vec::from_iter(shown).join(", "),
            more.unwrap_or_default()
        )
    })
}

fn turns_on_hooks(held: &Held) -> bool {
    match &held.change {
        Change::Settings(edits) => edits.iter().any(|it| it.key == b"core.hookspath"),
        Change::File { base, .. } => {
            base.is_none()
                && held
                    .path
                    .parent()
                    .is_some_and(|it| it.ends_with(".git/hooks"))
        }
    }
}

impl Judge<'_> {
    /// No process of the run is left. Returns the messages for the user.
    pub fn finish(mut self) -> Vec<String> {
        let mut messages = Vec::new();
        for git_dir in self.indexes.clone() {
            let repaired = index::repair(&self.programs, &git_dir);
            if self.note_problem(
                "cannot check git's index, so run `git reset` before any checkout",
                repaired,
            ) == Some(true)
            {
                messages.push(format!(
                    "warning: the index in {} had a path outside the work tree, and was reset",
                    self.name(&git_dir)
                ));
            }
        }
        if self.work_trees.is_empty() {
            self.work_trees.extend(WorkTree::at(self.root));
        }
        let marked = self.mark_checkouts(None);
        self.note_problem(
            "cannot tell git of a held file, so a commit may revert it",
            marked,
        );
        let dropped = self.drop_pointless();
        self.note_problem("cannot update a held change", dropped);
        let (remaining, gone): (Vec<_>, Vec<_>) = self.work_trees.iter().partition(|it| {
            WorkTree::at(&it.root).as_ref() == Some(it) && it.git_dir.join("HEAD").exists()
        });
        if self.rules.recorded.is_some() && gone.iter().any(|it| it.root == self.root) {
            messages.push(
                "the run has removed the project's repository; `sectool undo` brings it back"
                    .into(),
            );
        }
        let committed = remaining.into_iter().map(|it| self.committed(it));
        let committed = committed.collect::<io::Result<Vec<_>>>();
        let committed = self.note_problem(
            "cannot tell which guarded files the run's commits change",
            committed,
        );
        let committed = BTreeSet::from_iter(committed.into_iter().flatten().flatten());
        let remotes = self
            .own_remotes
            .values()
            .flatten()
            .map(|it| Escaped(it.as_bytes()).to_string());
        let (missing, replaced): (Vec<_>, Vec<_>) = self
            .left_changed()
            .partition(|it| it.symlink_metadata().is_err());
        let lines = [
            line(
                "guarded files that the run has left missing",
                self.names(missing),
            ),
            line(
                "guarded files that the run has left at another version of yours",
                self.names(replaced),
            ),
            line(
                "new commits or the index change guarded files, which a checkout outside will write",
                self.names(&committed),
            ),
            line("the run has added git remotes", remotes),
            line(
                "git could not write or remove these restricted files",
                self.names(&self.unwritten),
            )
            .map(|it| it + "\n  if that was in a checkout, a later commit can revert them: see `git status` and `git log`"),
            self.held_message(),
        ];
        messages.extend(lines.into_iter().flatten());
        messages.extend(
            self.problems
                .iter()
                .map(|(kind, error)| format!("warning: {kind}: {error}")),
        );
        messages
    }

    fn name(&self, path: &Path) -> String {
        escape(path.strip_prefix(self.root).unwrap_or(path))
    }

    fn names<'p>(&self, paths: impl IntoIterator<Item = &'p PathBuf>) -> Vec<String> {
        paths.into_iter().map(|it| self.name(it)).collect()
    }

    fn held_message(&self) -> Option<String> {
        let project = self.project().ok()?;
        let (held, name) = (project.held().unwrap_or_default(), project.name());
        let hooks = held
            .iter()
            .any(turns_on_hooks)
            .then_some("\n  git's new hooks wait among them, and are off until you apply them");
        let conflicts = held.iter().any(|it| it.in_index == InIndex::Unmerged);
        let conflicts = conflicts
            .then_some("\n  one has a conflict, whose markers are only in the held version");
        let names = line(
            "changes to guarded files are held",
            self.names(held.iter().map(|it| &it.path)),
        )?;
        Some(format!(
            "{names}{}{}\n  read them with `sectool changes diff {name}`; then `apply` or `discard` in place of `diff`",
            hooks.unwrap_or_default(),
            conflicts.unwrap_or_default()
        ))
    }

    /// The released changes that still stand, outside the work trees that the run has made.
    fn left_changed(&self) -> impl Iterator<Item = &PathBuf> {
        let changed = self.changed.iter().filter(|(path, before)| {
            let is_file = self
                .rules
                .guards
                .on(path, false)
                .is_some_and(|it| it.role == Role::File);
            let is_in_new_tree = WorkTree::around(path)
                .next()
                .is_some_and(|it| !self.work_trees.contains(&it));
            let now = Content::at(path).ok().flatten();
            let is_lfs = now.as_ref().is_some_and(|it| super::lfs::is_hook(path, it));
            is_file && !is_in_new_tree && !is_lfs && now.as_ref().map(version) != **before
        });
        changed.map(|(path, _)| path)
    }

    /// The guarded files that differ in the commits which the run has added to `tree`, or in its index.
    fn committed(&self, tree: &WorkTree) -> io::Result<Vec<PathBuf>> {
        let guarded =
            |answer: Vec<u8>| {
                let names = answer
                    .split(|byte| *byte == 0)
                    .map(<[u8]>::trim_ascii_start)
                    .filter(|it| !it.is_empty());
                let paths = BTreeSet::from_iter(names)
                    .into_iter()
                    .map(|it| tree.root.join(OsStr::from_bytes(it)));
                Vec::from_iter(paths.filter(|it| {
                    self.rules.guards.is_named(it) && !self.rules.guards.is_exception(it)
                }))
            };
        let (git, mut found) = (|| tree.git(&self.programs), Vec::new());
        let names = ["--name-only", "-z", "--no-renames"];
        if let Some(Some(before)) = self.entered.get(&tree.git_dir) {
            let known = String::from_iter(before.commits.iter().map(|id| format!("^{id}\n")));
            let log = [
                "log",
                "--ignore-missing",
                "--no-show-signature",
                "--format=",
                "-c",
                "--root",
                "--all",
                "--stdin",
            ];
            found = guarded(
                git()?
                    .args(log)
                    .args(names)
                    .input_bytes(known.as_bytes())?
                    .answer()?,
            );
        }
        if self.indexes.contains(&tree.git_dir) {
            // A repository without a commit has no HEAD.
            let staged = guarded(
                git()?
                    .args(["diff-index", "--cached"])
                    .args(names)
                    .args(["HEAD"])
                    .answer()
                    .unwrap_or_default(),
            );
            let paths = Vec::from_iter(staged.iter().map(PathBuf::as_path));
            let entries = (!paths.is_empty())
                .then(|| index::list(git()?, tree, &paths))
                .transpose()?;
            found.extend(
                entries
                    .into_iter()
                    .flatten()
                    .filter(|(path, it)| !it.is_at(path))
                    .map(|it| it.0),
            );
        }
        Ok(found)
    }
}
