//! Restrictions that hold by name, whatever is at that name and whenever it came there.
//!
//! The file broker enforces these answers, and `why`, `prove` and `--explain` report them.

use crate::glob::{Atom, Glob, Part};
use crate::other_names::OtherNames;
use crate::paths::Tree;
use policy_format::Fs;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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

/// Each path that it is asked about is absolute, and has no `.`, `..` or symlink before its last name.
#[derive(Default, Serialize, Deserialize)]
pub struct Names {
    exact: Patterns,
    /// The same with case folded, for file systems on which `.ENV` opens `.env`.
    folded: Patterns,
    pub(crate) others: OtherNames,
}

type Question = fn(&Patterns, &[&Path]) -> Option<Match>;

impl Names {
    pub(crate) fn add(&mut self, glob: Glob, by: Match) {
        let parts = glob.parts.iter().map(fold_part).collect();
        let root = fold(&glob.root);
        self.folded.add(Glob { root, parts }, by);
        self.exact.add(glob, by);
    }

    /// Keeps the symlink at `link` in its place, because a restricted path leads through it.
    pub(crate) fn pin(&mut self, link: &Path, by: Match) {
        self.folded.add_way(&fold(link), by);
        self.exact.add_way(link, by);
    }

    pub fn is_empty(&self) -> bool {
        self.exact.by_root.is_empty()
    }

    /// The strongest restriction on `path`, which may be on a directory above it, or on a symlink to it.
    pub fn restricting(&self, path: &Path) -> Option<Match> {
        let others = self.others.for_path(path);
        self.matching(path)
            .max(others.and_then(|it| it.targets.matching(path).max(it.failed)))
    }

    /// The restriction on another hard link of the `file` at `path`, which is a device and an inode.
    pub fn restricting_link(&self, path: &Path, file: (u64, u64)) -> Option<Match> {
        self.others.for_path(path)?.hard_links.get(&file).copied()
    }

    /// As `restricting`, without the search for other names.
    pub fn matching(&self, path: &Path) -> Option<Match> {
        let exact = self.exact.restricting(path);
        let folded = self.folded.restricting(&fold(path));
        exact.max(folded.filter(|it| Some(*it) > exact && ignores_case(path)))
    }

    /// The restriction that a symlink at `path` leads to, and that would be lost with the link.
    pub fn pinning(&self, path: &Path) -> Option<Match> {
        self.ask(&[path], |it, paths| it.ways.get(paths[0]).copied())
    }

    /// A restriction whose names lie below `path`, so that a new symlink there would choose their files.
    pub fn passing_through(&self, path: &Path) -> Option<Match> {
        self.ask(&[path], |it, paths| it.passing_through(paths[0]))
    }

    /// A restriction that covers other names below `from` than below `to`. Renaming a directory from
    /// the one to the other would take files out of it, or put them in.
    pub fn differing_below(&self, from: &Path, to: &Path) -> Option<Match> {
        self.ask(&[from, to], |it, paths| {
            let (old, new) = (it.below(paths[0]), it.below(paths[1]));
            let mut both = old.iter().chain(&new);
            let differing = both.find(|rest| !old.contains(rest) || !new.contains(rest));
            let mut ways = paths.iter().filter_map(|path| it.ways.get(path).copied());
            ways.next().or(differing.map(|(_, by)| *by))
        })
    }

    /// Whether the symlink at `link` is itself a name that a restriction spells out, or a part of one.
    /// What is opened through such a link is judged by the path that the program gave, too.
    pub fn is_spelled(&self, link: &Path) -> bool {
        let above = link.parent().and_then(|dir| self.matching(dir));
        let own = self.matching(link);
        own.is_some_and(|it| Some(it) != above || it.protection > Protection::ReadOnly)
            || self
                .ask_patterns(&[link], |it, paths| it.passing_through(paths[0]))
                .is_some()
    }

    /// Whether `dir` or any name below it is restricted.
    pub(crate) fn reach(&self, dir: &Path) -> bool {
        self.exact.ways.get(dir).is_some() || !self.exact.below(dir).is_empty()
    }

    fn ask(&self, paths: &[&Path], question: Question) -> Option<Match> {
        let others = || paths.iter().find_map(|path| self.others.for_path(path));
        (self.ask_patterns(paths, question))
            .or_else(|| others()?.targets.ask_patterns(paths, question))
    }

