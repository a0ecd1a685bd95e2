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
pub struct Tree<T>(BTreeMap<OsString, T>);

impl<T> Default for Tree<T> {
    fn default() -> Self {
        Tree(BTreeMap::new())
    }
}

impl<T> Tree<T> {
    pub fn new() -> Self {
        Tree::default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn entry(&mut self, path: &Path, default: T) -> &mut T {
        self.0.entry(path.into()).or_insert(default)
    }

    pub fn get(&self, path: &Path) -> Option<&T> {
        self.0.get(path.as_os_str())
    }

    /// The values at `path` and at its ancestors, nearest first.
    pub fn above(&self, path: &Path) -> impl Iterator<Item = &T> {
        ancestors(path).filter_map(|dir| self.get(dir))
    }

    pub fn covers(&self, path: &Path) -> bool {
        !self.0.is_empty() && self.above(path).next().is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &T)> {
        self.0.iter().map(|(path, value)| (path.as_ref(), value))
    }
}

impl<'a> FromIterator<&'a Path> for Tree<()> {
    fn from_iter<I: IntoIterator<Item = &'a Path>>(paths: I) -> Self {
        Tree(paths.into_iter().map(|path| (path.into(), ())).collect())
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
