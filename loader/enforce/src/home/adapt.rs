//! The few copies that differ from the host's file, and the files that a private home has of its own.

use sandbox_plan::{Home, Placed};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The files from which agents take the user's standing instructions.
const INSTRUCTIONS: [&str; 4] = [
    "CLAUDE.md",
    "AGENTS.md",
    "GEMINI.md",
    "copilot-instructions.md",
];
const NOTE: &[u8] = b"
# Sandbox

You run in a sandbox. The file that `$SANDBOX_POLICY` names lists what you may read, write and reach. When something is
denied, read that file, do not try to get round it, and tell the user what you need: `sectool allow` grants it.
";

const PROFILE: &str = "[ -z \"$SANDBOX_PATH\" ] || PATH=$SANDBOX_PATH\n";
/// Node 22 calls its use of the proxy variables experimental, at each start.
const NODE_PRELOAD: &str = r#"for (const print of process.listeners("warning")) {
  process.off("warning", print).on("warning", (it) => it.code === "UNDICI-EHPA" || print(it));
}
"#;
/// ssh ignores `HOME`, and stops if it cannot make the socket that the user's `ControlPath` names.
const SSH: &str = r#"#!/bin/sh
IFS=:
for dir in $PATH; do
  [ "$dir/ssh" -ef "$0" ] || [ ! -x "$dir/ssh" ] || exec "$dir/ssh" -o ControlPath=none "$@"
done
echo "ssh: not found" >&2
exit 127
"#;
/// Each is made, with this mode, if it is absent. Without a `.zshrc`, zsh asks questions.
pub const OWN_FILES: [(&str, &str, u32); 6] = [
    (".profile", PROFILE, 0),
    (".zprofile", PROFILE, 0),
    (".zshrc", "", 0),
    (Home::NODE_PRELOAD, NODE_PRELOAD, 0),
    (Home::SSH, SSH, 0o700),
    // Without it, dotnet takes a lock in /tmp to migrate the files of an older version.
    (".local/share/NuGet/Migrations/1", "", 0),
];

/// What follows the host's content.
pub fn appendix<'a>(home: &'a Home, copy: &Placed) -> &'a [u8] {
    let is_ignores = copy.at.ends_with("git/ignore")
        || copy.at.as_os_str().as_bytes().starts_with(b".gitignore");
    match INSTRUCTIONS.iter().any(|it| copy.at.ends_with(it)) {
        true => NOTE,
        false if is_ignores => home.ignored.as_bytes(),
        false => &[],
    }
}

/// Whether the copy exists even if the host has no such file.
pub fn is_always_there(home: &Home, copy: &Placed) -> bool {
    !appendix(home, copy).is_empty()
}

fn is_gits(copy: &Placed) -> bool {
    let name = copy.at.file_name().unwrap_or_default().as_bytes();
    name.starts_with(b".gitconfig")
        || (name.starts_with(b"config") && copy.at.parent().is_some_and(|it| it.ends_with("git")))
}

pub fn is_adapted(home: &Home, copy: &Placed) -> bool {
    is_always_there(home, copy) || is_gits(copy)
}

pub fn adapt(home: &Home, copy: &Placed, bytes: &[u8]) -> Vec<u8> {
    if is_always_there(home, copy) {
        let line_end = &b"\n"[..usize::from(bytes.last().is_some_and(|it| *it != b'\n'))];
        return [bytes, line_end, appendix(home, copy)].concat();
    }
    // Git compares these conditions with a repository's real path.
    let dir = copy
        .source
        .canonicalize()
        .ok()
        .and_then(|it| it.parent().map(Path::to_owned))
        .unwrap_or_default();
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').map(|line| {
        let is_condition = line
            .trim_ascii_start()
            .to_ascii_lowercase()
            .starts_with(b"[includeif \"gitdir");
        let colon = line
            .iter()
            .position(|byte| *byte == b':')
            .filter(|_| is_condition);
        match colon.map(|at| line.split_at(at + 1)) {
            Some((start, [b'~', rest @ ..])) if rest.starts_with(b"/") => {
                [start, &literal(&home.real), rest].concat()
            }
            Some((start, [b'.', rest @ ..])) if rest.starts_with(b"/") => {
                [start, &literal(&dir), rest].concat()
            }
            _ => line.into(),
        }
    });
    lines.flatten().collect()
}

/// `path` as a pattern in a quoted name of git's configuration.
fn literal(path: &Path) -> Vec<u8> {
    let real = path.canonicalize().unwrap_or(path.into());
    let spell = |byte: &u8| match byte {
        b'"' => vec![b'\\', b'"'],
        b'\\' => vec![b'\\'; 4],
        b'*' | b'?' | b'[' => vec![b'\\', b'\\', *byte],
        _ => vec![*byte],
    };
    real.as_os_str().as_bytes().iter().flat_map(spell).collect()
}
