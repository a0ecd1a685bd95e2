//! A whole policy: a checked set of rules, with `extends` and `base` already expanded.

use crate::accounts::{Repository, TokenUrl};
use crate::env::Variable;
use crate::net::Endpoint;
use crate::rule::{Limit, Line, Rule};
use std::collections::{BTreeMap, BTreeSet};

pub const MAX_RULES: usize = 20_000;

/// The rules are sorted, so that the same policy always has the same bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    rules: Vec<Rule>,
    /// Empty, unless this is a launcher's policy.
    command: Vec<Vec<u8>>,
    sources: Vec<(Vec<u8>, [u8; 32])>,
}

/// Why a set of rules is no policy.
#[derive(Debug)]
pub(crate) struct Conflict {
    /// The position of the rule at fault.
    pub at: usize,
    pub reason: String,
}

impl Policy {
    /// TOML and stamps both come through here, so they accept the same policies.
    pub(crate) fn new(mut rules: Vec<Rule>) -> Result<Policy, Conflict> {
        let is_command = |rule: &Rule| matches!(rule, Rule::Command(words) if !words.is_empty());
        let command = match rules.iter().position(is_command).map(|at| rules.remove(at)) {
            Some(Rule::Command(words)) => words,
            _ => Vec::new(),
        };
        let sources = match rules.pop_if(|it| matches!(it, Rule::Sources(_)) && !command.is_empty())
        {
            Some(Rule::Sources(files)) => files,
            _ => Vec::new(),
        };
        let policy = Policy {
            rules,
            command,
            sources,
        };
        for at in 0..policy.rules.len() {
            policy.check(at).map_err(|reason| Conflict { at, reason })?;
        }
        Ok(policy)
    }

