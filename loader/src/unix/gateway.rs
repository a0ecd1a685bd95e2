//! The gateway of a supervised run.

use super::{sys, variables};
use crate::error::{Error, REFUSED, Result, Step, tell};
use crate::plan::{Environment, Plan};
use sandbox_gateway::{Ask, Config, Gateway, Log, Secret, Sockets};
use std::os::unix::ffi::OsStringExt;
use std::thread;

/// Also returns the program's environment, with stand-ins for the secrets.
pub fn prepare(plan: &Plan, log: Log, ask: Option<Ask>) -> Result<(Gateway, Environment)> {
    let network = &plan.network;
    let secrets = network.secrets.iter().map(|secret| Secret {
        name: secret.name.clone(),
        value: std::env::var_os(&secret.name)
            .unwrap_or_default()
            .into_vec(),
        hosts: secret.hosts.clone(),
        requests: secret.requests.clone(),
    });
    let (allow, resolve) = (network.allow.clone(), network.resolve.clone());
    let config = Config {
        allow,
        resolve,
        secrets: secrets.collect(),
        ask,
        log,
    };
    let gateway = Gateway::new(config).map_err(Error::refused)?;
    let mut environment = plan.environment.clone();
    variables::hide_secrets(
        &mut environment,
        &gateway,
        plan.scratch.ca_bundle.as_deref(),
    );
    Ok((gateway, environment))
}

/// Serves on a thread of its own.
pub fn start(gateway: Gateway, sockets: Sockets) -> Result<()> {
    let serve = move || {
        let Err(error) = gateway.serve(sockets).step("serve the gateway");
        tell(error);
        // The keeper notices, and ends the run.
        sys::exit(REFUSED)
    };
    let started = thread::Builder::new().spawn(serve);
    started.map(drop).step("start the gateway")
}
