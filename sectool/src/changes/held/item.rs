//! One held change, beside what its path holds now.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use policy_format::autorun::{self, Root};
use sandbox_changes::Tree;
use sandbox_judge::held::{Change, Held, version};
use sandbox_judge::settings::{self, Edit};
use sandbox_judge::{Programs, Project};
use sandbox_plan::guards::is_git_directory;
use sandbox_plan::guards::questions::Content;

pub struct Item {
    pub held: Held,
    /// The path as reports give it: relative in the project, and absolute outside it.
    pub name: PathBuf,
    pub now: Option<Content>,
    pub conflict: Option<String>,
}

pub fn name(path: &Path, project: &Project) -> PathBuf {
    path.strip_prefix(&project.root).unwrap_or(path).into()
}

/// A run may since have put a symlink in the place of a directory above `path`. That is an error.
fn read(path: &Path) -> io::Result<Option<Content>> {
    match Tree::at(path.parent().unwrap_or(path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        dir => dir.and_then(|_| Content::at(path)),
    }
}

fn conflict(
    change: &Change,
    now: &Option<Content>,
    programs: &Programs,
) -> io::Result<Option<&'static str>> {
    let is_as_expected = match (change, now) {
        (Change::File { base, new }, _) => now.as_ref().map(version) == *base || now == new,
        (Change::Settings(_), None) => false,
        (Change::Settings(_), Some(now)) if now.is_symlink() => false,
        (Change::Settings(edits), Some(now)) => {
            let settings = settings::parse(programs, &now.bytes)?;
            edits.iter().all(|edit| {
                let values = settings::values(&settings, &edit.key);
                values == edit.old || values == edit.new
            })
        }
    };
    Ok((!is_as_expected).then_some(match (change, now) {
        (_, None) => "deleted on the host",
        (Change::File { base: None, .. }, _) => "created on the host",
        _ => "changed on the host",
    }))
}

impl Item {
    pub fn new(held: Held, project: &Project, programs: &Programs) -> Item {
        let found =
            read(&held.path).and_then(|now| Ok((conflict(&held.change, &now, programs)?, now)));
        let (conflict, now) = match found {
            Ok((conflict, now)) => (conflict.map(String::from), now),
            Err(error) => (
                Some(format!("no plain file can be read there: {error}")),
                None,
            ),
        };
        Item {
            name: name(&held.path, project),
            held,
            now,
            conflict,
        }
    }

    pub fn edits(&self) -> Option<&[Edit]> {
        match &self.held.change {
            Change::Settings(edits) => Some(edits),
            Change::File { .. } => None,
        }
    }

    /// The whole new file, if that is what is held.
    pub fn content(&self) -> Option<&Content> {
        match &self.held.change {
            Change::File { new, .. } => new.as_ref(),
            Change::Settings(_) => None,
        }
    }

    pub fn verb(&self) -> &'static str {
        match &self.held.change {
            Change::File { new: None, .. } => "deleted",
            Change::File { base: None, .. } => "added",
            _ => "modified",
        }
    }

    fn is_in_git(&self) -> bool {
        self.name.iter().any(|name| name == ".git")
            || self.held.path.ancestors().any(is_git_directory)
    }

    /// `git apply` refuses a path in a `.git`, or outside the project.
    pub fn fits_a_patch(&self) -> bool {
        self.name.is_relative() && !self.is_in_git() && self.edits().is_none()
    }

    /// Who will run it, outside any sandbox.
    pub fn runner(&self) -> &'static str {
        let listed = autorun::runner(Root::Project, &self.name);
        listed
            .or(self.is_in_git().then_some(autorun::GIT))
            .unwrap_or("whatever it is guarded from")
    }
}
