//! A run's restrictions in a form that can be stored, for `sectool changes apply` to obey.

use super::glob::{Atom, Part, matches_name};
use super::planner::Planner;
use super::restrictions::{Enforcement, Restriction};
use policy_format::wildcard;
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
            Step::Like(numbers) => {
                matches_name(&Vec::from_iter(numbers.iter().map(atom)), name.as_bytes())
            }
            Step::AnyDepth => false,
        }
    }
}

/// Whether `steps` match all of `names`.
fn matches(steps: &[Step], names: &[&OsStr]) -> bool {
    let is_star = |step: &Step| *step == Step::AnyDepth;
    wildcard::matches_each(steps, names, is_star, |step, name| step.takes(name))
}

/// The first steps of `steps`, for each number of them that does not end with `**`.
fn beginnings(steps: &[Step]) -> impl DoubleEndedIterator<Item = &[Step]> {
    let all = (0..=steps.len()).map(|count| &steps[..count]);
    all.filter(|first| first.last() != Some(&Step::AnyDepth))
}

/// Whether `steps` match `names`, or the first few of them.
fn covers(steps: &[Step], names: &[&OsStr]) -> bool {
    matches(&[steps, &[Step::AnyDepth]].concat(), names)
}

/// What is left of `steps` below the directory `names`, for each way in which they can match it.
fn rests<'s>(steps: &'s [Step], names: &[&OsStr]) -> impl Iterator<Item = &'s [Step]> {
    beginnings(steps).rev().filter_map(move |first| {
        let rest = &steps[first.len()..];
        let is_reached = match rest {
            [] | [Step::AnyDepth, ..] => covers(first, names),
            _ => matches(first, names),
        };
        is_reached.then_some(rest)
    })
}

impl StoredRestriction {
    /// Whether a change to `path` is restricted. A new symlink above a restricted path is, because it
    /// would decide what lies there.
    pub fn stops(&self, path: &Path, is_symlink: bool) -> bool {
        // Most patterns are ruled out by the first name, however deep the path is.
        if let (Some(step @ Step::Exactly(_)), Some(name)) =
            (self.steps.first(), path.iter().next())
            && !step.takes(name)
        {
            return false;
        }
        let names = Vec::from_iter(path);
        let leads_there = |first: &[Step]| !first.is_empty() && matches(first, &names);
        covers(&self.steps, &names) || (is_symlink && beginnings(&self.steps).any(leads_there))
    }
}

impl Planner<'_> {
    pub(super) fn stored_restrictions(
        &mut self,
        top: &Path,
        restrictions: &[Restriction],
        are_guards: bool,
    ) -> Vec<StoredRestriction> {
        let mut stored = Vec::new();
        // A record has no exemptions. The broker keeps such a restriction's names out of the layer.
        let has_exemptions = !self.exceptions(policy_format::Fs::Exempt).is_empty();
        let is_wanted = |it: &&Restriction| {
            (it.enforcement == Enforcement::Judge) == are_guards
                && !(has_exemptions && it.has_exemptions())
        };
        for restriction in restrictions.iter().filter(is_wanted) {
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
                for rest in rests(&steps, &Vec::from_iter(top)) {
                    let (rule, steps) = (restriction.requirement.to_string(), rest.into());
                    stored.push(StoredRestriction { rule, steps });
                }
            }
            stored.dedup();
        }
        stored
    }
}
