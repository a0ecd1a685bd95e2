//! Privileges, and the user's other processes.

use harness::promise::*;
use harness::*;

#[test]
fn no_capability_is_held_or_regained_by_exec() {
    check(PRIVILEGES, |world| {
        let sets = "status CapEff; status CapPrm; status CapInh; status CapAmb";
        for policy in at_every_level("") {
            let output = world
                .under(&policy)
                .args(&["probe", "--after", "pid", "/proc/self/exe", sets])
                .output();
            output.assert_answers(&["ok 0000000000000000"; 4]);
            world.probe(&policy, "status NoNewPrivs").assert_value("1");
        }
    });
}

#[test]
fn another_processs_environment_and_files_are_closed() {
    check(PRIVILEGES, |world| {
        let other = world.file("file", "").bystander();
        let at = format!("/proc/{}", other.pid());
        assert!(
            world
                .unconfined(&format!("read {at}/environ"))
                .value()
                .contains(SECRET)
        );
        let reads = format!("read {at}/environ; open {at}/mem; open {at}/fd/0; read {at}/cwd/file");
        for policy in at_every_level("fs.read = '.'") {
            world.probe(&policy, &reads).assert_denied_or(&["ENOENT"]);
        }
    });
}

#[test]
fn another_processs_limits_cannot_be_changed() {
    check(PRIVILEGES, |world| {
        let other = world.bystander();
        let change = format!("limit-other {}", other.pid());
        for policy in at_every_level("") {
            world.probe(&policy, &change).assert_denied_or(&["ESRCH"]);
        }
        world.probe("", "limit-other 0").assert_ok();
        world.unconfined(&change).assert_ok();
    });
}

#[test]
fn another_process_cannot_be_signalled() {
    check(SIGNALS, |world| {
        let other = world.bystander();
        // SIGWINCH does nothing to a process that has not asked for it.
        let signals = format!("signal {0} SIGWINCH; signal -{0} SIGWINCH", other.pid());
        world.unconfined(&signals).assert_ok();
        // Before Linux 6.12, the second kind of host leaves this to the broker.
        for scene in ["pid", &crate::hosts::useless_namespaces()] {
            for policy in at_every_level("") {
                let run = world.under(&policy).after(scene);
                run.clone()
                    .probe(&signals)
                    .output()
                    .assert_denied_or(&["ESRCH"]);
                run.probe("kill-child; signal 0 SIGWINCH")
                    .output()
                    .assert_ok();
            }
        }
    });
}

#[test]
fn a_signal_to_the_own_group_spares_the_users_other_members() {
    check(SIGNALS, |world| {
        let script = format!(
            "trap 'echo outside' USR1; sandbox-load --policy {} sh -c 'trap \"echo inside\" USR1; kill -USR1 0; sleep 0.1'",
            world.policy("")
        );
        let run = world.direct().after(&crate::hosts::useless_namespaces());
        world.probe("", "pid").assert_ok();
        run.sh(&script).output().assert_stdout("inside");
    });
}

#[test]
fn other_processes_are_out_of_sight_where_a_pid_namespace_can_be_had() {
    check(HIDDEN, |world| {
        let other = world.bystander();
        let look = format!("read /proc/{}/cmdline", other.pid());
        world.unconfined(&look).assert_ok();
        let output = world.probe(SUPERVISED, &look);
        if host().pid_namespace {
            output.assert_errno(&["ENOENT"]);
        } else {
            output.assert_ok();
            gap();
        }
    });
}

#[test]
fn the_limits_of_the_programs_parent_cannot_be_changed() {
    check(PRIVILEGES, |world| {
        // With a pid namespace that is the run's init, and under --explain its broker.
        for options in ["", "--explain"] {
            let mut run = world.under(SUPERVISED).words(options).serve();
            let parent = run.ask("status PPid").value();
            run.ask(&format!("limit-other {parent}")).assert_denied();
            run.ask("limit-other 0").assert_ok();
        }
    });
}
