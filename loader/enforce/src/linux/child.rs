//! Trying something out in a child process, so that this one stays as it is.

use nix::errno::Errno;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use sandbox_plan::error::{Error, Step};
use sandbox_sys as sys;

/// What `attempt` gives in the child that `fork` makes. `step` names the attempt in an error.
pub(super) fn outcome_of<E: From<Error>>(
    fork: impl FnOnce() -> Result<Option<Pid>, E>,
    attempt: impl FnOnce() -> nix::Result<()>,
    step: &str,
) -> Result<nix::Result<()>, E> {
    // While SIGCHLD is ignored, no status can be collected.
    let was_ignored = sys::ignore_children(false).step(step)?;
    let status = fork().map(|child| match child {
        Some(child) => waitpid(child, None),
        None => sys::exit(attempt().map_or_else(|errno| errno as u8, |()| 0)),
    });
    sys::ignore_children(was_ignored).step(step)?;
    match status?.step(step)? {
        WaitStatus::Exited(_, 0) => Ok(Ok(())),
        WaitStatus::Exited(_, errno) => Ok(Err(Errno::from_raw(errno))),
        _ => Err(Error::refused(format_args!("cannot {step}: the process was killed")).into()),
    }
}
