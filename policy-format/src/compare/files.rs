//! Grants and restrictions.

use super::patterns::{has_wildcard, within};
use super::{Pair, Proof, require};
use crate::Fs::{self, Create, Deny, Execute, Guard, Read, ReadOnly, Throwaway, Write};
use crate::path::PathPattern;
use crate::{Policy, Rule};

/// The directories that are there at every launch.
const PRESENT: [&str; 4] = ["/", "~", "$CWD", "$EXE_DIR"];

fn paths<'a>(policy: &'a Policy, kinds: &'a [Fs]) -> impl Iterator<Item = &'a PathPattern> {
    policy.rules().iter().filter_map(|rule| match rule {
        Rule::Fs(kind, path) if kinds.contains(kind) => Some(path),
        _ => None,
    })
}

impl Pair<'_> {
    pub(super) fn grant(&self, kind: Fs, path: &PathPattern) -> Proof {
        let around = |kinds| paths(self.old, kinds).filter(|outer| within(path, outer));
        let as_strong: &[Fs] = match kind {
            Read => &[Read, Execute, Write, Create, Throwaway],
            Execute => &[Execute],
            Throwaway => &[Write, Create, Throwaway],
            _ => &[Write, Create],
        };
        let is_granted = around(as_strong).next().is_some();
        require(is_granted, "no grant of this access holds the path")?;
        require(
            kind != Create
                || around(&[Create]).next().is_some()
                || around(&[Write]).any(|outer| PRESENT.contains(&outer.as_str())),
            "it makes a missing directory, where `write` would grant nothing",
        )
    }

    /// Unlike one of `[fs]`, such a grant holds for a path that is missing at launch.
    pub(super) fn mac_grant(&self, kind: Fs, path: &PathPattern) -> Proof {
        let holds = |rule: &Rule| {
            let (old, outer) = match rule {
                Rule::MacFs(old, outer) if !has_wildcard(outer) || has_wildcard(path) => {
                    (old, outer)
                }
                Rule::Fs(old, outer) if PRESENT.contains(&outer.as_str()) => (old, outer),
                _ => return false,
            };
            (*old == kind || kind == Read && matches!(old, Execute | Write)) && within(path, outer)
        };
        require(
            self.old.rules().iter().any(holds),
            "no grant of this access is sure to hold the path on macOS",
        )
    }

    pub(super) fn socket(&self, path: &PathPattern) -> Proof {
        let holds = |rule: &Rule| matches!(rule, Rule::Unix(outer) if within(path, outer));
        require(
            self.old.rules().iter().any(holds),
            "it opens another socket of the host",
        )
    }

    /// A variable can lead any grant to `path`, so only another restriction makes up for this one.
    pub(super) fn restriction(&self, kind: Fs, path: &PathPattern) -> Proof {
        let as_strong: &[Fs] = match kind {
            Read | Execute | Write | Create => return Ok(()),
            Deny => &[Deny],
            // A host that cannot keep a guard runs without it.
            ReadOnly => &[Deny, ReadOnly],
            Guard => &[Deny, ReadOnly, Guard],
            Throwaway => &[Deny, ReadOnly, Throwaway],
        };
        // A restriction by name stops `create` at a missing path. A wildcard matches nothing there.
        let needs_name = !has_wildcard(path) && paths(self.new, &[Create]).next().is_some();
        let holds = |outer| within(path, outer) && !(needs_name && has_wildcard(outer));
        require(
            paths(self.new, as_strong).any(holds),
            "no restriction as strong is sure to hold the path",
        )
    }
}
