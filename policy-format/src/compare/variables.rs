//! What a program learns of the loader's environment.

use super::{Pair, Proof, require};
use crate::env::{Template, Variable, Variables};
use crate::path::{Token, with_fallback};
use crate::{Policy, Rule};

/// With these the loader finds the interpreter and the libraries, which need no grant.
const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// Every program knows where it runs, and gets `HOME` and `PATH`.
const KNOWN: [&str; 6] = ["CWD", "EXE_DIR", "GIT_REPO_DIR", "TMPDIR", "HOME", "PATH"];

/// A program can set its own variables, so a value in the policy gives it nothing.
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

/// `env.expand` does not hide a kept value for sure: it sets nothing if a variable is unset.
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
            read_by(value).all(|name| KNOWN.contains(&name) || reveals(self.old, name)),
            "it passes on more of the environment",
        )
    }

    pub(super) fn still_hidden(&self, name: &Variable) -> Proof {
        require(
            !may_reveal(self.new, name.as_str()),
            "env.keep passes on the real value",
        )
    }

    /// The loader puts a secret's stand-in into its copies too.
    pub(super) fn not_copied(&self, secret: &Variable) -> Proof {
        let secret = secret.as_str();
        let copies = |rule: &Rule| matches!(rule, Rule::Expand(_, value) if read_by(value).any(|name| name == secret));
        require(
            is_secret(self.new, secret) || !any(self.new, copies),
            "env.expand passes on the real value",
        )
    }
}
