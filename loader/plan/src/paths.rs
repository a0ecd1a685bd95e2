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
#[inline]
pub fn last_name(path: &Path) -> &[u8] {
    let mut names = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
    names.find(|it| !it.is_empty()).unwrap_or_default()
}

/// As `Path::parent` and `file_name` together, for an absolute `path` with no `.` or `..`.
pub fn split_last(path: &Path) -> Option<(&Path, &OsStr)> {
    let bytes = path.as_os_str().as_bytes();
    let bytes = &bytes[..=bytes.iter().rposition(|byte| *byte != b'/')?];
    let slash = bytes.iter().rposition(|byte| *byte == b'/')?;
    let [dir, name] = [&bytes[..slash.max(1)], &bytes[slash + 1..]].map(OsStr::from_bytes);
    Some((dir.as_ref(), name))
}

/// If `path` lies in /proc/PID: that process id, and the rest of the path.
pub fn in_process_directory(path: &Path) -> Option<(u32, &Path)> {
    let mut names = path.strip_prefix("/proc").ok()?.iter();
    Some((names.next()?.to_str()?.parse().ok()?, names.as_path()))
}

/// Values by path, for asking what applies to a path from above. A parent sorts before its children.
#[derive(Serialize, Deserialize)]
pub struct Tree<T> {
    entries: BTreeMap<OsString, T>,
    /// Each length that a key has, the longest first, with the `last_bit` of every key of that length.
    /// The broker asks about a path's ancestors in every call, and this rules most out without a search.
    lengths: Vec<(usize, u32)>,
}

/// It is the same for both cases of a letter.
fn last_bit(key: &[u8]) -> u32 {
    1 << (key.last().unwrap_or(&0) % 32)
}

impl<T> Default for Tree<T> {
    fn default() -> Self {
        Tree {
            entries: BTreeMap::new(),
            lengths: Vec::new(),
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

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.values()
    }

    pub fn entry(&mut self, path: &Path, default: T) -> &mut T {
        let key = path.as_os_str().as_bytes();
        match self.lengths.binary_search_by(|it| key.len().cmp(&it.0)) {
            Ok(at) => self.lengths[at].1 |= last_bit(key),
            Err(at) => self.lengths.insert(at, (key.len(), last_bit(key))),
        }
        self.entries.entry(path.into()).or_insert(default)
    }

    pub fn get(&self, path: &Path) -> Option<&T> {
        self.is_likely_key(path)
            .then(|| self.entries.get(path.as_os_str()))?
    }

    /// False for most paths that are no key even in another case of ASCII.
    fn is_likely_key(&self, path: &Path) -> bool {
        let key = path.as_os_str().as_bytes();
        let at = self.lengths.binary_search_by(|it| key.len().cmp(&it.0));
        at.is_ok_and(|at| self.lengths[at].1 & last_bit(key) != 0)
    }

    /// The values at `path` and at its ancestors, nearest first.
    pub fn above(&self, path: &Path) -> impl Iterator<Item = &T> {
        self.likely_keys(path)
            .filter_map(|dir| self.entries.get(dir.as_os_str()))
    }

    /// `path` and its ancestors, less most of those that are no key even in another case of ASCII.
    pub fn likely_keys<'p>(&self, path: &'p Path) -> impl Iterator<Item = &'p Path> {
        let bytes = path.as_os_str().as_bytes();
        self.lengths.iter().filter_map(move |(length, last)| {
            let (dir, rest) = bytes.split_at_checked(*length)?;
            let is_ancestor = matches!(rest, [] | [b'/', ..]) || dir == b"/";
            (is_ancestor && last & last_bit(dir) != 0).then(|| OsStr::from_bytes(dir).as_ref())
        })
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.above(path).next().is_some()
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
        let (paths, mut tree) = (
            ["/", "/a", "/ab", "/a/b", "/a b/.c/..d/é"].map(Path::new),
            Tree::new(),
        );
        for dir in paths.iter().flat_map(|it| it.ancestors()) {
            tree.entry(dir, dir);
        }
        for path in paths {
            assert!(tree.above(path).copied().eq(path.ancestors()), "{path:?}");
            for path in [path.into(), path.join("")] {
                assert_eq!(split_last(&path), path.parent().zip(path.file_name()));
            }
        }
    }
}
