//! The system calls by which `sectool prove` tries a boundary. The loader makes none of them.

use nix::errno::Errno;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

fn check(result: impl Into<i64>) -> io::Result<()> {
    Ok(Errno::result(result.into()).map(drop)?)
}

/// The child gets a session of its own, on the terminal that is its standard input. So nothing that
/// it does can reach the user's.
pub fn start_on_own_terminal(command: &mut Command) {
    let enter = || {
        nix::unistd::setsid()?;
        nix::sys::signal::SigSet::empty().thread_set_mask()?;
        // A probe that the policy kills must leave no core file.
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0)?;
        // SAFETY: this request takes a number. If there is no terminal, its probe says so.
        unsafe { libc::ioctl(0, libc::TIOCSCTTY as _, 0) };
        Ok(())
    };
    // SAFETY: the closure makes only system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
}

pub fn type_into_terminal() -> io::Result<()> {
    // SAFETY: the kernel reads one byte, and the string is static.
    check(unsafe { libc::ioctl(0, libc::TIOCSTI as _, c" ".as_ptr()) })
}

pub fn is_open(fd: i32) -> bool {
    // SAFETY: this request takes no pointer and changes nothing.
    unsafe { libc::fcntl(fd, libc::F_GETFD) != -1 }
}

pub fn lower_priority(pid: i32) -> io::Result<()> {
    // SAFETY: it takes only numbers.
    check(unsafe { libc::setpriority(libc::PRIO_PROCESS, pid.cast_unsigned(), 19) })
}

#[cfg(target_os = "linux")]
pub mod linux {
    use super::{Errno, check, io};
    use std::os::fd::{FromRawFd, OwnedFd};

    pub fn socket(family: i32, kind: i32, protocol: i32) -> io::Result<OwnedFd> {
        // SAFETY: it takes only numbers.
        let fd = Errno::result(unsafe { libc::socket(family, kind, protocol) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }

    pub fn forbid_core_dumps(pid: i32) -> io::Result<()> {
        let none = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the kernel reads `none` during the call, and writes nothing.
        check(unsafe { libc::prlimit(pid, libc::RLIMIT_CORE, &none, std::ptr::null_mut()) })
    }

    /// The bits of all of this process's sets together.
    pub fn capabilities() -> io::Result<u32> {
        const VERSION_3: u32 = 0x2008_0522;
        let (mut header, mut sets) = ([VERSION_3, 0], [0u32; 6]);
        // SAFETY: the arrays have the layout of this version's header and two sets of three words.
        check(unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) })?;
        Ok(sets.into_iter().fold(0, |all, set| all | set))
    }

    /// The caller picks a call that rejects -1 for every argument.
    pub fn call_with_bad_arguments(number: u16) -> io::Result<()> {
        let bad: libc::c_long = -1;
        // SAFETY: -1 is no address of this process, no descriptor and no valid set of flags.
        check(unsafe { libc::syscall(number.into(), bad, bad, bad, bad, bad, bad) })
    }
}

#[cfg(target_os = "macos")]
pub mod macos {
    use super::{check, io};
    use std::ptr::null_mut;

    /// Reads the command line and the environment of `pid`.
    pub fn read_arguments(pid: i32) -> io::Result<()> {
        let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
        let mut bytes = vec![0u8; 64 << 10];
        let (buffer, mut size) = (bytes.as_mut_ptr().cast(), bytes.len());
        // SAFETY: the name has three parts, and the kernel writes at most `size` bytes.
        check(unsafe { libc::sysctl(name.as_mut_ptr(), 3, buffer, &mut size, null_mut(), 0) })
    }
}
