//! `--explain`, `sectool learn`, and the commands that talk to a running supervisor.

mod advice;
mod asking;
mod denials;
mod learning;
mod reports;
mod runs;

use harness::promise::{Promise, always, needing};
use harness::{Host, Output, Run, Session, World};
use serde_json::Value;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

const EXPLAIN: Promise = always("Explaining: `--explain` reports denials, and changes none");
const EXPLAIN_HOSTS: Promise = always("Explaining: `--explain` names hosts with no `[net]`");
const LEARN: Promise = always("Explaining: a policy from `sectool learn` replays its run");
const RUNS: Promise = always("Explaining: `sectool ps`, `stop` and `watch`");
const ASK: Promise = needing(has_network, "net.unlisted", "Network: `unlisted = \"ask\"`");

fn has_network(host: &Host) -> bool {
    host.namespaces || host.landlock >= 4
}

fn explained<'w>(world: &'w World, policy: &str) -> Run<'w> {
    world.under(policy).words("--explain")
}

/// The lines that the summary suggests, as a policy.
fn suggested(output: &Output) -> String {
    let summary = output.stderr.split_once("change the policy:\n");
    let (_, lines) = summary.unwrap_or_else(|| panic!("expected advice\n{output}"));
    let lines = lines.lines().take_while(|line| line.starts_with("    "));
    lines.map(|line| format!("{}\n", line.trim())).collect()
}

/// A watcher sees every run of its user, so tests that have one, or need there to be none, take turns.
/// So do those of two suites that run at once.
fn turn() -> UnixListener {
    let name = SocketAddr::from_abstract_name("sandbox-load-tests/turn").unwrap();
    loop {
        match UnixListener::bind_addr(&name) {
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {}
            turn => return turn.unwrap(),
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

struct Watcher(Session);

impl Watcher {
    fn start(world: &World) -> Watcher {
        let mut session = world.direct().words("sectool watch --json").spawn();
        session.expect(r#"{"event":"watching"}"#);
        Watcher(session)
    }

    /// The next event of that kind from `run`.
    fn next(&mut self, run: &Session, kind: &str) -> Value {
        loop {
            let event: Value = serde_json::from_str(&self.0.line()).unwrap();
            if event["run"] == run.pid().as_raw() && event["event"] == kind {
                return event;
            }
        }
    }
}
