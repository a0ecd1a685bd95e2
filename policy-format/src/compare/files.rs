//! Comparing the rules about files: grants and restrictions.

use super::patterns::{are_disjoint, has_wildcard, within};
use super::proof::{Pair, Proof, require};
use crate::Fs::{self, *};
use crate::path::{PathPattern, TEMP_DIR};
use crate::{Policy, Rule};

/// The directories that exist at every launch.
const PRESENT: [&str; 4] = ["/", "~", "$CWD", "$EXE_DIR"];

/// The devices that `base` lets every program write. None of them stores anything.
const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];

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
            Copy | Cache => &[Read, Execute, Write, Create, Throwaway, Copy, Cache],
            Execute => &[Execute],
            Throwaway => &[Write, Create, Throwaway],
            _ => &[Write, Create],
        };
        let is_granted = around(as_strong).next().is_some();
        require(is_granted, "no grant of this access covers the path")?;
        require(
            kind != Create
                || around(&[Create]).next().is_some()
                || around(&[Write]).any(|outer| PRESENT.contains(&outer.as_str())),
            "it makes a missing directory, where `write` would grant nothing",
        )
    }

    /// Unlike a grant in `[fs]`, one in `[macos]` also applies to a path that is missing at launch.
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
            "no grant of this access is sure to cover the path on macOS",
        )
    }

    pub(super) fn socket(&self, path: &PathPattern) -> Proof {
        let holds = |rule: &Rule| matches!(rule, Rule::Unix(outer) if within(path, outer));
        require(
            self.old.rules().iter().any(holds),
            "it opens another socket of the host",
        )
    }

    /// Guards also cover what their files lead to, so an `unguard` can matter wherever it is.
    pub(super) fn exception(&self, path: &PathPattern) -> Proof {
        require(
            paths(self.old, &[Guard]).next().is_none()
                || paths(self.old, &[Unguard]).any(|outer| within(path, outer)),
            "it takes a guard off",
        )
    }

    pub(super) fn exemption(&self, path: &PathPattern) -> Proof {
        require(
            !paths(self.old, &[Deny, Redact]).any(PathPattern::has_any_depth)
                || paths(self.old, &[Exempt]).any(|outer| within(path, outer)),
            "it lifts a restriction",
        )
    }

    /// Dropping a restriction is harmless if one as strong covers its path, or if it only limits
    /// writing and the new policy cannot write there. A `deny` always needs a replacement: the
    /// program's own files, and `base`, make paths readable that no rule about them names.
    pub(super) fn restriction(&self, kind: Fs, path: &PathPattern) -> Proof {
        let as_strong: &[Fs] = match kind {
            Read | Execute | Write | Create | Unguard | Copy | Cache | State | Exempt => {
                return Ok(());
            }
            Deny | Redact => &[Deny, Redact],
            // A guard lets some changes through.
            ReadOnly => &[Deny, Redact, ReadOnly],
            Guard => &[Deny, Redact, ReadOnly, Guard],
            Throwaway => &[Deny, Redact, ReadOnly, Throwaway],
        };
        if !kind.hides() && !self.may_write(path) {
            return Ok(());
        }
        // A restriction by name stops `create` at a missing path. A wildcard matches nothing there.
        let needs_name = !has_wildcard(path) && paths(self.new, &[Create]).next().is_some();
        let has_exemptions = paths(self.new, &[Exempt]).next().is_some();
        let is_lifted = |outer: &PathPattern| {
            has_exemptions && outer.has_any_depth() && !(kind.hides() && path.has_any_depth())
        };
        let holds = |outer| {
            within(path, outer) && !(needs_name && has_wildcard(outer)) && !is_lifted(outer)
        };
        require(
            paths(self.new, as_strong).any(holds),
            "no restriction as strong is sure to hold the path",
        )
    }

    /// Whether a grant of the new policy may allow a write at or below `path`.
    fn may_write(&self, path: &PathPattern) -> bool {
        let is_absolute = path.as_str().starts_with('/');
        self.new.rules().iter().any(|rule| match rule {
            // A ceiling is compared again with resolved paths, but only with those that exist.
            Rule::Fs(Create, _) => true,
            Rule::Fs(Write | Throwaway, grant) | Rule::MacFs(Write, grant) => {
                grant.as_str() != TEMP_DIR
                    && (is_absolute || !DEVICES.contains(&grant.as_str()))
                    && !are_disjoint(grant, path)
            }
            _ => false,
        })
    }
}
