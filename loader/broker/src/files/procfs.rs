//! /proc, where the kernel's answer depends on who asks, and the one who asks is now the broker.

use super::call::Call;
use super::layers::Rights;
use super::location::Location;
use crate::caller::Caller;
use crate::interest::CHANGING;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::{FileStat, Mode};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use sandbox_plan::{in_process_directory, within};
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

/// What `ps` reads. The rest of the broker's own directory is closed.
const PUBLIC: [&str; 6] = ["", "stat", "statm", "status", "cmdline", "comm"];

/// What the kernel shows only to a process that could trace the owner.
const PRIVATE: &str =
    "auxv environ fdinfo io maps mem numa_maps pagemap personality smaps smaps_rollup";

/// The caller's target of `link`, if that is /proc/self or /proc/thread-self.
pub fn own_directory(link: &Path, caller: &Caller) -> Result<Option<PathBuf>> {
    Ok(match link.to_str() {
        Some("/proc/self") => Some(caller.process()?.to_string().into()),
        Some("/proc/thread-self") => {
            Some(format!("{}/task/{}", caller.process()?, caller.call.pid).into())
        }
        _ => None,
    })
}

/// Whether the symlink at `path` stands for a file itself, as `/proc/PID/fd/3` does, and not for a path.
pub fn is_kernel_link(path: &Path) -> bool {
    in_process_directory(path).is_some()
}

/// Whether `thread` belongs to the process whose directory in /proc is `process`.
fn is_thread_of(process: impl std::fmt::Display, thread: u32) -> bool {
    nix::unistd::access(
        format!("/proc/{process}/task/{thread}").as_str(),
        nix::unistd::AccessFlags::F_OK,
    ) != Err(Errno::ENOENT)
}

impl Call<'_, '_> {
    /// Landlock keeps the broker out of processes outside the run. This keeps the caller out of the
    /// broker, and one with a Landlock layer of its own out of the run's other processes.
    pub(super) fn may_follow_in_proc(&self, link: &Path) -> Result<()> {
        match in_process_directory(link) {
            Some((process, _))
                if is_thread_of(self.caller.call.pid, process)
                    && !is_thread_of("self", process) =>
            {
                Ok(())
            }
            Some((process, _)) if !self.rights.is_layered() && !is_thread_of("self", process) => {
                Ok(())
            }
            _ => Err(Errno::EACCES),
        }
    }

    /// Landlock shows a process's private files only to domains above its own, and a layer's thread is
    /// beside it. So the broker reads those itself, for a caller whose layer grants their directory.
    pub(super) fn rights_to_open(&self, location: &Location, flags: OFlag) -> Rights<'_> {
        if !self.rights.is_layered() {
            return self.rights;
        }
        let is_private = |name: &OsStr| PRIVATE.split(' ').any(|it| name == it);
        let own = in_process_directory(&location.path).filter(|(process, rest)| {
            flags.bits() & CHANGING == 0
                && rest.iter().any(is_private)
                && is_thread_of(self.caller.call.pid, *process)
        });
        // One right is to list, and the other to read a file.
        let may_read = |(process, _)| {
            ["", "status"].into_iter().all(|name| {
                let path = format!("/proc/{process}/{name}");
                let attempt = move || open(&*path, OFlag::O_CLOEXEC, Mode::empty());
                self.rights.act(attempt).is_ok()
            })
        };
        if own.is_some_and(may_read) {
            Rights::BROKERS
        } else {
            self.rights
        }
    }

    /// The broker may read all of /proc, whatever the policy grants.
    pub(super) fn may_open_in_proc(&self, location: &Location) -> Result<()> {
        let path = &location.path;
        let is_open = |(process, rest): (u32, &Path)| match is_thread_of("self", process) {
            true => PUBLIC.iter().any(|name| rest == Path::new(name)),
            // Yama opens another process's memory to its ancestors alone, and the broker is one.
            false => !rest.ends_with("mem") || is_thread_of(self.caller.call.pid, process),
        };
        let may_open = !within(path, "/proc")
            || (self.rules.own.is_readable(path) && in_process_directory(path).is_none_or(is_open));
        may_open.then_some(()).ok_or(Errno::EACCES)
    }
}

/// Refuses a `file` of a second mount of /proc, in which the checks above would not find the broker.
pub fn refuse_other_mounts(
    path: &Path,
    found: Option<&FileStat>,
    file: &OwnedFd,
    is_made: bool,
) -> Result<()> {
    let may_be_in_proc = found.map_or(!is_made, |it| it.st_size == 0);
    match may_be_in_proc && !within(path, "/proc") {
        true if fstatfs(file)?.filesystem_type() == PROC_SUPER_MAGIC => Err(Errno::EACCES),
        _ => Ok(()),
    }
}
