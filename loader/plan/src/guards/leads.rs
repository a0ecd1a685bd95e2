//! What guarded files lead to: a symlink's target, the hooks or the repository that git is sent to.

use crate::glob::{Glob, Part, any_encoding};
use crate::paths::{Tree, within};
use crate::patterns::{Match, Patterns};
use crate::resolve::Resolver;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

/// The file at `source` names the path `text`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lead {
    #[serde(with = "any_encoding")]
    pub source: PathBuf,
    /// Absolute, or relative to the directory of `source`.
    #[serde(with = "any_encoding")]
    pub text: PathBuf,
    pub reach: Reach,
    pub by: Match,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reach {
    Files(Rest),
    /// Git is sent there, so it counts as a git directory whatever it holds.
    GitDirectory,
    /// It was found to be a git directory, and counts as one while it looks so.
    Repository,
    /// Git writes there, so no symlink may take its place.
    WorkTree,
    /// The source has other hard links, and this device and inode.
    Linked(u64, u64),
    /// The source must still be found at its path when the run ends.
    InPlace,
}

/// What is left of a pattern below a symlink.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rest(pub(super) Vec<Part>);

/// Where a lead ends now.
#[derive(Clone)]
pub struct Target {
    pub path: PathBuf,
    /// The symlinks on the way.
    pub links: Vec<PathBuf>,
}

impl Reach {
    pub fn all_files() -> Reach {
        Reach::Files(Rest(Vec::new()))
    }
}

impl Rest {
    pub(super) fn below(&self, root: &Path) -> Glob {
        let (root, parts) = (root.into(), self.0.clone());
        Glob { root, parts }
    }

    /// Whether it matches `path`, or spells the name of a symlink there.
    pub fn covers(&self, root: &Path, path: &Path, is_symlink: bool) -> bool {
        let glob = self.below(root);
        glob.covers(path) || (is_symlink && glob.spells(path))
    }
}

impl Lead {
    pub fn new(source: &Path, text: impl AsRef<Path>, reach: Reach, by: Match) -> Lead {
        let (source, text) = (source.into(), text.as_ref().into());
        Lead {
            source,
            text,
            reach,
            by,
        }
    }

    fn spelled(&self) -> PathBuf {
        self.source.with_file_name("").join(&self.text)
    }

    /// Where it would end if there were no symlink.
    pub(super) fn target_by_text(&self) -> PathBuf {
        let mut target = PathBuf::new();
        for component in self.spelled().components() {
            match component {
                Component::ParentDir => _ = target.pop(),
                _ => target.push(component),
            }
        }
        target
    }

    /// There is none behind a closed directory or a loop, or where `..` follows an absent name.
    pub fn target(&self) -> Option<Target> {
        let place = Resolver::default()
            .resolve(&self.spelled())
            .ok()
            .filter(|it| !it.is_blocked)?;
        let (path, links) = (place.path, place.links);
        Some(Target { path, links })
    }
}

#[derive(Default)]
pub(super) struct Leads {
    pub all: Vec<(Lead, Target)>,
    pub files: Patterns,
    pub globs: Vec<(Glob, Match)>,
    pub git_directories: Tree<Match>,
    pub repositories: Tree<()>,
    linked: BTreeMap<(u64, u64), Match>,
}

impl Leads {
    pub fn add(&mut self, lead: Lead, target: Target) {
        let mut globs = Vec::from_iter(target.links.iter().cloned().map(Glob::literal));
        match &lead.reach {
            Reach::Files(rest) => globs.push(rest.below(&target.path)),
            Reach::GitDirectory => _ = self.git_directories.entry(&target.path, lead.by),
            Reach::Repository => *self.repositories.entry(&target.path, ()),
            Reach::Linked(device, inode) => _ = self.linked.insert((*device, *inode), lead.by),
            Reach::WorkTree | Reach::InPlace => {}
        }
        for glob in globs {
            self.files.add(glob.clone(), lead.by);
            self.globs.push((glob, lead.by));
        }
        self.all.push((lead, target));
    }

    pub fn linked_to(&self, file: (u64, u64)) -> Option<Match> {
        self.linked.get(&file).copied()
    }

    pub fn on_way_to_repository(&self, path: &Path) -> Option<Match> {
        let is_for_git = |lead: &Lead| matches!(lead.reach, Reach::GitDirectory | Reach::WorkTree);
        let mut all = self.all.iter();
        let found = all.find(|(lead, target)| is_for_git(lead) && within(&target.path, path));
        found.map(|(lead, _)| lead.by)
    }
}
