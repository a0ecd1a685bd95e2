//! Carries the user's choice of a model provider into the policy.

use super::draft::Draft;
use super::remote::private_address;
use policy_format::net::{Endpoint, Hosts};
use policy_format::{Rule, providers};
use std::ffi::OsString;

/// Adds to `draft` what its presets lack for the providers that `env` selects.
pub fn add(env: &[(OsString, OsString)], draft: &mut Draft) -> Result<(), policy_format::Error> {
    let policy = policy_format::parse("the presets", &draft.to_toml())?.policy;
    let Some(gap) = providers::gap(&policy, env) else {
        return Ok(());
    };
    for rule in gap.rules {
        if let Rule::Allow(Endpoint { hosts, .. }) | Rule::SecretHost(_, Endpoint { hosts, .. }) =
            &rule
            && let Hosts::Name(name) = hosts
            && !draft.resolve.contains_key(name.as_str())
            && let Some(ip) = private_address(name)
        {
            draft.resolve.insert(name.to_string(), ip);
        }
        match rule {
            Rule::Allow(host) => drop(draft.allow.insert(host.to_string(), "your model provider")),
            rule => draft.provider.push(rule),
        }
    }
    gap.notes.iter().for_each(|note| draft.note(note));
    Ok(())
}
