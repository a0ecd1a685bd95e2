//! The system calls that the loader's helper processes may make. Only the judge may execute or fork.

use super::bpf::Decision;
use super::compile::{ALLOW, NOT_THERE, compile, fail};
use super::conditions::{NAMESPACES, is, is_ip, lacks, masked};
use super::profile::Filter;
use libc::*;
use policy_format::syscalls::{Arch, Syscall};
use sandbox_plan::Plan;

const FORBID: Decision = fail(EPERM);

/// Memory, threads, time, messages, and reading the files that Landlock allows.
const COMMON: &str = "brk mmap munmap mremap mprotect madvise clone futex set_robust_list rseq \
    sigaltstack rt_sigprocmask rt_sigaction rt_sigreturn restart_syscall sched_yield \
    sched_getaffinity exit exit_group getpid gettid getuid geteuid getrandom clock_gettime \
    gettimeofday time clock_nanosleep nanosleep poll ppoll sendmsg recvmsg recvfrom read pread64 \
    write lseek close fcntl openat fstat newfstatat statx getdents64 readlink readlinkat";
const GATEWAY: &str = "socket connect accept4 listen bind shutdown getsockname getpeername \
    getsockopt setsockopt sendto sendmmsg readv writev splice pipe2 epoll_create1 epoll_ctl \
    epoll_wait epoll_pwait eventfd2 ioctl prlimit64 prctl uname";
const BROKER: &str = "ioctl process_vm_readv pidfd_open pidfd_getfd getxattr openat2 access \
    faccessat faccessat2 getcwd socket connect listen getsockname getsockopt setsockopt sendto \
    wait4 kill getpgid";
/// What a broker adds that changes files for the program.
const FILE_BROKER: &str = "mkdirat mknodat symlinkat linkat unlinkat renameat renameat2 ftruncate \
    fchmod fchmodat fchown fchownat utimensat setxattr removexattr umask bind fchdir fstatfs memfd_create \
    landlock_create_ruleset landlock_restrict_self prlimit64 tgkill getsid sched_setaffinity getcpu \
    pwrite64 fgetxattr copy_file_range sendfile";
/// With those of git, and of a C library that starts it.
const JUDGE: &str = "execve vfork wait4 kill pipe2 socketpair sendto dup dup2 dup3 chdir fchdir getcwd memfd_create \
    pwrite64 readv writev flock fsync fdatasync mkdir mkdirat rename renameat renameat2 unlink unlinkat chmod fchmod \
    fchmodat open openat2 stat lstat access faccessat faccessat2 arch_prctl set_tid_address prlimit64 getgid getegid \
    getppid umask utimensat";
const SCANNER: &str = "openat2 fgetxattr mkdirat unlinkat renameat renameat2 \
    fsync fdatasync ftruncate fallocate flock fstatfs prlimit64 copy_file_range sendfile";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Helper {
    Gateway,
    Broker,
    Judge,
    Scanner,
}

pub fn helper_filter(plan: &Plan, helper: Helper) -> Vec<sock_filter> {
    let own = match helper {
        Helper::Gateway => GATEWAY,
        Helper::Broker => BROKER,
        Helper::Judge => JUDGE,
        Helper::Scanner => SCANNER,
    };
    let changes_files = helper == Helper::Broker && plan.own_file_rules().is_some();
    let more = match helper {
        // On the files of logins, which it has opened before.
        Helper::Gateway if plan.network.logins.is_some() => "flock pwrite64 fdatasync",
        _ if changes_files => FILE_BROKER,
        _ => "",
    };
    let mut allowed = vec![false; Syscall::all().count()];
    let names = [COMMON, own, more]
        .into_iter()
        .flat_map(str::split_ascii_whitespace);
    names
        .filter_map(Syscall::named)
        .for_each(|it| allowed[it.index()] = true);
    let decide = |call: Syscall| match (call.name(), helper) {
        // Its flags are out of a filter's sight, and glibc falls back to clone only on ENOSYS.
        ("clone3", _) => NOT_THERE,
        _ if !allowed[call.index()] => FORBID,
        ("clone", Helper::Judge) => lacks(0, NAMESPACES).then(ALLOW, FORBID),
        ("socketpair", _) => masked(1, 0xf, &[SOCK_STREAM, SOCK_SEQPACKET]).then(ALLOW, FORBID),
        ("clone", _) => lacks(0, CLONE_THREAD).then(FORBID, ALLOW),
        ("openat", Helper::Gateway | Helper::Broker) if !changes_files => {
            lacks(2, O_ACCMODE | O_CREAT | O_TRUNC).then(ALLOW, FORBID)
        }
        // The host's own addresses are listed over netlink.
        ("socket", Helper::Gateway) => {
            let netlink = is(2, &[NETLINK_ROUTE]).then(ALLOW, FORBID);
            is_ip().then(ALLOW, is(0, &[AF_NETLINK]).then(netlink, FORBID))
        }
        ("socket", Helper::Broker) => Filter::of(plan).socket(),
        ("ioctl", Helper::Gateway) => {
            is(1, &[FIONBIO as c_int, FIONREAD as c_int]).then(ALLOW, FORBID)
        }
        ("ioctl", Helper::Broker) => {
            let requests = [
                SECCOMP_IOCTL_NOTIF_RECV,
                SECCOMP_IOCTL_NOTIF_SEND,
                SECCOMP_IOCTL_NOTIF_ID_VALID,
                SECCOMP_IOCTL_NOTIF_ADDFD,
                SECCOMP_IOCTL_NOTIF_SET_FLAGS,
            ];
            is(1, &requests.map(|request| request as c_int)).then(ALLOW, FORBID)
        }
        ("prlimit64", Helper::Broker) => is(1, &[RLIMIT_LOCKS as c_int]).then(ALLOW, FORBID),
        ("tgkill", _) => is(0, &[std::process::id().cast_signed()]).then(ALLOW, FORBID),
        ("prlimit64", _) => is(0, &[0]).then(ALLOW, FORBID),
        ("prctl", _) => is(0, &[PR_SET_NAME]).then(ALLOW, FORBID),
        _ => ALLOW,
    };
    compile(Arch::NATIVE, decide, NOT_THERE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_is_that_of_a_call() {
        let lists = [COMMON, GATEWAY, BROKER, FILE_BROKER, JUDGE, SCANNER];
        for name in lists.into_iter().flat_map(str::split_whitespace) {
            assert!(Syscall::named(name).is_some(), "{name}");
        }
    }
}
