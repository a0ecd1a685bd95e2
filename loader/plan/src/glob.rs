//! Finding the paths that patterns match. Patterns with the same root share one walk.

use super::paths::within;
use super::resolve::Resolver;
use policy_format::wildcard;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A policy's path with its variables filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Glob {
    /// All that comes before the first wildcard. Absolute.
    #[serde(with = "any_encoding")]
    pub root: PathBuf,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Name(Vec<Atom>),
    /// `**`, which is never the last part.
    AnyDepth,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Atom {
    Byte(u8),
    AnyOne,
    AnyRun,
}

impl Part {
    pub fn literal(name: &[u8]) -> Part {
        Part::Name(name.iter().copied().map(Atom::Byte).collect())
    }
}

/// Serde takes a path only if it is UTF-8.
pub mod any_encoding {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use std::path::{Path, PathBuf};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        std::ffi::OsString::deserialize(from).map(PathBuf::from)
    }
}

impl Glob {
    /// The same glob with no symlink in its root, if that can be reached.
    pub fn resolved(self, resolver: &mut Resolver) -> Option<Glob> {
        let root = resolver.resolve(&self.root).ok();
        let root = root.filter(|root| !root.is_blocked)?.path;
        Some(Glob { root, ..self })
    }

    pub fn literal(root: PathBuf) -> Glob {
        let parts = Vec::new();
        Glob { root, parts }
    }

    pub fn has_any_depth(&self) -> bool {
        self.parts.contains(&Part::AnyDepth)
    }

    /// The same for the top directory alone.
    pub fn without_any_depth(&self) -> Glob {
        let mut top = self.clone();
        top.parts.retain(|it| *it != Part::AnyDepth);
        top
    }

    /// Whether it is as a policy's path would be, which `search` relies on.
    pub fn is_well_formed(&self) -> bool {
        let is_doubled = |pair: &[Part]| pair == [Part::AnyDepth, Part::AnyDepth];
        self.root.is_absolute()
            && self.parts.last() != Some(&Part::AnyDepth)
            && !self.parts.windows(2).any(is_doubled)
    }

    /// Whether it matches `path` or one of its ancestors, present or not.
    pub fn covers(&self, path: &Path) -> bool {
        (self.names(path)).is_some_and(|names| matches(&self.parts, true, &names))
    }

    /// Whether a part other than `**` matches the last name of `path`, on the way to a match.
    pub fn spells(&self, path: &Path) -> bool {
        let is_spelled =
            |names: Vec<_>| (self.splits().skip(1)).any(|(first, _)| matches(first, false, &names));
        self.names(path).is_some_and(is_spelled)
    }

    /// What is left to match below the directory `dir`, for each way in which the pattern gets there.
    pub fn rests(&self, dir: &Path) -> impl Iterator<Item = &[Part]> {
        let names = self.names(dir);
        let reached = self.splits().filter(move |(first, rest)| {
            let goes_deeper = matches!(rest, [] | [Part::AnyDepth, ..]);
            (names.as_ref()).is_some_and(|names| matches(first, goes_deeper, names))
        });
        Vec::from_iter(reached.map(|(_, rest)| rest)).into_iter()
    }

    /// Whether it matches some name directly in `dir`.
    pub fn has_entry_in(&self, dir: &Path) -> bool {
        let names = |rest: &[Part]| rest.iter().filter(|it| **it != Part::AnyDepth).count();
        (self.parts.is_empty() && self.root.parent() == Some(dir))
            || self.rests(dir).any(|rest| names(rest) <= 1)
    }

    /// Each way to cut the parts in two, other than just after a `**`.
    fn splits(&self) -> impl Iterator<Item = (&[Part], &[Part])> {
        let all = (0..=self.parts.len()).map(|at| self.parts.split_at(at));
        all.filter(|(first, _)| first.last() != Some(&Part::AnyDepth))
    }

    /// The names of `path` below the root, if it is there.
    fn names<'p>(&self, path: &'p Path) -> Option<Vec<&'p [u8]>> {
        let rest = within(path, &self.root)
            .then(|| &path.as_os_str().as_bytes()[self.root.as_os_str().len()..])?;
        let names = rest.split(|byte| *byte == b'/');
        Some(names.filter(|name| !name.is_empty()).collect())
    }
}

