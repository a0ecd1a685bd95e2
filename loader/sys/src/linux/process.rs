//! Processes and signals.

use super::result::done;
use libc::{c_int, c_long, syscall};
use nix::Result;
use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::unistd::{ForkResult, Pid};

/// Forks, into new `namespaces` if any. The caller has no other thread.
pub fn fork(namespaces: CloneFlags) -> Result<Option<Pid>> {
    if namespaces.is_empty() {
        // SAFETY: with one thread, the child's copy of memory holds no lock.
        return unsafe { nix::unistd::fork() }.map(|side| match side {
            ForkResult::Parent { child } => Some(child),
            ForkResult::Child => None,
        });
    }
    let flags = c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: as above, and without a new stack this is a fork. The C library's cached thread id
    // goes stale, which only `raise` and threads would notice; the child uses neither.
    let pid =
        Errno::result(unsafe { syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as i32)))
}

/// The next child with news and its raw status. `nix` cannot express real-time signals.
pub fn wait(flags: c_int) -> Result<Option<(Pid, c_int)>> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &mut status, flags) })?;
    Ok((pid != 0).then(|| (Pid::from_raw(pid), status)))
}

/// As kill(2), for any signal number.
pub fn kill(pid: i32, signal: c_int) -> Result<()> {
    // SAFETY: it takes no pointer.
    done(unsafe { libc::kill(pid, signal) }.into())
}
