//! Which of a repository's history is the user's.
//!
//! A commit that is made outside proves nothing, since it holds what a run has committed before it. So
//! history counts only as it was before any run had changed the repository, or at `sectool trust`.

use super::repository::{Programs, References, WorkTree, common_dir};
use super::store::{self, Project, State};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::io;
use std::path::Path;

const MAX_TIPS: usize = 2000;
const MAX_BRANCHES: usize = 50_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Trusted {
    /// These commits and their ancestors.
    pub tips: Vec<String>,
    /// Those that it has had at a launch.
    pub branches: BTreeSet<Vec<u8>>,
}

impl State {
    pub(super) fn trusted(&self, git_dir: &Path) -> io::Result<Trusted> {
        Ok(store::read(&self.repository(&common_dir(git_dir)))?.unwrap_or_default())
    }

    /// Records the history of the repositories that no run can have changed yet. It comes before
    /// the run's first change.
    pub(super) fn trust_untouched(
        &self,
        programs: &Programs,
        project: &Project,
        trees: &[WorkTree],
    ) -> io::Result<()> {
        let is_new = |it: &&WorkTree| {
            !self.repository(&common_dir(&it.git_dir)).exists()
                && !self.may_have_been_changed(&it.root)
        };
        for tree in trees.iter().filter(is_new) {
            // What git cannot read has no history to trust.
            let found = References::of(programs, &tree.git_dir).unwrap_or_default();
            self.record(&tree.git_dir, &found, true)?;
        }
        project.note_first_run()
    }

    /// Adds the branches that `found` has, and returns all that the repository has had.
    pub(super) fn record(
        &self,
        git_dir: &Path,
        found: &References,
        is_trusted: bool,
    ) -> io::Result<BTreeSet<Vec<u8>>> {
        let file = self.repository(&common_dir(git_dir));
        let mut trusted: Trusted = store::read(&file)?.unwrap_or_default();
        let is_changed = is_trusted || !found.branches.is_subset(&trusted.branches);
        if is_trusted {
            trusted.tips = found.commits.iter().take(MAX_TIPS).cloned().collect();
        }
        if is_trusted || trusted.branches.len() > MAX_BRANCHES {
            trusted.branches.clear();
        }
        trusted.branches.extend(found.branches.iter().cloned());
        is_changed
            .then(|| store::write(&file, &trusted))
            .transpose()?;
        Ok(trusted.branches)
    }
}

/// Trusts the history that the repository of `tree` has now.
pub fn trust_now(state: &State, programs: &Programs, tree: &WorkTree) -> io::Result<()> {
    let found = References::of(programs, &tree.git_dir)?;
    state.record(&tree.git_dir, &found, true).map(drop)
}
