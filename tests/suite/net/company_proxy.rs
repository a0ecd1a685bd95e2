//! A proxy in the loader's own environment. It alone knows where far.test is.

use super::web::{Site, hello};
use super::*;
use harness::*;
use std::io::Write;

#[test]
fn allowed_requests_go_through_it_with_its_password() {
    check(COMPANY_PROXY, |world| {
        // After a CONNECT it plays the server too.
        let proxy = Site::http(|exchange| match exchange.head.starts_with("CONNECT") {
            true => exchange
                .peer
                .get_mut()
                .write_all(b"HTTP/1.1 200 OK\r\n\r\n"),
            false => hello(exchange),
        });
        let url = format!("http://me:pa55@{}", proxy.at("127.0.0.1"));
        let script = "curl -s far.test/a --next -sp far.test:443/b --next -so /dev/null other.test
                      ! env | grep pa55";
        let policy = allowing(&["far.test"]) + "env.keep = ['HTTP_PROXY', 'HTTPS_PROXY']";
        let run = world.require("curl").under(&policy);
        let run = run.env("HTTP_PROXY", &url).env("HTTPS_PROXY", &url);
        run.sh(script).output().assert_stdout("hello\nhello");

        let heads = proxy.heads();
        let lines: Vec<_> = heads
            .iter()
            .flat_map(|h| h.split(" HTTP/").next())
            .collect();
        assert_eq!(
            lines,
            ["GET http://far.test:80/a", "CONNECT far.test:443", "GET /b"]
        );
        let has_login = heads.iter().map(|head| head.contains("Basic bWU6cGE1NQ=="));
        assert!(has_login.eq([true, true, false]));
    });
}

#[test]
fn one_that_cannot_be_used_stops_the_run() {
    check(COMPANY_PROXY, |world| {
        let run = world.under(&allowing(&["api.test"]));
        let run = run.env("HTTPS_PROXY", "socks5://me:pa55@127.0.0.1:1");
        let output = run.probe("print started").output();
        assert!(
            !output
                .assert_refused("$HTTPS_PROXY")
                .stderr
                .contains("pa55")
        );
    });
}

#[test]
fn its_login_is_not_echoed_to_the_program() {
    check(COMPANY_PROXY, |world| {
        let proxy = Site::http(|exchange| {
            let (head, length) = (exchange.head.clone(), exchange.head.len());
            write!(
                exchange.peer.get_mut(),
                "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{head}"
            )
        });
        let run = world.require("curl").under(&allowing(&["far.test"]));
        let run = run.env(
            "HTTP_PROXY",
            &format!("http://me:pa55@{}", proxy.at("127.0.0.1")),
        );
        let output = run
            .sh("curl -s far.test --next -sX TRACE far.test")
            .output();
        assert!(
            output.stdout.contains("Basic **********==")
                && output.stdout.contains("TRACE would echo"),
            "{output}"
        );
        assert_eq!(proxy.heads().len(), 1);
    });
}
