//! Keeps a run to the model provider that the user's variables select.

use super::planner::Planner;
use super::{Network, Outcome};
use policy_format::providers;

impl Planner<'_> {
    /// Refuses a run whose policy does not cover that provider, and names the lines to add.
    pub(super) fn check_providers(&mut self) {
        let Some(gap) = providers::gap(self.policy, &self.context.env) else {
            return;
        };
        let selectors = Vec::from_iter(gap.selectors).join(" and $");
        let subject = format!("the choice of a model provider in ${selectors}");
        let mut reason = String::from(
            "the policy does not cover it, so prompts and keys could go to another provider. Add:",
        );
        let lines = providers::lines(&gap.rules).into_iter();
        reason.extend(lines.map(|line| format!("\n    {line}")));
        reason.extend(gap.notes.iter().map(|note| format!("\n  {note}")));
        let remedy = "put the lines above the policy's first [table], merged with any for the same key,\n  \
                      or in a new policy that extends it. Then stamp or wrap again. Or unset the variable";
        let outcome = match gap.is_for_an_agent {
            true => Outcome::Refused,
            false => Outcome::Warned,
        };
        self.cannot_enforce(outcome, &*subject, reason, remedy);
    }

    /// Keeps a key that is for another provider from the vendor. The vendor's host stays allowed.
    pub(super) fn unbind_redirected_keys(&self, network: &mut Network) {
        for (key, vendor) in providers::redirected_keys(self.policy, &self.context.env) {
            for secret in network.secrets.iter_mut().filter(|it| it.name == key) {
                let removed = secret.hosts.extract_if(.., |host| *host == vendor);
                network.allow.extend(removed);
            }
        }
    }
}
