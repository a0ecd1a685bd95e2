//! Executables that confine themselves: a `sectool wrap` launcher, a file from `embed --self`, and a caller of `confine_self`.

use crate::cli::Options;
use crate::{launch, wrapped};
use nix::unistd::{getegid, geteuid, getgid, getuid};
use policy_format::text::escape;
use sandbox_enforce::{self as enforce, descriptors};
use sandbox_plan::error::{Error, Result, Step, tell};
use sandbox_plan::program::{self, Stamped};
use sandbox_sys::exit;
use std::env;
use std::path::Path;

/// The loader's executable holds these bytes once. The last is its [`Role`], which `sectool` changes in
/// a copy. So a copy that loses its stamp does not turn back into a loader.
pub const LOADER: &str = concat!(
    "sandbox-load ",
    env!("CARGO_PKG_VERSION"),
    " is a launcher: 0"
);

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Role {
    Loader = b'0',
    Launcher = b'1',
    /// It lies in another executable, whose entry stub has mapped it.
    Embedded = b'2',
}

impl Role {
    pub fn of(text: &[u8]) -> Role {
        match text.last() {
            Some(b'0') => Role::Loader,
            Some(b'2') => Role::Embedded,
            _ => Role::Launcher,
        }
    }
}

/// See `sandbox_load::confine_self`.
pub fn confine_self() {
    let status = own_stamp().and_then(|own| match enforce::has_confinement_marker(&own.digest) {
        true => Ok(None),
        false => enter(own, enforce::apparmor_loader_path()).map(Some),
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
    enter(own, enforce::apparmor_loader_path())
}

/// The `main` of an embedded loader. An installed one may be too old for this file, and is not used.
pub fn run_embedded() -> Result<u8> {
    #[cfg(target_os = "linux")]
    sandbox_sys::stub::reveal_linker_variables();
    if (getuid(), getgid()) != (geteuid(), getegid()) {
        return Err(Error::refused(
            "an executable that confines itself cannot be set-user-ID or set-group-ID",
        ));
    }
    let own = own_stamp()?;
    #[cfg(target_os = "linux")]
    if sandbox_sys::has_file_capabilities(&own.file).step("look for file capabilities")? {
        return Err(Error::refused(
            "an executable that confines itself cannot have file capabilities",
        ));
    }
    if enforce::has_confinement_marker(&own.digest) {
        return Err(Error::refused(
            "this executable's entry stub is damaged; stamp the original again",
        ));
    }
    enter(own, None)
}

/// With an `installed` loader, that one does the work.
fn enter(own: Stamped, installed: Option<&Path>) -> Result<u8> {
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
    let keep = Vec::from_iter(command.iter().filter_map(|it| descriptors::named_pipe(it)));
    if let Some(loader) = installed {
        let mut line = vec![loader.into()];
        line.extend(keep.iter().map(|fd| format!("--keep-fd={fd}").into()));
        line.extend(["--".into(), path.into()]);
        line.extend(command.drain(1..));
        return Err(program::exec(loader, &line));
    }
    launch::run(
        Options {
            command,
            keep,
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
