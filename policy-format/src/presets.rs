//! The built-in policies that `extends` can name.

macro_rules! presets {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../presets/", $name, ".toml")))),*]
    };
}

/// Each preset's name and TOML, whose first line is a comment that sums it up.
pub const ALL: &[(&str, &str)] = presets! {
    "base" "workspace" "git-read-only" "user-tools"
    "c" "rust" "node" "python" "go" "java"
    "claude-code" "codex" "gemini-cli" "copilot-cli" "opencode" "aider"
    "github" "ssh-agent" "chromium"
    "keychain" "open"
};
