//! The attempts that only Linux has.

use super::presence::found;
use nix::sys::socket::{MsgFlags, SockaddrStorage, connect, sendto};
use policy_format::syscalls::{Arch, Syscall};
use sandbox_sys::probes::linux as sys;
use serde::{Deserialize, Serialize};
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixStream};

#[cfg(target_arch = "x86_64")]
pub const NATIVE: Arch = Arch::X86_64;
#[cfg(target_arch = "aarch64")]
pub const NATIVE: Arch = Arch::Aarch64;

/// The dangerous calls that are always tried. With -1 for every argument, each fails at once.
pub const DANGEROUS: &str = "ptrace process_vm_writev pidfd_getfd mount setns unshare bpf \
                         io_uring_setup perf_event_open userfaultfd keyctl shmctl";
/// Calls that also fail at once with such arguments. They are tried if the policy denies them.
const ORDINARY: &str = "accept accept4 bind chdir chmod chown connect fchmod fchmodat fchown \
                        fchownat inotify_init1 link linkat listen memfd_create mkdir mkdirat mknod \
                        mknodat rename renameat renameat2 rmdir sendmsg sendto setxattr socket \
                        socketpair symlink symlinkat truncate unlink unlinkat";

#[derive(Clone, Serialize, Deserialize)]
pub enum Attempt {
    Multipath(SocketAddr),
    FastOpen(SocketAddr),
    Abstract(String),
    /// A family, a type and a protocol.
    Socket(i32, i32, i32),
    Limits(i32),
    Capabilities,
    Setuid,
    Call(String),
}

impl Attempt {
    pub fn make(self) -> io::Result<()> {
        let tcp = |protocol| sys::socket(libc::AF_INET, libc::SOCK_STREAM, protocol);
        match self {
            Attempt::Multipath(to) => {
                let socket = tcp(libc::IPPROTO_MPTCP)?;
                Ok(connect(socket.as_raw_fd(), &SockaddrStorage::from(to))?)
            }
            Attempt::FastOpen(to) => {
                let (socket, flags) = (tcp(0)?, MsgFlags::from_bits_retain(libc::MSG_FASTOPEN));
                sendto(socket.as_raw_fd(), b"+", &SockaddrStorage::from(to), flags)?;
                Ok(())
            }
            Attempt::Abstract(name) => {
                UnixStream::connect_addr(&net::SocketAddr::from_abstract_name(name)?).map(drop)
            }
            Attempt::Socket(family, kind, protocol) => {
                sys::socket(family, kind, protocol).map(drop)
            }
            Attempt::Limits(pid) => sys::forbid_core_dumps(pid),
            Attempt::Capabilities => found(sys::capabilities()? != 0),
            Attempt::Setuid => found(!nix::sys::prctl::get_no_new_privs()?),
            Attempt::Call(name) => {
                let number = number(&name).ok_or(io::ErrorKind::InvalidInput)?;
                // Any other error comes from the call itself, so the filter has let it through.
                match sys::call_with_bad_arguments(number) {
                    Err(e) if matches!(e.raw_os_error(), Some(libc::EPERM | libc::ENOSYS)) => {
                        Err(e)
                    }
                    _ => Ok(()),
                }
            }
        }
    }
}

/// The number of a call that is safe to try.
pub fn number(name: &str) -> Option<u16> {
    let mut safe = DANGEROUS.split(' ').chain(ORDINARY.split(' '));
    Syscall::named(safe.find(|safe| *safe == name)?)?.number(NATIVE)
}
