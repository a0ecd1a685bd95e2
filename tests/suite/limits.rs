//! `[limits]`.

use harness::promise::*;
use harness::*;

#[test]
fn per_process_limits_are_set_and_cannot_be_raised() {
    check(PROCESS_LIMITS, |world| {
        for policy in at_every_level("limits.open_files = 64\nlimits.file_size = '1KiB'") {
            let output = world.probe(
                &policy,
                "limit open_files; limit file_size; set-limit open_files 65",
            );
            output.assert_answers(&["ok 64 64", "ok 1024 1024", "EPERM"]);
        }
    });
}

#[test]
fn without_limits_the_inherited_ones_stay() {
    check(PROCESS_LIMITS, |world| {
        let limits = "limit open_files; limit file_size; limit cpu_time";
        for policy in at_every_level("") {
            world
                .probe(&policy, limits)
                .assert_answers(&world.unconfined(limits).answers());
        }
    });
}

#[test]
fn a_limit_never_raises_an_inherited_one() {
    check(PROCESS_LIMITS, |world| {
        let run = world
            .under("limits.open_files = 512")
            .after("set-limit open_files 128");
        run.probe("limit open_files")
            .output()
            .assert_value("128 128");
    });
}

#[test]
fn a_file_stops_growing_at_file_size() {
    check(PROCESS_LIMITS, |world| {
        let policy = "fs.write = '.'\nlimits.file_size = '1KiB'";
        let output = world.probe(policy, "ignore SIGXFSZ; fill fits 1024; fill big 1025");
        output.assert_answers(&["ok", "ok", "EFBIG"]);
    });
}

#[test]
fn cpu_time_ends_a_busy_process() {
    check(PROCESS_LIMITS, |world| {
        use std::os::unix::process::ExitStatusExt;
        let output = world.probe("limits.cpu_time = '1s'", "spin");
        assert!(
            matches!(output.status.signal(), Some(libc::SIGXCPU | libc::SIGKILL)),
            "{output}"
        );
    });
}

#[test]
fn wall_time_ends_the_whole_tree_with_124() {
    check(WALL_TIME, |world| {
        // The daemon holds standard output, so this returns only once it is gone too.
        let output = world.probe("limits.wall_time = '500ms'", "daemon; block SIGTERM; hang");
        output.assert_status(124).assert_says("wall_time");
    });
}

#[test]
fn wall_time_ends_a_fork_storm() {
    check(WALL_TIME, |world| {
        // The storm holds standard output, and ends by itself only once this test has given up.
        let output = world.probe("limits.wall_time = '1s'", "hop 16; hang");
        output.assert_status(124).assert_says("wall_time");
    });
}

#[test]
fn wall_time_ends_a_run_whose_output_nobody_reads() {
    check(WALL_TIME, |world| {
        let policy = world.policy("limits.wall_time = '500ms'");
        world
            .file("~/closed", "")
            .direct()
            .sh("mkfifo pipe")
            .output()
            .assert_status(0);
        for (options, script) in [
            ("", "yes >&2"),
            ("--explain", "yes >&2 & sleep 0.2; cat ~/closed; wait"),
            (
                "--explain --log /dev/stderr",
                "yes >&2 & sleep 0.2; cat ~/closed; wait",
            ),
        ] {
            let line =
                format!("exec sandbox-load --policy {policy} {options} sh -c '{script}' 2<>pipe");
            world.under("").probe("pid").output().assert_ok();
            world.direct().sh(&line).output().assert_status(124);
        }
    });
}

#[test]
fn a_log_that_nobody_reads_holds_up_no_signal_and_is_reported() {
    check(WALL_TIME, |world| {
        let server = Server::tcp();
        let policy = format!("net.allow = '{}'", server.address);
        let script = format!(
            "mkfifo pipe; exec 3<>pipe; yes 2>/dev/null | dd of=pipe bs=4096 oflag=nonblock 2>/dev/null || :
             exec sandbox-load --policy {} --log /dev/fd/3 probe --serve",
            world.policy(&policy)
        );
        world.under(&policy).probe("pid").output().assert_ok();
        let mut run = world.direct().sh(&script).spawn();
        run.expect("ready");
        run.ask(&format!("tcp {}", server.address)).assert_ok();
        server.assert_reached();
        run.signal(Signal::SIGTERM);
        run.expect_end_of_stdout();
        run.finish()
            .assert_killed_by(Signal::SIGTERM)
            .assert_says("the log lacks");
    });
}

#[test]
fn a_run_within_its_wall_time_ends_when_the_program_does() {
    check(WALL_TIME, |world| {
        world
            .probe("limits.wall_time = '1d'", "exit 3")
            .assert_status(3)
            .assert_silent();
    });
}

#[test]
fn memory_ends_a_tree_that_takes_too_much() {
    check(MEMORY, |world| {
        let policy = "limits.memory = '24MiB'";
        world.probe(policy, "allocate 4").assert_ok();
        let output = world.probe(policy, "fork; allocate 48");
        assert!(
            !output.status.success() && output.answers() == ["ok"],
            "{output}"
        );
        world.unconfined("allocate 48").assert_ok();
    });
}

#[test]
fn processes_caps_the_tree() {
    check(PROCESSES, |world| {
        world
            .probe("limits.processes = 8", "children 4; children 8")
            .assert_answers(&["ok", "EAGAIN"]);
        world.probe("", "children 8").assert_ok();
    });
}

/// The directory of the cgroup that a run is in.
fn cgroup_of(run: &mut Session) -> String {
    let membership = run.ask("read /proc/self/cgroup").value();
    format!("/sys/fs/cgroup{}", membership.rsplit_once("0::").unwrap().1)
}

#[test]
fn the_program_cannot_lift_its_cgroups_limit() {
    check(PROCESSES, |world| {
        let mut run = world.under("limits.processes = 8").serve();
        let own = cgroup_of(&mut run);
        assert_eq!(world.contents(&format!("{own}/pids.max")).trim(), "8");
        run.ask(&format!(
            "write {own}/pids.max; write {own}/../cgroup.procs"
        ))
        .assert_denied();
    });
}

#[test]
fn a_runs_cgroup_is_removed_when_it_ends() {
    check(PROCESSES, |world| {
        let mut run = world.under("limits.processes = 8").serve();
        let own = cgroup_of(&mut run);
        assert!(run.ask("daemon").succeeded() && world.exists(&own));
        run.finish().assert_status(0);
        assert!(!world.exists(&own));
    });
}

#[test]
fn a_bare_number_is_refused_with_an_example() {
    check(WALL_TIME, |world| {
        world.probe("limits.wall_time = '60s'", "pid").assert_ok();
        let output = world.probe("limits.wall_time = 60", "pid");
        output
            .assert_refused(":1:20: write a number and a unit")
            .assert_says("\"60s\"");
    });
}
