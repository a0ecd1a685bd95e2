//! The C calls that have no safe wrapper.

use libc::{c_int, c_long};
use nix::errno::Errno;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{ForkResult, Pid};
use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::{io, ptr};

/// Makes a call whose pointer arguments are all null.
pub fn call_without_memory(number: c_long, [a, b, c, d, e, f]: [c_long; 6]) -> nix::Result<c_long> {
    // SAFETY: the one caller's table holds no address, and no call that maps or unmaps memory.
    Errno::result(unsafe { libc::syscall(number, a, b, c, d, e, f) })
}

#[cfg(target_arch = "x86_64")]
pub fn i386_getpid() -> nix::Result<()> {
    let mut result: i32 = 20;
    // SAFETY: call 20 is getpid, which touches no memory; old kernels clear r8 to r11.
    unsafe {
        std::arch::asm!("int 0x80", inout("eax") result,
            out("r8") _, out("r9") _, out("r10") _, out("r11") _);
    }
    if result < 0 {
        Err(Errno::from_raw(-result))
    } else {
        Ok(())
    }
}

/// Makes one system call fail with `errno`, in this process and all that it starts. With `flags`, only
/// those uses fail that have one of them in their second argument.
pub fn break_call(number: c_long, flags: Option<u32>, errno: u32) -> nix::Result<()> {
    use libc::*;
    const SECOND_ARGUMENT: u32 = 24;
    let step = |code: u32, jf, k| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 3, number as u32),
        step(BPF_LD | BPF_W | BPF_ABS, 0, SECOND_ARGUMENT),
        step(
            BPF_JMP | BPF_JSET | BPF_K,
            flags.is_some().into(),
            flags.unwrap_or(0),
        ),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | errno),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ];
    let program = sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: `program` points at `steps`, and both outlive the call.
    Errno::result(unsafe { prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER as c_ulong, &program) })
        .map(drop)
}

/// The child's id in the parent, `None` in the child.
pub fn fork() -> nix::Result<Option<Pid>> {
    // SAFETY: the probe joins every thread that it starts, so it has only one here.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

pub fn clone_and_reap(flags: c_int) -> nix::Result<()> {
    let flags = c_long::from(flags | libc::SIGCHLD);
    let child = call_without_memory(libc::SYS_clone, [flags, 0, 0, 0, 0, 0])?;
    if child == 0 {
        // SAFETY: `_exit` runs none of this process's code.
        unsafe { libc::_exit(0) }
    }
    nix::sys::wait::waitpid(Pid::from_raw(child as i32), None).map(drop)
}

pub fn set_ignored(which: Signal, ignored: bool) -> nix::Result<()> {
    let disposition = if ignored {
        SigHandler::SigIgn
    } else {
        SigHandler::SigDfl
    };
    // SAFETY: neither disposition runs a handler.
    unsafe { signal(which, disposition) }.map(drop)
}

pub fn forbid_core_dumps(pid: i32) -> nix::Result<()> {
    let none = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `none` outlives the call, and the old limit may be null.
    Errno::result(unsafe { libc::prlimit(pid, libc::RLIMIT_CORE, &none, ptr::null_mut()) })
        .map(drop)
}

pub fn socket(family: c_int, kind: c_int, protocol: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointer, and nothing else owns the descriptor that it returns.
    unsafe {
        Ok(OwnedFd::from_raw_fd(Errno::result(libc::socket(
            family, kind, protocol,
        ))?))
    }
}

pub fn is_open(fd: c_int) -> bool {
    // SAFETY: F_GETFD only reads the descriptor table.
    unsafe { libc::fcntl(fd, libc::F_GETFD) >= 0 }
}

/// Leaves `file` open as descriptor `fd`, across exec.
pub fn leak_as(file: File, fd: c_int) -> nix::Result<()> {
    // SAFETY: the probe holds no other descriptor that `fd` could replace.
    Errno::result(unsafe { libc::dup2(file.into_raw_fd(), fd) })?;
    // SAFETY: F_SETFD takes no pointer.
    Errno::result(unsafe { libc::fcntl(fd, libc::F_SETFD, 0) }).map(drop)
}

pub fn read(fd: c_int) -> nix::Result<String> {
    let mut buffer = [0u8; 256];
    // SAFETY: the length is the buffer's own.
    let length =
        Errno::result(unsafe { libc::read(fd, buffer.as_mut_ptr().cast(), buffer.len()) })?;
    Ok(String::from_utf8_lossy(&buffer[..length as usize]).into_owned())
}

pub fn set_attribute(path: &str) -> io::Result<()> {
    let (path, name) = (CString::new(path)?, c"user.probe");
    // SAFETY: both strings end in NUL, and the value is the first byte of one of them.
    let result =
        unsafe { libc::setxattr(path.as_ptr(), name.as_ptr(), name.as_ptr().cast(), 1, 0) };
    Ok(Errno::result(result).map(drop)?)
}

pub fn copy_mount(path: &str) -> io::Result<OwnedFd> {
    const OPEN_TREE_CLONE: c_int = 1;
    let path = CString::new(path)?;
    // SAFETY: the path ends in NUL, and nothing else owns the descriptor that the call returns.
    unsafe {
        let fd = libc::syscall(
            libc::SYS_open_tree,
            libc::AT_FDCWD,
            path.as_ptr(),
            OPEN_TREE_CLONE,
        );
        Ok(OwnedFd::from_raw_fd(Errno::result(fd)? as c_int))
    }
}

pub fn clear_read_only(path: &str) -> io::Result<()> {
    let path = CString::new(path)?;
    let change: [u64; 4] = [0, libc::MOUNT_ATTR_RDONLY, 0, 0];
    // SAFETY: the path ends in NUL, and `change` has the layout and size of `struct mount_attr`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            0,
            &change,
            size_of_val(&change),
        )
    };
    Ok(Errno::result(result).map(drop)?)
}

pub fn count_entropy(device: &File) -> nix::Result<()> {
    const RNDGETENTCNT: libc::Ioctl = 0x8004_5200;
    let mut count: c_int = 0;
    // SAFETY: this request writes one int.
    Errno::result(unsafe { libc::ioctl(device.as_raw_fd(), RNDGETENTCNT, &mut count) }).map(drop)
}

pub fn window_size(terminal: &File) -> nix::Result<(u16, u16)> {
    let mut size = [0u16; 4];
    // SAFETY: this request writes one `struct winsize`, which is four shorts.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, &mut size) })?;
    Ok((size[0], size[1]))
}

pub fn set_window_size(terminal: &File, rows: u16, columns: u16) -> nix::Result<()> {
    let size = [rows, columns, 0, 0];
    // SAFETY: this request reads one `struct winsize`, which is four shorts.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &size) }).map(drop)
}

/// Sends TIOCSTI or TIOCLINUX to standard input, with a space as its argument.
pub fn type_space(request: u64) -> nix::Result<()> {
    // SAFETY: both requests read one byte, and a space selects no TIOCLINUX function.
    Errno::result(unsafe { libc::syscall(libc::SYS_ioctl, 0, request, c" ".as_ptr()) }).map(drop)
}

/// Makes standard input the controlling terminal.
pub fn adopt_terminal() -> nix::Result<()> {
    // SAFETY: this request takes no pointer.
    Errno::result(unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) }).map(drop)
}