    fn ask_patterns(&self, paths: &[&Path], question: Question) -> Option<Match> {
        question(&self.exact, paths).or_else(|| {
            let folded = Vec::from_iter(paths.iter().map(|path| fold(path)));
            let answer = question(&self.folded, &Vec::from_iter(folded.iter().map(|it| &**it)));
            answer.filter(|_| paths.iter().any(|path| ignores_case(path)))
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Patterns {
    by_root: Tree<Vec<(Glob, Match)>>,
    /// The entries that lead to a pattern's root.
    ways: Tree<Match>,
}

impl Patterns {
    fn add(&mut self, glob: Glob, by: Match) {
        let root = glob.root.clone();
        let is_literal = glob.parts.is_empty();
        if let Some(way) = root.ancestors().nth(is_literal.into()) {
            self.add_way(way, by);
        }
        self.by_root.entry(&root, Vec::new()).push((glob, by));
    }

    fn add_way(&mut self, path: &Path, by: Match) {
        path.ancestors().for_each(|it| _ = self.ways.entry(it, by));
    }

    fn above(&self, path: &Path) -> impl Iterator<Item = &(Glob, Match)> {
        self.by_root.above(path).flatten()
    }

    fn restricting(&self, path: &Path) -> Option<Match> {
        let covering = self.above(path).filter(|(glob, _)| glob.covers(path));
        covering.map(|(_, by)| *by).max()
    }

    fn passing_through(&self, path: &Path) -> Option<Match> {
        let spelling = || self.above(path).find(|(glob, _)| glob.spells(path));
        (self.ways.get(path).copied()).or_else(|| spelling().map(|(_, by)| *by))
    }

    /// What is left to match below `dir`, of each pattern that starts at or above it.
    fn below(&self, dir: &Path) -> Vec<(&[Part], Match)> {
        let patterns = self.above(dir);
        let rests = patterns.flat_map(|(glob, by)| glob.rests(dir).map(|rest| (rest, *by)));
        rests.collect()
    }
}

fn fold_bytes(bytes: &[u8]) -> Vec<u8> {
    match str::from_utf8(bytes) {
        // Going through upper case also folds letters such as `ſ`, which have no lower case of their own.
        Ok(text) if !text.is_ascii() => {
            let letters = text.chars().flat_map(char::to_uppercase);
            String::from_iter(letters.flat_map(char::to_lowercase)).into()
        }
        _ => bytes.to_ascii_lowercase(),
    }
}

fn fold(path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    let folded = match bytes.is_ascii() {
        true => bytes.to_ascii_lowercase(),
        false => Vec::from_iter(bytes.split(|it| *it == b'/').map(fold_bytes)).join(&b'/'),
    };
    OsStr::from_bytes(&folded).into()
}

fn fold_part(part: &Part) -> Part {
    let Part::Name(atoms) = part else {
        return Part::AnyDepth;
    };
    let byte = |atom: &Atom| match atom {
        Atom::Byte(byte) => Some(*byte),
        _ => None,
    };
    let runs = atoms.chunk_by(|a, b| byte(a).and(byte(b)).is_some());
    let folded = runs.flat_map(
        |run| match run.iter().map(byte).collect::<Option<Vec<_>>>() {
            Some(text) => fold_bytes(&text).into_iter().map(Atom::Byte).collect(),
            None => run.to_vec(),
        },
    );
    Part::Name(folded.collect())
}

/// Whether a directory on the way to `path` finds its entries under another case.
fn ignores_case(path: &Path) -> bool {
    let identity = |path: &Path| path.symlink_metadata().ok().map(|it| (it.dev(), it.ino()));
    let has_other_case = |entry: &Path| {
        let name = entry.file_name()?;
        let cases = [name.to_ascii_uppercase(), name.to_ascii_lowercase()];
        let other = cases.into_iter().find(|other| other != name)?;
        Some(identity(entry)? == identity(&entry.with_file_name(other)).unwrap_or_default())
    };
    let any_entry = |dir: &Path| {
        let mut entries = dir.read_dir().ok()?.flatten();
        entries.find_map(|entry| has_other_case(&entry.path()))
    };
    path.ancestors().any(|entry| {
        let verdict = has_other_case(entry).or_else(|| any_entry(entry.parent()?));
        verdict == Some(true)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;

    fn denying(patterns: &[&str]) -> Names {
        let (context, mut names) = (Context::here().unwrap(), Names::default());
        for (restriction, pattern) in patterns.iter().enumerate() {
            let glob = context.expand(&pattern.parse().unwrap()).unwrap();
            let protection = Protection::Deny;
            names.add(
                glob,
                Match {
                    protection,
                    restriction,
                },
            );
        }
        names
    }

    #[test]
    fn a_symlink_is_kept_out_only_where_a_pattern_spells_its_name() {
        let names = denying(&["/p/**/.env", "/p/**/keys/*.pem", "/p/a/b/c"]);
        let is_kept_out = |path: &str| names.passing_through(path.as_ref()).is_some();
        assert!(
            ["/p", "/p/a", "/p/a/b", "/p/x/keys"]
                .into_iter()
                .all(is_kept_out)
        );
        assert!(
            !["/p/x", "/p/a/x", "/p/keys/x", "/q"]
                .into_iter()
                .any(is_kept_out)
        );
    }

    #[test]
    fn a_rename_that_is_allowed_changes_no_verdict_below() {
        let mut random = fastrand::Rng::with_seed(16);
        let mut path = |parts: &[&str], most| {
            let names = (0..random.usize(1..=most)).filter_map(|_| random.choice(parts));
            String::from_iter(names.flat_map(|name| ["/", name]))
        };
        let mut allowed = 0;
        for _ in 0..3_000 {
            let pattern = format!("/p{}/b", path(&["a", "b", "*", "**/a", "**/*"], 3));
            let names = denying(&[&pattern]);
            let [from, to] = [(); 2].map(|()| format!("/p{}", path(&["a", "b", "c"], 3)));
            if names.differing_below(from.as_ref(), to.as_ref()).is_some() {
                continue;
            }
            allowed += 1;
            for rest in [(); 8].map(|()| path(&["a", "b", "c"], 4)) {
                let verdict = |dir| names.restricting(format!("{dir}{rest}").as_ref());
                assert_eq!(verdict(&from), verdict(&to), "{pattern} {from} {to} {rest}");
            }
        }
        assert!(allowed > 500, "{allowed}");
    }

    #[test]
    fn folding_covers_letters_outside_ascii() {
        assert_eq!(
            fold("/É/ſECRET.\u{212a}EY".as_ref()),
            Path::new("/é/secret.key")
        );
    }
}
