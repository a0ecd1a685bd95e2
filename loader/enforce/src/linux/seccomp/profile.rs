//! The policy's system call profile: what it decides for each call.

use super::bpf::Decision;
use super::compile::{NOT_THERE, fail};
use super::conditions::Conditions;
use policy_format::syscalls::{Class, Syscall};
use policy_format::{Policy, Rule};
use sandbox_plan::{Network, Plan};

/// What the decision on each call depends on.
pub struct Filter<'a> {
    conditions: Conditions<'a>,
    is_strict: bool,
    allows_system_v: bool,
    allowed: Vec<Syscall>,
    denied: Vec<Syscall>,
}

impl<'a> Filter<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let mut filter = Filter::new(&plan.policy, &plan.network, plan.landlock);
        filter.conditions.has_pid_namespace =
            plan.view.as_ref().is_some_and(|it| it.has_pid_namespace);
        filter.allows_system_v = plan.allows_system_v();
        filter.conditions.has_listener = plan.has_listener();
        filter.conditions.is_init_broker = plan.is_init_broker();
        filter.conditions.files = plan.files.as_ref();
        filter.conditions.brokers_signals = plan.brokers_signals;
        filter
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
        let conditions = Conditions {
            network,
            landlock,
            has_pid_namespace: false,
            has_listener: false,
            is_init_broker: false,
            files: None,
            brokers_signals: false,
            may_unshare: allowed.iter().any(is_unshare) && !denied.iter().any(is_unshare),
            violation: match policy.has(&Rule::Kill) {
                true => Decision::Return(libc::SECCOMP_RET_KILL_PROCESS),
                false => fail(libc::EPERM),
            },
        };
        Filter {
            conditions,
            is_strict: policy.has(&Rule::Strict),
            allows_system_v: false,
            allowed,
            denied,
        }
    }

    /// Which sockets the program may make.
    pub fn socket(&self) -> Decision {
        self.conditions.socket()
    }

    pub fn decide(&self, call: Syscall) -> Decision {
        let is_denied = self.denied.contains(&call);
        match call.class() {
            // Its flags are out of a filter's sight, and glibc falls back to clone only on ENOSYS.
            Class::Absent
                if call.name() == "clone3" && (!self.conditions.may_unshare || is_denied) =>
            {
                NOT_THERE
            }
            _ if is_denied => self.conditions.violation.clone(),
            _ if self.allowed.contains(&call) => self.conditions.of(call),
            Class::Start => self.conditions.of(call),
            Class::Usual if !self.is_strict => self.conditions.of(call),
            Class::Danger if self.allows_system_v && call.is_system_v() => self.conditions.of(call),
            Class::Usual | Class::Danger => self.conditions.violation.clone(),
            Class::Absent => NOT_THERE,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::bpf;
    use super::super::compile::{audit_arch, compile};
    use super::*;
    use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS};
    use policy_format::syscalls::Arch;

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
