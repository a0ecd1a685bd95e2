//! What a program's name says about the policy that it needs.

use policy_format::credentials::{Kind, is_named};
use policy_format::wildcard;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

/// A preset, the programs that call for it, and how the names of their variables start.
const FAMILIES: [(&str, &str, &str); 14] = [
    ("claude-code", "claude", "ANTHROPIC_ CLAUDE_"),
    ("codex", "codex", "OPENAI_ CODEX_"),
    ("gemini-cli", "gemini", "GEMINI_"),
    ("copilot-cli", "copilot", "COPILOT_"),
    ("opencode", "opencode", "OPENCODE_"),
    ("aider", "aider", "AIDER_"),
    ("rust", "cargo rustc", "CARGO_ RUST"),
    ("node", "node npm npx pnpm yarn", "NODE_"),
    ("python", "python pip uv pytest", "PYTHON VIRTUAL_ENV"),
    ("go", "go", "GOFLAGS CGO_"),
    ("java", "java mvn gradle", "JAVA_"),
    (
        "c",
        "cc gcc g++ c++ clang clang++ cmake",
        "CFLAGS CXXFLAGS LDFLAGS",
    ),
    ("github", "gh", "GH_"),
    ("chromium", "chromium chrome", "CHROME_"),
];

/// Paths that a program uses when it is unconfined, and does not need under its preset. They get no
/// grant, because creating one of them would need its whole directory, which holds keys.
const UNNEEDED: [(&str, &str); 2] = [
    (
        "claude-code",
        "~/ ~/.claude.json* ~/.claude/plugins* ~/.cache/claude-cli-nodejs*",
    ),
    ("rust", "~/.cargo/.global-cache* ~/.cargo/.package-cache*"),
];

pub fn is_unneeded(in_home: &Path, programs: &BTreeSet<String>) -> bool {
    let is_covered = |pattern| wildcard::matches(pattern, &format!("~/{}", in_home.display()));
    let has_run = |preset| presets(programs).any(|(it, _)| it == preset);
    (UNNEEDED.iter()).any(|(preset, paths)| paths.split(' ').any(is_covered) && has_run(*preset))
}

fn families(
    programs: &BTreeSet<String>,
) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    let is_version = |c: char| c.is_ascii_digit() || c == '.' || c == '-';
    FAMILIES
        .into_iter()
        .filter_map(move |(preset, names, variables)| {
            let ran = |name: &&str| {
                programs
                    .iter()
                    .any(|it| it.trim_end_matches(is_version) == *name)
            };
            Some((preset, names.split(' ').find(ran)?, variables))
        })
}

/// The presets that may fit, each with the program that suggests it.
pub fn presets(programs: &BTreeSet<String>) -> impl Iterator<Item = (&'static str, &'static str)> {
    families(programs).map(|(preset, program, _)| (preset, program))
}

/// Whether the run may have read `variable`. No system call shows that, so this guesses from the
/// names of the programs that ran, and from the variables that the command mentions.
pub fn may_read(variable: &str, programs: &BTreeSet<String>, command: &[OsString]) -> bool {
    let (stem, _) = variable.split_once('_').unwrap_or_default();
    let mut starts = families(programs).flat_map(|(.., starts)| starts.split(' '));
    let is_named_in = |word: &OsString| {
        let word = word.to_string_lossy().replace("${", "$");
        let mut names = word.split('$').skip(1);
        names
            .any(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_').next() == Some(variable))
    };
    programs.contains(&stem.to_lowercase())
        || starts.any(|start| variable.starts_with(start))
        || command.iter().any(is_named_in)
}

pub fn looks_secret(variable: &str, value: &str) -> bool {
    // The second is a URL with a password.
    is_named(Kind::Variable, variable) || (value.contains("://") && value.contains('@'))
}
