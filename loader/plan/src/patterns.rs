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

    /// Whether it keeps a file's contents from being read.
    pub fn hides(self) -> bool {
        self > Protection::ReadOnly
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
}

impl Patterns {
    pub fn add(&mut self, glob: Glob, by: Match) {
        let parts = Vec::from_iter(glob.parts.iter().map(fold_part));
        let root = fold(&glob.root);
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
    #[inline]
    pub fn matching(&self, path: &Path) -> Option<Match> {
        // Outside ASCII, folding can change the length of a name.
        let is_ruled_out = self.exact.is_empty()
            || (path.as_os_str().is_ascii() && !self.folded.may_match_in_any_case(path));
        (!is_ruled_out).then(|| self.matching_in_both_cases(path))?
    }

    fn matching_in_both_cases(&self, path: &Path) -> Option<Match> {
        let (exact, folded) = (self.exact.matching(path), self.folded.matching(&fold(path)));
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

    /// A restriction that hides some name in the directory of the path.
    pub const HIDING_BESIDE: Question = |it, paths| {
        let dir = paths[0].parent()?;
        let mut all = it.by_root.values().flat_map(|it| &it.patterns);
        let hiding = all.find(|(glob, by)| by.protection.hides() && glob.has_entry_in(dir));
        hiding.map(|(_, by)| *by)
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
    by_root: Tree<Rooted>,
    /// The entries that lead to a pattern's root, or to a pinned symlink.
    ways: Tree<Match>,
}

/// The patterns that have one root. Their `Ends` lie together, because each call looks through them.
#[derive(Default, Serialize, Deserialize)]
struct Rooted {
    patterns: Vec<(Glob, Match)>,
    ends: Vec<Ends>,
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
        let rooted = self.by_root.entry(&root, Rooted::default());
        rooted.ends.push(Ends::of_pattern(&glob));
        rooted.patterns.push((glob, by));
    }

    fn add_way(&mut self, path: &Path, by: Match) {
        for dir in path.ancestors() {
            if self.ways.get(dir).is_some() {
                break;
            }
            self.ways.entry(dir, by);
        }
    }

    /// The patterns that start at or above `path`, less most of those whose first name it lacks.
    fn above(&self, path: &Path) -> impl Iterator<Item = (&Glob, Match)> {
        let all = self
            .by_root
            .above(path)
            .flat_map(|it| it.patterns.iter().zip(&it.ends));
        let mut present = None;
        let possible = all.filter(move |(_, ends)| ends.are_in(path, &mut present));
        possible.map(|((glob, by), _)| (glob, *by))
    }

    /// For patterns that are folded, and a `path` in ASCII that is not.
    fn may_match_in_any_case(&self, path: &Path) -> bool {
        let (roots, mut present) = (self.by_root.likely_keys(path), None);
        let mut all = roots.filter_map(|root| self.by_root.get(&fold(root)));
        all.any(|it| it.ends.iter().any(|ends| ends.are_in(path, &mut present)))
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
        let patterns = self.by_root.above(dir).flat_map(|it| &it.patterns);
        let rests = patterns.flat_map(|(glob, by)| glob.rests(dir).map(|rest| (rest, *by)));
        rests.collect()
    }
}

/// A set of bits, each a hash of the first or the last three bytes of a name, whatever their
/// case in ASCII. It rules most patterns out at once.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Ends(u128);

impl Ends {
    fn bit([a, b, c]: [u8; 3]) -> u128 {
        1 << ((u32::from_le_bytes([a, b, c, 0]) | 0x20_2020).wrapping_mul(0x9e37_79b1) >> 25)
    }

    /// Those that are `present` in `path` are worked out once, and only if there is a need.
    fn are_in(self, path: &Path, present: &mut Option<Ends>) -> bool {
        self.0 == 0 || self.0 & !present.get_or_insert_with(|| Ends::of_names(path)).0 == 0
    }

    /// Those of the pattern's first name that have no wildcard.
    fn of_pattern(glob: &Glob) -> Ends {
        let first = glob.parts.iter().find_map(|part| match part {
            Part::Name(atoms) => Some(&atoms[..]),
            Part::AnyDepth => None,
        });
        let bit = |end: Option<&[Atom; 3]>| match end {
            Some(&[Atom::Byte(a), Atom::Byte(b), Atom::Byte(c)]) => Ends::bit([a, b, c]),
            _ => 0,
        };
        Ends(first.map_or(0, |it| bit(it.first_chunk()) | bit(it.last_chunk())))
    }

    fn of_names(path: &Path) -> Ends {
        let names = path.as_os_str().as_bytes().split(|byte| *byte == b'/');
        let ends = names.filter_map(|name| name.first_chunk().zip(name.last_chunk()));
        Ends(ends.fold(0, |all, (first, last)| {
            all | Ends::bit(*first) | Ends::bit(*last)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;

    #[test]
    fn the_shortcuts_rule_out_nothing_that_a_pattern_covers() {
        let (context, mut random) = (Context::here().unwrap(), fastrand::Rng::with_seed(16));
        let mut path = |parts: &[&str]| {
            let names = (0..random.usize(1..=3)).filter_map(|_| random.choice(parts));
            format!(
                "/p{}",
                String::from_iter(names.flat_map(|name| ["/", name]))
            )
        };
        let by = Match {
            protection: Protection::Deny,
            restriction: 0,
        };
        let mut covered = 0;
        for _ in 0..5_000 {
            let pattern = path(&[
                "abc", "Abcd", "*bcd", "abc*", "a?c", "**/abc", "**/*cd", "ß",
            ]);
            let mut glob = context.expand(&pattern.parse().unwrap()).unwrap();
            glob.root = glob.root.components().collect();
            let mut patterns = Patterns::default();
            patterns.add(glob.clone(), by);
            for path in [(); 4].map(|()| path(&["abc", "abcd", "Abcd", "aßc", "cd", "ß"])) {
                let is_covered = glob.covers(path.as_ref());
                let is_found = patterns.matching(path.as_ref()).is_some();
                assert!(is_found || !is_covered, "{pattern} {path}");
                let is_folded = patterns.folded.matching(&fold(path.as_ref())).is_some();
                let may_match = patterns.folded.may_match_in_any_case(path.as_ref());
                assert!(
                    may_match || !is_folded || !path.is_ascii(),
                    "{pattern} {path}"
                );
                covered += usize::from(is_covered);
            }
        }
        assert!(covered > 1_000, "{covered}");
    }
}
