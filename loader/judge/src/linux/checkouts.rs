//! Keeping git's index true to a checkout that was held.
//!
//! Git believes that it has written the new version. Were the old file to look like an edit, the next
//! `commit -a` would revert the change. So the path is marked skip-worktree for as long as it is held.

use super::held::{Author, Change, Held, InIndex};
use super::index::{self, Indexed};
use super::judge::{Judge, MAX_PATHS};
use super::repository::WorkTree;
use sandbox_plan::guards::questions::Content;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

/// What `held` is now that the index has `indexed`. There is nothing if git has taken it back.
fn standing(held: &Held, indexed: Option<&Indexed>) -> Option<(Author, InIndex)> {
    let (Change::File { base, new }, author) = (&held.change, held.author) else {
        return None;
    };
    match (indexed, new) {
        _ if Content::at(&held.path).is_ok_and(|now| *new == now) => None,
        _ if held.in_index == InIndex::No => {
            (author != Author::Git).then_some((author, InIndex::No))
        }
        (None, _) if held.in_index != InIndex::Soon && base.is_none() && author == Author::Git => {
            None
        }
        (None, _) | (_, None) => Some((author, held.in_index)),
        (Some(it), _) if it.is_unmerged => Some((author, InIndex::Unmerged)),
        (Some(it), Some(new)) if it.is(new) => Some((Author::Git, InIndex::Tracked)),
        (Some(it), _) => Some((
            if author == Author::Program {
                author
            } else {
                Author::GitAlone
            },
            if it.is_at(&held.path) {
                InIndex::No
            } else {
                InIndex::Tracked
            },
        )),
    }
}

impl Judge<'_> {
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
    pub(super) fn mark_checkouts(&self, only: Option<&WorkTree>) -> io::Result<()> {
        let Some(project) = self.project().ok().filter(|it| it.has_held()) else {
            return Ok(());
        };
        let (_lock, mut by_root) = (project.lock()?, BTreeMap::new());
        for held in project
            .readable_held()?
            .into_iter()
            .filter(Held::is_checkout)
        {
            let tree = WorkTree::around(&held.path).next();
            if let Some(tree) = tree.filter(|tree| only.is_none_or(|it| it == tree)) {
                by_root
                    .entry(tree.root.clone())
                    .or_insert((tree, Vec::new()))
                    .1
                    .push(held);
            }
        }
        for (tree, all) in by_root.values() {
            let paths = Vec::from_iter(all.iter().map(|it| &*it.path));
            let list = || index::list(tree.git(&self.programs)?, tree, &paths);
            let mut entries = list()?;
            let mut updates = Vec::new();
            for held in all {
                let (indexed, mut held) = (entries.get(&held.path), held.clone());
                if held.in_index == InIndex::Unmerged && indexed.is_some_and(|it| !it.is_unmerged) {
                    self.settle_conflict(project, tree, &mut held, only.is_some())?;
                    entries = list()?;
                }
                let standing = standing(&held, entries.get(&held.path));
                updates.push((held, standing));
            }
            for (at, mark) in index::MARKS.into_iter().enumerate() {
                for (no, was_marked) in [("no-", true), ("", false)] {
                    let wrong = entries.iter().filter(|(path, it)| {
                        !it.is_unmerged
                            && it.marks[at] == was_marked
                            && it.is_at(path) == was_marked
                    });
                    tree.update_index(
                        &self.programs,
                        &[&format!("--{no}{mark}")],
                        &Vec::from_iter(wrong.map(|it| &**it.0)),
                    )?;
                }
            }
            for (held, standing) in updates {
                match standing {
                    None => project.drop_held(&held.path)?,
                    Some(same) if same == (held.author, held.in_index) => {}
                    Some((author, in_index)) => project.hold(&Held {
                        author,
                        in_index,
                        ..held.clone()
                    })?,
                }
            }
        }
        Ok(())
    }

    /// Takes the untracked guarded files out of the index `file` from which `git stash -u` makes its commit.
    /// They cannot be removed, and git would refuse to bring back a file that is there.
    fn spare_from_stash(&mut self, tree: &WorkTree, file: &Path) -> io::Result<()> {
        let on_index = || Ok::<_, io::Error>(tree.git(&self.programs)?.env("GIT_INDEX_FILE", file));
        let mut stashed = index::list(on_index()?, tree, &[])?;
        stashed.retain(|path, it| {
            self.rules.guards.on(path, path.is_symlink()).is_some() && it.is_at(path)
        });
        let mut paths = Vec::from_iter(stashed.keys().map(PathBuf::as_path));
        if paths.is_empty() {
            return Ok(());
        }
        let tracked = index::list(tree.git(&self.programs)?, tree, &paths)?;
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
