//! Conditions on the arguments of allowed calls. They keep the policy's other tables, so
//! `syscalls.allow` does not lift them, except that `unshare` permits namespaces.

use super::bpf::{Decision, Test};
use super::compile::{ALLOW, NOT_THERE, fail};
use libc::*;
use policy_format::syscalls::Syscall;
use sandbox_plan::{FileRules, Ip, Network, abi};

const DENY: Decision = fail(EACCES);
const FORBID: Decision = fail(EPERM);

const F_SETOWN_EX: c_int = 15;

pub const NAMESPACES: c_int = CLONE_NEWUSER
    | CLONE_NEWNS
    | CLONE_NEWNET
    | CLONE_NEWPID
    | CLONE_NEWIPC
    | CLONE_NEWUTS
    | CLONE_NEWCGROUP;

pub fn masked(argument: u8, mask: c_int, values: &[c_int]) -> Test {
    let values = values.iter().map(|value| value.cast_unsigned()).collect();
    Test {
        argument,
        mask: mask.cast_unsigned(),
        values,
    }
}

pub fn is(argument: u8, values: &[c_int]) -> Test {
    masked(argument, -1, values)
}

pub fn lacks(argument: u8, bits: c_int) -> Test {
    masked(argument, bits, &[0])
}

/// The type of a socket shares its argument with flags.
fn has_type(types: &[c_int]) -> Test {
    masked(1, 0xf, types)
}

pub fn is_ip() -> Test {
    is(0, &[AF_INET, AF_INET6])
}

/// What the conditions depend on.
pub struct Conditions<'a> {
    pub network: &'a Network,
    pub landlock: u32,
    pub has_pid_namespace: bool,
    pub has_listener: bool,
    pub files: Option<&'a FileRules>,
    pub is_init_broker: bool,
    pub brokers_signals: bool,
    /// The policy allows `unshare`.
    pub may_unshare: bool,
    /// What a call gets that the profile forbids.
    pub violation: Decision,
}

