//! The smallest grant that allows an access, as a person would write it.

use super::walk::Walk;
use super::{Decider, Operation};
use crate::Kind;
use policy_format::path::{PathPattern, spell};
use policy_format::{Fs, Rule};
use std::path::Path;

impl Decider<'_> {
    pub(super) fn grant_for(&self, operation: Operation, walk: &Walk) -> Option<Rule> {
        let (path, dir) = (walk.path.as_path(), walk.directory());
        let (kind, path) = match operation {
            Operation::Connect => return self.pattern(path).map(Rule::Unix),
            Operation::Read | Operation::List => (Fs::Read, path),
            Operation::Execute => (Fs::Execute, path),
            Operation::Write => (Fs::Write, path),
            Operation::MakeDirectory if walk.kind() == Kind::Absent => (Fs::Create, path),
            _ if path.parent()? == dir => (Fs::Write, dir),
            _ => (Fs::Create, path.parent()?),
        };
        Some(Rule::Fs(kind, self.pattern(path)?))
    }

    /// The pattern that matches just the absolute, resolved `path`, with `$CWD` or `~` where they fit.
    pub fn pattern(&self, path: &Path) -> Option<PathPattern> {
        let (cwd, home) = (self.plan.cwd.as_path(), self.index.home.as_deref());
        // The loader refuses a `$CWD` that holds the home directory or is among credentials.
        let project = Some(cwd).filter(|cwd| !self.credentials.is_exposed_by(cwd));
        let starts = [("$CWD", project), ("~", home)].into_iter();
        let mut starts = starts.filter_map(|(name, dir)| {
            let dir = dir.filter(|dir| dir.parent().is_some())?;
            Some((name, path.strip_prefix(dir).ok()?))
        });
        let (start, rest) = starts.next().unwrap_or(("", path));
        let rest = spell(&Path::new("/").join(rest));
        format!("{start}{rest}").parse().ok()
    }
}
