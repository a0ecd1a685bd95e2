//! Files that make others run outside. While such a file was gone, what it leads to had no guard.

use super::compare::{Comparer, open_save};
use sandbox_changes::undo::{Content, Old};
use sandbox_plan::guards::walk;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// The kernel's limit for one path.
const MAX_LINKS: usize = 40;

/// The project as it will be after the undo. Its paths are absolute.
pub struct Future<'a> {
    pub comparer: &'a Comparer,
    pub root: &'a Path,
    /// What the undo puts at each path that it changes, if anything.
    pub planned: BTreeMap<PathBuf, Option<Old<'a>>>,
}

impl Future<'_> {
    /// The files that `path` will lead to, that were written since the run's start, and that the undo leaves.
    pub fn new_files_behind(&self, path: &Path, old: &Old) -> BTreeSet<PathBuf> {
        let mut pending = Vec::from_iter(self.target(path, old));
        let (mut walked, mut reached) = (BTreeSet::new(), BTreeSet::new());
        while let Some(target) = pending.pop() {
            let real = self.resolve(&target, &mut reached);
            let Some(real) =
                real.filter(|it| it.starts_with(self.root) && walked.insert(it.clone()))
            else {
                continue;
            };
            let planned = self.planned.range(real.clone()..).map(|it| it.0);
            let mut below = Vec::from_iter(planned.take_while(|it| it.starts_with(&real)).cloned());
            let _ = walk(&real, &mut |path, _| {
                below.push(path.into());
                // Git's own directory is guarded all along.
                Ok(path != self.root.join(".git"))
            });
            pending.extend(below.iter().filter(|it| self.link(it).is_some()).cloned());
            reached.extend(below.into_iter().chain([real]));
        }
        // A linked worktree's own repository lies outside, and was in use.
        reached.retain(|it| it.starts_with(self.root) && self.is_new(it));
        reached
    }

    /// Where `old` at `path` leads: a guarded symlink's target, or a git directory.
    fn target(&self, path: &Path, old: &Old) -> Option<PathBuf> {
        let (dir, name) = (path.parent()?, path.file_name()?.as_bytes());
        let guarded = &self.comparer.guarded;
        match (old.content, name) {
            (Content::Target(_), _) if (guarded.covers)(path) => Some(path.into()),
            // It can name any file as a hook or a command.
            (Content::Saved(_), _) if guarded.includes.contains(path) => Some(self.root.into()),
            // A directory of that name is guarded without it.
            (Content::Saved(_), b"HEAD") if !dir.iter().any(|it| it == ".git") => Some(dir.into()),
            (Content::Saved(save), b".git") => {
                let mut bytes = Vec::new();
                let saved = open_save(&self.comparer.saves, save).ok()?;
                saved.take(1 << 13).read_to_end(&mut bytes).ok()?;
                Some(dir.join(OsStr::from_bytes(
                    bytes.strip_prefix(b"gitdir:")?.trim_ascii(),
                )))
            }
            _ => None,
        }
    }

    fn link(&self, path: &Path) -> Option<PathBuf> {
        match self.planned.get(path).map(|it| it.map(|old| old.content)) {
            Some(Some(Content::Target(target))) => Some(OsStr::from_bytes(target).into()),
            Some(Some(Content::Untouched)) | None => path.read_link().ok(),
            Some(_) => None,
        }
    }

    /// `path` without symlinks, which are added to `links`. The disk's own resolver cannot see those that are planned.
    fn resolve(&self, path: &Path, links: &mut BTreeSet<PathBuf>) -> Option<PathBuf> {
        let (mut real, mut rest, mut count) = (PathBuf::new(), path.to_owned(), 0);
        while count <= MAX_LINKS {
            let mut names = rest.components();
            match names.next() {
                None => return Some(real),
                Some(Component::ParentDir) => _ = real.pop(),
                Some(name) => real.push(name),
            }
            let target = self.link(&real);
            if target.is_some() {
                links.insert(real.clone());
                real.pop();
                count += 1;
            }
            rest = target.unwrap_or_default().join(names);
        }
        None
    }

    fn is_new(&self, path: &Path) -> bool {
        let start = self.comparer.start;
        let since = (start.as_secs().cast_signed(), start.subsec_nanos().into());
        let is_written =
            |it: std::fs::Metadata| !it.is_dir() && (it.ctime(), it.ctime_nsec()) >= since;
        !self.planned.contains_key(path) && path.symlink_metadata().is_ok_and(is_written)
    }
}
