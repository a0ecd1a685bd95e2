//! Keeping a file as it is from the check of its signature to the exec, after which the kernel does.

use crate::error::{Error, Result};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

/// Why the file cannot change unnoticed.
pub enum Hold {
    /// A writer's `open` waits, and while it waits the exec fails with ETXTBSY.
    Lease,
    /// It is this process's own executable.
    Running,
    /// Only root can write it, and root could as well change the loader.
    OnlyRoot,
}

impl Hold {
    pub fn take(file: &File) -> Result<Hold, String> {
        let error = match lease::take(file) {
            Ok(()) => return Ok(Hold::Lease),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err("a process has it open for writing".into());
            }
            Err(error) => error,
        };
        let found = file.metadata().map_err(|error| error.to_string())?;
        if lease::is_running(&found) {
            Ok(Hold::Running)
        } else if is_roots(&found) && found.mode() & 0o022 == 0 {
            Ok(Hold::OnlyRoot)
        } else {
            Err(format!(
                "it could be changed between the check and the start (no lease on it: {error})\n  \
                 make it yours on a local file system, or root's and writable by nobody else"
            ))
        }
    }

    pub fn check(&self, file: &File) -> Result<()> {
        // The kernel lets a waiting writer through in the end, after 45 seconds by default.
        match matches!(self, Hold::Lease) && !lease::is_intact(file) {
            true => Err(Error::refused(
                "the executable was opened for writing while its signature was being checked",
            )),
            false => Ok(()),
        }
    }
}

/// In a user namespace root has another number, which `/` shows.
fn is_roots(file: &Metadata) -> bool {
    file.uid() == 0 || fs::metadata("/").is_ok_and(|root| root.uid() == file.uid())
}

#[cfg(target_os = "linux")]
mod lease {
    use super::*;
    use libc::c_int;
    use std::os::fd::AsRawFd;

    /// The kernel gives one to the file's owner, if nobody has the file open or mapped for writing.
    pub fn take(file: &File) -> io::Result<()> {
        fcntl(file, libc::F_SETLEASE, libc::F_RDLCK)?;
        // Otherwise a writer's arrival sends SIGIO.
        fcntl(file, libc::F_SETOWN, 0).map(drop)
    }

    pub fn is_intact(file: &File) -> bool {
        fcntl(file, libc::F_GETLEASE, 0).is_ok_and(|kind| kind == libc::F_RDLCK)
    }

    pub fn is_running(file: &Metadata) -> bool {
        let own = fs::metadata("/proc/self/exe");
        own.is_ok_and(|own| (own.dev(), own.ino()) == (file.dev(), file.ino()))
    }

    #[allow(unsafe_code)]
    fn fcntl(file: &File, command: c_int, number: c_int) -> io::Result<c_int> {
        // SAFETY: the descriptor is open, and none of the three commands takes a pointer.
        let result = unsafe { libc::fcntl(file.as_raw_fd(), command, number) };
        Ok(nix::errno::Errno::result(result)?)
    }
}

/// Other systems have no leases, and let a running file be written.
#[cfg(not(target_os = "linux"))]
mod lease {
    use super::*;

    pub fn take(_: &File) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn is_intact(_: &File) -> bool {
        false
    }

    pub fn is_running(_: &Metadata) -> bool {
        false
    }
}
