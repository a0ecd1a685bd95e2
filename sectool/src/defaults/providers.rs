//! Carries the user's choice of a model provider into the policy.

use super::draft::Draft;
use super::remote::private_address;
use policy_format::net::{Endpoint, Hosts};
use policy_format::{Policy, Rule, providers};
use std::ffi::OsString;

/// What `policy` lacks for the providers that `env` selects, and notes for the user.
pub fn rules(policy: &Policy, env: &[(OsString, OsString)]) -> (Vec<Rule>, Vec<String>) {
    let gap = providers::gap(policy, env).unwrap_or_default();
    let is_pinned = |name| {
        policy
            .rules()
            .iter()
            .any(|it| matches!(it, Rule::Resolve(other, _) if other == name))
    };
    let pins = gap.rules.iter().filter_map(|rule| match rule {
        Rule::Allow(Endpoint {
            hosts: Hosts::Name(name),
            ..
        })
        | Rule::SecretHost(
            _,
            Endpoint {
                hosts: Hosts::Name(name),
                ..
            },
        ) if !is_pinned(name) => Some(Rule::Resolve(name.clone(), private_address(name)?)),
        _ => None,
    });
    (
        pins.chain(gap.rules.iter().cloned()).collect(),
        Vec::from_iter(gap.notes.iter().cloned()),
    )
}

pub fn add(env: &[(OsString, OsString)], draft: &mut Draft) -> Result<(), policy_format::Error> {
    let policy = policy_format::parse("the presets", &draft.to_toml())?.policy;
    let (rules, notes) = rules(&policy, env);
    for rule in rules {
        match rule {
            Rule::Resolve(name, ip) => drop(draft.resolve.insert(name.to_string(), ip)),
            Rule::SecretExclusive(_, true) => {}
            Rule::Allow(host) => drop(draft.allow.insert(host.to_string(), "your model provider")),
            rule => draft.provider.push(rule),
        }
    }
    notes.iter().for_each(|note| draft.note(note));
    Ok(())
}
