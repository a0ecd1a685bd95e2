//! `[syscalls]`, and the default profile.

use harness::promise::*;
use harness::*;

const DANGEROUS: &str = "ptrace process_vm_readv process_vm_writev pidfd_getfd mount umount2 pivot_root \
    chroot fsopen open_tree move_mount mount_setattr setns add_key keyctl request_key shmget msgget semget \
    io_uring_setup io_uring_enter bpf perf_event_open userfaultfd open_by_handle_at finit_module delete_module";

fn calls(names: &str) -> String {
    names
        .split_whitespace()
        .map(|name| format!("syscall {name}"))
        .collect::<Vec<_>>()
        .join(";")
}

#[test]
fn dangerous_calls_get_eperm() {
    check(SYSCALLS, |world| {
        for policy in at_every_level("") {
            world
                .probe(&policy, &calls(DANGEROUS))
                .assert_errno(&["EPERM"]);
        }
    });
}

#[test]
fn an_allowed_call_reaches_the_kernel_and_its_neighbours_do_not() {
    check(SYSCALLS, |world| {
        let policy = "syscalls.allow = ['ptrace', 'shmget', 'process_vm_readv']";
        let output = world.probe(
            policy,
            &calls("ptrace shmget process_vm_readv process_vm_writev semget"),
        );
        output.assert_answers(&["ESRCH", "ENOENT", "ok 0", "EPERM", "EPERM"]);
    });
}

#[test]
fn unknown_calls_and_clone3_get_enosys() {
    check(SYSCALLS, |world| {
        // glibc falls back to clone only on ENOSYS.
        world
            .probe("", &calls("clone3 unassigned"))
            .assert_errno(&["ENOSYS"]);
        world.probe("", "thread; run true").assert_ok();
    });
}

#[test]
fn namespaces_cannot_be_made_unless_unshare_is_allowed() {
    check(SYSCALLS, |world| {
        let both = "clone-user; unshare-user";
        for policy in at_every_level("") {
            world.probe(&policy, both).assert_errno(&["EPERM"]);
        }
        if host().namespaces {
            world.probe("syscalls.allow = 'unshare'", both).assert_ok();
        }
    });
}

#[test]
fn deny_beats_the_profile_and_allow() {
    check(SYSCALLS, |world| {
        world.probe("", &calls("getpriority")).assert_ok();
        let policy = "syscalls.allow = 'ptrace'\nsyscalls.deny = ['ptrace', 'getpriority']";
        world
            .probe(policy, &calls("ptrace getpriority"))
            .assert_errno(&["EPERM"]);
    });
}

#[test]
fn denying_socket_beats_unrestricted() {
    check(SYSCALLS, |world| {
        let policy = "net.unrestricted = true\nsyscalls.deny = 'socket'";
        world
            .probe(policy, "socket tcp; socket route")
            .assert_errno(&["EPERM"]);
    });
}

#[test]
fn allowing_a_call_does_not_open_the_network() {
    check(SYSCALLS, |world| {
        let policy = "syscalls.allow = ['socket', 'connect', 'sendto']";
        world
            .probe(policy, "socket udp; socket unix; socket mptcp")
            .assert_denied();
    });
}

#[test]
fn strict_starts_a_process_and_allows_little_else() {
    check(SYSCALLS, |world| {
        let strict = "syscalls.profile = 'strict'";
        for policy in at_every_level(strict) {
            world.under(&policy).words("true").output().assert_status(0);
        }
        world
            .probe(strict, "syscall getpriority; pair stream; socket route")
            .assert_denied();
        world
            .probe(
                &format!("{strict}\nsyscalls.allow = 'getpriority'"),
                "syscall getpriority",
            )
            .assert_ok();
    });
}

#[test]
fn kill_ends_the_program_at_its_first_violation() {
    check(SYSCALLS, |world| {
        for policy in at_every_level("syscalls.on_violation = 'kill'") {
            let output = world.probe(&policy, "print before; syscall ptrace; print after");
            output
                .assert_killed_by(Signal::SIGSYS)
                .assert_answers(&["ok before"]);
        }
    });
}

#[test]
fn kill_spares_what_ordinary_programs_try_and_do_without() {
    check(SYSCALLS, |world| {
        let output = world.probe(
            "syscalls.on_violation = 'kill'",
            "thread; syscall unassigned; socket unix",
        );
        assert_eq!(output.assert_status(0).answers()[..2], ["ok", "ENOSYS"]);
    });
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_other_x86_call_tables_are_closed() {
    check(SYSCALLS, |world| {
        for call in ["i386-getpid", "syscall x32-getpid"] {
            let output = world.probe("", &format!("print before; {call}"));
            // A kernel without the i386 table answers with SIGSEGV.
            let closed =
                !output.status.success() || matches!(output.answers()[1], "ENOSYS" | "EPERM");
            assert!(output.answers()[0] == "ok before" && closed, "{output}");
        }
    });
}

#[test]
fn the_program_cannot_type_into_its_terminal() {
    check(SYSCALLS, |world| {
        // Unfiltered, TIOCLINUX fails on a pseudo-terminal with ENOTTY, so EPERM is the filter's.
        assert_eq!(
            world
                .direct()
                .words("probe --serve")
                .on_terminal()
                .expect("ready")
                .ask("console"),
            "ENOTTY"
        );
        for policy in at_every_level("") {
            let mut terminal = world.under(&policy).words("probe --serve").on_terminal();
            terminal.expect("ready");
            for way in ["type", "type-high-bits", "console", "console-high-bits"] {
                assert_eq!(terminal.ask(way), "EPERM", "{way}");
            }
        }
    });
}

#[test]
fn no_listener_of_the_programs_can_take_the_supervisors_place() {
    check(SYSCALLS, |world| {
        // With no filter given, the kernel's own answer is EFAULT.
        let ask = "syscall seccomp-listener";
        // Before Linux 6.12, a host with no pid namespace has a broker for signals in every run.
        let has_no_broker = host().has_unsupervised_runs() || host().pid_namespace;
        let answer = if has_no_broker { "EFAULT" } else { "EBUSY" };
        world.probe(DIRECT, ask).assert_errno(&[answer]);
        world
            .under("")
            .words("--explain")
            .probe(ask)
            .output()
            .assert_errno(&["EBUSY"]);
    });
}
