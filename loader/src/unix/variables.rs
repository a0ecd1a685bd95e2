//! The variables that lead programs to the gateway.

use crate::plan::{Environment, Ip, Network};
use sandbox_gateway::Gateway;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const CA_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "NIX_SSL_CERT_FILE",
];

/// A shorter value would turn up inside other variables by chance.
const SHORTEST_SEARCHED: usize = 8;

pub fn point_at_proxy(environment: &mut Environment, network: &Network, port: u16) {
    let proxy = format!("http://127.0.0.1:{port}");
    // The gateway's loopback is the host's, so the run's own servers are reached directly.
    let direct = if network.may_serve() {
        "localhost,127.0.0.1,::1"
    } else {
        ""
    };
    for (name, value) in [
        ("HTTP_PROXY", &*proxy),
        ("HTTPS_PROXY", &proxy),
        ("ALL_PROXY", &proxy),
        ("NO_PROXY", direct),
    ] {
        environment.set(name, value);
        environment.set(&name.to_lowercase(), value);
    }
    // In a network namespace Node needs no proxy, and Node 22 warns of this variable at every start.
    if network.ip != Ip::Private {
        environment.set("NODE_USE_ENV_PROXY", "1");
    }
    // Java reads no proxy variable. It announces this one at every start, so it is only added to.
    let mut variables = environment.0.iter_mut();
    if let Some((_, options)) = variables.find(|(name, _)| name == "JAVA_TOOL_OPTIONS") {
        // Seatbelt's `localhost` does not cover the IPv6 form in which Java dials 127.0.0.1.
        if cfg!(target_os = "macos") {
            options.push(" -Djava.net.preferIPv4Stack=true");
        }
        for scheme in ["http", "https"] {
            options.push(format!(
                " -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"
            ));
        }
    }
}

pub fn hide_secrets(environment: &mut Environment, gateway: &Gateway, ca_bundle: Option<&Path>) {
    let value = |name| std::env::var_os(name).unwrap_or_default();
    let mut secrets: Vec<_> = gateway.stand_ins().collect();
    // One secret may be part of another, whose rest must not be left showing.
    secrets.sort_by_key(|(name, _)| std::cmp::Reverse(value(*name).len()));
    for (name, stand_in) in secrets {
        // `env.keep` may pass on a copy of the secret under another name.
        let real = value(name);
        for (_, value) in &mut environment.0 {
            if real.len() >= SHORTEST_SEARCHED || *value == real {
                *value = replace(value.as_bytes(), real.as_bytes(), stand_in.as_bytes());
            }
        }
        environment.set(name, stand_in);
    }
    if let Some(path) = ca_bundle {
        CA_VARIABLES
            .iter()
            .for_each(|name| environment.set(name, path));
    }
}

fn replace(mut text: &[u8], from: &[u8], to: &[u8]) -> OsString {
    let mut out = Vec::new();
    while let Some(at) = text
        .windows(from.len().max(1))
        .position(|window| window == from)
    {
        out.extend([&text[..at], to].concat());
        text = &text[at + from.len()..];
    }
    OsString::from_vec([&out, text].concat())
}
