//! From a decision for each system call to a filter.

use super::bpf::{self, Decision};
use libc::sock_filter;
use policy_format::syscalls::{Arch, Syscall};

pub const ALLOW: Decision = Decision::Return(libc::SECCOMP_RET_ALLOW);
pub const NOT_THERE: Decision = fail(libc::ENOSYS);

pub const fn fail(errno: i32) -> Decision {
    Decision::Return(libc::SECCOMP_RET_ERRNO | errno.cast_unsigned())
}

/// Numbers that name no call get `other`.
pub fn compile(
    arch: Arch,
    decide: impl Fn(Syscall) -> Decision,
    other: Decision,
) -> Vec<sock_filter> {
    // The last entry is for all higher numbers, so it is that of an unknown call.
    let highest = Syscall::all().filter_map(|call| call.number(arch)).max();
    let mut table = vec![other; usize::from(highest.unwrap_or(0)) + 2];
    for call in Syscall::all() {
        if let Some(number) = call.number(arch) {
            table[usize::from(number)] = decide(call);
        }
    }
    // A 32-bit program can do nothing at all, not even exit, so it is ended.
    bpf::compile(audit_arch(arch), libc::SECCOMP_RET_KILL_PROCESS, &table)
}

pub fn audit_arch(arch: Arch) -> u32 {
    const IS_64_BIT_LITTLE_ENDIAN: u32 = 0xc000_0000;
    let machine = match arch {
        Arch::X86_64 => libc::EM_X86_64,
        Arch::Aarch64 => libc::EM_AARCH64,
    };
    IS_64_BIT_LITTLE_ENDIAN | u32::from(machine)
}
