//! Exit, signals, pipes and clean-up: a supervised run does what a direct one does.

use harness::promise::*;
use harness::*;

use Signal::*;

/// A direct run, which shows that the expectation is right, and then those that must match it.
pub fn direct_and_confined(world: &World) -> [Run<'_>; 4] {
    [
        world.direct(),
        world.under(""),
        world.under(SUPERVISED),
        world.under(BROKER_ALONE),
    ]
}

#[test]
fn death_by_signal_is_reported_as_such() {
    check(TERMINAL, |world| {
        for run in direct_and_confined(world) {
            for signal in [SIGTERM, SIGKILL, SIGSEGV, SIGINT, SIGPIPE] {
                run.clone()
                    .probe(&format!("die {signal}"))
                    .output()
                    .assert_killed_by(signal)
                    .assert_silent();
            }
        }
    });
}

#[test]
fn a_signal_to_the_loader_ends_a_program_that_does_not_handle_it() {
    check(TERMINAL, |world| {
        for run in direct_and_confined(world) {
            let mut run = run.serve();
            run.signal(SIGTERM);
            run.expect_end_of_stdout();
            run.finish().assert_killed_by(SIGTERM);
        }
    });
}

fn assert_each_signal_arrives_once(world: &World, send: fn(&Session, Signal)) {
    for run in direct_and_confined(world) {
        let mut run = run.probe("report-signals").spawn();
        run.expect("ready");
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGALRM, SIGWINCH] {
            send(&run, signal);
            run.expect(signal.as_str());
            // A second copy would arrive before the marker has made two trips.
            for _ in 0..2 {
                run.signal(SIGUSR2);
                run.expect("SIGUSR2");
            }
        }
        run.signal(SIGTERM);
        run.finish().assert_stdout("SIGTERM");
    }
}

#[test]
fn a_signal_to_the_loader_arrives_exactly_once() {
    check(TERMINAL, |world| {
        assert_each_signal_arrives_once(world, Session::signal)
    });
}

#[test]
fn a_signal_to_the_process_group_arrives_exactly_once() {
    check(TERMINAL, |world| {
        assert_each_signal_arrives_once(world, Session::signal_group)
    });
}

#[test]
fn ignored_and_blocked_signals_are_inherited() {
    check(TERMINAL, |world| {
        // `grep` reports the state that it was given; the probe's runtime would ignore SIGPIPE.
        let states = direct_and_confined(world).map(|run| {
            let run = run.after("ignore SIGHUP; ignore SIGCHLD; block SIGUSR1");
            run.words("grep -E ^Sig(Ign|Blk) /proc/self/status")
                .output()
                .assert_status(0)
                .stdout
                .clone()
        });
        assert_eq!([&states[1], &states[2]], [&states[0]; 2]);
    });
}

#[test]
fn input_and_both_outputs_pass_through_pipes() {
    check(TERMINAL, |world| {
        for run in direct_and_confined(world) {
            let mut run = run.sh("cat; echo aside >&2").spawn();
            run.send("line");
            run.expect("line");
            assert_eq!(run.finish().assert_stdout("").stderr, "aside\n");
        }
    });
}

#[test]
fn a_reader_that_goes_away_means_sigpipe() {
    check(TERMINAL, |world| {
        for run in direct_and_confined(world) {
            let mut run = run.words("yes").spawn();
            run.expect("y");
            run.close_stdout();
            run.finish().assert_killed_by(SIGPIPE).assert_silent();
        }
    });
}

#[test]
fn the_reader_sees_the_end_when_the_program_closes_its_output() {
    check(TERMINAL, |world| {
        for run in direct_and_confined(world) {
            let mut run = run.sh("exec >&-; read line; exit 3").spawn();
            run.expect_end_of_stdout();
            run.send("go");
            run.finish().assert_status(3);
        }
    });
}

#[test]
fn an_orphans_exit_is_not_taken_for_the_programs() {
    check(TERMINAL, |world| {
        // `cat` ends only when the orphan has.
        world
            .sh(SUPERVISED, "(sh -c 'exit 9' &) | cat; exit 3")
            .assert_status(3);
    });
}

#[test]
fn background_processes_end_with_the_program() {
    check(CLEAN_END, |world| {
        // The daemon holds standard output, so this returns only once it is gone.
        for policy in [SUPERVISED, BROKER_ALONE] {
            world
                .probe(policy, "daemon; exit 3")
                .assert_status(3)
                .assert_answers(&["ok"]);
        }
    });
}

#[test]
fn the_program_ends_when_the_supervisor_is_killed() {
    check(CLEAN_END, |world| {
        let mut run = world.under(SUPERVISED).serve();
        run.signal(SIGKILL);
        run.expect_end_of_stdout();
    });
}

#[test]
fn background_processes_end_when_the_supervisor_is_killed() {
    check(CLEAN_END, |world| {
        for policy in [SUPERVISED, BROKER_ALONE] {
            for kill in [Session::signal, Session::signal_group] {
                let mut run = world.under(policy).serve();
                run.ask("daemon").assert_ok();
                kill(&run, SIGKILL);
                run.expect_end_of_stdout();
            }
        }
    });
}

#[test]
fn a_supervised_run_removes_its_tmpdir() {
    check(CLEAN_END, |world| {
        world
            .probe(SUPERVISED, "mkdir $TMPDIR/a; write $TMPDIR/a/scratch")
            .assert_ok();
        let left = world.tree("~/../tmp");
        assert!(
            left.iter()
                .all(|path| !path.ends_with("/a") && !path.ends_with("scratch")),
            "{left:?}"
        );
    });
}

#[test]
fn no_mount_of_a_run_shows_on_the_host() {
    check(crate::review::THROWAWAY, |world| {
        let policy = format!("fs.throwaway = 'cache'\n{SUPERVISED}");
        let mut run = world.dir("cache").under(&policy).serve();
        assert!(
            run.ask("read /proc/self/mountinfo")
                .value()
                .contains(&world.absolute("cache"))
        );
        assert!(
            !world
                .contents("/proc/self/mountinfo")
                .contains(&world.absolute("~"))
        );
    });
}

#[test]
fn a_program_that_is_stopped_and_continued_from_inside_ends_as_usual() {
    check(TERMINAL, |world| {
        let waker = "until grep -q stopped /proc/$$/status; do :; done; sleep 0.1; kill -CONT $$";
        let script = format!("({waker}) & kill -STOP $$; echo resumed");
        for policy in at_every_level("") {
            world.sh(&policy, &script).assert_stdout("resumed");
        }
    });
}

#[test]
fn the_supervisors_memory_is_closed_to_the_users_other_processes() {
    check(PRIVILEGES, |world| {
        let peer = match host().root {
            true => "setpriv --bounding-set=-all --inh-caps=-all",
            false => "",
        };
        let read = |policy| {
            let run = world.under(policy).serve();
            let line = format!("{peer} probe read /proc/{}/environ", run.pid());
            world.require("setpriv").direct().words(&line).output()
        };
        if host().has_unsupervised_runs() {
            read(DIRECT).assert_ok();
        }
        read(SUPERVISED).assert_denied();
    });
}
