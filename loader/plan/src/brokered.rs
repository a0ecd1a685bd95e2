//! Plans the file broker: which restrictions it enforces by name, and what it takes over for that.
//!
//! Landlock cannot deny anything inside a grant. So where a restricted name can lie in a write grant,
//! the program gets no right to change files there, and the broker makes those calls for it.

use crate::file_rules::{FileRules, is_shared_directory};
use crate::glob::Glob;
use crate::grants::{self, Access, Grant};
use crate::paths::{Tree, within};
use crate::patterns::{Match, Protection};
use crate::planner::Planner;
use crate::resolve::Kind;
use crate::restrictions::{Enforcement, Restriction};
use crate::{Listener, MissingFeature, Mount, Outcome, Reported, aliases};
use policy_format::{Fs, Rule, credentials};
use std::path::{Component, Path, PathBuf};

/// Some grants, arranged to ask whether a pattern can match in one.
pub(super) struct Granted<'a>(Tree<()>, Vec<&'a Path>);

impl<'a> Granted<'a> {
    pub(super) fn new(grants: impl Iterator<Item = &'a Grant> + Clone) -> Self {
        let is_directory = |it: &&Grant| matches!(it.place.kind, Kind::Directory | Kind::Absent);
        let path = |it: &'a Grant| it.place.path.as_path();
        let directories = grants.clone().filter(is_directory).map(path);
        Granted(grants.map(path).collect(), directories.collect())
    }

    pub(super) fn can_hold(&self, glob: &Glob) -> bool {
        let by_wildcard = || {
            self.1.iter().any(|dir| glob.rests(dir).next().is_some())
                || self.0.iter().any(|(path, ())| glob.covers(path))
        };
        self.0.covers(&glob.root) || (!glob.parts.is_empty() && by_wildcard())
    }
}