impl Conditions<'_> {
    pub fn of(&self, call: Syscall) -> Decision {
        let is_limited = self.network.ip != Ip::Unrestricted;
        // TCP Fast Open connects without `connect`, and older Landlock does not see it.
        let no_fast_open = |flags| lacks(flags, MSG_FASTOPEN).then(ALLOW, fail(EOPNOTSUPP));
        let is_truncation_open = self.landlock < abi::TRUNCATE;
        // O_TRUNC empties a file even if it is opened for reading, or for neither.
        let no_truncation = |flags| {
            masked(flags, O_ACCMODE | O_TRUNC, &[O_TRUNC, O_ACCMODE | O_TRUNC]).then(DENY, ALLOW)
        };
        let (has_files, has_names) = (
            self.files.is_some(),
            self.files.is_some_and(FileRules::has_names),
        );
        match call.name() {
            "socket" => self.socket(),
            "socketpair" => is(0, &[AF_UNIX]).then(self.unix_socket(), DENY),
            "listen" if !self.network.may_serve() => DENY,
            "sendto" | "sendmmsg" if is_limited => no_fast_open(3),
            "sendmsg" if is_limited => no_fast_open(2),
            // A source route would send a connection that the broker has allowed to another host.
            "setsockopt" if self.network.ip == Ip::Brokered => {
                let routes = |options| is(2, options).then(FORBID, ALLOW);
                let v6 =
                    is(1, &[IPPROTO_IPV6]).then(routes(&[IPV6_RTHDR, IPV6_2292PKTOPTIONS]), ALLOW);
                is(1, &[IPPROTO_IP]).then(routes(&[IP_OPTIONS]), v6)
            }

            // These type into the terminal, for the user's shell to run later.
            "ioctl" => is(1, &[TIOCSTI as c_int, TIOCLINUX as c_int])
                .then(FORBID, self.signal_owners(self.inode_flags())),
            "clone" | "unshare" if !self.may_unshare => {
                lacks(0, NAMESPACES).then(ALLOW, self.violation.clone())
            }
            // The broker of a run inside this one marks its processes with the limit on file locks,
            // which the kernel does not use.
            "prlimit64" if !self.has_pid_namespace => {
                is(0, &[0]).then(ALLOW, is(1, &[RLIMIT_LOCKS as c_int]).then(ALLOW, FORBID))
            }
            // Pid 1 there is the run's init, and pid 2 its broker if that is another process. A limit that reaches the broker
            // through the id of one of its threads can only make it deny more.
            "prlimit64" if self.has_listener && !self.is_init_broker => {
                is(0, &[1, 2]).then(FORBID, ALLOW)
            }
            "prlimit64" => is(0, &[1]).then(FORBID, ALLOW),
            // A filter cannot tell the run's processes from others, but -1 means all of them.
            "kill" if self.landlock < abi::SCOPES && !self.has_pid_namespace => {
                is(0, &[-1]).then(FORBID, ALLOW)
            }
            // The broker judges a signal's target by a register. These have theirs behind a descriptor or in memory.
            "pidfd_send_signal" if self.brokers_signals => NOT_THERE,
            "fcntl" if self.brokers_signals => is(1, &[F_SETOWN_EX]).then(FORBID, ALLOW),
            // Once the broker has gone, a listener of the program's own could answer in its place.
            "seccomp" if self.has_listener => {
                lacks(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int).then(ALLOW, fail(EBUSY))
            }

            // The file broker could not read the arguments of a process that is not dumpable.
            "prctl" if has_files => {
                is(0, &[PR_SET_DUMPABLE]).then(is(1, &[0]).then(fail(0), ALLOW), ALLOW)
            }
            // Programs fall back to the older calls, which the file broker serves.
            "setxattrat" | "removexattrat" | "file_setattr" if has_files => NOT_THERE,
            "openat2" if has_names => NOT_THERE,
            // These would reach a file without the broker, or under a path that is not its own.
            "io_uring_setup" | "io_uring_enter" | "open_by_handle_at" | "open_tree"
            | "open_tree_attr" | "fsmount" | "chroot" | "uselib"
                if has_files =>
            {
                FORBID
            }

            "open" if is_truncation_open => no_truncation(1),
            "openat" | "open_by_handle_at" if is_truncation_open => no_truncation(2),
            "openat2" if is_truncation_open => NOT_THERE,
            "truncate" if is_truncation_open => DENY,
            _ => ALLOW,
        }
    }

    /// These name, in memory, the process that a socket sends signals to.
    fn signal_owners(&self, otherwise: Decision) -> Decision {
        const FIOSETOWN: c_int = 0x8901;
        const SIOCSPGRP: c_int = 0x8902;
        match self.brokers_signals {
            true => is(1, &[FIOSETOWN, SIOCSPGRP]).then(FORBID, otherwise),
            false => otherwise,
        }
    }

    /// What `chattr` and `fsverity` change, they change through a descriptor that is open for reading.
    fn inode_flags(&self) -> Decision {
        const FS_IOC_FSSETXATTR: c_int = 0x401c_5820;
        const FS_IOC_ENABLE_VERITY: c_int = 0x4080_6685;
        const FS_IOC_SET_ENCRYPTION_POLICY: c_int = 0x800c_6613_u32 as c_int;
        let requests = [
            FS_IOC_SETFLAGS as c_int,
            FS_IOC_SETVERSION as c_int,
            FS_IOC_FSSETXATTR,
            FS_IOC_ENABLE_VERITY,
            FS_IOC_SET_ENCRYPTION_POLICY,
        ];
        match self.files {
            Some(_) => is(1, &requests).then(fail(ENOTTY), ALLOW),
            None => ALLOW,
        }
    }

    pub fn socket(&self) -> Decision {
        // Landlock's port rules do not apply to MPTCP or SCTP.
        let only = |types: &[c_int], protocols: &[c_int]| {
            has_type(types).then(is(2, protocols).then(ALLOW, DENY), DENY)
        };
        let ip = match self.network.ip {
            Ip::Closed => DENY,
            Ip::Unrestricted => ALLOW,
            Ip::Private => only(&[SOCK_STREAM, SOCK_DGRAM], &[0, IPPROTO_TCP, IPPROTO_UDP]),
            // Gradle only binds one. Landlock keeps it from sending.
            Ip::Brokered if self.network.local && self.landlock >= abi::UDP => {
                only(&[SOCK_STREAM, SOCK_DGRAM], &[0, IPPROTO_TCP, IPPROTO_UDP])
            }
            Ip::Brokered => only(&[SOCK_STREAM], &[0, IPPROTO_TCP]),
        };
        let unix = if self.network.has_unix {
            self.unix_socket()
        } else {
            DENY
        };
        // Programs list the network interfaces over route netlink, which changes nothing without
        // a capability.
        let netlink = is(2, &[NETLINK_ROUTE]).then(ALLOW, DENY);
        is_ip().then(
            ip,
            is(0, &[AF_UNIX]).then(unix, is(0, &[AF_NETLINK]).then(netlink, DENY)),
        )
    }

    /// A datagram socket, even one of a pair, can send to any named socket without `connect`.
    fn unix_socket(&self) -> Decision {
        match self.landlock {
            abi::UNIX.. => ALLOW,
            _ => has_type(&[SOCK_STREAM, SOCK_SEQPACKET]).then(ALLOW, DENY),
        }
    }
}
