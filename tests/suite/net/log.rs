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
