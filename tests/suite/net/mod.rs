//! `[net]` and `[secrets]`: real clients, and servers on loopback under made-up names.

mod allow;
mod closed;
mod company_proxy;
mod local;
mod log;
mod providers;
mod requests;
mod secrets;
mod unix;
pub mod web;

use harness::promise::{Promise, always};

const ALLOW: Promise = always("Network: `allow`, by proxy variables or a listed address");
const BY_NAME: Promise = always("Network: `allow`, by name without proxy variables");
const NO_OTHER_WAY: Promise = always("Network: nothing leaves but what `allow` lists");
const COMPANY_PROXY: Promise = always("Network: a company proxy is used upstream");
const LOCAL: Promise = always("Network: `local` reaches the run's own sockets only");
const LOCAL_PRIVATE: Promise = always("Network: the host cannot reach `local` servers");
const LISTEN: Promise = always("Network: `listen`");
const UNIX: Promise = always("Network: `unix`");
const SECRETS: Promise = always("Network: `[secrets]`");
const LOG: Promise = always("Network: `--log`");

/// How a connection fails that the policy does not allow, depending on which layer stops it.
const CLOSED: [&str; 4] = ["ECONNREFUSED", "ECONNRESET", "EPIPE", "ENETUNREACH"];

/// A policy that allows `entries`. Listed or not, every name that a test uses leads to loopback.
fn allowing(entries: &[&str]) -> String {
    let names = "api.test other.test wild.test a.wild.test b.a.wild.test".split(' ');
    let pins: Vec<_> = names.map(|n| format!("'{n}' = '127.0.0.1'")).collect();
    let pins = pins.join(", ");
    format!("net.allow = {entries:?}\nnet.resolve = {{ {pins} }}\n")
}
