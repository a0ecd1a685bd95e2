//! The presets, the keys that they rest on, `sectool presets` and `sectool init`.

mod catalog;
mod init;
mod keys;
mod workspace;

use harness::promise::{Promise, always};

const PRESETS: Promise = always("Presets: each starts, and keeps credentials closed");
const WORKSPACE: Promise = always("Presets: git, worktrees, terminals and pools under `workspace`");

/// The line that extends `names`, which spaces separate.
fn extends(names: &str) -> String {
    let names: Vec<_> = names.split(' ').collect();
    format!("extends = {names:?}\n")
}
