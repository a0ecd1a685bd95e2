//! A rule that the host cannot enforce, and what that means for the run.

use crate::Requirement;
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

impl Display for UnenforcedRule {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{}\n  {}\n  {}",
            self.requirement, self.reason, self.remedy
        )
    }
}
