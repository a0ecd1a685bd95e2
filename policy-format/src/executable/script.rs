//! The `#!` line of a script.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// How much of the line the kernel reads.
const MAX_LINE: usize = if cfg!(target_os = "macos") { 512 } else { 256 };

pub struct Shebang {
    pub interpreter: PathBuf,
    /// If the interpreter is `env`, the command that it looks up on the PATH.
    pub env_command: Option<OsString>,
}

/// `None` if `file` cannot be read, or names no interpreter.
pub fn shebang(file: &File) -> Option<Shebang> {
    let mut start = [0; MAX_LINE];
    let length = file.read_at(&mut start, 0).ok()?;
    let line = start[..length].strip_prefix(b"#!")?;
    let line = line.split(|byte| *byte == b'\n').next()?;
    // As for the kernel, a carriage return is part of a word.
    let words = line.split(|byte| matches!(byte, b' ' | b'\t'));
    let mut words = words.filter(|word| !word.is_empty());
    let interpreter = PathBuf::from(OsStr::from_bytes(words.next()?));
    let command = words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='));
    let command = command.filter(|_| interpreter.ends_with("env"));
    Some(Shebang {
        interpreter,
        env_command: command.map(|word| OsStr::from_bytes(word).into()),
    })
}
