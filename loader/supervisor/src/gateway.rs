//! Setting up a run's gateway, on either system.

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use policy_format::{Policy, Rule};
use sandbox_events::Reporter;
use sandbox_gateway::{Ask, Config, Gateway, Secret, StandIn};
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::platform::open_exact;
use sandbox_plan::{CA_VARIABLES, Certificates, Context, Environment, Plan};
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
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
    environment
}

/// Reads the secrets from this process's variables.
pub fn prepare(plan: &Plan, reporter: Reporter, ask: Option<Ask>) -> Result<Gateway> {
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
        policy: plan.policy.clone(),
        logins: network.logins.clone(),
        more_roots: &CA_VARIABLES,
        ask,
        is_adjustable: network.is_adjustable,
        reporter,
    };
    Gateway::new(config).map_err(Error::refused)
}

/// For a run that has no gateway, and so trusts only the user's own certificates.
pub fn pass_on_certificates(plan: &Plan) -> Result<()> {
    if plan.scratch.certificates.is_none() || plan.network.has_gateway() {
        return Ok(());
    }
    // With none, a connection fails as it would for the user.
    let roots = sandbox_gateway::read_roots(&CA_VARIABLES, &|name| std::env::var_os(name));
    write_certificates(plan, None, &[&roots.unwrap_or_default()])
}

/// Writes the certificates that the run trusts, from the parts of their `pem`. A directory that
/// exists only `in_view` comes as a descriptor.
pub fn write_certificates(plan: &Plan, in_view: Option<OwnedFd>, pem: &[&[u8]]) -> Result<()> {
    const STEP: &str = "write the certificates in";
    let Some(Certificates {
        dir, has_keystore, ..
    }) = &plan.scratch.certificates
    else {
        return Ok(());
    };
    let opened = in_view
        .map_or_else(|| open_exact(dir), Ok)
        .step_at(STEP, dir)?;
    let write = |name: &str, parts: &[&[u8]]| {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let file = openat(&opened, name, flags, Mode::from_bits_truncate(0o644));
        let mut file = File::from(file.step_at(STEP, dir)?);
        (parts.iter().try_for_each(|it| file.write_all(it))).step_at(STEP, dir)
    };
    write(Certificates::BUNDLE, pem)?;
    let bundle = dir.join(Certificates::BUNDLE);
    let setting = [b"ca_certificate = ", bundle.as_os_str().as_bytes(), b"\n"];
    write(Certificates::WGETRC, &setting)?;
    match has_keystore {
        true => write(
            Certificates::KEYSTORE,
            &[&sandbox_gateway::to_keystore(&pem.concat())],
        ),
        false => Ok(()),
    }
}
