//! Beside a restriction, a call that the broker makes gives what the kernel would have given.

use super::*;

fn assert_as_direct(name: &str, more: &str) {
    check(BROKERED, |world| {
        world.require("python3");
        let output = |policy: &str, dir: &str| {
            let run = world.dir(dir).under(&format!("{policy}\n{more}")).cwd(dir);
            scene(run, name)
                .assert_status(0)
                .assert_silent()
                .stdout
                .clone()
        };
        let direct = output(&format!("{WRITE}\n{DIRECT}"), "direct");
        assert!(!direct.is_empty());
        for (policy, dir) in [(WRITE, "plain"), (KEPT, "writes"), (DENIED, "opens")] {
            let brokered = output(policy, dir);
            for (line, (got, wanted)) in brokered.lines().zip(direct.lines()).enumerate() {
                assert_eq!(got, wanted, "line {line} under {policy}");
            }
            assert_eq!(brokered.lines().count(), direct.lines().count());
        }
    });
}

#[test]
fn random_operations_give_the_same_results_and_errors() {
    let seeds = std::env::var("SANDBOX_TEST_SEEDS").unwrap_or("0..3".into());
    assert_as_direct("random_operations", &format!("env.set.SEEDS = '{seeds}'"));
}

#[test]
fn calls_in_bulk_follow_the_umask_and_directories_and_leave_the_processors_alone() {
    assert_as_direct("in_bulk", "");
}

#[test]
fn processors_that_a_thread_sets_for_itself_or_another_stay_set() {
    assert_as_direct("in_bulk_from_threads", "");
    assert_as_direct("pinned_by_another_thread", "");
}

#[test]
fn fifos_wait_take_signals_and_hold_nobody_else_up() {
    assert_as_direct("fifos", "");
}

#[test]
fn unnamed_files_locks_flags_and_watches_work() {
    assert_as_direct("descriptors", "");
}

#[test]
fn a_socket_in_the_project_keeps_its_address() {
    assert_as_direct("sockets", "net.local = true");
}

#[test]
fn a_program_that_asks_not_to_be_dumpable_is_still_served() {
    assert_as_direct("not_dumpable", "");
}

#[test]
fn dev_tty_is_the_callers_own_terminal() {
    check(BROKERED, |world| {
        let policy = DENIED.replace("write = '.'", "write = ['.', '/dev/ptmx', '/dev/pts']");
        scene(world.require("python3").under(&policy), "terminals").assert_stdout("own");
        let mut terminal = world
            .under(&policy)
            .sh("read line </dev/tty; echo got $line")
            .on_terminal();
        terminal.press("typed\n");
        while terminal.line() != "got typed" {}
    });
}

#[test]
fn a_new_file_can_be_run_at_once_and_an_ordinary_start_prints_nothing() {
    check(BROKERED, |world| {
        let script = "for i in $(seq 40); do (mkdir d$i; cp /bin/true d$i/true; d$i/true; set -- d*/; test -d $1) & done; wait; echo d*/true | wc -w";
        for (policy, dir) in [(KEPT, "writes"), (DENIED, "opens")] {
            let run = world.dir(dir).under(policy).cwd(dir);
            run.sh(script).output().assert_stdout("40").assert_silent();
        }
    });
}

#[test]
fn limits_file_size_applies_to_what_the_broker_truncates() {
    check(BROKERED, |world| {
        let script = "import os, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); os.truncate('file', 2000)";
        let run = world
            .require("python3")
            .file("file", "")
            .under(&format!("{KEPT}\nlimits.file_size = '1kB'"));
        run.args(&["python3", "-ISc", script])
            .output()
            .assert_status(1);
        assert_eq!(world.contents("file"), "");
    });
}
