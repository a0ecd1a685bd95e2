//! `sectool run`, `trust`, `allow` and `home`, and the private home.

mod agents;
mod allow;
mod defaults;
mod explaining;
mod home;
mod log;
mod saving;
mod tools;
mod trust;
mod undo;
mod undo_at_random;

use harness::promise::{Promise, always};
use harness::*;

const RUN: Promise = always("Every day: `sectool run` uses only the policy that you approved");
const HOME: Promise = always("Every day: a private home, and nothing left in the host's");
const ALLOW: Promise = always("Every day: `sectool allow` adds a host to a run that is going");
const LOG: Promise = always("Every day: `sectool log` has what a run did");
const UNDO: Promise = always("Every day: `sectool undo` puts the project back");
const TOOLS: Promise = always("Every day: debuggers, shells and terminals work");

const STORE: &str = "~/.local/state/sandbox-load/review";

#[track_caller]
fn on_host(world: &World, script: &str) -> String {
    let output = world.direct().sh(script).output();
    output.assert_status(0).stdout.trim_end().into()
}

/// Makes the project a repository, with what it has so far as its first commit.
#[track_caller]
fn repository(world: &World) {
    world
        .require("git")
        .file("~/.gitconfig", "[user]\nname = A\nemail = a@example.com\n");
    on_host(
        world,
        "git init -qb main; git add -A; git commit --allow-empty -qm first",
    );
}

fn run(world: &World, script: &str) -> Output {
    world.everyday().sh(script).output()
}

fn sectool(world: &World, line: &str) -> Output {
    world
        .direct()
        .words("sectool")
        .words(&world.on_host(line))
        .output()
}

/// Approves `text` as the project's policy.
#[track_caller]
fn approve(world: &World, text: &str) {
    sectool(world.file("sandbox.toml", text), "trust").assert_status(0);
}

fn private_home(world: &World) -> String {
    sectool(world, "home path")
        .assert_status(0)
        .stdout
        .trim_end()
        .into()
}

/// Each path of the project with its kind, its mode and its content or target.
fn snapshot(world: &World) -> Vec<String> {
    use std::os::unix::fs::MetadataExt;
    let describe = |name: String| {
        let (path, found) = (
            world.path(&name),
            world.path(&name).symlink_metadata().unwrap(),
        );
        let content = found.is_file().then(|| std::fs::read(&path).ok()).flatten();
        format!(
            "{name} {:o} {:?} {}",
            found.mode(),
            path.read_link().ok(),
            content.unwrap_or_default().escape_ascii()
        )
    };
    world.tree(".").into_iter().map(describe).collect()
}

fn log(world: &World, more: &str) -> serde_json::Value {
    serde_json::from_str(
        &sectool(world, &format!("log --json {more}"))
            .assert_status(0)
            .stdout,
    )
    .unwrap()
}
