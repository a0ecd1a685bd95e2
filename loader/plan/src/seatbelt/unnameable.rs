//! Paths that a Seatbelt profile has no way to spell.

use super::syntax;
use crate::planner::Planner;
use crate::{Grant, Outcome, Requirement, Restriction};
use policy_format::text::escape;
use std::path::Path;

impl Planner<'_> {
    pub(super) fn leave_out_unnameable(
        &mut self,
        grants: &mut Vec<Grant>,
        restrictions: &mut [Restriction],
    ) {
        grants.retain(|grant| {
            let path = &grant.place.path;
            let rule = match grant.rule {
                Some(at) => Requirement::from(&self.policy.rules()[at]),
                None => Requirement::Other(format!("the grant of {}", escape(path))),
            };
            self.can_name(path, Outcome::Droppable, &rule)
        });
        for restriction in restrictions {
            let (outcome, name) = (restriction.outcome(), &restriction.requirement);
            (restriction.places).retain(|place| self.can_name(&place.path, outcome, name));
            if let Some(glob) = &restriction.glob
                && !glob.parts.is_empty()
                && let Err(why) = syntax::pattern(glob)
            {
                self.cannot_name(&glob.root, why, outcome, name);
            }
        }
    }

    pub(super) fn can_name(&mut self, path: &Path, outcome: Outcome, rule: &Requirement) -> bool {
        let spelled = syntax::path(path);
        (spelled.map_err(|why| self.cannot_name(path, why, outcome, rule))).is_ok()
    }

    fn cannot_name(&mut self, path: &Path, why: &str, outcome: Outcome, rule: &Requirement) {
        let reason = format!("a Seatbelt profile cannot name {}: {why}", escape(path));
        self.cannot_enforce(outcome, rule, reason, "rename it");
    }
}
