//! The guards of a run, and the patterns by which they name a path.

use super::leads::{Lead, Leads, Reach, Rest};
use crate::glob::{Glob, Part};
use crate::paths::Tree;
use crate::patterns::{Match, Patterns};
use policy_format::autorun::PACKAGES;
use serde::{Deserialize, Serialize};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{RwLock, RwLockReadGuard};

/// How the name of a released or applied copy starts until it is renamed. No run may touch such a
/// file, since it can be that of `sectool` or of another run's broker.
pub const DRAFT: &str = ".sandbox-load-release-";

/// What a guarded file is, and so how a change to it is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// A version that the user had is released.
    File,
    /// No change is released.
    Fixed,
    Config,
    /// A `.git` that is no directory.
    GitFile,
    CommonDir,
    WorkTree,
    Alternates,
    Options,
    /// It may be written, and is cleaned when the run ends.
    Todo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guard {
    pub by: Match,
    pub role: Role,
}

/// Each path that it is asked about is absolute, and has no `.`, `..` or symlink before its last name.
#[derive(Default)]
pub struct Guards {
    pub(super) globs: Vec<(Glob, Match)>,
    /// The patterns without `**`, and those with.
    pub(super) anchored: Patterns,
    pub(super) floating: Patterns,
    pub(super) floating_roots: Tree<()>,
    /// The files that set a later run's limits.
    pub(super) fixed: Tree<Match>,
    /// `fs.unguard`, and the directories under a copy-on-write layer.
    pub(super) exceptions: Patterns,
    pub(super) leads: RwLock<Leads>,
}

impl Guards {
    pub(crate) fn add(&mut self, glob: Glob, by: Match) {
        self.globs.push((glob.clone(), by));
        match glob.has_any_depth() {
            true => {
                self.floating_roots.entry(&glob.root, ());
                self.floating.add(glob, by)
            }
            false => self.anchored.add(glob, by),
        }
    }

    pub(crate) fn add_fixed(&mut self, path: &Path, by: Match) {
        self.fixed.entry(path, by);
        self.add(Glob::literal(path.into()), by);
    }

    pub(crate) fn add_exception(&mut self, glob: Glob, by: Match) {
        self.exceptions.add(glob, by);
    }

    pub fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    pub fn is_exception(&self, path: &Path) -> bool {
        self.exceptions.matching(path).is_some()
    }

    /// Whether `dir` or any name below it is guarded by the policy.
    pub(crate) fn reach(&self, dir: &Path) -> bool {
        !self.is_exception(dir) && (self.anchored.reach(dir) || self.floating.reach(dir))
    }

    /// The guard on an entry at `path` that is no directory. Symlinks are guarded in more places:
    /// wherever one would decide what a guarded name means, or where git writes.
    pub fn on(&self, path: &Path, is_symlink: bool) -> Option<Guard> {
        let guard = |role| move |by| Guard { by, role };
        let in_git = self.in_git(path, is_symlink);
        let found = (self.fixed.get(path).copied().map(guard(Role::Fixed)))
            .or_else(|| {
                is_symlink
                    .then(|| self.leads().on_way_to_repository(path))?
                    .map(guard(Role::Fixed))
            })
            .or(in_git.guard)
            .or_else(|| {
                self.naming(path)
                    .filter(|_| !in_git.is_sample)
                    .map(guard(in_git.named_role))
            })
            .or_else(|| {
                is_symlink
                    .then(|| self.passing_through(path))?
                    .map(guard(Role::File))
            });
        found.filter(|_| !self.is_exception(path))
    }

    /// The guard on another hard link of `file`, which is a device and an inode.
    pub fn on_link(&self, file: (u64, u64)) -> Option<Match> {
        self.leads().linked_to(file)
    }

    /// Whether a pattern matches `path`, or spells its name on the way to a match.
    pub fn is_named(&self, path: &Path) -> bool {
        self.naming(path).or(self.passing_through(path)).is_some()
    }

    /// Whether `dir` is guarded, or is the start of a name that is guarded at any depth, as `.claude` is.
    pub fn is_part_of_name(&self, dir: &Path) -> bool {
        let is_below_root = || {
            dir.parent()
                .is_some_and(|it| self.floating_roots.above(it).next().is_some())
        };
        self.naming(dir).is_some()
            || (self.floating.passing_through(dir).is_some() && is_below_root())
    }

    /// What to name in `fs.unguard` so that `path` is free: the top of what one guard covers.
    pub fn top_of<'p>(&self, path: &'p Path) -> &'p Path {
        let named = path.ancestors().take_while(|it| self.naming(it).is_some());
        named.last().unwrap_or(path)
    }

    pub(super) fn naming(&self, path: &Path) -> Option<Match> {
        let floating = || {
            let found = self.floating.matching(path)?;
            match self.above_packages(path) {
                Some(above) => self.floating.matching(above),
                None => Some(found),
            }
        };
        (self.anchored.matching(path))
            .or_else(floating)
            .or_else(|| self.leads().files.matching(path))
    }

    pub(super) fn passing_through(&self, path: &Path) -> Option<Match> {
        let floating = || {
            self.floating
                .passing_through(path)
                .filter(|_| self.above_packages(path).is_none())
        };
        (self.anchored.passing_through(path))
            .or_else(floating)
            .or_else(|| self.leads().files.passing_through(path))
    }

    /// If `path` is or lies in a directory of installed packages, the directory above the outermost.
    pub(super) fn above_packages<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let below_root = path
            .ancestors()
            .take_while(|it| self.floating_roots.get(it).is_none());
        let packages = below_root.filter(|dir| PACKAGES.iter().any(|name| dir.ends_with(name)));
        packages.last()?.parent()
    }

    /// What a symlink at `link` with this `target` makes guarded.
    pub fn leads_of_symlink(&self, link: &Path, target: &Path) -> Vec<Lead> {
        let lead = |reach, by| Lead::new(link, target, reach, by);
        match self.on(link, false) {
            Some(Guard {
                by,
                role: Role::GitFile,
            }) => return vec![lead(Reach::GitDirectory, by)],
            Some(Guard { by, .. }) => return vec![lead(Reach::all_files(), by)],
            None if self.on(link, true).is_none() => return Vec::new(),
            None => {}
        }
        let leads = self.leads();
        let mut found = Vec::new();
        for (glob, by) in self.globs.iter().chain(&leads.globs) {
            let mut add = |parts| found.push(lead(Reach::Files(Rest(parts)), *by));
            if let Ok(rest) = glob.root.strip_prefix(link) {
                let names = rest.iter().map(|name| Part::literal(name.as_bytes()));
                // `**` follows no symlink.
                if !glob.has_any_depth() {
                    add(names.chain(glob.parts.iter().cloned()).collect());
                }
            } else if glob.spells(link) {
                let rests = glob
                    .rests(link)
                    .filter(|it| it.first() != Some(&Part::AnyDepth));
                rests.for_each(|rest| add(rest.to_vec()));
            }
        }
        found
    }

    pub(super) fn leads(&self) -> RwLockReadGuard<'_, Leads> {
        self.leads.read().expect("a panic ends the process")
    }
}
