//! Dropped variables that look needed. Reading one is no system call, so this goes by names.

use crate::caller::Caller;
use policy_format::credentials::{self, Kind};
use policy_format::text::escape;
use policy_format::{Rule, wildcard};
use sandbox_events::Denial;
use sandbox_plan::decide::Operation;
use sandbox_plan::{Plan, program, within};
use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

/// What describes the user's session, or what the loader replaces.
const NEVER_NEEDED: &str = "_ SHLVL OLDPWD PS? MAIL HOSTNAME LS_COLORS LESS* MANPATH INFOPATH DISPLAY WAYLAND_* \
    XAUTHORITY XDG_* DBUS_* SSH_CLIENT SSH_CONNECTION SSH_TTY TMUX* *_PROXY *_proxy";
const INSTALLED: [&str; 3] = [".git", "node_modules", "site-packages"];
const MAX_FILES: usize = 5000;
const MAX_BYTES: u64 = 64 << 10;

pub struct Dropped<'a> {
    project: &'a Path,
    /// Those that have not been reported.
    names: BTreeSet<&'a str>,
    searched: BTreeSet<PathBuf>,
}

impl<'a> Dropped<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let is_needless = |name: &str| {
            NEVER_NEEDED
                .split(' ')
                .any(|it| wildcard::matches(it, name))
        };
        let names = plan.dropped_variables.iter().map(String::as_str);
        Dropped {
            project: &plan.cwd,
            names: names.filter(|it| !is_needless(it)).collect(),
            searched: BTreeSet::new(),
        }
    }

    /// The variables that the project's file at `path` names, that are named after the program there,
    /// or that the shell command of the `caller` expands.
    pub fn wanted_by(&mut self, operation: Operation, path: &Path, caller: &Caller) -> Vec<Denial> {
        if self.names.is_empty() || self.searched.len() == MAX_FILES {
            return Vec::new();
        }
        let mut denials = Vec::new();
        if path.ends_with("ld.so.cache") {
            let words = start_of(caller.proc("cmdline").as_ref());
            let is_expanded = |name: &str| {
                words
                    .split('$')
                    .skip(1)
                    .any(|it| identifiers(it.trim_start_matches('{')).next() == Some(name))
            };
            denials = self.take("its command", is_expanded);
        }
        if !self.searched.insert(path.into()) {
            return denials;
        }
        if operation == Operation::Execute {
            let prefix = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .to_uppercase()
                + "_";
            denials.extend(self.take("this program", |name| {
                name.to_uppercase().starts_with(&prefix)
            }));
        }
        if within(path, self.project)
            && !path
                .iter()
                .any(|name| INSTALLED.iter().any(|it| name == *it))
        {
            let text = start_of(path);
            let words = BTreeSet::from_iter(identifiers(&text));
            denials.extend(self.take(&escape(path), |name| words.contains(name)));
        }
        denials
    }

    fn take(&mut self, user: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<Denial> {
        let denial = |name: &str| Denial {
            operation: "use".into(),
            target: format!("${}", escape(name)),
            reason: format!("the policy drops this variable, and {user} may need it"),
            add: name.parse().ok().map(Rule::Keep),
            is_credential: credentials::is_named(Kind::Variable, name),
            ..Denial::default()
        };
        self.names
            .extract_if(.., |name| is_wanted(name))
            .map(denial)
            .collect()
    }
}

fn start_of(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = program::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into()
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
}
