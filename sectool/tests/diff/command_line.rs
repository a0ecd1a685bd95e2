//! What the command prints, and how it exits.

use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use std::process::Command;

/// The exit status, and standard output followed by standard error.
fn sectool(dir: &Path, line: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sectool"));
    command.current_dir(dir).args(line.split(' '));
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

fn policies(old: &str, new: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("old"), old).unwrap();
    fs::write(dir.path().join("new"), new).unwrap();
    dir
}

#[test]
fn changes_are_listed_by_their_effect() {
    let dir = policies(
        "fs.write = '.'\nfs.deny = '.env'\nlimits.memory = '1GiB'",
        "fs.write = 'src'\nlimits.memory = '2GiB'",
    );
    let expected = r#"Policy new may allow more than old

Wider:
- fs.deny = "$CWD/.env"
    no restriction as strong is sure to hold the path
- limits.memory = "1GiB"
+ limits.memory = "2GiB"
    the limit is higher

Narrower:
- fs.write = "$CWD"

No effect on what is allowed:
+ fs.write = "$CWD/src"

Paths are compared as written: one that is a symlink can lead elsewhere.
"#;
    assert_eq!(sectool(dir.path(), "diff old new"), (1, expected.into()));
}

#[test]
fn json_gives_the_verdict_and_each_change() {
    let dir = policies("limits.open_files = 99", "limits.open_files = 50");
    let (status, text) = sectool(dir.path(), "diff --json old new");
    let change = json!({
        "effect": "narrower", "reason": null,
        "old": "limits.open_files = 99", "new": "limits.open_files = 50",
    });
    let expected = json!({ "ok": true, "verdict": "narrower", "changes": [change] });
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), expected);
    assert_eq!(status, 0);
}

#[test]
fn a_stamp_is_compared_as_its_policy_and_a_file_without_one_is_an_error() {
    let dir = policies("", "net.local = true");
    let fixture = include_bytes!("../stamping/fixtures/v1-x86-64.elf");
    fs::write(dir.path().join("agent"), fixture).unwrap();
    let run = |line| sectool(dir.path(), line);
    assert_eq!(run("embed old agent").0, 0);
    let same = "Policy old allows the same as agent\n";
    assert_eq!(run("diff agent old"), (0, same.into()));
    assert_eq!(run("diff agent new").0, 1);
    assert_eq!(run("remove agent").0, 0);
    for line in ["diff agent old", "diff old agent", "diff old missing"] {
        assert_eq!(run(line).0, 2, "{line}");
    }
}

#[test]
fn a_value_cannot_act_on_a_terminal_or_close_a_fence() {
    let dir = policies("", r#"env.set.A = "\u001b[2J\n```\n""#);
    let (_, text) = sectool(dir.path(), "diff old new");
    assert!(text.ends_with("+ env.set.A = \"\\u001b[2J\\n```\\n\"\n"));
}
