//! A merge conflict in a guarded file. The file stays as it was, without markers, so `git add` takes
//! that for the resolution, and would drop the other side's change.

use super::held::{Author, Change, Held, InIndex};
use super::index;
use super::judge::{Judge, MAX_PATHS};
use super::repository::WorkTree;
use super::store::Project;
use sandbox_plan::guards::questions::Content;
use std::path::{Path, PathBuf};
use std::{fs, io};

impl Judge<'_> {
    /// The held changes that have a conflict in the index of `git_dir`.
    fn conflicts(&self, git_dir: &Path) -> Vec<(Held, WorkTree)> {
        let all = self
            .project()
            .and_then(Project::readable_held)
            .into_iter()
            .flatten();
        let conflicts = all
            .filter(|it| it.in_index == InIndex::Unmerged)
            .filter_map(|held| {
                let tree = WorkTree::around(&held.path).next()?;
                (tree.git_dir == git_dir).then_some((held, tree))
            });
        conflicts.collect()
    }

    /// Forgets the conflicts that the user has resolved meanwhile, and says whether any are left.
    fn has_conflicts(&self, git_dir: &Path) -> io::Result<bool> {
        let mut is_left = false;
        for (mut held, tree) in self.conflicts(git_dir) {
            let entries = index::list(tree.git(&self.programs)?, &tree, &[&held.path])?;
            let (project, is_unmerged) =
                (self.project()?, entries.values().any(|it| it.is_unmerged));
            let _lock = project.lock()?;
            held.in_index = InIndex::No;
            match held.author {
                _ if is_unmerged => is_left = true,
                Author::Git => project.drop_held(&held.path)?,
                _ => project.hold(&held)?,
            }
        }
        Ok(is_left)
    }

    /// Says whether there is room to note it.
    pub fn before_index(&mut self, git_dir: PathBuf) -> bool {
        let outcome = self.has_conflicts(&git_dir);
        self.note_problem("cannot update a held change", outcome);
        let has_room = self.indexes.len() < MAX_PATHS;
        self.indexes.extend(has_room.then_some(git_dir));
        has_room
    }

    /// `git commit -a` would commit before the judge has seen its index.
    pub fn may_commit(&self, git_dir: &Path) -> bool {
        self.has_conflicts(git_dir).is_ok_and(|it| !it)
    }

    /// The conflict at `held` has left the index. If the run has added the file, the index gets what the
    /// program has written, or else the conflict again.
    pub(super) fn settle_conflict(
        &self,
        project: &Project,
        tree: &WorkTree,
        held: &mut Held,
        is_by_run: bool,
    ) -> io::Result<()> {
        let git = || tree.git(&self.programs);
        let sides = git()?
            .args(["ls-files", "--resolve-undo", "--"])
            .args([&held.path])
            .answer()?;
        let Change::File { new: Some(new), .. } = &mut held.change else {
            return Ok(());
        };
        if sides.is_empty() || !is_by_run || Content::at(&held.path)?.as_ref() == Some(new) {
            held.in_index = InIndex::No;
        } else if held.author != Author::Program {
            tree.update_index(&self.programs, &["--unresolve"], &[&held.path])?;
        } else {
            self.add_their_changes(project, tree, &String::from_utf8_lossy(&sides), new)?;
            let id = git()?
                .args(["hash-object", "-w", "--stdin"])
                .input_bytes(&new.bytes)?
                .answer()?;
            let entry = (
                new.git_mode(),
                String::from_utf8_lossy(id.trim_ascii()).into(),
            );
            tree.set_entry(&self.programs, &held.path, &entry)?;
        }
        project.hold(held)
    }

    /// The program has edited the old file, which lacks even those of the other side's changes that have
    /// no conflict. Each line of `sides` has a mode, an object and a stage.
    fn add_their_changes(
        &self,
        project: &Project,
        tree: &WorkTree,
        sides: &str,
        resolution: &mut Content,
    ) -> io::Result<()> {
        let side = |stage| {
            let fields = sides
                .lines()
                .map(|it| Vec::from_iter(it.split([' ', '\t'])));
            fields
                .into_iter()
                .find(|it| it.get(2) == Some(&stage))
                .map(|it| it[1])
        };
        let (Some(base), Some(theirs), false) = (side("1"), side("3"), resolution.is_symlink())
        else {
            return Ok(());
        };
        let files = ["ours", "base", "theirs"].map(|it| project.file(&format!(".{it}")));
        fs::write(&files[0], &resolution.bytes)?;
        for (file, id) in files[1..].iter().zip([base, theirs]) {
            fs::write(
                file,
                tree.git(&self.programs)?
                    .args(["cat-file", "blob", id])
                    .answer()?,
            )?;
        }
        // Git merges only text.
        if let Ok(merged) = self
            .programs
            .git()?
            .args(["merge-file", "-p", "--ours"])
            .args(&files)
            .answer()
        {
            resolution.bytes = merged;
        }
        files.iter().try_for_each(fs::remove_file)
    }
}
