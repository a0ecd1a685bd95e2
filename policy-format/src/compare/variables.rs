//! What a program learns of the loader's environment.

use super::proof::{Pair, Proof, require};
use crate::env::{Template, Variable, Variables};
use crate::path::{Token, with_fallback};
use crate::{Policy, Rule};

/// The loader uses these variables to find the interpreter and the libraries, which it then grants.
const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// Every program knows where it runs, and gets `HOME` and `PATH`.
fn is_known(name: &str) -> bool {
    crate::path::BUILT_IN.contains(&name) || ["HOME", "PATH"].contains(&name)
}

/// Setting a variable is harmless, because the program could set it itself, unless the loader uses it.
pub(super) fn assigned(name: &Variable) -> Proof {
    require(
        !SEARCH_PATHS.contains(&name.as_str()),
        "it decides which interpreter and libraries are granted",
    )
}

fn any(policy: &Policy, holds: impl Fn(&Rule) -> bool) -> bool {
    policy.rules().iter().any(holds)
}

pub(super) fn is_secret(policy: &Policy, name: &str) -> bool {
    any(
        policy,
        |r| matches!(r, Rule::SecretHost(of, _) if of.as_str() == name),
    )
}

fn keeps(policy: &Policy, name: &str) -> bool {
    any(
        policy,
        |r| matches!(r, Rule::Keep(names) if names.contains(name)),
    )
}

/// Whether the program may get the loader's own value. `env.expand` does not rule that out, because
/// it sets nothing if a variable that it reads is unset.
fn may_reveal(policy: &Policy, name: &str) -> bool {
    keeps(policy, name)
        && !is_secret(policy, name)
        && !any(
            policy,
            |r| matches!(r, Rule::Set(of, _) if of.as_str() == name),
        )
}

/// Whether the program is sure to get the loader's own value.
pub(super) fn reveals(policy: &Policy, name: &str) -> bool {
    may_reveal(policy, name)
        && !any(
            policy,
            |r| matches!(r, Rule::Expand(of, _) if of.as_str() == name),
        )
}

fn read_by(value: &Template) -> impl Iterator<Item = &str> {
    value.tokens().into_iter().filter_map(|token| match token {
        Token::Variable(variable) => Some(with_fallback(variable).0),
        _ => None,
    })
}

impl Pair<'_> {
    /// A `*` in `names` is matched as text, which only a `*` in the old pattern fits.
    pub(super) fn kept(&self, names: &Variables) -> Proof {
        require(
            keeps(self.old, &names.to_string()),
            "it passes on more of the environment",
        )
    }

    pub(super) fn expanded(&self, value: &Template) -> Proof {
        require(
            read_by(value).all(|name| is_known(name) || reveals(self.old, name)),
            "it passes on more of the environment",
        )
    }

    pub(super) fn still_hidden(&self, name: &Variable) -> Proof {
        require(
            !may_reveal(self.new, name.as_str()),
            "env.keep passes on the real value",
        )
    }

    /// While a variable is a secret, its copies in `env.expand` get the dummy value too. Once it is not,
    /// they get the real one.
    pub(super) fn not_copied(&self, secret: &Variable) -> Proof {
        let secret = secret.as_str();
        let copies = |rule: &Rule| matches!(rule, Rule::Expand(_, value) if read_by(value).any(|name| name == secret));
        require(
            is_secret(self.new, secret) || !any(self.new, copies),
            "env.expand passes on the real value",
        )
    }
}
