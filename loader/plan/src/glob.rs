//! Finding the paths that patterns match. Patterns with the same root share one walk.

use super::paths::within;
use super::resolve::Resolver;
use policy_format::wildcard;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A policy's path with its variables filled in.
#[derive(Clone, Debug)]
pub struct Glob {
    /// All that comes before the first wildcard. Absolute.
    pub root: PathBuf,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Name(Vec<Atom>),
    /// `**`, which is never the last part.
    AnyDepth,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Atom {
    Byte(u8),
    AnyOne,
    AnyRun,
}

impl Glob {
    /// The same glob with no symlink in its root, if that can be reached.
    pub fn resolved(self, resolver: &mut Resolver) -> Option<Glob> {
        let root = resolver.resolve(&self.root).ok();
        let root = root.filter(|root| !root.is_blocked)?.path;
        Some(Glob { root, ..self })
    }

    /// Whether it matches `path` or one of its ancestors, present or not.
    pub fn covers(&self, path: &Path) -> bool {
        if !within(path, &self.root) {
            return false;
        }
        let names = Vec::from_iter(path.iter().skip(self.root.iter().count()));
        let and_below = Vec::from_iter(self.parts.iter().chain([&Part::AnyDepth]));
        let accepts = |part: &&Part, name: &&OsStr| matches!(part, Part::Name(atoms) if matches_name(atoms, name.as_bytes()));
        wildcard::matches_each(&and_below, &names, |it| **it == Part::AnyDepth, accepts)
    }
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
        .map(|(root, s)| (root.into(), s))
        .collect();
    while let Some((dir, mut states)) = pending.pop() {
        // `**` also matches no directory at all.
        for (glob, part) in states.clone() {
            if globs[glob].parts[part] == Part::AnyDepth {
                states.push((glob, part + 1));
            }
        }
        states.sort_unstable();
        states.dedup();
        match visit(globs, &dir, &states, &mut found, &mut pending) {
            Err(error) if !is_no_directory(&error) => {
                for &(glob, _) in &states {
                    let error = io::Error::new(error.kind(), error.to_string());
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
    pending: &mut Vec<(PathBuf, Vec<State>)>,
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
            pending.push((entry.path(), next));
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