impl Planner<'_> {
    /// Chooses how each of the policy's `restrictions` is enforced, and returns the broker's share.
    pub(super) fn restrict_by_name(
        &mut self,
        grants: &[Grant],
        restrictions: &mut [Restriction],
    ) -> FileRules {
        let (mut rules, exempt) = (FileRules::default(), self.exceptions(Fs::Exempt));
        let mut ungranted = Vec::new();
        let with = |is_wanted: fn(Access) -> bool| {
            Granted::new(grants.iter().filter(move |it| is_wanted(it.access)))
        };
        let (written, writable) = (with(|it| it == Access::Write), grants::writable(grants));
        let read = with(|it| matches!(it, Access::Read | Access::Execute));
        for (index, restriction) in restrictions.iter_mut().enumerate() {
            let is_judged = restriction.enforcement == Enforcement::Judge;
            let Some(glob) = (restriction.glob.as_ref())
                .filter(|_| restriction.kind.is_restriction() && !is_judged)
            else {
                continue;
            };
            let is_written = |globs: &[Glob]| globs.iter().any(|it| written.can_hold(it));
            // `base` denies the keys of a local OpenSSH, and that must not cost every run a broker.
            let is_in_base = matches!(restriction.requirement.rule(), Some(Rule::Fs(Fs::Deny, it)) if credentials::is_in_system_files(it.as_str()));
            if is_in_base && !is_written(std::slice::from_ref(glob)) {
                continue;
            }
            let (globs, links) = self.spellings(restriction, glob);
            let is_written = restriction.is_deferred
                || is_written(&globs)
                || links.iter().any(|it| writable.covers(it));
            let is_read = restriction.kind.hides() && globs.iter().any(|it| read.can_hold(it));
            let calls = Reported::for_restriction(restriction.kind);
            if !is_written && !is_read {
                restriction.enforcement = Enforcement::Landlock;
                let by = Match {
                    protection: Protection::Redact,
                    restriction: index,
                };
                ungranted.extend(
                    globs
                        .into_iter()
                        .filter(|_| restriction.kind == Fs::Redact)
                        .map(|it| (it, by)),
                );
            } else if let Err(missing) = self.broker_for(calls, &mut rules) {
                // What the loader protects by itself goes on to masks, and is named if those fail too.
                if restriction.is_stated()
                    && (is_written || !self.is_kept_by_splitting(restriction, glob))
                {
                    self.needs_feature(Outcome::Droppable, &restriction.requirement, &missing);
                }
            } else {
                restriction.enforcement = Enforcement::Broker;
                rules.hides |= restriction.kind.hides();
                let by = Match {
                    protection: Protection::of(restriction.kind),
                    restriction: index,
                };
                if let Some(real) = globs.first().filter(|_| restriction.is_deferred) {
                    rules.names.others.add(real.clone(), by);
                }
                for glob in globs {
                    match restriction.has_exemptions() && !exempt.is_empty() && glob.has_any_depth()
                    {
                        true => rules.names.add_with_exemptions(glob, by),
                        false => rules.names.patterns.add(glob, by),
                    }
                }
                links
                    .iter()
                    .for_each(|link| rules.names.patterns.pin(link, by));
            }
        }
        rules.names.exempt(exempt);
        // Tools pass the real home on their way up from the project, and stop at a file that they cannot read.
        if rules.hides && self.policy.has(&Rule::PrivateHome(true)) {
            ungranted
                .into_iter()
                .for_each(|(glob, by)| rules.names.patterns.add(glob, by));
        }
        rules
    }

    /// Whether the broker is sure to enforce a `**` pattern, and can list all that lies below its root.
    pub(super) fn is_search_deferred(&mut self, kind: Fs, glob: &Glob, grants: &[Grant]) -> bool {
        if kind == Fs::Guard {
            return self.host.may_defer_search() && self.has_judge() && glob.has_any_depth();
        }
        let is_wanted = self.host.may_defer_search()
            && matches!(kind, Fs::Deny | Fs::Redact | Fs::ReadOnly)
            && glob.has_any_depth();
        let Some(root) = is_wanted
            .then(|| self.resolver.existing(&glob.root))
            .flatten()
        else {
            return false;
        };
        let holds_root = |it: &Grant| {
            within(&root.path, &it.place.path) && (kind.hides() || it.access == Access::Write)
        };
        // The broker does not hear of connections, so a denied socket needs a mask.
        let opens_sockets = |it: &Grant| {
            it.access == Access::Connect && (holds_root(it) || within(&it.place.path, &root.path))
        };
        grants.iter().any(holds_root)
            && !grants.iter().any(opens_sockets)
            && self
                .broker_for(Reported::for_restriction(kind), &mut FileRules::default())
                .is_ok()
    }

    /// Leaves to the broker what a view would keep: metadata, and the host's terminals and shared memory.
    pub(super) fn stand_in_for_view(&mut self, grants: &[Grant], rules: &mut FileRules) {
        if !self.policy.has(&Rule::OpenMetadata) {
            match self.broker_for(Reported::Metadata, rules) {
                Ok(()) => rules.protects_metadata = true,
                Err(missing) => {
                    let remedy = "see `sectool doctor`; or set fs.protect_metadata = false";
                    let missing = MissingFeature { remedy, ..missing };
                    self.needs_feature(Outcome::Droppable, &Rule::ProtectMetadata, &missing)
                }
            }
        }
        let Some(grant) = grants.iter().find(|it| is_shared_directory(&it.place.path)) else {
            return;
        };
        match (self.host.listener(), grant.rule) {
            (Ok(Listener::Free), _) => rules.keeps_to_own_entries = true,
            // The outer run has closed the host's.
            (Ok(Listener::Outer(_)), _) | (_, None) => {}
            (Err(missing), Some(rule)) => {
                self.needs_feature(Outcome::Droppable, &self.policy.rules()[rule], missing)
            }
        }
    }

    /// Finds a broker that can hear of `calls`, and notes in `rules` whether it is that of an outer run.
    fn broker_for(&self, calls: Reported, rules: &mut FileRules) -> Result<(), MissingFeature> {
        match self.host.listener().clone()? {
            Listener::Free => {}
            Listener::Outer(heard) if heard >= calls => rules.is_handed_over = true,
            Listener::Outer(_) => {
                return Err(MissingFeature {
                    what: "a file broker, and that of the outer run does not hear of these calls"
                        .into(),
                    remedy: "put a rule of this kind in the outer policy too",
                });
            }
        }
        Ok(())
    }

    /// Without a broker or a view, a read grant is split around a denied path, and so never covers what replaces it.
    fn is_kept_by_splitting(&self, restriction: &Restriction, glob: &Glob) -> bool {
        let exists = matches!(&restriction.places[..], [it] if it.kind != Kind::Absent && it.links.is_empty());
        restriction.kind == Fs::Deny
            && glob.parts.is_empty()
            && exists
            && self.host.namespaces().is_err()
    }

    /// Every pattern by which the restricted files can be named, and the symlinks that lead to them.
    pub(super) fn spellings(
        &mut self,
        restriction: &Restriction,
        glob: &Glob,
    ) -> (Vec<Glob>, Vec<PathBuf>) {
        let (mut globs, mut links) = (Vec::new(), Vec::new());
        // The host may replace any symlink on the way, so each is also taken as a plain name.
        for start in glob.root.ancestors() {
            let rest = match start.as_os_str() == glob.root {
                true => Path::new(""),
                false => glob.root.strip_prefix(start).unwrap_or(&glob.root),
            };
            if rest.components().any(|it| it == Component::ParentDir) {
                break;
            }
            let Some(place) = self
                .resolver
                .resolve(start)
                .ok()
                .filter(|it| !it.is_blocked)
            else {
                continue;
            };
            let (mut root, parts) = (place.path, glob.parts.clone());
            root.extend(rest.components());
            if globs.last().is_none_or(|last: &Glob| last.root != root) {
                globs.push(Glob { root, parts });
            }
            if place.links.is_empty() {
                break;
            }
            links.extend(place.links);
        }
        let (patterns, mut to_targets) = (globs.len(), Vec::new());
        let is_matched =
            |globs: &[Glob], path: &Path| globs[..patterns].iter().any(|it| it.covers(path));
        for place in &restriction.places {
            match is_matched(&globs, &place.path) {
                true => links.extend(place.links.iter().cloned()),
                false => {
                    globs.push(Glob::literal(place.path.clone()));
                    to_targets.extend(place.links.iter().cloned());
                }
            }
        }
        // A link that the pattern matches stays anyway, and the directories above it may be renamed.
        links.retain(|link| !is_matched(&globs, link));
        // A later run must find the way to a target that the pattern does not match itself.
        links.extend(to_targets);
        match self.host.mounts() {
            Ok(mounts) => {
                let others =
                    Vec::from_iter(globs.iter().flat_map(|it| at_other_mounts(it, mounts)));
                globs.extend(others);
            }
            Err(_) if !restriction.is_stated() => {}
            Err(reason) => {
                let (outcome, name) = (restriction.outcome(), &restriction.requirement);
                self.cannot_enforce(outcome, name, reason.clone(), "mount /proc");
            }
        }
        (globs, links)
    }
}

/// The patterns that match the files of `glob` where a bind mount shows them again.
fn at_other_mounts(glob: &Glob, mounts: &[Mount]) -> Vec<Glob> {
    let is_related = |it: &&Mount| within(&glob.root, &it.point) || within(&it.point, &glob.root);
    let is_mounted_twice = |own: &Mount| {
        mounts
            .iter()
            .filter(|it| it.device == own.device)
            .nth(1)
            .is_some()
    };
    if !mounts.iter().filter(is_related).any(is_mounted_twice) {
        return Vec::new();
    }
    let mut ancestors = glob.root.ancestors();
    let Some(nearest) = ancestors.find(|it| it.symlink_metadata().is_ok()) else {
        return Vec::new();
    };
    let mut others = Vec::new();
    for (alias, original) in aliases::pairs(nearest, mounts) {
        let mut add = |root: PathBuf, parts: &[_]| {
            let (root, parts) = (root.components().collect(), parts.to_vec());
            others.push(Glob { root, parts });
        };
        match glob.root.strip_prefix(&original) {
            Ok(rest) => add(alias.join(rest), &glob.parts),
            Err(_) => (glob.rests(&original)).for_each(|rest| add(alias.clone(), rest)),
        }
    }
    others
}
