//! Pure helpers on canonical paths.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Whether `path` is `dir` or lies below it.
pub fn within(path: impl AsRef<Path>, dir: impl AsRef<Path>) -> bool {
    let dir = dir.as_ref().as_os_str().as_bytes();
    let rest = path.as_ref().as_os_str().as_bytes().strip_prefix(dir);
    dir == b"/" || matches!(rest, Some([] | [b'/', ..]))
}

/// As `Path::file_name`, and much quicker. That of the root is empty.
pub fn last_name(path: &Path) -> &[u8] {
    let mut names = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
    names.find(|it| !it.is_empty()).unwrap_or_default()
}

/// If `path` lies in /proc/PID: that process id, and the rest of the path.
pub fn in_process_directory(path: &Path) -> Option<(u32, &Path)> {
    let mut names = path.strip_prefix("/proc").ok()?.iter();
    Some((names.next()?.to_str()?.parse().ok()?, names.as_path()))
}

/// `path` and the directories above it, nearest first. `Path::ancestors` also parses each name.
fn ancestors(path: &Path) -> impl Iterator<Item = &Path> {
    let whole = path.as_os_str().as_bytes();
    let parents = std::iter::successors(Some(whole), |path| {
        let slash = path.iter().rposition(|byte| *byte == b'/')?;
        (path.len() > 1).then(|| &path[..slash.max(1)])
    });
    parents.map(|path| OsStr::from_bytes(path).as_ref())
}

/// Values by path, for asking what applies to a path from above. A parent sorts before its children.
#[derive(Serialize, Deserialize)]
pub struct Tree<T> {
    entries: BTreeMap<OsString, T>,
    /// A bit for the length of each key. The broker asks about every ancestor in every call, and few are keys.
    lengths: u128,
}

fn length_bit(path: &Path) -> u128 {
    1 << (path.as_os_str().len() % 128)
}

impl<T> Default for Tree<T> {
    fn default() -> Self {
        Tree {
            entries: BTreeMap::new(),
            lengths: 0,
        }
    }
}

impl<T> Tree<T> {
    pub fn new() -> Self {
        Tree::default()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn entry(&mut self, path: &Path, default: T) -> &mut T {
        self.lengths |= length_bit(path);
        self.entries.entry(path.into()).or_insert(default)
    }

    pub fn get(&self, path: &Path) -> Option<&T> {
        (self.lengths & length_bit(path) != 0).then(|| self.entries.get(path.as_os_str()))?
    }

    /// The values at `path` and at its ancestors, nearest first.
    pub fn above(&self, path: &Path) -> impl Iterator<Item = &T> {
        ancestors(path).filter_map(|dir| self.get(dir))
    }

    pub fn covers(&self, path: &Path) -> bool {
        !self.entries.is_empty() && self.above(path).next().is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &T)> {
        self.entries
            .iter()
            .map(|(path, value)| (path.as_ref(), value))
    }
}

impl<'a> FromIterator<&'a Path> for Tree<()> {
    fn from_iter<I: IntoIterator<Item = &'a Path>>(paths: I) -> Self {
        let mut tree = Tree::new();
        paths.into_iter().for_each(|path| *tree.entry(path, ()));
        tree
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ancestors_of_a_canonical_path_are_the_standard_librarys() {
        for path in ["/", "/a", "/a/b", "/a b/.c/..d/é"].map(Path::new) {
            assert!(ancestors(path).eq(path.ancestors()), "{path:?}");
        }
    }
}
