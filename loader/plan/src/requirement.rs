//! What asks for a restriction or a feature, and is named if the host cannot provide it.

use policy_format::Rule;
use std::fmt::{self, Display};

pub const REVIEW: &str = "--review";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Requirement {
    Rule(Rule),
    /// The option `--review`.
    Review,
    /// Anything else, such as a guard that the loader adds by itself, described for a message.
    Other(String),
}

impl Requirement {
    pub fn rule(&self) -> Option<&Rule> {
        match self {
            Requirement::Rule(rule) => Some(rule),
            Requirement::Review | Requirement::Other(_) => None,
        }
    }
}

impl Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Requirement::Rule(rule) => rule.fmt(f),
            Requirement::Review => f.write_str(REVIEW),
            Requirement::Other(description) => f.write_str(description),
        }
    }
}

impl From<&Rule> for Requirement {
    fn from(rule: &Rule) -> Self {
        Requirement::Rule(rule.clone())
    }
}

impl From<&Requirement> for Requirement {
    fn from(requirement: &Requirement) -> Self {
        requirement.clone()
    }
}

impl From<&str> for Requirement {
    fn from(description: &str) -> Self {
        Requirement::Other(description.into())
    }
}
