//! A run's restrictions in a form that can be stored, for `sectool changes apply` to obey.

use super::Planner;
use super::glob::{Atom, Part, fits};
use super::restrictions::Restriction;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A pattern that starts in the project. Unlike a mask, it also covers what did not exist at launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredRestriction {
    pub rule: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Step {
    Exactly(Vec<u8>),
    /// Bytes, [`ANY_ONE`] and [`ANY_RUN`].
    Like(Vec<i16>),
    AnyDepth,
}

const ANY_ONE: i16 = -1;
const ANY_RUN: i16 = -2;

impl Step {
    fn of(part: &Part) -> Step {
        let number = |atom: &Atom| match atom {
            Atom::Byte(byte) => i16::from(*byte),
            Atom::AnyOne => ANY_ONE,
            Atom::AnyRun => ANY_RUN,
        };
        match part {
            Part::Name(atoms) => Step::Like(atoms.iter().map(number).collect()),
            Part::AnyDepth => Step::AnyDepth,
        }
    }

    fn takes(&self, name: &OsStr) -> bool {
        let atom = |number: &i16| match *number {
            ANY_ONE => Atom::AnyOne,
            ANY_RUN => Atom::AnyRun,
            byte => Atom::Byte(byte as u8),
        };
        match self {
            Step::Exactly(bytes) => bytes == name.as_bytes(),
            Step::Like(numbers) => fits(&Vec::from_iter(numbers.iter().map(atom)), name.as_bytes()),
            Step::AnyDepth => false,
        }
    }
}

/// What is left of `steps` after the first names of `path`, in each way that they can match.
/// Each rest says whether it was reached by naming the last of them.
fn follow<'s>(steps: &'s [Step], path: &Path) -> Vec<(&'s [Step], bool)> {
    let mut rests = vec![(steps, false)];
    for name in path {
        let mut next = Vec::new();
        for (rest, _) in rests {
            let is_open = matches!(rest, [] | [Step::AnyDepth, ..]);
            next.extend(is_open.then_some((rest, false)));
            if let [Step::AnyDepth, step, after @ ..] | [step, after @ ..] = rest {
                next.extend(step.takes(name).then_some((after, true)));
            }
        }
        next.sort_by_key(|(rest, is_named)| (rest.len(), !is_named));
        next.dedup_by_key(|(rest, _)| rest.len());
        rests = next;
    }
    rests
}

impl StoredRestriction {
    /// Whether a change to `path` is restricted. A new symlink above a restricted path is, because it
    /// would decide what lies there.
    pub fn stops(&self, path: &Path, is_symlink: bool) -> bool {
        let is_ruled_out = matches!(self.steps.first(), Some(first @ Step::Exactly(_)) if !path.iter().take(1).any(|name| first.takes(name)));
        let stops =
            |(rest, is_named): &(&[Step], bool)| rest.is_empty() || (is_symlink && *is_named);
        !is_ruled_out && follow(&self.steps, path).iter().any(stops)
    }
}

impl Planner<'_> {
    pub(super) fn stored_restrictions(
        &mut self,
        top: &Path,
        restrictions: &[Restriction],
    ) -> Vec<StoredRestriction> {
        let mut stored = Vec::new();
        for restriction in restrictions {
            let mut patterns = Vec::new();
            if let Some(glob) = &restriction.glob {
                let resolved = self.resolver.resolve(&glob.root).map(|place| place.path);
                let roots = resolved.into_iter().chain([glob.root.clone()]);
                patterns.extend(roots.map(|root| (root, &glob.parts[..])));
            }
            // What a pattern reaches through a symlink has another name.
            let places = restriction.places.iter();
            let places = places.filter(|place| patterns.is_empty() || !place.links.is_empty());
            let places: Vec<_> = places.map(|place| (place.path.clone(), &[][..])).collect();
            for (root, parts) in patterns.into_iter().chain(places) {
                let names = root
                    .iter()
                    .map(|name| Step::Exactly(name.as_bytes().into()));
                let steps: Vec<_> = names.chain(parts.iter().map(Step::of)).collect();
                for (rest, _) in follow(&steps, top) {
                    let (rule, steps) = (restriction.name.clone(), rest.into());
                    stored.push(StoredRestriction { rule, steps });
                }
            }
            stored.dedup();
        }
        stored
    }
}
