//! A rule that the host cannot enforce, and what that means for the run.

use crate::Requirement;
use policy_format::{Fs, Rule};
use std::fmt::Display;

/// A rule or an option that this host cannot enforce.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnenforcedRule {
    pub outcome: Outcome,
    pub requirement: Requirement,
    pub reason: String,
    pub remedy: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The run starts, with a warning.
    Warned,
    /// The run starts only with `--best-effort`, which drops the rule.
    Droppable,
    Refused,
}

impl UnenforcedRule {
    /// A text for each of `all`, but one for all the guards that fail alike, since presets have many.
    pub fn grouped<'u>(
        all: impl IntoIterator<Item = &'u UnenforcedRule>,
    ) -> Vec<(Outcome, String)> {
        let is_guard =
            |it: &UnenforcedRule| matches!(it.requirement.rule(), Some(Rule::Fs(Fs::Guard, _)));
        let mut groups: Vec<(&UnenforcedRule, usize)> = Vec::new();
        for one in all {
            let is_alike = |it: &UnenforcedRule| {
                is_guard(it) && it.outcome == one.outcome && it.reason == one.reason
            };
            match is_guard(one)
                .then(|| groups.iter_mut().find(|it| is_alike(it.0)))
                .flatten()
            {
                Some((_, more)) => *more += 1,
                None => groups.push((one, 0)),
            }
        }
        let text = |it: &UnenforcedRule, more| match more {
            0 => it.to_string(),
            _ => it
                .to_string()
                .replacen('\n', &format!(" and {more} more guards\n"), 1),
        };
        groups
            .into_iter()
            .map(|(it, more)| (it.outcome, text(it, more)))
            .collect()
    }
}

impl Display for UnenforcedRule {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{}\n  {}\n  {}",
            self.requirement, self.reason, self.remedy
        )
    }
}
