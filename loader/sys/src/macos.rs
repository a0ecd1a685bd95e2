//! The calls of macOS that have no safe wrapper.

use libc::{c_char, c_int, proc_fdinfo};
use nix::errno::Errno;
use nix::unistd::{ForkResult, Pid, getpid};
use std::ffi::CStr;
use std::os::fd::RawFd;
use std::{mem, ptr};

// libSystem has these. `sandbox_check` has no public header; WebKit and Chromium declare it alike.
unsafe extern "C" {
    fn sandbox_init(profile: *const c_char, flags: u64, error: *mut *mut c_char) -> c_int;
    fn sandbox_free_error(error: *mut c_char);
    fn sandbox_check(pid: libc::pid_t, operation: *const c_char, filter: c_int, ...) -> c_int;
    safe static SANDBOX_CHECK_NO_REPORT: c_int;
}

const FILTER_GLOBAL_NAME: c_int = 2;

/// Confines this process, and all that it starts, for good.
pub fn enter(profile: &CStr) -> Result<(), String> {
    let mut error = ptr::null_mut();
    // SAFETY: both pointers outlive the call. With no flags, the first is the profile's text.
    if unsafe { sandbox_init(profile.as_ptr(), 0, &mut error) } == 0 {
        return Ok(());
    } else if error.is_null() {
        return Err(Errno::last().to_string());
    }
    // SAFETY: a failure leaves a C string there, which is the caller's to free.
    unsafe {
        let text = CStr::from_ptr(error).to_string_lossy().into_owned();
        sandbox_free_error(error);
        Err(text)
    }
}

/// Whether the profile of `pid` allows looking up `service`, if the kernel says.
pub fn may_look_up(pid: Pid, service: &CStr) -> Option<bool> {
    let (operation, filter) = (c"mach-lookup", FILTER_GLOBAL_NAME | SANDBOX_CHECK_NO_REPORT);
    // SAFETY: this filter takes one C string, and both strings outlive the call.
    match unsafe { sandbox_check(pid.as_raw(), operation.as_ptr(), filter, service.as_ptr()) } {
        0 => Some(true),
        1 => Some(false),
        _ => None,
    }
}

/// The child's pid in the parent, and none in the child. The caller has started no thread.
pub fn fork() -> nix::Result<Option<Pid>> {
    // SAFETY: the loader has no thread of its own yet. A lookup may have left an idle one of
    // libSystem, which takes its own locks around a fork.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// The raw status of `child`.
pub fn wait(child: Pid, flags: c_int) -> nix::Result<c_int> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    Errno::result(unsafe { libc::waitpid(child.as_raw(), &mut status, flags) })?;
    Ok(status)
}

fn close(fd: RawFd) {
    // SAFETY: the callers pass only inherited descriptors, which nothing in this process owns.
    unsafe { libc::close(fd) };
}

/// Closes descriptors that no Rust value of this process will use again.
pub fn close_range(first: u32, last: u32) -> nix::Result<()> {
    let open = descriptors(getpid()).ok_or_else(Errno::last)?;
    let open = open.iter().map(|it| it.proc_fd);
    open.filter(|fd| (first..=last).contains(&fd.cast_unsigned()))
        .for_each(close);
    Ok(())
}

pub fn thread_count() -> Option<i32> {
    // SAFETY: it holds only numbers.
    let mut info: libc::proc_taskinfo = unsafe { mem::zeroed() };
    let (pid, size) = (getpid().as_raw(), size_of_val(&info) as c_int);
    // SAFETY: the kernel writes at most `size` bytes.
    let written =
        unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDTASKINFO, 0, (&raw mut info).cast(), size) };
    (written == size).then_some(info.pti_threadnum)
}

pub fn is_translated() -> bool {
    let (name, mut value) = (c"sysctl.proc_translated".as_ptr(), 0 as c_int);
    let (mut size, none) = (size_of_val(&value), std::ptr::null_mut());
    // SAFETY: the name is a C string, and the kernel writes at most `size` bytes.
    unsafe { libc::sysctlbyname(name, (&raw mut value).cast(), &mut size, none, 0) };
    value == 1
}

/// Every process but the kernel and launchd, the newest first.
pub fn processes() -> Vec<Pid> {
    let mut pids = vec![0; 2048];
    loop {
        let size = size_of_val(&pids[..]) as c_int;
        // SAFETY: the kernel writes at most `size` bytes.
        let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
        if let Some(found) = pids.get(..count.max(0) as usize + 1) {
            let found = found.iter().filter(|pid| **pid > 1);
            return found.map(|pid| Pid::from_raw(*pid)).collect();
        }
        pids = vec![0; pids.len() * 2];
    }
}

pub fn descriptors(pid: Pid) -> Option<Vec<proc_fdinfo>> {
    let blank = proc_fdinfo {
        proc_fd: 0,
        proc_fdtype: 0,
    };
    let mut list = vec![blank; 256];
    loop {
        let (buffer, size) = (list.as_mut_ptr().cast(), size_of_val(&list[..]) as c_int);
        // SAFETY: the kernel writes at most `size` bytes.
        match unsafe { libc::proc_pidinfo(pid.as_raw(), libc::PROC_PIDLISTFDS, 0, buffer, size) } {
            ..=0 => return None,
            written if written < size => {
                list.truncate(written as usize / size_of::<proc_fdinfo>());
                return Some(list);
            }
            _ => list.resize(list.len() * 2, blank),
        }
    }
}

/// The local and the remote port of `fd`, if that is a TCP socket.
pub fn tcp_ports(pid: Pid, fd: &proc_fdinfo) -> Option<(u16, u16)> {
    // From sys/proc_info.h: `struct socket_fdinfo` as words, and three of its fields.
    const PROC_PIDFDSOCKETINFO: c_int = 3;
    const SOCKINFO_TCP: u32 = 2;
    const SIZE: c_int = 792;
    const KIND: usize = 256 / 4;
    const REMOTE_PORT: usize = 264 / 4;
    const LOCAL_PORT: usize = 268 / 4;
    if fd.proc_fdtype.cast_signed() != libc::PROX_FDTYPE_SOCKET {
        return None;
    }
    let mut info = [0u32; SIZE as usize / 4];
    let (pid, buffer) = (pid.as_raw(), info.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `SIZE` bytes.
    let size = unsafe { libc::proc_pidfdinfo(pid, fd.proc_fd, PROC_PIDFDSOCKETINFO, buffer, SIZE) };
    let port = |at: usize| u16::from_be(info[at] as u16);
    (size == SIZE && info[KIND] == SOCKINFO_TCP).then(|| (port(LOCAL_PORT), port(REMOTE_PORT)))
}
