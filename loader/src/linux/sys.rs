//! The system calls of Linux that `nix` does not offer safely.
#![allow(unsafe_code)]

use libc::{c_int, c_long, c_uint, syscall};
use nix::NixPath;
use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::unistd::{ForkResult, Pid};
use std::mem;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

pub use crate::unix::sys::{exit, ignore_children, inherited, suffer};

type Result<T> = nix::Result<T>;

fn done(result: c_long) -> Result<()> {
    Errno::result(result).map(drop)
}

/// # Safety
/// `result` is that of a call that returns a new descriptor.
unsafe fn new_fd(result: c_long) -> Result<OwnedFd> {
    // SAFETY: nothing else owns a descriptor that the kernel has just made.
    Errno::result(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

// Processes and signals.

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

// Privileges.

/// Empties the permitted, effective and inheritable sets, and with them the ambient set.
pub fn clear_capabilities() -> Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: these are a version 3 header for this thread, and its two triples of sets.
    done(unsafe { syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })
}

// Landlock.

pub fn landlock_version() -> Result<u32> {
    // SAFETY: with flag 1 the call only reports the version, and takes a null pointer.
    let version = unsafe { syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1usize) };
    Errno::result(version).map(|version| version as u32)
}

/// A ruleset that denies these file rights, network rights and scopes. The kernel refuses any that
/// it does not know.
pub fn landlock_create(denied: [u64; 3]) -> Result<OwnedFd> {
    // SAFETY: the kernel reads as much of a `landlock_ruleset_attr` as is given, and returns a new
    // descriptor.
    unsafe {
        new_fd(syscall(
            libc::SYS_landlock_create_ruleset,
            denied.as_ptr(),
            size_of_val(&denied),
            0usize,
        ))
    }
}

pub fn landlock_allow_path(ruleset: &OwnedFd, beneath: BorrowedFd, rights: u64) -> Result<()> {
    #[repr(C, packed)]
    struct PathBeneath(u64, RawFd);
    let rule = PathBeneath(rights, beneath.as_raw_fd());
    // SAFETY: rule type 1 takes this structure, and only reads it.
    done(unsafe {
        syscall(
            libc::SYS_landlock_add_rule,
            ruleset.as_raw_fd(),
            1,
            &raw const rule,
            0,
        )
    })
}

pub fn landlock_allow_port(ruleset: &OwnedFd, port: u16, rights: u64) -> Result<()> {
    let rule = [rights, port.into()];
    // SAFETY: rule type 2 takes these two numbers, and only reads them.
    done(unsafe {
        syscall(
            libc::SYS_landlock_add_rule,
            ruleset.as_raw_fd(),
            2,
            rule.as_ptr(),
            0,
        )
    })
}

pub fn landlock_restrict(ruleset: &OwnedFd) -> Result<()> {
    // SAFETY: it takes no pointer.
    done(unsafe { syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
}

// Descriptors.

/// Closes descriptors that no Rust value of this process will use again.
pub fn close_range(first: c_uint, last: c_uint) -> Result<()> {
    // SAFETY: it takes no pointer, and callers leave out every descriptor that has an owner.
    done(unsafe { syscall(libc::SYS_close_range, first, last, 0) })
}

/// Takes over a descriptor that `recvmsg` or `fcntl` has just made.
pub fn received(fd: RawFd) -> OwnedFd {
    // SAFETY: the channel, which is the only caller, passes each such descriptor once.
    unsafe { OwnedFd::from_raw_fd(fd) }
}

/// Makes an inherited descriptor stand for `with`.
pub fn replace(inherited: BorrowedFd, with: &OwnedFd) -> Result<()> {
    // SAFETY: it takes no pointer, and the descriptor stays open.
    done(unsafe { libc::dup2(with.as_raw_fd(), inherited.as_raw_fd()) }.into())
}

/// Has this process continued whenever `socket` becomes readable, or no longer.
pub fn continue_on_input(socket: BorrowedFd, is_on: bool) -> Result<()> {
    const F_SETSIG: c_int = 10;
    let (pid, flags) = (
        std::process::id() as c_int,
        if is_on { libc::O_ASYNC } else { 0 },
    );
    [
        (libc::F_SETOWN, pid),
        (F_SETSIG, libc::SIGCONT),
        (libc::F_SETFL, flags),
    ]
    .into_iter()
    // SAFETY: each of these takes a number.
    .try_for_each(|(what, to)| done(unsafe { libc::fcntl(socket.as_raw_fd(), what, to) }.into()))
}

pub fn pidfd_open(pid: Pid) -> Result<OwnedFd> {
    // SAFETY: it takes no pointer, and returns a new descriptor.
    unsafe { new_fd(syscall(libc::SYS_pidfd_open, pid.as_raw(), 0)) }
}

pub fn pidfd_getfd(process: &OwnedFd, fd: RawFd) -> Result<OwnedFd> {
    // SAFETY: it takes no pointer, and returns a new descriptor.
    unsafe { new_fd(syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0)) }
}

/// The value of an extended attribute.
pub fn attribute(file: &impl AsRawFd, name: &str) -> Result<Vec<u8>> {
    let read = |capacity: usize| {
        let mut value = vec![0u8; capacity];
        // SAFETY: the name is a C string, and `value` has the size that is given.
        let length = Errno::result(name.with_nix_path(|name| unsafe {
            libc::fgetxattr(
                file.as_raw_fd(),
                name.as_ptr(),
                value.as_mut_ptr().cast(),
                value.len(),
            )
        })?)?;
        value.truncate(length.cast_unsigned());
        Ok(value)
    };
    // Nearly every value is short, and the kernel keeps none of over 64 KiB.
    match read(256) {
        Err(Errno::ERANGE) => read(64 << 10),
        value => value,
    }
}

/// Sets an extended attribute. `None` removes it.
pub fn set_attribute(file: &impl AsRawFd, name: &str, value: Option<&[u8]>) -> Result<()> {
    let fd = file.as_raw_fd();
    // SAFETY: the name is a C string, and `value` has the size that is given.
    let status = name.with_nix_path(|name| unsafe {
        match value {
            Some(it) => libc::fsetxattr(fd, name.as_ptr(), it.as_ptr().cast(), it.len(), 0),
            None => libc::fremovexattr(fd, name.as_ptr()),
        }
    })?;
    Errno::result(status).map(drop)
}

// Mounts.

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

/// The number of the mount on which `path` lies. A final symlink is not followed.
pub fn mount_id(path: &Path) -> Result<u64> {
    // SAFETY: all zeros is a valid `statx`; it and the C string outlive the call.
    path.with_nix_path(|path| unsafe {
        let mut found: libc::statx = mem::zeroed();
        let flags = libc::AT_SYMLINK_NOFOLLOW;
        done(syscall(
            libc::SYS_statx,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            libc::STATX_MNT_ID,
            &raw mut found,
        ))?;
        Ok(found.stx_mnt_id)
    })?
}

// Seccomp.

pub fn has_seccomp_filter() -> bool {
    // SAFETY: it takes no pointer.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) != 0 }
}

/// A `prctl` with an option that the kernel does not have, so only a filter can answer it.
pub fn ask_unknown_prctl(arguments: [u32; 5]) -> Result<()> {
    let [option, a, b, c, d] = arguments.map(c_long::from);
    // SAFETY: the kernel looks at no argument of an option that it does not know.
    done(unsafe { syscall(libc::SYS_prctl, option, a, b, c, d) })
}

pub fn knows_filter_action(action: u32) -> bool {
    // SAFETY: the operation reads one u32.
    unsafe {
        syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_GET_ACTION_AVAIL,
            0,
            &raw const action,
        ) == 0
    }
}

