//! From the plan's decision to a denial with the lines that would lift it.

use policy_format::text::escape;
use policy_format::{Fs, Rule};
use sandbox_events::Denial;
use sandbox_plan::Context;
use sandbox_plan::decide::{Caveat, Decider, Decision, Fix, Operation};
use sandbox_plan::guards::is_git_directory;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The most results of the search for credentials that are remembered.
const MAX_REMEMBERED: usize = 5000;

pub struct Adviser<'a> {
    context: &'a Context,
    /// Whether each rule exposes a credential. Finding out lists directories, and denials repeat.
    exposing: RefCell<BTreeMap<Rule, bool>>,
}

impl<'a> Adviser<'a> {
    pub fn new(context: &'a Context) -> Self {
        let exposing = RefCell::default();
        Adviser { context, exposing }
    }

    /// Returns nothing if `decision` allows the access.
    pub fn denial(
        &self,
        decider: &Decider,
        operation: &'static str,
        target: String,
        decision: &Decision,
    ) -> Option<Denial> {
        let (add, remove) = match &decision.fix {
            _ if decision.is_allowed => return None,
            Some(Fix::Add(rule)) => (Some(rule.clone()), None),
            Some(Fix::Remove(rule)) => (None, Some((*rule).clone())),
            None => (None, None),
        };
        let reason = match decision.caveat {
            Some(
                caveat @ (Caveat::PerProcess
                | Caveat::Backup
                | Caveat::OnlyOnHost
                | Caveat::OwnVersion
                | Caveat::SharedTmp),
            ) => format!("{}; {caveat}", decision.cause),
            _ => decision.cause.to_string(),
        };
        Some(Denial {
            operation: operation.into(),
            target,
            reason,
            rule: decision.cause.rule().cloned(),
            is_credential: (decision.fix.as_ref()).is_some_and(|fix| self.exposes(decider, fix)),
            add,
            remove,
            ..Denial::default()
        })
    }

    /// Git gives up at the first file of a repository that it cannot use, and it needs many. So
    /// what it was denied is the repository, and advice for one file would only lead to the next.
    pub fn repository_denial(
        &self,
        decider: &Decider,
        program: &[u8],
        operation: Operation,
        decision: &Decision,
    ) -> Option<Denial> {
        let lacks_grant = matches!(decision.fix, Some(Fix::Add(Rule::Fs(..))));
        let is_git = program == b"git" || program.starts_with(b"git-");
        let path = decision.path.as_ref().filter(|_| is_git && lacks_grant)?;
        let repository = path.ancestors().find(|dir| is_git_directory(dir))?;
        let (verb, kind) = match operation {
            // The kernel cuts the name `git-receive-pack` short.
            _ if program.starts_with(b"git-receive-pac") => ("push to", Fs::Write),
            Operation::Execute | Operation::Connect => return None,
            Operation::Read | Operation::List => ("read", Fs::Read),
            _ => ("write", Fs::Write),
        };
        let rule = |kind, name| Some(Rule::Fs(kind, decider.pattern(&repository.join(name))?));
        let whole = Decision {
            fix: Some(Fix::Add(rule(kind, "")?)),
            ..decision.clone()
        };
        let mut denial = self.denial(decider, verb, escape(repository), &whole)?;
        if kind == Fs::Write {
            // Git runs what these two name, outside the sandbox too, and a push changes neither.
            let guards = [rule(Fs::Guard, "config"), rule(Fs::Guard, "hooks")];
            let hooks = rule(Fs::Execute, "hooks").filter(|_| has_hooks(repository));
            denial.also = guards.into_iter().chain([hooks]).flatten().collect();
        }
        Some(denial)
    }

    fn exposes(&self, decider: &Decider, fix: &Fix) -> bool {
        let mut exposing = self.exposing.borrow_mut();
        if exposing.len() == MAX_REMEMBERED {
            exposing.clear();
        }
        let rule = match fix {
            Fix::Add(rule) => rule,
            Fix::Remove(rule) => rule,
        };
        let search = || decider.exposed_credential(fix, self.context).is_some();
        *exposing.entry(rule.clone()).or_insert_with(search)
    }
}

/// Whether `program` is one of the two that git starts to serve a push or a fetch.
pub fn is_git_server(program: &Path) -> bool {
    program.ends_with("git-receive-pack") || program.ends_with("git-upload-pack")
}

/// The repository that such a server finds for its `argument`, which is absolute here.
pub fn served_repository(argument: &Path) -> Option<PathBuf> {
    let with = |suffix: &str| {
        let mut path = argument.as_os_str().to_owned();
        path.push(suffix);
        PathBuf::from(path)
    };
    let candidates = ["/.git", "", ".git/.git", ".git"].map(with);
    candidates.into_iter().find(|dir| is_git_directory(dir))
}

fn has_hooks(repository: &Path) -> bool {
    let mut hooks = repository
        .join("hooks")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    hooks.any(|hook| hook.path().extension() != Some("sample".as_ref()))
}
