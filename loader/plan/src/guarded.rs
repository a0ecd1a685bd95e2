//! Plans the guards: which of them the judge gets, and where they do not apply.

use crate::brokered::Granted;
use crate::glob::{Glob, Part};
use crate::grants::{self, Access, Grant};
use crate::guards::Guards;
use crate::patterns::{Match, Protection};
use crate::planner::Planner;
use crate::restrictions::{Enforcement, Restriction};
use crate::{Layers, Listener, Requirement, within};
use policy_format::autorun::PACKAGES;
use policy_format::{Fs, Rule};

fn by(restriction: usize) -> Match {
    let protection = Protection::ReadOnly;
    Match {
        protection,
        restriction,
    }
}

impl Planner<'_> {
    /// Whether the run can have a broker of its own, which a judge needs.
    pub(super) fn has_judge(&self) -> bool {
        self.host.listener() == &Ok(Listener::Free)
    }

    /// The paths of `fs.unguard` or `fs.exempt`. A symlink in the project is not followed: a run could have made it.
    pub(super) fn exceptions(&mut self, wanted: Fs) -> Vec<Glob> {
        let (mut globs, cwd) = (Vec::new(), &self.context.cwd);
        for rule in self.policy.rules() {
            if let Rule::Fs(kind, pattern) = rule
                && *kind == wanted
                && let Ok(mut glob) = self.context.expand(pattern)
            {
                glob.root = glob.root.components().collect();
                let home = self
                    .context
                    .home()
                    .filter(|it| !within(&glob.root, cwd) && within(&glob.root, it));
                if let Some((home, real)) =
                    home.and_then(|it| Some((it.clone(), it.canonicalize().ok()?)))
                {
                    let rest = glob.root.strip_prefix(home).unwrap_or(&glob.root);
                    glob.root = real.iter().chain(rest).collect();
                }
                globs.push(glob);
            }
        }
        globs
    }

    /// The guards that can lie in a write grant. They also take over those of the run's own files that
    /// they match, such as `sandbox.toml`, so that git can pass over them.
    pub(super) fn guards(
        &mut self,
        grants: &[Grant],
        restrictions: &mut [Restriction],
        layers: &Layers,
    ) -> Guards {
        let mut guards = Guards::default();
        if !restrictions
            .iter()
            .any(|it| it.enforcement == Enforcement::Judge)
        {
            return guards;
        }
        // What is written to a layer is reviewed, or vanishes.
        let layered = layers
            .reviewed()
            .chain(layers.throwaway.iter().map(|it| &it.0));
        let layered = Vec::from_iter(layered.cloned().map(Glob::literal));
        for glob in layered.into_iter().chain(self.exceptions(Fs::Unguard)) {
            guards.add_exception(glob, by(0));
        }
        let written = Granted::new(grants.iter().filter(|it| it.access == Access::Write));
        let writable = grants::writable(grants);
        for (index, restriction) in restrictions.iter().enumerate() {
            let Some(glob) = (restriction.glob.as_ref())
                .filter(|_| restriction.enforcement == Enforcement::Judge)
            else {
                continue;
            };
            let (globs, links) = self.spellings(restriction, glob);
            let links = links
                .into_iter()
                .filter(|it| writable.covers(it))
                .map(Glob::literal);
            for glob in globs
                .into_iter()
                .filter(|it| written.can_hold(it))
                .chain(links)
            {
                if !guards.is_exception(&glob.root) {
                    guards.add(glob, by(index));
                }
            }
        }
        for (index, restriction) in restrictions.iter_mut().enumerate() {
            if let (Requirement::Other(_), Fs::Guard, [place]) = (
                &restriction.requirement,
                restriction.kind,
                &restriction.places[..],
            ) && place.links.is_empty()
                && guards.on(&place.path, false).is_some()
            {
                guards.add_fixed(&place.path, by(index));
                restriction.enforcement = Enforcement::Judge;
            }
        }
        guards
    }

    /// Seatbelt can only deny, so there each guard has the exceptions written into it.
    pub(super) fn except_from_guards(&mut self, restrictions: &mut [Restriction]) {
        let unguarded = self.exceptions(Fs::Unguard);
        for guard in restrictions
            .iter_mut()
            .filter(|it| it.kind == Fs::Guard && it.is_stated())
        {
            let is_floating =
                |it: &&Glob| it.has_any_depth() && !it.parts.contains(&Part::literal(b".git"));
            let packages = guard.glob.iter().filter(is_floating).flat_map(|glob| {
                PACKAGES.map(|name| Glob {
                    root: glob.root.clone(),
                    parts: vec![Part::AnyDepth, Part::literal(name.as_bytes())],
                })
            });
            guard.exceptions = packages.chain(unguarded.iter().cloned()).collect();
        }
    }
}
