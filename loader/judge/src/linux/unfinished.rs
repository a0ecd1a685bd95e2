//! What git keeps of an unfinished rebase, `am`, cherry-pick or merge. `--continue` acts on it, outside too.

use super::repository::Programs;
use super::settings;
use sandbox_plan::guards::questions::Content;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

/// Any other is the name of a program.
const STRATEGIES: [&[u8]; 6] = [
    b"ort",
    b"recursive",
    b"resolve",
    b"octopus",
    b"ours",
    b"subtree",
];
const APPLY_OPTIONS: [&str; 8] = [
    "-C",
    "-p",
    "-q",
    "--whitespace=",
    "--ignore-",
    "--exclude=",
    "--include=",
    "--reject",
];

/// Whether the options in the file at `path` name no program, and no path outside the work tree.
pub fn are_options_harmless(programs: &Programs, path: &Path, bytes: &[u8]) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    match &*name {
        "strategy" => STRATEGIES.contains(&bytes.trim_ascii_end()),
        "opts" => settings::parse(programs, bytes).is_ok_and(|all| {
            let mut strategies = settings::values(&all, b"options.strategy").into_iter();
            strategies.all(|it| STRATEGIES.contains(&it))
        }),
        "apply-opt" => String::from_utf8_lossy(bytes)
            .split_whitespace()
            .all(|word| {
                let option = word.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
                option.is_some_and(|it| {
                    !it.contains('\'') && APPLY_OPTIONS.iter().any(|start| it.starts_with(start))
                })
            }),
        // Each record of MERGE_RR is a hash, a tab and the path of a conflict.
        "merge_rr" => bytes.split(|byte| *byte == 0).all(|record| {
            let path = record
                .splitn(2, |byte| *byte == b'\t')
                .nth(1)
                .unwrap_or_default();
            Path::new(OsStr::from_bytes(path))
                .components()
                .all(|it| matches!(it, Component::Normal(_)))
        }),
        _ => false,
    }
}

/// Replaces the steps of a rebase by a fresh copy without commands, and returns how many it has left out.
/// There is none if the rebase is finished.
pub fn remove_commands(todo: &Path) -> io::Result<Option<usize>> {
    if todo.symlink_metadata().is_err() {
        return Ok(None);
    }
    let clean = || {
        let bytes = Content::at(todo)?
            .filter(|it| !it.is_symlink())
            .map_or(Vec::new(), |it| it.bytes);
        let is_command =
            |line: &&[u8]| matches!(line.trim_ascii_start(), [b'x', ..] | [b'e', b'x', ..]);
        let (commands, steps): (Vec<_>, Vec<_>) = bytes
            .split_inclusive(|byte| *byte == b'\n')
            .partition(is_command);
        let draft = todo.with_extension("lock");
        let _ = fs::remove_file(&draft);
        File::create_new(&draft)?.write_all(&steps.concat())?;
        fs::rename(draft, todo).map(|()| Some(commands.len()))
    };
    // Without the file, git cannot go on, but it can still abort.
    clean().or_else(|error| fs::remove_file(todo).and(Err(error)))
}
