//! The calls that work on mounts by descriptor.

use super::result::{done, new_fd};
use libc::{c_uint, syscall};
use nix::Result;
use std::os::fd::{AsRawFd, OwnedFd};

/// A detached copy of the mounts at and below `at`, which may be a symlink.
pub fn clone_tree(at: &OwnedFd) -> Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE
        | (libc::O_CLOEXEC | libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as c_uint;
    // SAFETY: the path is a C string, and the call returns a new descriptor.
    unsafe {
        new_fd(syscall(
            libc::SYS_open_tree,
            at.as_raw_fd(),
            c"".as_ptr(),
            flags,
        ))
    }
}

/// Mounts `tree` on `at`, which may be a symlink.
pub fn attach(tree: &OwnedFd, at: &OwnedFd) -> Result<()> {
    let (empty, flags) = (
        c"".as_ptr(),
        libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH,
    );
    // SAFETY: both paths are C strings.
    done(unsafe {
        syscall(
            libc::SYS_move_mount,
            tree.as_raw_fd(),
            empty,
            at.as_raw_fd(),
            empty,
            flags,
        )
    })
}

/// Makes `tree` and all mounts below it read-only.
pub fn make_read_only(tree: &OwnedFd) -> Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (fd, flags) = (tree.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the path is a C string, and `change` has the size that is given.
    done(unsafe {
        syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    })
}
