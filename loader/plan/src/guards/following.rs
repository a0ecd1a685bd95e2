//! Adding leads to the guards of a run.

use super::git_directories::is_git_directory;
use super::leads::{Lead, Target};
use super::rules::Guards;
use crate::paths::within;
use crate::patterns::Match;
use std::path::Path;

const MAX_LEADS: usize = 20_000;

impl Guards {
    /// The directories in which the policy's guards start, and those of the repositories that they name.
    pub fn roots(&self) -> Vec<&Path> {
        let roots = self.globs.iter().map(|(glob, _)| match glob.root.parent() {
            Some(dir) if glob.root.ends_with("config") && is_git_directory(dir) => dir,
            _ => &glob.root,
        });
        let mut roots = Vec::from_iter(roots);
        roots.sort_unstable();
        roots.dedup_by(|later, earlier| within(later, earlier));
        roots
    }

    /// Guards what `leads` lead to, for the rest of the run. Says whether there was room for all.
    #[must_use]
    pub fn follow(&self, leads: impl IntoIterator<Item = Lead>) -> bool {
        let mut known = self.leads.write().expect("a panic ends the process");
        for lead in leads {
            // The run may open a way that is closed now.
            let target = lead.target().unwrap_or_else(|| Target {
                path: lead.target_by_text(),
                links: Vec::new(),
            });
            if known.all.len() >= MAX_LEADS {
                return false;
            }
            let is_same = |(old, at): &(Lead, Target)| {
                old.source.as_os_str() == lead.source.as_os_str()
                    && *old == lead
                    && at.path == target.path
            };
            if !known.all.iter().any(is_same) {
                known.add(lead, target);
            }
        }
        true
    }

    /// The guard because of which `dir` must stay open to its owner: a later run has to find what is in it.
    pub fn keeping_open(&self, dir: &Path) -> Option<Match> {
        let leads = self.leads();
        let mut all = leads.all.iter();
        let holding =
            all.find(|(lead, target)| within(&lead.source, dir) || within(&target.path, dir));
        let holding = holding.map(|(lead, _)| lead.by);
        drop(leads);
        let found = holding.or_else(|| self.on(dir, true).map(|it| it.by));
        found.filter(|_| !self.is_exception(dir))
    }
}
