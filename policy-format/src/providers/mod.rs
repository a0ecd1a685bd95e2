//! Variables that select a model provider, such as `ANTHROPIC_BASE_URL`.
//!
//! An agent that loses such a variable falls back to its vendor, and sends that vendor the prompts
//! and the key which were meant for another. So a policy must cover the variables that are set:
//! `sectool init` adds the rules that [`gap`] finds, and the loader refuses a run that lacks them.

mod coverage;
mod selection;
mod table;

pub use table::OPT_OUTS;

use crate::env::Variable;
use crate::net::Endpoint;
use crate::{Policy, Rule};
use coverage::{Coverage, Relevance};
use selection::{Selection, Values, is_off, names};
use std::collections::BTreeSet;
use std::ffi::OsString;

/// What a policy lacks for the providers that the environment selects.
#[derive(Default)]
pub struct Gap {
    /// The variables that select them.
    pub selectors: BTreeSet<&'static str>,
    /// False if nothing in the policy suggests that the program uses a model at all.
    pub is_for_an_agent: bool,
    pub rules: BTreeSet<Rule>,
    /// What no rule can do for the user. Each is a sentence, and holds no variable's value.
    pub notes: BTreeSet<String>,
}

/// `None` if `policy` covers every provider that `env` selects.
pub fn gap(policy: &Policy, env: &[(OsString, OsString)]) -> Option<Gap> {
    let (policy, mut values) = (Coverage(policy), values(env));
    let mut gap = Gap::default();
    for selection in Selection::all(&values) {
        // A policy may turn a selection off on purpose.
        for name in selection.selectors {
            if policy.set_value(name).is_some_and(is_off) {
                values.remove(name);
            }
        }
    }
    for selection in Selection::all(&values) {
        let relevance = policy.relevance(selection.provider);
        if relevance != Relevance::None && !is_covered(&policy, &selection, &values) {
            gap.is_for_an_agent |= relevance == Relevance::Likely;
            gap.selectors.extend(&selection.selectors);
            gap.add_variables(&policy, &selection, &values);
            gap.add_hosts(&policy, &selection, &values);
            gap.add_notes(&policy, &selection, &values);
        }
    }
    (!gap.selectors.is_empty()).then_some(gap)
}

/// The secrets that are keys of another provider in this run, each with its vendor's host. The
/// vendor must not get such a key, though the agent's preset lists its host.
pub fn redirected_keys(
    policy: &Policy,
    env: &[(OsString, OsString)],
) -> Vec<(&'static str, Endpoint)> {
    let mut values = values(env);
    for rule in policy.rules() {
        if let Rule::Set(name, value) = rule {
            values.insert(name.to_string(), value.clone());
        }
    }
    let policy = Coverage(policy);
    let redirected = |selection: Selection| {
        let vendor = selection.provider.vendor?;
        let host: Endpoint = vendor.host.parse().ok()?;
        let is_redirected = selection.has_url
            && selection.servers.iter().all(|it| it.endpoint() != host)
            && policy.relevance(selection.provider) == Relevance::Likely
            && names(selection.provider.keys).any(|key| key == vendor.key)
            && (selection.servers.iter()).any(|server| policy.binds(vendor.key, server));
        is_redirected.then_some((vendor.key, host))
    };
    let selections = Selection::all(&values).into_iter();
    selections.filter_map(redirected).collect()
}

/// `rules` as lines of TOML with dotted keys, one line for each key.
pub fn lines<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> Vec<String> {
    let lines: Vec<_> = rules.into_iter().map(Rule::line).collect();
    let groups = lines.chunk_by(|a, b| (&a.table, &a.key) == (&b.table, &b.key));
    let text = groups.map(|group| {
        let values: Vec<_> = group.iter().map(|line| line.value.as_str()).collect();
        let (first, values) = (&group[0], values.join(", "));
        match first.in_list {
            true => format!("{}.{} = [{values}]", first.table, first.key),
            false => format!("{}.{} = {values}", first.table, first.key),
        }
    });
    text.collect()
}

fn values(env: &[(OsString, OsString)]) -> Values {
    let set = env.iter().filter(|(_, value)| !value.is_empty());
    // In reverse, so that the first of two with one name counts, as it does for `getenv`.
    let text = set.rev().filter_map(|(name, value)| {
        let name: Variable = name.to_str()?.parse().ok()?;
        Some((name.to_string(), value.to_string_lossy().into_owned()))
    });
    text.collect()
}

fn variable(name: &str) -> Variable {
    name.parse()
        .expect("the table and `values` hold valid names")
}

/// Whether the program loses the variable, or gets a value that selects something else.
fn is_dropped(policy: &Coverage, selection: &Selection, (name, value): (&str, &str)) -> bool {
    match policy.set_value(name) {
        Some(own) if selection.selectors.contains(&name) => {
            let is_true = |text: &str| ["1", "true"].contains(&text);
            own.trim_end_matches('/') != value.trim_end_matches('/')
                && !(is_true(own) && is_true(value))
        }
        _ => !policy.passes(name),
    }
}

