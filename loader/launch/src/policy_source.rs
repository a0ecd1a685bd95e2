//! The policy that the command line gives: `--policy`, and what the other options add to it.

use crate::cli::{Additions, Options};
use policy_format::path::spell;
use policy_format::text::escape;
use policy_format::{Fs, MAX_TEXT, Policy, Rule, Text};
use sandbox_enforce::descriptors;
use sandbox_plan::Context;
use sandbox_plan::error::{Error, Result, Step, tell};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::RawFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};

/// There is none if the program's stamp applies. The files that are read become sources of the run.
pub fn load(options: &Options, context: &mut Context) -> Result<Option<Policy>> {
    if options.policy.is_none() && options.additions == Additions::default() {
        return Ok(None);
    }
    let path = options.policy.as_deref();
    let bytes = path
        .and_then(|path| Some(open(path)?.and_then(read).step_at("read the policy", path)))
        .transpose()?;
    let text = match (path, &bytes) {
        (Some(path), Some(bytes)) => Text::Given(path, bytes),
        (Some(path), None) => Text::File(path),
        (None, _) => Text::None,
    };
    let rules = rules(&options.additions, context)?;
    let loaded =
        policy_format::compose(&options.additions.presets, text, rules).map_err(Error::refused)?;
    let behind = |file: &PathBuf| match descriptor(file) {
        Some(fd) => file_behind(fd).filter(|it| it.is_file()),
        None => Some(context.start().join(file)),
    };
    context.sources = loaded.files.iter().filter_map(behind).collect();
    Ok(Some(loaded.policy))
}

fn descriptor(path: &Path) -> Option<RawFd> {
    match path.to_str()? {
        "-" | "/dev/stdin" => Some(0),
        name => descriptors::named(name),
    }
}

/// There is none for an ordinary file. A socket cannot be opened by its name.
fn open(path: &Path) -> Option<io::Result<File>> {
    let Some(fd) = descriptor(path) else {
        let is_fifo = path.metadata().is_ok_and(|it| it.file_type().is_fifo());
        return is_fifo.then(|| File::open(path));
    };
    let given = sandbox_sys::inherited(fd).ok_or(io::Error::other("that descriptor is not open"));
    Some(given.and_then(|it| it.try_clone_to_owned()).map(File::from))
}

/// A file is read from its start, as if it were opened anew.
fn read(file: File) -> io::Result<Vec<u8>> {
    let (found, most) = (file.metadata()?, MAX_TEXT as u64 + 1);
    let mut bytes = vec![
        0;
        if found.is_file() {
            found.len().min(most) as usize
        } else {
            0
        }
    ];
    match bytes.is_empty() {
        true => descriptors::Blocking(file)
            .take(most)
            .read_to_end(&mut bytes)
            .map(drop)?,
        false => file.read_exact_at(&mut bytes, 0)?,
    }
    // An empty policy is valid, but here it more likely means that its writer has failed.
    match bytes.trim_ascii().is_empty() && !found.is_file() {
        true => Err(io::Error::other("nothing came; an empty policy is `{}`")),
        false => Ok(bytes),
    }
}

/// The regular file or FIFO that the descriptor `fd` is open on, if it still has a name.
pub fn file_behind(fd: RawFd) -> Option<PathBuf> {
    let path = Path::new(&format!("/dev/fd/{fd}")).canonicalize().ok()?;
    let kind = path.metadata().ok()?.file_type();
    (kind.is_file() || kind.is_fifo()).then_some(path)
}

fn rules(additions: &Additions, context: &Context) -> Result<Vec<Rule>> {
    let wrong = |option: &str, value: &Path, why: &str| {
        Error::refused(format_args!("--{option} {}: {why}", escape(value)))
    };
    let mut rules = Vec::new();
    let grants = [
        ("read", Fs::Read, &additions.read),
        ("write", Fs::Write, &additions.write),
        ("execute", Fs::Execute, &additions.execute),
    ];
    for (option, kind, paths) in grants {
        for path in paths {
            let absolute = PathBuf::from_iter(context.start().join(path).components());
            // With `$CWD`, a start in the home directory is noticed as it is in a policy file.
            let text = match absolute.strip_prefix(&context.cwd) {
                Ok(rest) if path.is_relative() => format!("$CWD/{}", spell(rest)),
                _ => spell(&absolute),
            };
            rules.push(Rule::Fs(
                kind,
                text.parse()
                    .map_err(|why: String| wrong(option, path, &why))?,
            ));
            if let Err(error) = absolute.metadata() {
                tell(format_args!(
                    "warning: {}",
                    wrong(option, path, &format!("this grants nothing: {error}"))
                ));
            }
        }
    }
    for host in &additions.connect {
        let entry = match host.contains(['*', '/']) {
            true => {
                Err("this takes one host; wildcards and ranges go in a policy's net.allow".into())
            }
            false => host.parse(),
        };
        rules.push(Rule::Allow(
            entry.map_err(|why: String| wrong("connect", host.as_ref(), &why))?,
        ));
    }
    Ok(rules)
}
