//! `[net]` and `[secrets]`: real clients, and servers on loopback under made-up names.

mod allow;
mod clients;
mod closed;
mod company_proxy;
mod exclusive;
mod github;
mod local;
mod log;
mod logins;
mod providers;
mod pushes;
mod request_rules;
mod requests;
mod secrets;
mod unix;
pub mod web;

use harness::promise::{Promise, always};
use harness::{Run, World};
use web::Site;

const ALLOW: Promise = always("Network: `allow`, by proxy variables or a listed address");
const BY_NAME: Promise = always("Network: `allow`, by name without proxy variables");
const NO_OTHER_WAY: Promise = always("Network: nothing leaves but what `allow` lists");
const COMPANY_PROXY: Promise = always("Network: a company proxy is used upstream");
const LOCAL: Promise = always("Network: `local` reaches the run's own sockets only");
const LOCAL_PRIVATE: Promise = always("Network: the host cannot reach `local` servers");
const LISTEN: Promise = always("Network: `listen`");
const UNIX: Promise = always("Network: `unix`");
const SECRETS: Promise = always("Network: `[secrets]`");
const ACCOUNTS: Promise = always("Network: exclusive hosts, `requests` and `git.push`");
const LOGINS: Promise = always("Network: `[logins]`");
const LOG: Promise = always("Network: `--log`");

/// How a connection fails that the policy does not allow, depending on which layer stops it.
const CLOSED: [&str; 4] = ["ECONNREFUSED", "ECONNRESET", "EPIPE", "ENETUNREACH"];

/// A policy that allows `entries`. Listed or not, every name that a test uses leads to loopback.
fn allowing(entries: &[&str]) -> String {
    let names = "api.test other.test wild.test a.wild.test b.a.wild.test github.com api.github.com"
        .split(' ');
    let pins: Vec<_> = names.map(|n| format!("'{n}' = '127.0.0.1'")).collect();
    let pins = pins.join(", ");
    format!("net.allow = {entries:?}\nnet.resolve = {{ {pins} }}\n")
}

/// A run under `lines`, in which `HOST` stands for `site`, as `$URL` does in its commands.
fn toward<'w>(world: &'w World, site: &Site, lines: &str) -> Run<'w> {
    let at = site.at("api.test");
    let policy = format!(
        "{}env.set.URL = 'https://{at}'\n{}",
        allowing(&[&at]),
        lines.replace("HOST", &at)
    );
    world
        .require("curl")
        .under(&policy)
        .env("SSL_CERT_FILE", &world.absolute(web::ROOTS))
}

/// The status that each of curl's `requests` gets.
#[track_caller]
fn statuses(run: Run, requests: &[&str]) -> String {
    let each = requests
        .iter()
        .map(|it| format!("curl -s --path-as-is -o /dev/null -w '%{{http_code}} ' {it}\n"));
    run.sh(&String::from_iter(each))
        .output()
        .assert_status(0)
        .stdout
        .trim_end()
        .into()
}
