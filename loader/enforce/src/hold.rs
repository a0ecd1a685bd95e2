//! Keeping a file as it is from the check of its signature to the exec, after which the kernel does.

use sandbox_plan::error::{Error, Result};
#[cfg(target_os = "linux")]
use sandbox_sys::lease;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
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
        if is_running(&found) {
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

/// Only Linux keeps a running executable from being written.
fn is_running(file: &Metadata) -> bool {
    let is_same = |own: Metadata| (own.dev(), own.ino()) == (file.dev(), file.ino());
    cfg!(target_os = "linux") && fs::metadata("/proc/self/exe").is_ok_and(is_same)
}

/// Other systems have no leases.
#[cfg(not(target_os = "linux"))]
mod lease {
    use std::fs::File;
    use std::io::{self, ErrorKind};

    pub fn take(_: &File) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn is_intact(_: &File) -> bool {
        false
    }
}