fn set_filter(filter: &[libc::sock_filter], flags: libc::c_ulong) -> Result<c_long> {
    let len = filter.len().try_into().map_err(|_| Errno::E2BIG)?;
    let program = libc::sock_fprog {
        len,
        filter: filter.as_ptr().cast_mut(),
    };
    // SAFETY: the kernel only reads `program` and the `len` instructions that it points to.
    Errno::result(unsafe {
        syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        )
    })
}

pub fn install_filter(filter: &[libc::sock_filter]) -> Result<()> {
    set_filter(filter, 0).map(drop)
}

/// Installs `filter`, and returns the descriptor on which its notifications arrive.
pub fn install_listener(filter: &[libc::sock_filter]) -> Result<OwnedFd> {
    // Without the second flag, a signal makes the caller repeat a connect that has been made.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: with NEW_LISTENER the call returns a new descriptor.
    unsafe { new_fd(set_filter(filter, flags)?) }
}

/// Has a caller and its listener take turns on one core, which is faster. Linux 6.6 brought this.
pub fn wake_in_step(listener: &OwnedFd) {
    // SAFETY: the request takes flags, and no pointer.
    unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
            1usize,
        )
    };
}

pub fn next_notification(listener: &OwnedFd) -> Result<libc::seccomp_notif> {
    // SAFETY: all zeros is valid, as the kernel requires, and the request fills in this type.
    unsafe {
        let mut call: libc::seccomp_notif = mem::zeroed();
        done(
            libc::ioctl(
                listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_RECV,
                &raw mut call,
            )
            .into(),
        )?;
        Ok(call)
    }
}

pub fn is_waiting(listener: &OwnedFd, id: u64) -> Result<()> {
    // SAFETY: the request reads one u64.
    done(
        unsafe {
            libc::ioctl(
                listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
                &raw const id,
            )
        }
        .into(),
    )
}

pub fn answer(listener: &OwnedFd, answer: libc::seccomp_notif_resp) -> Result<()> {
    // SAFETY: the request reads this type.
    done(
        unsafe {
            libc::ioctl(
                listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw const answer,
            )
        }
        .into(),
    )
}

/// Puts a descriptor into the waiting caller, and returns its number there.
pub fn give_fd(listener: &OwnedFd, gift: libc::seccomp_notif_addfd) -> Result<RawFd> {
    // SAFETY: the request reads this type.
    Errno::result(unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_ADDFD,
            &raw const gift,
        )
    })
}

// Network.

/// As connect(2), with the address as a program gave it.
pub fn connect(socket: &OwnedFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel copies this many bytes, whatever their alignment.
    done(unsafe {
        syscall(
            libc::SYS_connect,
            socket.as_raw_fd(),
            address.as_ptr(),
            address.len(),
        )
    })
}

/// The name of the protocol of the socket that `path` leads to.
pub fn socket_protocol(path: &Path) -> Result<Vec<u8>> {
    let (name, mut value) = (c"system.sockprotoname", [0u8; 32]);
    // SAFETY: both names are C strings, and `value` has the size that is given.
    Errno::result(path.with_nix_path(|path| unsafe {
        libc::getxattr(
            path.as_ptr(),
            name.as_ptr(),
            value.as_mut_ptr().cast(),
            value.len(),
        )
    })?)?;
    Ok(value.into_iter().take_while(|byte| *byte != 0).collect())
}

/// Keeps a static executable from loading the host's name lookup modules, which are built for
/// another C library. No other thread is looking up a name yet.
pub fn use_builtin_name_lookup() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                services: *const libc::c_char,
            ) -> c_int;
        }
        // SAFETY: this is the signature in <nss.h>, and both are C strings.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
