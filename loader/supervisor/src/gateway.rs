//! Setting up a run's gateway, on either system.

use policy_format::{Policy, Rule};
use sandbox_events::Reporter;
use sandbox_gateway::{Ask, Config, Gateway, Secret, StandIn};
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::{Context, Environment, Plan};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// The name and the stand-in of each of the policy's secrets that is set.
pub fn stand_ins(policy: &Policy, context: &Context) -> Vec<(String, String)> {
    let names = policy.rules().iter().filter_map(|rule| match rule {
        Rule::SecretHost(name, _) => Some(name.as_str()),
        _ => None,
    });
    let mut names = Vec::from_iter(names);
    names.dedup();
    let pair = |name: &str| {
        let value = context.variable(name)?.as_bytes();
        Some((name.into(), StandIn::new(name, value).as_str().into()))
    };
    names.into_iter().filter_map(pair).collect()
}

/// The program's variables, but for those that name the proxy's port.
pub fn environment(plan: &Plan, context: &Context) -> Environment {
    let mut environment = plan.environment.clone();
    for (name, stand_in) in &context.stand_ins {
        if plan.network.secrets.iter().any(|it| it.name == *name) {
            environment.set(name, stand_in);
        }
    }
    if let Some(bundle) = &plan.scratch.ca_bundle {
        crate::variables::point_at_ca_bundle(&mut environment, bundle);
    }
    environment
}

/// Reads the secrets from this process's variables, and writes the run's CA to `ca_bundle`.
pub fn prepare(
    plan: &Plan,
    reporter: Reporter,
    ask: Option<Ask>,
    ca_bundle: Option<File>,
) -> Result<Gateway> {
    let network = &plan.network;
    let secrets = network.secrets.iter().map(|secret| Secret {
        name: secret.name.clone(),
        value: std::env::var_os(&secret.name)
            .unwrap_or_default()
            .into_vec(),
        hosts: secret.hosts.clone(),
        requests: secret.requests.clone(),
    });
    let config = Config {
        allow: network.allow.clone(),
        resolve: network.resolve.clone(),
        secrets: secrets.collect(),
        ask,
        is_adjustable: network.is_adjustable,
        reporter,
    };
    let gateway = Gateway::new(config).map_err(Error::refused)?;
    if let Some((mut file, parts)) = ca_bundle.zip(gateway.ca_bundle()) {
        (parts.iter().try_for_each(|part| file.write_all(part))).step("write the CA bundle")?;
    }
    Ok(gateway)
}