    fn check(&self, at: usize) -> Result<(), String> {
        let (before, rule) = (&self.rules[..at], &self.rules[at]);
        rule.check()?;
        if at == MAX_RULES {
            return Err(format!("a policy has at most {MAX_RULES} rules"));
        }
        if before
            .last()
            .is_some_and(|last| last > rule || last.competes_with(rule))
        {
            return Err("this rule is repeated or out of order".into());
        }
        match rule {
            _ if rule.needs_gateway() && self.has(&Rule::Unrestricted) => {
                Err("this limits the network, but net.unrestricted = true opens all of it".into())
            }
            Rule::HostRequest(host, _)
            | Rule::LoginHost(_, host)
            | Rule::Push(Repository { server: host, .. }, _)
            | Rule::LoginUrl(_, TokenUrl { server: host, .. })
                if host.hosts.to_string() == "localhost" =>
            {
                Err("a request for localhost is judged by its address, so write 127.0.0.1".into())
            }
            Rule::SecretHost(name, _)
                if before
                    .iter()
                    .any(|r| matches!(r, Rule::Set(set, _) if set == name)) =>
            {
                Err(format!("{name} is both a secret and in env.set"))
            }
            Rule::Expand(name, _)
                if before.iter().any(
                    |r| matches!(r, Rule::Set(of, _) | Rule::SecretHost(of, _) if of == name),
                ) =>
            {
                Err(format!(
                    "{name} is in env.expand, so it cannot be in env.set or a secret"
                ))
            }
            Rule::SecretRequest(name, _)
            | Rule::SecretOptional(name)
            | Rule::SecretExclusive(name, _)
                if !before
                    .iter()
                    .any(|r| matches!(r, Rule::SecretHost(of, _) if of == name)) =>
            {
                Err(format!("secrets.{name} needs `hosts`"))
            }
            Rule::LoginHost(name, _)
                if !before
                    .iter()
                    .any(|it| matches!(it, Rule::LoginUrl(of, _) if of == name)) =>
            {
                Err(format!("logins.{name} needs `token_url`"))
            }
            Rule::LoginUrl(name, _)
                if !self
                    .rules
                    .iter()
                    .any(|it| matches!(it, Rule::LoginHost(of, _) if of == name)) =>
            {
                Err(format!("logins.{name} needs `hosts`"))
            }
            Rule::Push(repository, Some(_)) if !self.has(&Rule::Push(repository.clone(), None)) => {
                Err("this rule lacks its repository".into())
            }
            _ => Ok(()),
        }
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The same limits, for a launcher that runs `command`.
    pub fn with_command(self, command: Vec<Vec<u8>>) -> Policy {
        Policy { command, ..self }
    }

    /// A launcher can then tell that the files that it was made from have changed.
    pub fn with_sources(self, sources: Vec<(Vec<u8>, [u8; 32])>) -> Policy {
        Policy { sources, ..self }
    }

    pub fn sources(&self) -> &[(Vec<u8>, [u8; 32])] {
        &self.sources
    }

    /// The same with `more` rules, which replace those that set the same single value.
    pub fn with(&self, more: &[Rule]) -> Result<Policy, String> {
        let mut rules = self.rules.clone();
        for rule in more {
            rules.retain(|it| !it.competes_with(rule));
            rules.push(rule.clone());
        }
        rules.extend(
            Vec::from_iter(unstated_exclusive(&rules))
                .into_iter()
                .map(|it| Rule::SecretExclusive(it, true)),
        );
        rules.sort();
        Policy::new(rules).map_err(|it| it.reason)
    }

    /// The hosts toward which only the run's own credentials pass, each with the rule that says so.
    pub fn exclusive_hosts(&self) -> impl Iterator<Item = (&Endpoint, &Rule)> + Clone {
        self.rules.iter().filter_map(|rule| match rule {
            Rule::SecretHost(name, host) => {
                let at = self
                    .rules
                    .binary_search(&Rule::SecretExclusive(name.clone(), true));
                Some((host, &self.rules[at.ok()?]))
            }
            Rule::LoginHost(..) | Rule::LoginUrl(..) => Some((rule.reached()?, rule)),
            _ => None,
        })
    }

    /// The hosts to which only HTTP passes, request by request.
    pub fn inspected_hosts(&self) -> BTreeSet<Endpoint> {
        let limited = self.rules.iter().flat_map(|rule| match rule {
            Rule::HostRequest(host, _) => vec![host.clone()],
            Rule::Push(repository, _) => repository.servers().collect(),
            _ => Vec::new(),
        });
        limited
            .chain(self.exclusive_hosts().map(|it| it.0.clone()))
            .collect()
    }

    /// Whether it has secrets, and was stamped before they could be exclusive.
    pub fn predates_exclusive(&self) -> bool {
        !unstated_exclusive(&self.rules).is_empty()
    }

    /// The same with those rules of `other` that do not conflict with its own.
    pub fn over(&self, other: &Policy) -> Result<Policy, String> {
        let is_open = self.has(&Rule::Unrestricted);
        let is_assigned = |name: &Variable| {
            self.rules
                .iter()
                .any(|it| matches!(it, Rule::Set(of, _) | Rule::Expand(of, _) if of == name))
        };
        let fits = |rule: &&Rule| match rule {
            Rule::Set(name, _) | Rule::Expand(name, _) => !is_assigned(name),
            Rule::SecretHost(name, _)
            | Rule::SecretOptional(name)
            | Rule::SecretExclusive(name, _)
                if is_open || is_assigned(name) =>
            {
                false
            }
            rule if rule.needs_gateway() && is_open => false,
            rule => !self.rules.iter().any(|it| it.competes_with(rule)),
        };
        self.with(&Vec::from_iter(other.rules.iter().filter(fits).cloned()))
    }

    /// The label in `name`.
    pub fn name(&self) -> Option<&str> {
        match self.rules.first()? {
            Rule::Name(name) => Some(name),
            _ => None,
        }
    }

    /// The program and the first arguments that a launcher runs. Any other policy has none.
    pub fn command(&self) -> &[Vec<u8>] {
        &self.command
    }

    /// All that a stamp holds.
    pub(crate) fn stored_rules(&self) -> Vec<Rule> {
        let command = (!self.command.is_empty()).then(|| Rule::Command(self.command.clone()));
        let sources = (!self.sources.is_empty()).then(|| Rule::Sources(self.sources.clone()));
        self.rules
            .iter()
            .cloned()
            .chain(command)
            .chain(sources)
            .collect()
    }

    pub fn has(&self, rule: &Rule) -> bool {
        self.rules.binary_search(rule).is_ok()
    }

    pub fn limit(&self, wanted: Limit) -> Option<u64> {
        self.rules.iter().find_map(|rule| match rule {
            Rule::Limit(limit, amount) if *limit == wanted => Some(*amount),
            _ => None,
        })
    }

    /// TOML that reads back as this very policy, whatever `base` holds in the release that reads it.
    pub fn to_toml(&self) -> String {
        let mut tables: BTreeMap<String, Vec<Line>> = BTreeMap::new();
        let implied = Vec::from_iter(
            unstated_exclusive(&self.rules)
                .into_iter()
                .map(|it| Rule::SecretExclusive(it, false)),
        );
        for line in self.rules.iter().chain(&implied).map(Rule::line) {
            tables.entry(line.table.clone()).or_default().push(line);
        }
        let mut out = String::from("base = false  # whatever it granted is written out below\n");
        if !self.command.is_empty() {
            let command = Rule::Command(self.command.clone());
            out.insert_str(0, &format!("# A launcher, with {command}\n"));
        }
        for (table, lines) in tables {
            if !table.is_empty() {
                out += &format!("\n[{table}]\n");
            }
            for same_key in lines.chunk_by(|a, b| a.key == b.key) {
                // A repository's rule without branches goes without saying beside one with them.
                let same_key = &same_key[usize::from(same_key.len() > 1 && !same_key[0].in_list)..];
                out += &match same_key {
                    [one] if one.in_list => format!("{} = [{}]\n", one.key, one.value),
                    [one] => format!("{} = {}\n", one.key, one.value),
                    many => {
                        let items = many.iter().map(|line| format!("  {},\n", line.value));
                        format!("{} = [\n{}]\n", many[0].key, items.collect::<String>())
                    }
                };
            }
        }
        out
    }
}

/// The secrets for which no rule says whether they are exclusive.
pub(crate) fn unstated_exclusive<'a>(
    rules: impl IntoIterator<Item = &'a Rule>,
) -> BTreeSet<Variable> {
    let (mut secrets, mut stated) = (BTreeSet::new(), BTreeSet::new());
    for rule in rules {
        match rule {
            Rule::SecretHost(name, _) => secrets.insert(name.clone()),
            Rule::SecretExclusive(name, _) => stated.insert(name.clone()),
            _ => continue,
        };
    }
    &secrets - &stated
}