/// The provider's keys that are set, and that would not reach all of its HTTPS servers.
fn unbound_keys(policy: &Coverage, selection: &Selection, values: &Values) -> Vec<&'static str> {
    let is_unbound = |key: &&str| match policy.is_secret(key) {
        true => (selection.servers.iter()).any(|it| it.is_https && !policy.binds(key, it)),
        false => !policy.passes(key),
    };
    let set = names(selection.provider.keys).filter(|key| values.contains_key(*key));
    set.filter(is_unbound).collect()
}

fn is_covered(policy: &Coverage, selection: &Selection, values: &Values) -> bool {
    let mut variables = selection.variables(values);
    let unbound = unbound_keys(policy, selection, values);
    // Without a URL the servers are a guess, so a policy that names others is taken at its word.
    let are_servers_covered = !selection.has_url
        || selection.servers.iter().all(|server| {
            let needs_key = server.is_https && !policy.is_unrestricted();
            policy.may_reach(server) && (!needs_key || unbound.is_empty())
        });
    let is_lost = |key: &&str| selection.selectors.contains(key) && !policy.is_secret(key);
    !variables.any(|variable| is_dropped(policy, selection, variable))
        && !unbound.iter().any(is_lost)
        && are_servers_covered
}

impl Gap {
    fn add_variables(&mut self, policy: &Coverage, selection: &Selection, values: &Values) {
        for (name, value) in selection.variables(values) {
            if !is_dropped(policy, selection, (name, value)) {
                continue;
            }
            // Any other value, such as a URL with a login or a configuration, may hold a credential.
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:/[]".contains(c);
            if value.chars().all(is_plain) {
                self.rules.insert(Rule::Set(variable(name), value.into()));
            } else {
                let same = format!("${name}")
                    .parse()
                    .expect("a variable is a template");
                self.rules.insert(Rule::Expand(variable(name), same));
                self.notes.insert(format!(
                    "The program can read ${name}, with any credential in it."
                ));
            }
        }
    }

    fn add_hosts(&mut self, policy: &Coverage, selection: &Selection, values: &Values) {
        let is_possible = |key: &&str| !policy.assigns(key);
        let candidates = names(selection.provider.keys).filter(is_possible);
        let is_set = |key: &&str| values.contains_key(*key);
        let mut keys: Vec<_> = candidates.clone().filter(is_set).collect();
        if policy.is_unrestricted() {
            // Without a gateway there are no secrets.
            let dropped = keys.iter().filter(|key| !policy.passes(key));
            for key in dropped {
                let same = format!("${key}").parse().expect("a variable is a template");
                self.rules.insert(Rule::Expand(variable(key), same));
                self.notes.insert(format!(
                    "The program can read ${key}: under net.unrestricted it cannot be a secret."
                ));
            }
            return;
        }
        // The hosts of an optional secret are allowed while it is unset, and ready for a key.
        if keys.is_empty() {
            keys.extend(candidates.take(1));
        }
        for server in &selection.servers {
            if keys.is_empty() && !policy.lists(&server.host, server.port) {
                self.rules.insert(Rule::Allow(server.endpoint()));
            }
            for key in &keys {
                let is_bound = |server| policy.binds(key, server);
                if !selection.servers.iter().all(is_bound) {
                    self.rules
                        .insert(Rule::SecretHost(variable(key), server.endpoint()));
                }
                if !policy.is_secret(key) {
                    self.rules.insert(Rule::SecretOptional(variable(key)));
                    // The user has a credential of another kind for this provider.
                    self.rules.extend(
                        (!is_set(key)).then(|| Rule::SecretExclusive(variable(key), false)),
                    );
                }
                if !server.is_https && is_set(key) {
                    self.notes.insert(format!(
                        "A secret is never sent over plain HTTP: {} gets a stand-in for ${key}.",
                        server.endpoint()
                    ));
                }
            }
        }
    }

    fn add_notes(&mut self, policy: &Coverage, selection: &Selection, values: &Values) {
        if selection.servers.is_empty() {
            self.notes.insert(format!(
                "The policy must also grant the hosts and files that ${} leads to.",
                selection.selectors.join(" or $")
            ));
        }
        let provider = selection.provider;
        let is_withheld = |name: &&str| values.contains_key(*name) && !policy.passes(name);
        let withheld: Vec<_> = names(provider.other_credentials)
            .filter(is_withheld)
            .collect();
        let has_key = names(provider.keys).any(|key| values.contains_key(key));
        if !withheld.is_empty() {
            self.notes.insert(format!(
                "These credentials cannot be secrets, so they are withheld. To let the program \
                 read them, add them to env.keep, and grant the files and login hosts that they \
                 need: {}.",
                withheld.join(", ")
            ));
        } else if !selection.has_url && !has_key && !provider.other_credentials.is_empty() {
            self.notes.insert(format!(
                "The login for ${} is not granted: the program needs its files and its login host.",
                selection.selectors.join(" or $")
            ));
        }
    }
}
