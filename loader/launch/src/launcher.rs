//! Executables that confine themselves: a `sectool wrap` launcher, and a caller of `confine_self`.

use crate::cli::Options;
use crate::{launch, wrapped};
use policy_format::text::escape;
use sandbox_enforce::{self as enforce, descriptors};
use sandbox_plan::error::{Error, Result, Step, tell};
use sandbox_plan::program::{self, Stamped};
use sandbox_sys::exit;
use std::env;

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

/// See `sandbox_load::confine_self`.
pub fn confine_self() {
    let status = own_stamp().and_then(|own| match enforce::has_confinement_marker(&own.digest) {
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
    if enforce::has_confinement_marker(&own.digest) {
        let args: Vec<_> = env::args_os().skip(1).collect();
        let (path, command) = wrapped::command(&own.policy, &args)?;
        return Err(program::exec(&path, &command));
    }
    enter(own)
}

fn enter(own: Stamped) -> Result<u8> {
    let path = env::current_exe().step("find this executable")?;
    if !enforce::has_one_thread() {
        return Err(Error::refused(
            "confine_self() comes first in main, before any thread is started",
        ));
    }
    let mut command: Vec<_> = env::args_os().collect();
    if command.is_empty() {
        command.push(path.clone().into());
    }
    if let Some(loader) = enforce::apparmor_loader_path() {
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
    program::open_if_stamped(enforce::own_executable(&name), &name)?.ok_or_else(|| {
        Error::refused(format_args!(
            "{} runs only confined, and has no stamp\n  \
             give it one with `sectool embed`, or a launcher with `sectool wrap`",
            escape(&name)
        ))
    })
}