/// Whether `parts` match all of `names`, or with `goes_deeper` their beginning.
fn matches(parts: &[Part], goes_deeper: bool, names: &[&[u8]]) -> bool {
    let parts = Vec::from_iter(parts.iter().chain(goes_deeper.then_some(&Part::AnyDepth)));
    let accepts =
        |part: &&Part, name: &&[u8]| matches!(part, Part::Name(atoms) if matches_name(atoms, name));
    wildcard::matches_each(&parts, names, |it| **it == Part::AnyDepth, accepts)
}

#[derive(Default)]
pub struct Matches {
    pub paths: Vec<PathBuf>,
    /// Directories that may hold more matches, but cannot be listed.
    pub unlisted: Vec<(PathBuf, io::Error)>,
}

/// The index of a glob, and of the next of its parts to match.
type State = (usize, usize);

/// The matches of each glob. One without wildcards matches its root, whether or not that exists.
pub fn search(globs: &[&Glob]) -> Vec<Matches> {
    let mut found: Vec<Matches> = globs.iter().map(|_| Matches::default()).collect();
    let mut roots: BTreeMap<&Path, Vec<State>> = BTreeMap::new();
    for (index, glob) in globs.iter().enumerate() {
        match glob.parts.is_empty() {
            true => found[index].paths.push(glob.root.clone()),
            false => roots.entry(&glob.root).or_default().push((index, 0)),
        }
    }
    let mut pending: Vec<_> = roots
        .into_iter()
        .map(|(root, states)| (PathBuf::from(root), states, false))
        .collect();
    let mut entered_by_link = BTreeSet::new();
    while let Some((dir, mut states, is_link)) = pending.pop() {
        // `**` also matches no directory at all.
        for (glob, part) in states.clone() {
            if globs[glob].parts[part] == Part::AnyDepth {
                states.push((glob, part + 1));
            }
        }
        states.sort_unstable();
        states.dedup();
        // Symlinks can lead to one directory in a number of ways that is exponential in the pattern.
        if is_link
            && let Ok(found) = dir.metadata()
            && !entered_by_link.insert((found.dev(), found.ino(), states.clone()))
        {
            continue;
        }
        match visit(globs, &dir, &states, &mut found, &mut pending) {
            Err(error) if !is_no_directory(&error) => {
                for &(glob, _) in &states {
                    let error = error
                        .raw_os_error()
                        .map_or(error.kind().into(), io::Error::from_raw_os_error);
                    found[glob].unlisted.push((dir.clone(), error));
                }
            }
            _ => {}
        }
    }
    found
}

fn is_no_directory(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        || error.raw_os_error() == Some(libc::ELOOP)
}

fn visit(
    globs: &[&Glob],
    dir: &PathBuf,
    states: &[State],
    found: &mut [Matches],
    pending: &mut Vec<(PathBuf, Vec<State>, bool)>,
) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let kind = match entry.file_type() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            kind => kind?,
        };
        let name = entry.file_name();
        let mut next = Vec::new();
        for &(glob, part) in states {
            let parts = &globs[glob].parts;
            match &parts[part] {
                Part::AnyDepth if kind.is_dir() => next.push((glob, part)),
                Part::Name(atoms) if matches_name(atoms, name.as_bytes()) => {
                    if part + 1 == parts.len() {
                        found[glob].paths.push(entry.path());
                    } else if kind.is_dir() || kind.is_symlink() {
                        next.push((glob, part + 1));
                    }
                }
                _ => {}
            }
        }
        if !next.is_empty() {
            pending.push((entry.path(), next, kind.is_symlink()));
        }
    }
    Ok(())
}

pub(super) fn matches_name(atoms: &[Atom], name: &[u8]) -> bool {
    let take = |atom: &Atom, rest: &[u8]| match atom {
        Atom::Byte(byte) => (*byte == rest[0]).then_some(1),
        // `?` takes a whole UTF-8 character.
        _ => Some(1 + rest[1..].iter().take_while(|b| *b & 0xc0 == 0x80).count()),
    };
    wildcard::matches_with(atoms, name, |atom| *atom == Atom::AnyRun, take)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_within_a_name() {
        let fits = |pattern: &str, name: &str| {
            let atom = |byte| match byte {
                b'*' => Atom::AnyRun,
                b'?' => Atom::AnyOne,
                byte => Atom::Byte(byte),
            };
            matches_name(
                &pattern.bytes().map(atom).collect::<Vec<_>>(),
                name.as_bytes(),
            )
        };
        assert!(fits("*", ".env") && fits(".env*", ".env") && fits("*a*b", "aabab"));
        assert!(fits("?.pem", "é.pem") && !fits("?.pem", ".pem") && !fits("*a*b", "aaba"));
    }
}
