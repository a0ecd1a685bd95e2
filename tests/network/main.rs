//! Network tests that are too heavy for the emulated hosts, or need programs that those lack.
#![cfg(target_os = "linux")]

mod load;
mod own_network;
mod postgres;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/net/web.rs"]
mod web;

use harness::promise::{Promise, always};
use harness::{Run, host};

const NETWORK: Promise = always("Network: load, and addresses beyond loopback");

/// `run` with a network namespace, if this host gives one, and without. The flag says which.
fn in_both_columns(run: Run<'_>) -> Vec<(Run<'_>, bool)> {
    match host().namespaces {
        true => vec![
            (run.clone(), true),
            (run.after("forbid-user-namespaces"), false),
        ],
        false => vec![(run, false)],
    }
}

fn allowing(port: u16) -> String {
    format!("net.allow = 'api.test:{port}'\nnet.resolve = {{ 'api.test' = '127.0.0.1' }}")
}
