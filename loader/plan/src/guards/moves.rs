//! Renaming a directory, which moves many names at once.

use super::leads::{Lead, Reach, Target};
use super::{Guards, walk};
use crate::paths::within;
use crate::patterns::{Match, Patterns};
use std::io;
use std::path::{Path, PathBuf};

fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(
        to.join(path.strip_prefix(from).ok()?)
            .components()
            .collect(),
    )
}

impl Lead {
    /// The lead as it is once `from` is `to`, if its source lies in there. Its target is worked out
    /// from the text alone.
    fn after_move(&self, from: &Path, to: &Path) -> Option<(Lead, PathBuf)> {
        let source = moved(&self.source, from, to)?;
        let lead = Lead {
            source,
            ..self.clone()
        };
        let target = lead.target_by_text();
        Some((lead, target))
    }

    /// Whether the move would send it to files that have not been judged, or take those away.
    fn stops_move(&self, guards: &Guards, target: &Target, from: &Path, to: &Path) -> bool {
        let moved_along = moved(&target.path, from, to);
        let after = self.after_move(from, to);
        let is_filled = within(&target.path, to);
        let is_misled = after.as_ref().is_some_and(|(lead, new)| {
            let is_same = *new == *moved_along.as_ref().unwrap_or(&target.path);
            let is_kept = *new == target.path && self.reach == Reach::GitDirectory;
            !guards.can_be_found(&lead.source) || !target.links.is_empty() || !(is_same || is_kept)
        });
        match self.reach {
            Reach::Repository => false,
            Reach::InPlace => after.is_some(),
            Reach::Linked(..) => after.is_some_and(|(lead, _)| !guards.can_be_found(&lead.source)),
            Reach::WorkTree => is_misled || (is_filled && target.path != to),
            Reach::GitDirectory => is_misled || is_filled,
            Reach::Files(_) => is_misled || is_filled || (moved_along.is_some() && after.is_none()),
        }
    }
}

impl Guards {
    /// The guard because of which the directory `from` cannot become `to`. The program then gets
    /// EXDEV, after which `mv` and the like move each file, and each of those calls is judged.
    pub fn stopping_move(&self, from: &Path, to: &Path) -> Option<Match> {
        if self.is_empty() {
            return None;
        }
        let differing = |it: &Patterns| it.ask(&[from, to], Patterns::DIFFERING_BELOW);
        let named = [from, to].into_iter().find_map(|path| self.naming(path));
        let leaves_exception = || differing(&self.exceptions).filter(|_| self.reach(to));
        let (are_packages, are_exceptions) = (
            [from, to]
                .iter()
                .all(|it| self.above_packages(it).is_some()),
            [from, to].iter().all(|it| self.is_exception(it)),
        );
        let has_git_name = [from, to].iter().any(|it| it.ends_with(".git"));
        let is_spelled = |path: &Path| {
            self.leads().files.ask(&[path], |it, paths| {
                it.below(paths[0]).first().map(|it| it.1)
            })
        };
        let found = named
            .or_else(|| differing(&self.anchored))
            .or_else(|| (!are_packages || has_git_name).then(|| differing(&self.floating))?)
            .or_else(leaves_exception)
            .or_else(|| is_spelled(from).or_else(|| is_spelled(to)))
            .or_else(|| self.stopping_move_in_git(from, to))
            .or_else(|| self.coming_out_of_packages(from, to))
            .or_else(|| {
                let leads = self.leads();
                let mut all = leads.all.iter();
                all.find(|(lead, target)| lead.stops_move(self, target, from, to))
                    .map(|(lead, _)| lead.by)
            });
        found.filter(|_| !are_exceptions)
    }

    /// In a git directory, one may move only inside `objects`, `lfs` and the like.
    fn stopping_move_in_git(&self, from: &Path, to: &Path) -> Option<Match> {
        let [old, new] = [from, to].map(|path| {
            self.on(path, true)?;
            let (dir, by) = *self.git_directories(path).last()?;
            let rest = path.strip_prefix(dir).ok()?;
            let is_inert = Guards::role_in_git(rest, false).is_none() && !rest.ends_with("info");
            let top = rest
                .iter()
                .next()
                .filter(|it| is_inert && *it != "modules" && *it != "worktrees");
            Some((by, top.filter(|it| *it != rest).map(|top| dir.join(top))))
        });
        match (&old, &new) {
            (Some((_, Some(old))), Some((_, Some(new)))) if old == new => None,
            _ => old.or(new).map(|(by, _)| by),
        }
    }

    /// A guard that would match something in `from` once that is no longer among installed packages.
    fn coming_out_of_packages(&self, from: &Path, to: &Path) -> Option<Match> {
        self.above_packages(from)
            .filter(|_| self.above_packages(to).is_none())?;
        let (mut found, any) = (None, self.floating.exact.below(to).first()?.1);
        let searched = walk(from, &mut |path, kind| {
            let new = moved(path, from, to).filter(|_| !kind.as_ref().is_ok_and(|it| it.is_dir()));
            let is_symlink = kind?.is_symlink();
            found = found.or_else(|| {
                let new = new?;
                self.naming(&new)
                    .or_else(|| is_symlink.then(|| self.passing_through(&new))?)
            });
            io::Result::Ok(found.is_none())
        });
        found.or(searched.err().map(|_| any))
    }

    /// Notes that the directory `from` has become `to`.
    pub fn note_move(&self, from: &Path, to: &Path) {
        let mut leads = self.leads.write().expect("a panic ends the process");
        if !leads.all.iter().any(|(lead, _)| within(&lead.source, from)) {
            return;
        }
        let old = std::mem::take(&mut *leads);
        for (lead, target) in old.all {
            match lead.after_move(from, to) {
                Some((lead, path)) => {
                    let target = lead.target().unwrap_or(Target { path, ..target });
                    leads.add(lead, target)
                }
                None => leads.add(lead, target),
            }
        }
    }

    /// Whether something in `dir` leads elsewhere, or is led to.
    pub fn has_leads_in(&self, dir: &Path) -> bool {
        let is_inside = |(lead, target): &(Lead, Target)| {
            within(&lead.source, dir) || within(&target.path, dir)
        };
        self.leads().all.iter().any(is_inside)
    }
}
