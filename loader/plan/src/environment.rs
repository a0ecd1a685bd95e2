//! The variables that the program gets.

use super::{Context, Home, stand_ins};
use policy_format::path::Token;
use policy_format::providers::OPT_OUTS;
use policy_format::{Policy, Rule};
use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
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

/// With stand-ins for the secrets, and the private home for the real one.
fn as_seen<'c>(context: &'c Context, home: Option<&Home>) -> Cow<'c, Context> {
    let context = stand_ins::apply(context).map_or(Cow::Borrowed(context), Cow::Owned);
    home.map(|it| Cow::Owned(it.seen_from_inside(&context)))
        .unwrap_or(context)
}

impl Environment {
    pub(super) fn new(policy: &Policy, context: &Context, home: Option<&Home>) -> Environment {
        let context = &*as_seen(context, home);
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
        let options = environment.get("NODE_OPTIONS").and_then(|it| it.to_str());
        if let Some(options) = options.and_then(without_preload) {
            environment.set("NODE_OPTIONS", options);
        }
        for (name, value) in set {
            environment.set(name.as_str(), value);
        }
        environment.expand(policy, context, None);
        // As root, Yarn 1 would take a cache of the system's.
        if let Some(home) = home.filter(|_| {
            nix::unistd::geteuid().is_root() && environment.get("XDG_CACHE_HOME").is_none()
        }) {
            environment.set("XDG_CACHE_HOME", home.dir.join(".cache"));
        }
        let path = environment.get("PATH").map(OsString::from);
        if let (Some(home), Some(mut path)) = (home, path) {
            if home
                .links
                .iter()
                .any(|it| Path::new(".ssh/config").starts_with(&it.at))
            {
                let shims = home.dir.join(Home::SSH).with_file_name("");
                path = OsString::from_iter([
                    shims.components().as_path().as_os_str(),
                    ":".as_ref(),
                    &path,
                ]);
                environment.set("PATH", &path);
            }
            // A login shell's profile resets the PATH, and that in the private home puts it back.
            environment.set("SANDBOX_PATH", path);
        }
        environment
    }

    /// Sets `TMPDIR`, and the values of `env.expand` that depend on it.
    pub(super) fn set_temp(
        &mut self,
        policy: &Policy,
        context: &Context,
        home: Option<&Home>,
        temp: &Path,
    ) {
        self.set("TMPDIR", temp);
        self.expand(policy, &as_seen(context, home), Some(temp));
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

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().find(|it| it.0 == name).map(|it| &*it.1)
    }

    /// The names of the variables that the user has and the program lacks.
    pub(super) fn dropped(&self, context: &Context) -> Vec<String> {
        let names = context.env.iter().filter_map(|it| it.0.to_str());
        names
            .filter(|name| {
                self.get(name).is_none() && !context.stand_ins.iter().any(|it| it.0 == *name)
            })
            .map(String::from)
            .collect()
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.retain(|(other, _)| other != name);
        self.0.push((name.into(), value.into()));
    }
}

/// An outer run has Node load a file from its home, which this run cannot read.
fn without_preload(options: &str) -> Option<String> {
    let (before, after) = options.split_once(&format!("/{}\" ", Home::NODE_PRELOAD))?;
    Some(format!("{}{after}", before.rsplit_once("--require \"")?.0))
}
