//! Real executables, at the versions that `fetch` pins.
//!
//!     tests/real/fetch && SANDBOX_TEST_TIMEOUT=300 cargo test -p sandbox-load-tests --test real
//!     tests/real/fetch --all && SANDBOX_TEST_TIMEOUT=1800 cargo test -p sandbox-load-tests --test real -- --ignored
#![cfg(target_os = "linux")]

mod accounts;
mod agents;
mod day;
mod faults;
mod learning;
mod node;
mod outside;
mod review;
mod self_confining;
mod stamping;
mod systems;
mod toolchains;

use std::path::Path;

use harness::{Output, World, cannot_run};

/// A kind of host.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Namespaces,
    NoNamespaces,
}

impl Kind {
    const BOTH: [Kind; 2] = [Kind::Namespaces, Kind::NoNamespaces];

    /// The words that run a command on such a host.
    fn prefix(self) -> &'static str {
        match self {
            Kind::Namespaces => "",
            Kind::NoNamespaces => "probe --after forbid-user-namespaces",
        }
    }
}

/// The path of a downloaded executable.
fn real(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../target/real")
        .join(name);
    match path.canonicalize() {
        Ok(path) => path.display().to_string(),
        Err(_) => cannot_run(&format!("{name} is not downloaded: run tests/real/fetch")),
    }
}

/// Stamps a copy of the download `name` with `policy`, as `~/bin/NAME`.
fn install(world: &World, name: &str, policy: &str) {
    let out = world.dir("~/bin").absolute(&format!("~/bin/{name}"));
    world
        .sectool(&["embed", &world.policy(policy), &real(name), "-o", &out])
        .assert_status(0);
}

/// Runs `script` with no network but loopback, and no variable but the world's `PATH`, `HOME` and
/// `TMPDIR`. Some of these programs dial out unasked.
fn offline(world: &World, script: &str) -> Output {
    world.require("unshare").require("ip");
    if !world
        .direct()
        .words("unshare -rn true")
        .output()
        .status
        .success()
    {
        cannot_run("there are no user namespaces");
    }
    let enter =
        r#"ip link set lo up; exec env -i "PATH=$PATH" "HOME=$HOME" "TMPDIR=$TMPDIR" sh -ec "$0""#;
    world
        .direct()
        .words("unshare -rn sh -ec")
        .args(&[enter, script])
        .output()
}
