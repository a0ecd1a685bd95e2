//! What a program learns of the loader's environment.

use super::{Pair, Proof, require};
use crate::env::{Variable, Variables};
use crate::{Policy, Rule};

/// With these the loader finds the interpreter and the libraries, which need no grant.
const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// A program can set its own variables, so a value in the policy gives it nothing.
pub(super) fn assigned(name: &Variable) -> Proof {
    require(
        !SEARCH_PATHS.contains(&name.as_str()),
        "it decides which interpreter and libraries are granted",
    )
}

pub(super) fn is_secret(policy: &Policy, name: &Variable) -> bool {
    (policy.rules().iter()).any(|rule| matches!(rule, Rule::SecretHost(of, _) if of == name))
}

fn keeps(policy: &Policy, name: &str) -> bool {
    (policy.rules().iter()).any(|rule| matches!(rule, Rule::Keep(names) if names.contains(name)))
}

/// Whether `env.keep` passes on the loader's own value, with nothing put in its place.
pub(super) fn reveals(policy: &Policy, name: &Variable) -> bool {
    let is_set = |rule: &Rule| matches!(rule, Rule::Set(set, _) if set == name);
    keeps(policy, name.as_str()) && !is_secret(policy, name) && !policy.rules().iter().any(is_set)
}

impl Pair<'_> {
    /// A `*` in `names` is matched as text, which only a `*` in the old pattern fits.
    pub(super) fn kept(&self, names: &Variables) -> Proof {
        require(
            keeps(self.old, &names.to_string()),
            "it passes on more of the environment",
        )
    }

    pub(super) fn still_hidden(&self, name: &Variable) -> Proof {
        require(
            !reveals(self.new, name),
            "env.keep passes on the real value",
        )
    }
}
