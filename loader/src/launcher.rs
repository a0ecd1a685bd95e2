//! Executables that confine themselves: a `sectool wrap` launcher, and a caller of `confine_self`.

use crate::cli::Options;
use crate::error::{Error, Result, Step, tell};
use crate::program::{self, Stamped};
use crate::unix::{descriptors, sys::exit};
use crate::{launch, platform};
use policy_format::Policy;
use policy_format::text::escape;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The loader's executable holds these bytes once. A launcher is a copy in which `sectool wrap` has
/// changed the last one, so a launcher that loses its stamp does not turn back into a loader.
pub const LOADER: &str = concat!(
    "sandbox-load ",
    env!("CARGO_PKG_VERSION"),
    " is a launcher: 0"
);

pub fn is_loader(role: &[u8]) -> bool {
    role.ends_with(b"0")
}

/// Confines this program to the policy that is stamped into its executable.
///
/// Call it first in `main`, before any thread starts: so before an async runtime does, too. It
/// starts the executable again under its policy, as `sandbox-load` would, and returns in that second
/// start. What `main` does before the call therefore happens twice, the first time unconfined.
///
/// It returns only in a confined process. If the executable has no stamp, or the host cannot keep
/// the policy, it prints the reason and exits with status 125.
///
/// ```no_run
/// sandbox_load::confine_self();
/// println!("confined, with everything that it starts");
/// ```
pub fn confine_self() {
    let status = own_stamp().and_then(|own| match platform::wears_badge(&own.digest) {
        true => Ok(None),
        false => enter(own).map(Some),
    });
    match status {
        Ok(None) => {}
        Ok(Some(status)) => exit(status),
        Err(error) => {
            tell(&error);
            exit(error.status)
        }
    }
}

/// A launcher's `main`.
pub fn run() -> Result<u8> {
    let own = own_stamp()?;
    if own.policy.command().is_empty() {
        return Err(Error::refused(
            "this launcher's stamp names no command\n  make it again with `sectool wrap`",
        ));
    }
    // The command has called itself by name, and the PATH has led here again.
    if platform::wears_badge(&own.digest) {
        let args: Vec<_> = env::args_os().skip(1).collect();
        let (path, command) = command(&own.policy, &args)?;
        return Err(program::exec(&path, &command));
    }
    enter(own)
}

fn enter(own: Stamped) -> Result<u8> {
    let path = env::current_exe().step("find this executable")?;
    if !platform::has_one_thread() {
        return Err(Error::refused(
            "confine_self() comes first in main, before any thread is started",
        ));
    }
    let mut command: Vec<_> = env::args_os().collect();
    if command.is_empty() {
        command.push(path.clone().into());
    }
    if let Some(loader) = platform::favoured_loader() {
        let line = [&[loader.into(), "--".into(), path.into()], &command[1..]].concat();
        return Err(program::exec(loader, &line));
    }
    launch::run(
        Options {
            command,
            ..Options::default()
        },
        Some((path, own)),
    )
}

fn own_stamp() -> Result<Stamped> {
    descriptors::hold_standard_streams()?;
    let name = env::current_exe().step("find this executable")?;
    program::open_if_stamped(platform::own_executable(&name), &name)?.ok_or_else(|| {
        Error::refused(format_args!(
            "{} runs only confined, and has no stamp\n  \
             give it one with `sectool embed`, or a launcher with `sectool wrap`",
            escape(&name)
        ))
    })
}

/// The program that a launcher's `policy` names, and its command line with `args` at the end.
pub fn command(policy: &Policy, args: &[OsString]) -> Result<(PathBuf, Vec<OsString>)> {
    let words = policy.command().iter();
    let words = words.map(|word| OsStr::from_bytes(word).to_owned());
    let command: Vec<_> = words.chain(args.iter().cloned()).collect();
    let path = find(&command[0]).map_err(|error| Error::cannot_run(command[0].as_ref(), error))?;
    Ok((path, command))
}

/// Finds a launcher's command. A launcher may have that name itself, and come first on the PATH.
pub fn find(name: &OsStr) -> std::io::Result<PathBuf> {
    let is_skipped = |path: &Path| match program::open(path) {
        Ok(file) => {
            let policy = program::read_policy(&file).ok().flatten();
            policy.is_some_and(|it| it.command().first().is_some_and(|c| c == name.as_bytes()))
        }
        // Inside a sandbox, it cannot be run either.
        Err(_) => true,
    };
    program::find_but(name, env::var_os("PATH").as_deref(), is_skipped)
}
