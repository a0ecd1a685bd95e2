//! `--log`.

use super::web::{self, Site, hello};
use super::*;
use harness::*;

#[test]
fn each_connection_gets_a_line() {
    check(LOG, |world| {
        let (site, port) = (Site::http(hello), web::echo("127.0.0.1"));
        let (api, other) = (site.at("api.test"), site.at("other.test"));
        let policy = allowing(&[&api, &format!("127.0.0.1:{port}")]) + "fs.execute = '$BIN'";
        let script = format!(
            "curl -s {api}/?private {other} --next -sp {api}
             probe 'call 127.0.0.1:{port}; call 127.0.0.1:{}'",
            site.port
        );
        let run = world.require("curl").under(&policy);
        let run = run.args(&["--log", &world.absolute("~/log")]);
        run.sh(&script).output().assert_status(0);

        let log = world.contents("~/log");
        let lines = log.lines().map(|line| serde_json::from_str(line).unwrap());
        let lines = lines.filter(|line: &serde_json::Value| line["event"] == "connection");
        let lines = lines.map(|line| {
            let [host, route, verdict] =
                ["host", "route", "verdict"].map(|key| line[key].as_str().unwrap());
            format!("{host}:{} {route} {verdict}", line["port"])
        });
        let direct = if host().namespaces {
            "transparent"
        } else {
            "broker"
        };
        let expected = [
            format!("{api} http allowed"),
            format!("{other} http refused"),
            format!("{api} connect allowed"),
            format!("127.0.0.1:{port} {direct} allowed"),
            format!("127.0.0.1:{} {direct} refused", site.port),
        ];
        assert_eq!(lines.collect::<Vec<_>>(), expected);
        assert!(!log.contains("private"));
    });
}

/// Each of `count` denials is a record of about 250 bytes.
fn denials<'w>(world: &'w World, count: usize) -> Run<'w> {
    let read = |number| {
        world.file(&format!("~/closed-{number}"), "");
        format!("read ~/closed-{number}")
    };
    let run = world
        .under("")
        .args(&["--explain", "--log", &world.absolute("~/log")]);
    run.probe(&Vec::from_iter((0..count).map(read)).join(";"))
}

/// The numbers of those denials in `text`, whose lines must all be whole.
fn numbers<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let records = lines.map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let number = |it: serde_json::Value| {
        it["target"]
            .as_str()?
            .rsplit_once("closed-")?
            .1
            .parse()
            .ok()
    };
    records.filter_map(number).collect()
}

#[test]
fn records_that_the_file_has_no_room_for_are_printed_and_no_line_is_torn() {
    check(LOG, |world| {
        // As on a full disk, a write first comes short and then fails.
        let output = denials(world, 12)
            .after("set-limit file_size 1500")
            .output();
        output
            .assert_says("cannot write the log")
            .assert_says("the log lacks");
        let log = world.contents("~/log");
        let printed = output.stderr.lines().filter(|line| line.starts_with('{'));
        assert!(
            log.ends_with('\n') && printed.clone().count() > 0,
            "{output}"
        );
        assert_eq!(numbers(log.lines().chain(printed)), Vec::from_iter(0..12));

        world.file("~/log", "");
        assert!(!denials(world, 12).output().stderr.contains("the log"));
        assert_eq!(
            numbers(world.contents("~/log").lines()),
            Vec::from_iter(0..12)
        );
    });
}

#[test]
fn a_line_that_an_earlier_run_left_torn_is_not_continued() {
    check(LOG, |world| {
        world.file("~/log", r#"{"time":"20"#);
        denials(world, 1).output().assert_denied();
        let log = world.contents("~/log");
        assert_eq!(log.lines().next(), Some(r#"{"time":"20"#));
        assert_eq!(numbers(log.lines().skip(1)), [0]);
    });
}
