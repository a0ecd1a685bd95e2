//! `--report-fd`.

use super::*;
use serde_json::{Value, json};

/// The events of a run with these arguments, which has written nothing to standard error.
fn events(world: &World, arguments: &str) -> Vec<Value> {
    world.probe("", "pid").assert_ok();
    world
        .direct()
        .sh(&format!(
            "exec sandbox-load --report-fd 7 {arguments} 7>~/report"
        ))
        .output()
        .assert_silent();
    world
        .contents("~/report")
        .lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect()
}

fn kinds(events: &[Value]) -> String {
    Vec::from_iter(events.iter().map(|it| it["event"].as_str().unwrap())).join(" ")
}

#[test]
fn a_run_has_a_start_and_an_exit() {
    check(OPTIONS, |world| {
        let limited = format!(
            "--policy {} sleep 30",
            world.policy("limits.wall_time = '2s'")
        );
        for (arguments, status, signal, has_error) in [
            ("--read . sh -c 'exit 125'", json!(125), json!(null), false),
            (
                "--read . sh -c 'kill -TERM $$'",
                json!(null),
                json!(15),
                false,
            ),
            (&limited, json!(124), json!(null), true),
        ] {
            let all = events(world, arguments);
            assert_eq!(kinds(&all), "start exit");
            assert_eq!(
                (
                    &all[1]["status"],
                    &all[1]["signal"],
                    all[1]["error"].is_string()
                ),
                (&status, &signal, has_error)
            );
        }
    });
}

#[test]
fn a_program_that_does_not_start_has_only_a_refusal() {
    check(OPTIONS, |world| {
        world.executable("script", "#!/absent");
        for (arguments, status, cause) in [
            ("--raed . true", 125, "--raed"),
            ("--preset absent true", 125, "unknown preset"),
            ("true", 125, "no stamp"),
            ("--read . absent", 127, "not found"),
            ("--read . ./script", 127, "cannot run"),
            (
                &format!(
                    "--policy {} true",
                    world.policy("secrets.UNSET.hosts = 'a.test'")
                ),
                125,
                "UNSET",
            ),
        ] {
            let all = events(world, arguments);
            assert!(
                kinds(&all) == "refusal"
                    && all[0]["status"] == status
                    && all[0]["message"].as_str().unwrap().contains(cause),
                "{all:?}"
            );
        }
    });
}

#[test]
fn warnings_and_denials_are_events() {
    check(OPTIONS, |world| {
        world.require("curl").file("a \"b\"", "");
        let script =
            "sh -c 'exec 2>&-; cat a\\ \\\"b\\\"; curl -s http://b.test; curl -s http://b.test; :'";
        let denied = |all: &[Value], target: &str| {
            all.iter()
                .filter(|it| it["target"].as_str().is_some_and(|it| it.contains(target)))
                .count()
        };
        let all = events(world, &format!("--read absent --connect a.test {script}"));
        assert_eq!(
            (&*kinds(&all), denied(&all, "b.test")),
            ("warning start denial exit", 1)
        );
        let all = events(world, &format!("--explain --connect a.test {script}"));
        assert_eq!(
            (denied(&all, "a \"b\""), denied(&all, "b.test")),
            (1, 1),
            "{all:?}"
        );
        assert_eq!(all.last().unwrap()["event"], "exit");
    });
}

#[test]
fn the_program_cannot_write_to_the_report() {
    check(OPTIONS, |world| {
        let script = "sh -c 'exec 2>&-; for fd in /proc/self/fd/[3-9] /proc/$PPID/fd/*; do echo forged >>$fd; done; ls /proc/self/fd >list'";
        assert_eq!(
            kinds(&events(world, &format!("--write . {script}"))),
            "start exit"
        );
        assert_eq!(world.contents("list"), "0\n1\n2\n");
    });
}

#[test]
fn the_program_gets_neither_the_reports_file_nor_its_descriptor() {
    check(OPTIONS, |world| {
        let write = "sh -c 'exec 2>&-; echo {} >>report; echo >other'";
        let script = format!("sandbox-load --report-fd 7 --write . {write} 7>>report");
        world.probe("", "pid").assert_ok();
        world.direct().sh(&script).output().assert_status(0);
        assert!(world.exists("other") && !world.contents("report").contains("{}"));
        let script = format!("rm report; mkfifo report; cat report & {script}; wait");
        let output = world.direct().sh(&script).output();
        assert!(
            output.stdout.contains("exit") && !output.stdout.contains("{}"),
            "{output}"
        );
        for fd in [3, 7] {
            let events = events(world, &format!("--keep-fd {fd} --read . true"));
            assert_eq!(kinds(&events), "refusal");
        }
    });
}
