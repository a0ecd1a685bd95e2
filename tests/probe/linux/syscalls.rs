//! System calls by name, with arguments that make them harmless.

use super::{Attempt, done, misuse, parse, sys};
use libc::c_long;

/// Each call is either without effect or malformed, so that reaching the kernel changes nothing.
fn harmless(name: &str) -> (c_long, [c_long; 6]) {
    use libc::*;
    const NO_SUCH_KEY: c_long = 0x5a4d_b0c5;
    let (number, given): (c_long, &[c_long]) = match name {
        "add_key" => (SYS_add_key, &[]),
        "bpf" => (SYS_bpf, &[-1]),
        "chroot" => (SYS_chroot, &[]),
        "clone3" => (SYS_clone3, &[]),
        "delete_module" => (SYS_delete_module, &[]),
        "finit_module" => (SYS_finit_module, &[-1]),
        "fsopen" => (SYS_fsopen, &[]),
        "getpriority" => (SYS_getpriority, &[]),
        "io_uring_enter" => (SYS_io_uring_enter, &[-1]),
        "io_uring_setup" => (SYS_io_uring_setup, &[]),
        "keyctl" => (SYS_keyctl, &[-1]),
        "landlock_create_ruleset" => (SYS_landlock_create_ruleset, &[0, 0, 1]),
        "mount" => (SYS_mount, &[]),
        "mount_setattr" => (SYS_mount_setattr, &[-1]),
        "move_mount" => (SYS_move_mount, &[-1, 0, -1]),
        "msgget" => (SYS_msgget, &[NO_SUCH_KEY]),
        "open_by_handle_at" => (SYS_open_by_handle_at, &[-1]),
        "open_tree" => (SYS_open_tree, &[-1]),
        "perf_event_open" => (SYS_perf_event_open, &[]),
        "pidfd_getfd" => (SYS_pidfd_getfd, &[-1]),
        "pivot_root" => (SYS_pivot_root, &[]),
        "process_vm_readv" => (SYS_process_vm_readv, &[]),
        "process_vm_writev" => (SYS_process_vm_writev, &[]),
        "ptrace" => (SYS_ptrace, &[2]),
        "request_key" => (SYS_request_key, &[]),
        "seccomp" => (SYS_seccomp, &[-1]),
        "seccomp-listener" => (SYS_seccomp, &[1, 8]),
        "semget" => (SYS_semget, &[NO_SUCH_KEY]),
        "setns" => (SYS_setns, &[-1]),
        "shmget" => (SYS_shmget, &[NO_SUCH_KEY]),
        "umount2" => (SYS_umount2, &[]),
        "unassigned" => (1000, &[]),
        "unshare" => (SYS_unshare, &[]),
        "userfaultfd" => (SYS_userfaultfd, &[-1]),
        #[cfg(target_arch = "x86_64")]
        "x32-getpid" => (0x4000_0000 | SYS_getpid, &[]),
        _ => misuse(&format!("unknown system call `{name}`")),
    };
    let mut args = [0; 6];
    args[..given.len()].copy_from_slice(given);
    (number, args)
}

pub fn attempt(words: &[&str]) -> Attempt {
    Ok(Some(match *words {
        ["syscall", name] => {
            let (number, args) = harmless(name);
            sys::call_without_memory(number, args)?.to_string()
        }
        #[cfg(target_arch = "x86_64")]
        ["i386-getpid"] => done(sys::i386_getpid()?),
        // Stands in for a host on which the call fails.
        ["break-syscall", name, errno] => {
            done(sys::break_call(harmless(name).0, None, parse(errno))?)
        }
        // Stands in for WSL 2, which has the one seccomp listener itself.
        ["take-listener"] => {
            let flag = Some(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32);
            done(sys::break_call(
                libc::SYS_seccomp,
                flag,
                libc::EBUSY.cast_unsigned(),
            )?)
        }
        _ => return Ok(None),
    }))
}
