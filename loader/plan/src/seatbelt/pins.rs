//! Seatbelt's rules apply to path names, so the directories above a restricted path must not be renamed.

use crate::grants::{self, Grant};
use crate::paths::Tree;
use crate::planner::Planner;
use crate::resolve::{Kind, Place};
use crate::restrictions::Restriction;
use policy_format::Fs;
use std::path::PathBuf;

/// The part of a plan that is specific to macOS.
pub struct Seatbelt {
    pub pins: Vec<Pin>,
}

/// An entry that cannot be removed, renamed or made as a symlink.
#[derive(Clone, Debug)]
pub struct Pin {
    pub path: PathBuf,
    /// Whether creating it is denied too, because a directory that is renamed into place brings its content.
    pub is_sealed: bool,
    /// The index of its restriction in `Plan::restrictions`.
    pub restriction: usize,
}

impl Planner<'_> {
    /// `roots` has, for each restriction, the place where its pattern starts.
    pub(super) fn pins(
        &mut self,
        grants: &[Grant],
        restrictions: &[Restriction],
        roots: &[Option<Place>],
    ) -> Vec<Pin> {
        let writable = grants::writable(grants);
        let mut pins = Tree::new();
        for (index, (restriction, root)) in restrictions.iter().zip(roots).enumerate() {
            let places = restriction.places.iter();
            let ends = places.map(|place| (place, 1));
            let is_pattern = (restriction.glob.as_ref()).is_some_and(|glob| !glob.parts.is_empty());
            let root = root.iter().filter(|_| is_pattern).map(|root| (root, 0));
            for (place, skipped) in ends.chain(root) {
                let links = place.links.iter().flat_map(|link| link.ancestors());
                for path in place.path.ancestors().skip(skipped).chain(links) {
                    if !path.parent().is_some_and(|dir| writable.covers(dir))
                        || !self.can_name(path, restriction.outcome(), &restriction.requirement)
                    {
                        continue;
                    }
                    let pin = Pin {
                        path: path.into(),
                        // A guard on .github/hooks must leave room for a new .github.
                        is_sealed: restriction.kind == Fs::ReadOnly
                            || place.kind != Kind::Absent
                            || path.symlink_metadata().is_ok(),
                        restriction: index,
                    };
                    let known = pins.entry(path, pin.clone());
                    if pin.is_sealed && !known.is_sealed {
                        *known = pin;
                    }
                }
            }
        }
        pins.iter().map(|(_, pin)| pin.clone()).collect()
    }
}
