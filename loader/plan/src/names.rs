//! Restrictions that hold by name, whatever is at that name and whenever it came there.
//!
//! The file broker enforces these answers, and `why`, `prove` and `--explain` report them.

use crate::glob::{self, Glob};
use crate::other_names::{Found, OtherNames};
use crate::patterns::{Match, Patterns, Protection, Question};
use policy_format::copies;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// Each path that it is asked about is absolute, and has no `.`, `..` or symlink before its last name.
#[derive(Default, Serialize, Deserialize)]
pub struct Names {
    pub(crate) patterns: Patterns,
    pub(crate) others: OtherNames,
    /// The patterns that `exempt` applies to.
    with_exemptions: Patterns,
    exempt: Patterns,
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.patterns.exact.is_empty() && self.with_exemptions.exact.is_empty()
    }

    pub(crate) fn add_with_exemptions(&mut self, glob: Glob, by: Match) {
        self.with_exemptions.add(glob, by);
    }

    pub(crate) fn exempt(&mut self, globs: Vec<Glob>) {
        let by = Match {
            protection: Protection::Deny,
            restriction: 0,
        };
        globs.iter().for_each(|it| self.exempt.add(it.clone(), by));
        self.others.exempt = globs;
    }

    /// On a file system that ignores case, another spelling stays restricted.
    pub(crate) fn is_exempt(&self, path: &Path) -> bool {
        self.exempt.exact.matching(path).is_some()
    }

    /// The strongest restriction on `path`. It may be on a directory above, on a symlink that leads
    /// there, or on the hidden file of which `path` is a backup.
    #[inline]
    pub fn restricting(&self, path: &Path) -> Option<Match> {
        let others = self.others.for_path(path);
        let by_name = self.matching(path).max(as_target(others, path));
        let may_be_backup = copies::may_be_backup(crate::last_name(path));
        by_name.max(may_be_backup.then(|| self.hiding_original(path)).flatten())
    }

    /// The restriction that hides the file of which `path` is a backup. An exemption of either name lifts it.
    pub fn hiding_original(&self, path: &Path) -> Option<Match> {
        let others = self.others.for_path(path);
        let is_exempt = self.is_exempt(path);
        let on = |original: PathBuf| {
            let by_name = match is_exempt {
                true => self.patterns.matching(&original),
                false => self.matching(&original),
            };
            by_name.max(as_target(others, &original))
        };
        let all = copies::originals(path).filter_map(on);
        all.filter(|it| it.protection.hides()).max()
    }

    /// The restriction on another hard link of the `file` at `path`, which is a device and an inode.
    pub fn restricting_link(&self, path: &Path, file: (u64, u64)) -> Option<Match> {
        self.others.for_path(path)?.hard_links.get(&file).copied()
    }

    /// The strongest restriction whose own pattern matches `path`, or a directory above it.
    #[inline]
    pub fn matching(&self, path: &Path) -> Option<Match> {
        let lifted = self
            .with_exemptions
            .matching(path)
            .filter(|_| !self.is_exempt(path));
        self.patterns.matching(path).max(lifted)
    }

    /// The restriction that the symlink or directory at `path` leads to, and that could be lost with it.
    pub fn pinning(&self, path: &Path) -> Option<Match> {
        self.ask(&[path], |it, paths| it.leading_to(paths[0]))
    }

    /// A restriction whose names lie below `path`, so that a new symlink there would choose their files.
    pub fn passing_through(&self, path: &Path) -> Option<Match> {
        self.ask(&[path], |it, paths| it.passing_through(paths[0]))
    }

    /// A restriction that hides some name beside `path`, whether or not a file has that name now.
    pub fn hiding_beside(&self, path: &Path) -> Option<Match> {
        self.ask(&[path], Patterns::HIDING_BESIDE)
    }

    /// See [`Patterns::DIFFERING_BELOW`].
    pub fn differing_below(&self, from: &Path, to: &Path) -> Option<Match> {
        let exempt = &self.exempt.exact;
        let enters_exemption = || {
            let before = exempt.below(from);
            self.is_exempt(to)
                || exempt.leading_to(to).is_some()
                || exempt.below(to).iter().any(|it| !before.contains(it))
        };
        let (paths, question) = (&[from, to], Patterns::DIFFERING_BELOW);
        // Nothing that leaves an exempt directory was restricted there.
        let lifted = (!self.is_exempt(from)).then(|| {
            let hidden = || {
                self.with_exemptions
                    .exact
                    .below(from)
                    .first()
                    .map(|it| it.1)
            };
            let differing = self.with_exemptions.ask(paths, question);
            differing.or_else(|| hidden().filter(|_| enters_exemption()))
        });
        (self.patterns.ask(paths, question).or(lifted.flatten()))
            .or_else(|| self.ask_others(paths, question))
    }

    /// A `read_only` that has a match below `dir` now. Renaming `dir` would put that file at another
    /// read-only name.
    pub fn read_only_below(&self, dir: &Path) -> Option<Match> {
        let mut rests = self.patterns.exact.below(dir).into_iter();
        let found = rests.find(|(rest, by)| {
            let (root, parts) = (dir.into(), rest.to_vec());
            let has_match = |it: &glob::Matches| !it.paths.is_empty() || !it.unlisted.is_empty();
            let glob = Glob { root, parts };
            by.protection == Protection::ReadOnly
                && glob.is_well_formed()
                && glob::search(&[&glob]).iter().any(has_match)
        });
        found.map(|(_, by)| by)
    }

    /// Whether the symlink at `link` is itself a name that a restriction spells out, or a part of one.
    /// What is opened through such a link is judged by the path that the program gave, too.
    pub fn is_spelled(&self, link: &Path) -> bool {
        let above = link.parent().and_then(|dir| self.matching(dir));
        let own = self.matching(link);
        own.is_some_and(|it| Some(it) != above || it.protection.hides())
            || self
                .ask_own(&[link], |it, paths| it.passing_through(paths[0]))
                .is_some()
    }

    /// Whether `dir` or any name below it is restricted.
    pub(crate) fn reach(&self, dir: &Path) -> bool {
        self.patterns.reach(dir) || self.with_exemptions.reach(dir)
    }

    fn ask(&self, paths: &[&Path], question: Question) -> Option<Match> {
        (self.ask_own(paths, question)).or_else(|| self.ask_others(paths, question))
    }

    fn ask_own(&self, paths: &[&Path], question: Question) -> Option<Match> {
        let applies = || !paths.iter().all(|it| self.is_exempt(it));
        let unless_exempt = || {
            self.with_exemptions
                .ask(paths, question)
                .filter(|_| applies())
        };
        self.patterns.ask(paths, question).or_else(unless_exempt)
    }

    fn ask_others(&self, paths: &[&Path], question: Question) -> Option<Match> {
        let others = paths.iter().find_map(|path| self.others.for_path(path));
        others?.targets.ask(paths, question)
    }
}

