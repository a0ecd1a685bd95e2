//! The seccomp filters: the policy's system call profile, and the gaps that Landlock leaves.

mod badge;
mod bpf;
mod guards;
mod reported;

pub use badge::wears_badge;
pub use reported::{Denials, UNSEEN, call_numbered, listener_filter, tracing_filter};

use crate::plan::{Network, Plan};
use bpf::Decision;
use libc::sock_filter;
use policy_format::syscalls::{Arch, Class, Syscall};
use policy_format::{Policy, Rule};

#[cfg(target_arch = "x86_64")]
const NATIVE: Arch = Arch::X86_64;
#[cfg(target_arch = "aarch64")]
const NATIVE: Arch = Arch::Aarch64;

const ALLOW: Decision = Decision::Return(libc::SECCOMP_RET_ALLOW);
const NOT_THERE: Decision = fail(libc::ENOSYS);

const fn fail(errno: i32) -> Decision {
    Decision::Return(libc::SECCOMP_RET_ERRNO | errno.cast_unsigned())
}

/// What the filter depends on.
struct Filter<'a> {
    network: &'a Network,
    landlock: u32,
    has_pid_namespace: bool,
    has_listener: bool,
    is_strict: bool,
    allowed: Vec<Syscall>,
    denied: Vec<Syscall>,
    /// The policy allows `unshare`.
    may_unshare: bool,
    violation: Decision,
}

pub fn filter(plan: &Plan, badge: Option<[u8; 32]>) -> Vec<sock_filter> {
    let filter = Filter::of(plan);
    let decide = |call: Syscall| {
        let decision = match plan.is_explained {
            true => reported::left_to_filter(call, filter.decide(call)),
            false => filter.decide(call),
        };
        match &badge {
            Some(digest) if call.name() == "prctl" => badge::decision(digest, &decision),
            _ => decision,
        }
    };
    // x32 calls have bit 30 set, so they count as unknown numbers.
    compile(NATIVE, decide, NOT_THERE)
}

impl<'a> Filter<'a> {
    fn of(plan: &'a Plan) -> Self {
        Filter {
            has_pid_namespace: (plan.view.as_ref()).is_some_and(|view| view.has_pid_namespace),
            has_listener: plan.has_listener(),
            ..Filter::new(&plan.policy, &plan.network, plan.landlock)
        }
    }

    fn new(policy: &'a Policy, network: &'a Network, landlock: u32) -> Self {
        let (mut allowed, mut denied) = (Vec::new(), Vec::new());
        for rule in policy.rules() {
            match rule {
                Rule::AllowCall(call) => allowed.push(*call),
                Rule::DenyCall(call) => denied.push(*call),
                _ => {}
            }
        }
        let is_unshare = |call: &Syscall| call.name() == "unshare";
        Filter {
            network,
            landlock,
            has_pid_namespace: false,
            has_listener: false,
            is_strict: policy.has(&Rule::Strict),
            may_unshare: allowed.iter().any(is_unshare) && !denied.iter().any(is_unshare),
            allowed,
            denied,
            violation: match policy.has(&Rule::Kill) {
                true => Decision::Return(libc::SECCOMP_RET_KILL_PROCESS),
                false => fail(libc::EPERM),
            },
        }
    }

    fn decide(&self, call: Syscall) -> Decision {
        let is_denied = self.denied.contains(&call);
        match call.class() {
            // Its flags are out of a filter's sight, and glibc falls back to clone only on ENOSYS.
            Class::Absent if call.name() == "clone3" && (!self.may_unshare || is_denied) => {
                NOT_THERE
            }
            _ if is_denied => self.violation.clone(),
            _ if self.allowed.contains(&call) => self.guard(call),
            Class::Start => self.guard(call),
            Class::Usual if !self.is_strict => self.guard(call),
            Class::Usual | Class::Danger => self.violation.clone(),
            Class::Absent => NOT_THERE,
        }
    }
}

fn compile(arch: Arch, decide: impl Fn(Syscall) -> Decision, other: Decision) -> Vec<sock_filter> {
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

fn audit_arch(arch: Arch) -> u32 {
    const IS_64_BIT_LITTLE_ENDIAN: u32 = 0xc000_0000;
    let machine = match arch {
        Arch::X86_64 => libc::EM_X86_64,
        Arch::Aarch64 => libc::EM_AARCH64,
    };
    IS_64_BIT_LITTLE_ENDIAN | u32::from(machine)
}

#[cfg(test)]
mod tests {
    use super::*;
    use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS};

    #[test]
    fn both_tables_give_each_class_its_answer() {
        let (policy, network) = (Policy::default(), Network::default());
        let errno = |errno: i32| SECCOMP_RET_ERRNO | errno as u32;
        for (arch, read, clone, ptrace, socket) in [
            (Arch::X86_64, 0, 56, 101, 41),
            (Arch::Aarch64, 63, 220, 117, 198),
        ] {
            let filter = Filter::new(&policy, &network, 9);
            let program = compile(arch, |call| filter.decide(call), NOT_THERE);
            let run = |number, first| {
                bpf::tests::run(&program, audit_arch(arch), number, [first, 1, 0, 0, 0, 0])
            };
            assert_eq!([run(read, 0), run(clone, 17)], [SECCOMP_RET_ALLOW; 2]);
            assert_eq!(
                [run(ptrace, 0), run(clone, libc::CLONE_NEWUSER as u32)],
                [errno(libc::EPERM); 2]
            );
            assert_eq!(run(socket, libc::AF_INET as u32), errno(libc::EACCES));
            assert_eq!(
                [435, 400, 9999, read | 1 << 30].map(|n| run(n, 0)),
                [errno(libc::ENOSYS); 4]
            );
            assert_eq!(
                bpf::tests::run(&program, 0x4000_0003, read, [0; 6]),
                SECCOMP_RET_KILL_PROCESS
            );
            for call in Syscall::all().filter(|call| call.class() == Class::Danger) {
                assert!(
                    call.number(arch)
                        .is_none_or(|n| run(n.into(), 0) == errno(libc::EPERM)),
                    "{call}"
                );
            }
        }
    }
}
