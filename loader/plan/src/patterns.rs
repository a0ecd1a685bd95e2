//! The patterns of restrictions, arranged to ask which of them a path falls under.

use crate::case::{fold, fold_part, ignores_case};
use crate::glob::{Atom, Glob, Part};
use crate::paths::Tree;
use policy_format::Fs;
use serde::{Deserialize, Serialize};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What a restricted name is closed to. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protection {
    ReadOnly,
    /// Reading a file gives a comment line in place of its contents.
    Redact,
    Deny,
}

impl Protection {
    pub(crate) fn of(kind: Fs) -> Protection {
        match kind {
            Fs::Deny => Protection::Deny,
            Fs::Redact => Protection::Redact,
            _ => Protection::ReadOnly,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Match {
    pub protection: Protection,
    /// The index of its restriction in `Plan::restrictions`.
    pub restriction: usize,
}

/// A question about some paths, in one case.
pub type Question = fn(&Spelling, &[&Path]) -> Option<Match>;

#[derive(Default, Serialize, Deserialize)]
pub struct Patterns {
    pub exact: Spelling,
    /// The same with case folded. It counts on a file system that ignores case.
    folded: Spelling,
    /// Whether folding has changed any of them.
    has_case: bool,
}

impl Patterns {
    pub fn add(&mut self, glob: Glob, by: Match) {
        let parts = Vec::from_iter(glob.parts.iter().map(fold_part));
        let root = fold(&glob.root);
        self.has_case |= root != glob.root || parts != glob.parts;
        self.folded.add(Glob { root, parts }, by);
        self.exact.add(glob, by);
    }

    /// Keeps the symlink at `link` in its place, because a restricted path leads through it.
    pub fn pin(&mut self, link: &Path, by: Match) {
        self.folded.add_way(&fold(link), by);
        self.exact.add_way(link, by);
    }

    /// Keeps the directories above `path` open to their owner.
    pub fn keep_reachable(&mut self, path: &Path, by: Match) {
        self.pin(path.parent().unwrap_or(path), by);
    }

    /// The strongest restriction on `path`, or on a directory above it.
    pub fn matching(&self, path: &Path) -> Option<Match> {
        if self.exact.is_empty() {
            return None;
        }
        let exact = self.exact.matching(path);
        let has_case = |byte: &u8| byte.is_ascii_uppercase() || !byte.is_ascii();
        if !self.has_case && !path.as_os_str().as_bytes().iter().any(has_case) {
            return exact;
        }
        let folded = self.folded.matching(&fold(path));
        exact.max(folded.filter(|it| Some(*it) > exact && ignores_case(path)))
    }

    /// A restriction that covers other names below `from` than below `to`. Renaming a directory from
    /// the one to the other would take files out of it, or put them in.
    pub const DIFFERING_BELOW: Question = |it, paths| {
        let (old, new) = (it.below(paths[0]), it.below(paths[1]));
        let mut both = old.iter().chain(&new);
        let differing = both.find(|rest| !old.contains(rest) || !new.contains(rest));
        let leading = paths.iter().find_map(|path| it.leading_to(path));
        leading.or(differing.map(|(_, by)| *by))
    };

    /// A restriction whose names lie below `path`, so that a symlink there would choose their files.
    pub fn passing_through(&self, path: &Path) -> Option<Match> {
        self.ask(&[path], |it, paths| it.passing_through(paths[0]))
    }

    /// Whether `dir` or any name below it matches.
    pub fn reach(&self, dir: &Path) -> bool {
        self.exact.leading_to(dir).is_some() || !self.exact.below(dir).is_empty()
    }

    pub fn ask(&self, paths: &[&Path], question: Question) -> Option<Match> {
        question(&self.exact, paths).or_else(|| {
            let folded = Vec::from_iter(paths.iter().map(|path| fold(path)));
            let answer = question(&self.folded, &Vec::from_iter(folded.iter().map(|it| &**it)));
            answer.filter(|_| paths.iter().any(|path| ignores_case(path)))
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Spelling {
    by_root: Tree<Vec<(Glob, Match, Start)>>,
    /// The entries that lead to a pattern's root, or to a pinned symlink.
    ways: Tree<Match>,
}

impl Spelling {
    pub fn is_empty(&self) -> bool {
        self.by_root.is_empty()
    }

    /// A restriction that `path` leads to.
    pub fn leading_to(&self, path: &Path) -> Option<Match> {
        self.ways.get(path).copied()
    }

    fn add(&mut self, glob: Glob, by: Match) {
        let root = glob.root.clone();
        let is_literal = glob.parts.is_empty();
        if let Some(way) = root.ancestors().nth(is_literal.into()) {
            self.add_way(way, by);
        }
        let start = Start::of_pattern(&glob);
        self.by_root
            .entry(&root, Vec::new())
            .push((glob, by, start));
    }

    fn add_way(&mut self, path: &Path, by: Match) {
        path.ancestors().for_each(|it| _ = self.ways.entry(it, by));
    }

    /// The patterns that start at or above `path`, less most of those whose first name it lacks.
    fn above(&self, path: &Path) -> impl Iterator<Item = (&Glob, Match)> {
        let (all, starts) = (self.by_root.above(path).flatten(), Start::of_names(path));
        let possible = all.filter(move |(.., start)| start.0 & starts.0 == start.0);
        possible.map(|(glob, by, _)| (glob, *by))
    }

    pub fn matching(&self, path: &Path) -> Option<Match> {
        let covering = self.above(path).filter(|(glob, _)| glob.covers(path));
        covering.map(|(_, by)| by).max()
    }

    pub fn passing_through(&self, path: &Path) -> Option<Match> {
        let spelling = || self.above(path).find(|(glob, _)| glob.spells(path));
        (self.ways.get(path).copied()).or_else(|| spelling().map(|(_, by)| by))
    }

    /// What is left to match below `dir`, of each pattern that starts at or above it.
    pub fn below(&self, dir: &Path) -> Vec<(&[Part], Match)> {
        let patterns = self.by_root.above(dir).flatten();
        let rests = patterns.flat_map(|(glob, by, _)| glob.rests(dir).map(|rest| (rest, *by)));
        rests.collect()
    }
}

/// A set of bits, each a hash of the first three bytes of a name. It rules most patterns out at once.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Start(u128);

impl Start {
    fn bit(bytes: [u8; 3]) -> u128 {
        1 << (bytes.iter()).fold(0, |hash, byte| (hash * 31 + u32::from(*byte)) % 127)
    }

    /// It is empty if the pattern's first name has a wildcard so early.
    fn of_pattern(glob: &Glob) -> Start {
        let first = glob.parts.iter().find_map(|part| match part {
            Part::Name(atoms) => Some(&atoms[..]),
            Part::AnyDepth => None,
        });
        match first {
            Some([Atom::Byte(a), Atom::Byte(b), Atom::Byte(c), ..]) => {
                Start(Start::bit([*a, *b, *c]))
            }
            _ => Start(0),
        }
    }

    fn of_names(path: &Path) -> Start {
        let names = path.as_os_str().as_bytes().split(|byte| *byte == b'/');
        let bits = names.filter_map(|name| name.first_chunk().copied().map(Start::bit));
        Start(bits.fold(0, |all, bit| all | bit))
    }
}