/// The restriction on a symlink that leads to `path`.
#[inline]
fn as_target(others: Option<&Found>, path: &Path) -> Option<Match> {
    others.and_then(|it| it.targets.matching(path).max(it.failed))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;

    fn denying(patterns: &[&str]) -> Names {
        let (context, mut names) = (Context::here().unwrap(), Names::default());
        for (restriction, pattern) in patterns.iter().enumerate() {
            let mut glob = context.expand(&pattern.parse().unwrap()).unwrap();
            glob.root = glob.root.components().collect();
            let protection = Protection::Deny;
            names.patterns.add(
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
    fn a_name_is_hidden_beside_a_path_only_where_a_pattern_can_end() {
        let names = denying(&["/p/a/b", "/q/**/keys/*.pem", "/r/*/.env", "/s/**/.env"]);
        let is_beside = |dir: &str| names.hiding_beside(format!("{dir}/x").as_ref()).is_some();
        for dir in ["/p/a", "/q/keys", "/q/a/b/keys", "/r/a", "/s", "/s/a/b"] {
            assert!(is_beside(dir), "{dir}");
        }
        for dir in ["", "/p", "/p/a/c", "/q", "/q/a", "/r", "/r/a/b"] {
            assert!(!is_beside(dir), "{dir}");
        }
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
        assert!(allowed > 200, "{allowed}");
    }
}
