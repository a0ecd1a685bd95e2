//! Pure helpers on canonical paths.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Whether `path` is `dir` or lies below it.
pub fn within(path: impl AsRef<Path>, dir: impl AsRef<Path>) -> bool {
    let dir = dir.as_ref().as_os_str().as_bytes();
    let rest = path.as_ref().as_os_str().as_bytes().strip_prefix(dir);
    dir == b"/" || matches!(rest, Some([] | [b'/', ..]))
}

/// Values by path, for asking what applies to a path from above. A parent sorts before its children.
pub struct Tree<T>(BTreeMap<OsString, T>);

impl<T> Tree<T> {
    pub fn new() -> Self {
        Tree(BTreeMap::new())
    }

    pub fn entry(&mut self, path: &Path, default: T) -> &mut T {
        self.0.entry(path.into()).or_insert(default)
    }

    pub fn get(&self, path: &Path) -> Option<&T> {
        self.0.get(path.as_os_str())
    }

    /// The values at `path` and at its ancestors, nearest first.
    pub fn above(&self, path: &Path) -> impl Iterator<Item = &T> {
        path.ancestors().filter_map(|dir| self.get(dir))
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
