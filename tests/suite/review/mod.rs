//! `--review`, `sectool changes` and `fs.throwaway`.

mod acls;
mod applying;
mod conflicts;
mod diffs;
mod equivalence;
mod full_disk;
mod git;
mod large;
mod names;
mod running;
mod store;
mod stored_form;
mod throwaway;

use harness::promise::{OWN_FILES, Promise, namespaces, needing};
use harness::*;

const REVIEW: Promise = needing(namespaces, "fs.throwaway", "Files: `--review`");
pub const THROWAWAY: Promise = needing(namespaces, "fs.throwaway", "Files: `throwaway`");
const WRITE: &str = "fs.write = '.'";
const STORE: &str = "~/.local/state/sandbox-load/review";

/// A run under `--review=NAME`. On a host that must refuse it, the test ends with that refusal.
fn named<'w>(world: &'w World, policy: &str, name: &str) -> Run<'w> {
    if !host().namespaces {
        for options in ["--review", "--review --best-effort"] {
            let run = world.under(WRITE).words(options).probe("write started");
            run.output().assert_refused("--review");
        }
        assert!(!world.exists("started") && !world.exists(STORE));
        world.probe("fs.throwaway = '.'", "pid");
    }
    world.under(policy).words(&format!("--review={name}"))
}

/// Runs `script` as the review `one`.
#[track_caller]
fn review(world: &World, script: &str) -> Output {
    let output = named(world, WRITE, "one").sh(script).output();
    output.assert_status(0);
    output
}

fn changes(world: &World, line: &str) -> Output {
    world.direct().words("sectool changes").words(line).output()
}

/// Each change that `list` reports, as `added PATH`.
#[track_caller]
fn listed(world: &World, line: &str) -> Vec<String> {
    let output = changes(world, &format!("list --json {line}"));
    let report: serde_json::Value = serde_json::from_str(&output.assert_status(0).stdout).unwrap();
    let text = |change: &serde_json::Value, key| change[key].as_str().unwrap().to_owned();
    let changes = report["changes"].as_array().unwrap().iter();
    changes
        .map(|it| text(it, "change") + " " + &text(it, "path"))
        .collect()
}

#[track_caller]
fn on_host(world: &World, script: &str) -> String {
    world
        .direct()
        .sh(script)
        .output()
        .assert_status(0)
        .stdout
        .clone()
}
