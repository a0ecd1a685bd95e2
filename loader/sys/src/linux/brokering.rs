//! Calls that the file broker makes for another process, and that `nix` lacks.

use super::result::{done, new_fd};
use libc::{c_int, syscall};
use nix::sys::resource::Resource;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::Pid;
use nix::{NixPath, Result};
use std::ffi::CStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::ptr;

/// Opens `path` below `dir` through no symlink. With `only_regular`, anything but a regular file is left
/// unopened; a kernel that lacks this gives EINVAL.
#[inline]
pub fn open_without_symlinks(
    dir: &OwnedFd,
    path: &CStr,
    flags: c_int,
    mode: u32,
    only_regular: bool,
) -> Result<OwnedFd> {
    const OPENAT2_REGULAR: u64 = 1 << 32;
    let regular = if only_regular { OPENAT2_REGULAR } else { 0 };
    let how = [
        u64::from(flags.cast_unsigned()) | regular,
        mode.into(),
        libc::RESOLVE_NO_SYMLINKS,
    ];
    let (dir, size) = (dir.as_raw_fd(), size_of_val(&how));
    // SAFETY: the path is a C string, an `open_how` is three such numbers, and the call returns a new descriptor.
    unsafe {
        new_fd(syscall(
            libc::SYS_openat2,
            dir,
            path.as_ptr(),
            how.as_ptr(),
            size,
        ))
    }
}

/// Sets an extended attribute of the file that `path` leads to. `None` removes it.
pub fn set_attribute_at(
    path: &Path,
    name: &CStr,
    value: Option<&[u8]>,
    flags: c_int,
) -> Result<()> {
    // SAFETY: the path and the name are C strings, and `value` has the size that is given.
    let status = path.with_nix_path(|path| unsafe {
        match value {
            Some(it) => libc::setxattr(
                path.as_ptr(),
                name.as_ptr(),
                it.as_ptr().cast(),
                it.len(),
                flags,
            ),
            None => libc::removexattr(path.as_ptr(), name.as_ptr()),
        }
    })?;
    done(status.into())
}

/// Makes a Landlock ruleset from another program's `landlock_ruleset_attr`, which the kernel checks.
pub fn create_ruleset(attributes: &[u8]) -> Result<OwnedFd> {
    let (start, size) = (attributes.as_ptr(), attributes.len());
    // SAFETY: the kernel reads `size` bytes, and with no flag the call returns a new descriptor.
    unsafe {
        new_fd(syscall(
            libc::SYS_landlock_create_ruleset,
            start,
            size,
            0usize,
        ))
    }
}

/// Adds `ruleset` to the Landlock domain of this thread alone.
pub fn enter_ruleset(ruleset: &OwnedFd) -> Result<()> {
    // SAFETY: it takes no pointer.
    done(unsafe {
        syscall(
            libc::SYS_landlock_restrict_self,
            ruleset.as_raw_fd(),
            0usize,
        )
    })
}

/// Returns the hard limit of `process`, and then sets both of its limits to `new`.
pub fn swap_limit(process: Pid, resource: Resource, new: Option<u64>) -> Result<u64> {
    let (new, mut old) = (new.map(|limit| [limit; 2]), [0u64; 2]);
    let new = new.as_ref().map_or(ptr::null(), |it| it.as_ptr());
    // SAFETY: a `rlimit64` is two such numbers, and the new one may be null.
    done(unsafe {
        syscall(
            libc::SYS_prlimit64,
            process.as_raw(),
            resource as c_int,
            new,
            old.as_mut_ptr(),
        )
    })?;
    Ok(old[1])
}

/// Makes `signal` do nothing but end a waiting call with EINTR.
pub fn interrupt_on(signal: Signal) -> Result<()> {
    extern "C" fn nothing(_: c_int) {}
    let action = SigAction::new(
        SigHandler::Handler(nothing),
        SaFlags::empty(),
        SigSet::empty(),
    );
    // SAFETY: the handler does nothing, and the old one is not called.
    unsafe { sigaction(signal, &action) }.map(drop)
}
