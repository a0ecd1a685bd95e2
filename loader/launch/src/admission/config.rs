//! Finding and reading the host's configuration files.

use nix::unistd::getuid;
use policy_format::text::escape;
use policy_format::{text_file, units};
use sandbox_plan::Context;
use sandbox_plan::error::{Error, Result};
use sandbox_plan::{platform, program};
use std::fmt::Display;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use toml::de::DeTable;

const SYSTEM: &str = "/etc/sandbox-load";
const IN_HOME: &str = ".config/sandbox-load";
const MAX_SIZE: u64 = 64 << 10;

pub struct Config {
    pub path: PathBuf,
    /// What `~` means in its ceiling, where that does not follow from `$HOME`.
    pub home: Option<PathBuf>,
    pub signers: Option<PathBuf>,
    pub ceiling: Option<PathBuf>,
    /// In bytes, and in milliseconds.
    pub undo_limit: Option<u64>,
    pub keep_runs: Option<u64>,
}

/// Every configuration that applies. Each one becomes a source of the run, and so is guarded.
pub fn find(context: &mut Context) -> Result<Vec<Config>> {
    // No value of HOME can make the account's configuration vanish.
    let account = platform::home_of_account()?;
    let variable = context.home().filter(|home| Some(home) != account.as_ref());
    let mut places = vec![(PathBuf::from(SYSTEM), account.clone(), None)];
    for home in account.iter().chain(&variable) {
        places.push((home.join(IN_HOME), Some(home.clone()), Some(home)));
    }
    let mut configs = Vec::new();
    for (directory, home, owner) in places {
        let path = directory.join("config.toml");
        let cannot_tell = |error| unusable(&path, format_args!("cannot look for it: {error}"));
        match exists(&directory) {
            Ok(true) => context.sources.push(directory),
            Ok(false) => continue,
            Err(_) if owner.is_some_and(|home| is_closed_by_another(home)) => continue,
            Err(error) => return Err(cannot_tell(error)),
        }
        if exists(&path).map_err(cannot_tell)? {
            // It may be a symlink out of its directory.
            context.sources.push(path.clone());
            configs.push(read(&path, home).map_err(|why| unusable(&path, why))?);
        }
    }
    Ok(configs)
}

pub fn unusable(config: &Path, why: impl Display) -> Error {
    let config = escape(config);
    Error::refused(format_args!("cannot apply {config}: {why}"))
}

/// A symlink that leads nowhere is an error: something was meant to be there.
fn exists(path: &Path) -> io::Result<bool> {
    match path.symlink_metadata() {
        Ok(found) if found.is_symlink() => path.metadata().map(|_| true),
        Ok(_) => Ok(true),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

/// Whether `home` is out of this user's reach by another's choice, as after `su` with the old HOME.
/// A directory of the user's own does not count, because a confined program can `chmod` those.
fn is_closed_by_another(home: &Path) -> bool {
    let inside = home.join(".").metadata();
    inside.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        && (home.ancestors().find_map(|dir| dir.metadata().ok()))
            .is_some_and(|closed| closed.uid() != getuid().as_raw())
}

fn read(path: &Path, home: Option<PathBuf>) -> Result<Config, String> {
    check_regular(path, MAX_SIZE)?;
    let mut bytes = Vec::new();
    program::open(path)
        .and_then(|mut file| file.read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read it: {error}"))?;
    let text = text_file::decode(&bytes)?;
    let line = |at: usize| text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
    let table = DeTable::parse(text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        let hint = text_file::paste_hint(text, at);
        format!("line {}: {}{hint}", line(at), escape(error.message()))
    })?;
    let (mut signers, mut ceiling, mut undo_limit, mut keep_runs) = (None, None, None, None);
    for (key, value) in table.get_ref() {
        let name: &str = key.get_ref();
        let wrong = |why: &str| format!("line {}: {}: {why}", line(key.span().start), escape(name));
        let amount = |units| {
            units::parse(value.get_ref().as_str().unwrap_or_default(), units)
                .map(Some)
                .map_err(|why| wrong(&why))
        };
        let setting = match name {
            "undo_limit" => {
                undo_limit = amount(units::BYTES)?;
                continue;
            }
            "keep_runs" => {
                keep_runs = amount(units::MILLISECONDS)?;
                continue;
            }
            "signers" => &mut signers,
            "ceiling" => &mut ceiling,
            _ => {
                return Err(wrong(
                    "unknown key; there are `signers`, `ceiling`, `undo_limit` and `keep_runs`",
                ));
            }
        };
        let file = value.get_ref().as_str().filter(|file| !file.is_empty());
        let file = path.with_file_name(file.ok_or_else(|| wrong("expected a file's name"))?);
        check_regular(&file, u64::MAX).map_err(|why| wrong(&why))?;
        *setting = Some(file);
    }
    let path = path.into();
    Ok(Config {
        path,
        home,
        signers,
        ceiling,
        undo_limit,
        keep_runs,
    })
}

/// Reading a FIFO could wait for ever, and a device such as /dev/null would pass for an empty file.
fn check_regular(path: &Path, max_size: u64) -> Result<(), String> {
    match path.metadata() {
        Ok(found) if !found.is_file() => Err(format!("{} is not a regular file", escape(path))),
        Ok(found) if found.len() > max_size => Err(format!("it has over {max_size} bytes")),
        Ok(_) => Ok(()),
        Err(error) => Err(format!("cannot read {}: {error}", escape(path))),
    }
}

pub fn refusal(config: &Path, why: impl Display) -> Error {
    Error::refused(format_args!("refused by {}: {why}", escape(config)))
}
