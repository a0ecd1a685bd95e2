//! The built-in policies that `extends` can name.

use crate::{autorun, credentials};
use std::sync::LazyLock;

/// The line of `workspace.toml` that stands for the files that it guards.
const GUARDED_FILES: &str = "  # Filled in from the table in src/autorun.rs.\n";
/// The line of `base.toml` that stands for the keys that it denies.
const DENIED_KEYS: &str = "deny = []  # Filled in from the table in src/credentials.rs.\n";

macro_rules! presets {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../presets/", $name, ".toml")))),*]
    };
}

/// Each preset's name and TOML, whose first line is a comment that sums it up.
pub static ALL: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
    let complete = |&(name, toml): &(&'static str, &'static str)| {
        let (line, filling) = match name {
            "base" => (DENIED_KEYS, credentials::base_deny_line()),
            "workspace" => (GUARDED_FILES, autorun::guard_list()),
            _ => return (name, toml),
        };
        let (before, after) = toml.split_once(line).expect("it has that line");
        (name, &*[before, &filling, after].concat().leak())
    };
    FILES.iter().map(complete).collect()
});

const FILES: &[(&str, &str)] = presets! {
    "base" "workspace" "git-read-only" "user-tools"
    "c" "rust" "node" "python" "go" "java"
    "claude-code" "codex" "gemini-cli" "copilot-cli" "opencode" "aider"
    "github" "ssh-agent" "chromium" "nesting"
    "keychain" "open"
};
