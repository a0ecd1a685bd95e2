//! Installing seccomp filters, and serving the calls that one reports.

use super::result::{done, new_fd};
use libc::{c_long, syscall};
use nix::Result;
use nix::errno::Errno;
use std::mem;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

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

/// A `prctl` with an `option` that the kernel does not have, for a broker that reads `message`.
pub fn ask_broker(option: i32, message: &[u8]) -> Result<i32> {
    // SAFETY: the kernel looks at no argument of an option that it does not know.
    Errno::result(unsafe { libc::prctl(option, message.as_ptr(), message.len(), 0usize, 0usize) })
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

/// Whether a caller and its listener take turns on one core. Linux 6.6 brought this.
pub fn set_sync_wake_up(listener: &OwnedFd, is_on: bool) {
    // SAFETY: the request takes flags, and no pointer.
    unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
            usize::from(is_on),
        )
    };
}

#[inline]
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

#[inline]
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
#[inline]
pub fn inject_fd(listener: &OwnedFd, injection: libc::seccomp_notif_addfd) -> Result<RawFd> {
    // SAFETY: the request reads this type.
    Errno::result(unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_ADDFD,
            &raw const injection,
        )
    })
}
