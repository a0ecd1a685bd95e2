//! The variables that the program gets.

use super::{Context, stand_ins};
use policy_format::path::Token;
use policy_format::providers::OPT_OUTS;
use policy_format::{Policy, Rule};
use std::ffi::OsString;
use std::path::Path;

/// Variables that describe the user, their locale and their terminal. Every program gets them.
const ALWAYS_KEPT: &[&str] = &[
    "PATH",
    "HOME",
    "PWD",
    "USER",
    "LOGNAME",
    "SHELL",
    "TZ",
    "LANG",
    "LANGUAGE",
    // Not `LC_*`: ssh passes those on, so people carry other things in them.
    "LC_ALL",
    "LC_ADDRESS",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NAME",
    "LC_NUMERIC",
    "LC_PAPER",
    "LC_TELEPHONE",
    "LC_TIME",
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "COLORTERM",
    "COLUMNS",
    "LINES",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    "CLICOLOR_FORCE",
];

#[derive(Clone, Debug, Default)]
pub struct Environment(pub Vec<(OsString, OsString)>);

impl Environment {
    pub(super) fn new(policy: &Policy, context: &Context) -> Environment {
        let with_stand_ins = stand_ins::apply(context);
        let context = with_stand_ins.as_ref().unwrap_or(context);
        let (mut keep, mut set) = (Vec::new(), Vec::new());
        for rule in policy.rules() {
            match rule {
                Rule::Keep(names) => keep.push(names),
                Rule::Set(name, value) => set.push((name, value)),
                _ => {}
            }
        }
        let is_kept = |name: &str| {
            ALWAYS_KEPT.contains(&name)
                || OPT_OUTS.contains(&name)
                || keep.iter().any(|k| k.contains(name))
        };
        let kept = context
            .env
            .iter()
            .filter(|(name, _)| name.to_str().is_some_and(is_kept));
        let mut environment = Environment(kept.cloned().collect());
        for (name, value) in set {
            environment.set(name.as_str(), value);
        }
        environment.expand(policy, context, None);
        environment
    }

    /// Sets `TMPDIR`, and the values of `env.expand` that depend on it.
    pub fn set_temp(&mut self, policy: &Policy, context: &Context, temp: &Path) {
        self.set("TMPDIR", temp);
        let with_stand_ins = stand_ins::apply(context);
        self.expand(
            policy,
            with_stand_ins.as_ref().unwrap_or(context),
            Some(temp),
        );
    }

    fn expand(&mut self, policy: &Policy, context: &Context, temp: Option<&Path>) {
        let text = |token| match token {
            Token::Variable("TMPDIR") => temp.map(OsString::from),
            _ => context.text(token).ok(),
        };
        for rule in policy.rules() {
            if let Rule::Expand(name, template) = rule {
                let value: Option<OsString> = template.tokens().into_iter().map(text).collect();
                if let Some(value) = value {
                    self.set(name.as_str(), value);
                }
            }
        }
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.retain(|(other, _)| other != name);
        self.0.push((name.into(), value.into()));
    }
}
