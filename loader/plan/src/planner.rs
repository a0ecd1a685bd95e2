//! The state that the steps of planning share.

use crate::resolve::Resolver;
use crate::{Context, Host, MissingFeature, Outcome, Requirement, UnenforcedRule};
use policy_format::{Limit, Policy, Rule};
use std::path::PathBuf;

/// Each module adds its step to this type, and `planning` calls the steps in order.
pub struct Planner<'a> {
    pub policy: &'a Policy,
    pub context: &'a Context,
    pub host: &'a dyn Host,
    pub resolver: Resolver,
    pub unenforced: Vec<UnenforcedRule>,
}

impl Planner<'_> {
    pub fn cgroup(&mut self) -> Option<PathBuf> {
        let mut limits = vec![Limit::Memory, Limit::Processes];
        limits.retain(|limit| self.policy.limit(*limit).is_some());
        if limits.is_empty() {
            return None;
        }
        let found = self.host.cgroup(&limits);
        for rule in self.policy.rules() {
            if let (Rule::Limit(Limit::Memory | Limit::Processes, _), Err(missing)) = (rule, &found)
            {
                self.needs_feature(Outcome::Droppable, rule, missing);
            }
        }
        found.ok()
    }

    pub fn needs_feature(
        &mut self,
        outcome: Outcome,
        requirement: impl Into<Requirement>,
        missing: &MissingFeature,
    ) {
        self.cannot_enforce(
            outcome,
            requirement,
            format!("it takes {}", missing.what),
            missing.remedy,
        );
    }

    pub fn cannot_enforce(
        &mut self,
        outcome: Outcome,
        requirement: impl Into<Requirement>,
        reason: impl Into<String>,
        remedy: &'static str,
    ) {
        let (requirement, reason) = (requirement.into(), reason.into());
        let unenforced = UnenforcedRule {
            outcome,
            requirement,
            reason,
            remedy,
        };
        if self.unenforced.last() != Some(&unenforced) {
            self.unenforced.push(unenforced);
        }
    }
}
