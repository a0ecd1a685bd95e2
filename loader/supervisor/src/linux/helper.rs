//! What the helper processes have in common: their first steps, and how they are ended.

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use sandbox_enforce::descriptors;
use sandbox_plan::Context;
use sandbox_plan::error::{Error, Result, Step};
use std::ffi::{CStr, OsStr};
use std::os::fd::RawFd;

/// What the C library's resolver reads.
const RESOLVER_VARIABLES: [&[u8]; 3] = [b"RES_OPTIONS", b"LOCALDOMAIN", b"HOSTALIASES"];

/// Gives this process the `name` that `ps` shows, and closes its memory to the user's other processes.
pub fn identify_as(name: &CStr) -> Result<()> {
    prctl::set_name(name).step("name a helper")?;
    prctl::set_dumpable(false).step("protect a helper")
}

/// A child of this process. Dropping this kills and collects it, which spares a search of /proc.
pub struct Process(pub Pid);

impl Process {
    pub fn kill(&self) {
        // It fails only if the child has ended.
        let _ = kill(self.0, Signal::SIGKILL);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = waitpid(self.0, None);
    }
}

pub fn was_killed(name: &str) -> Error {
    Error::refused(format_args!("{name} was killed, so the run was ended"))
}

pub fn die_with_parent() -> Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL).step("tie a process to its parent")
}

/// Erases the loader's variables from this process, secrets and all, but for those that `is_needed`.
pub fn erase_variables(context: &mut Context, is_needed: impl Fn(&OsStr) -> bool) {
    context.erase_variables(is_needed);
    sandbox_sys::erase_variables(|name| RESOLVER_VARIABLES.contains(&name));
}

/// Closes the standard streams and every other descriptor but `kept`. The values that own those are
/// never dropped, because a helper leaves by `exit`.
pub fn close_all_but(kept: impl IntoIterator<Item = RawFd>) -> Result<()> {
    descriptors::close_all_but(kept.into_iter().collect())?;
    descriptors::release(0..3)
}
