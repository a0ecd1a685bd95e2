//! Requests that the gateway reads itself reach the server as they would without it.

use super::secrets::run;
use super::web::{Exchange, Handler, ROOTS, Site, hello};
use super::*;
use harness::*;
use std::io::{self, Read};
use std::sync::mpsc;
use std::time::Duration;

/// Defines `link`, a connection to `$URL` through the gateway; `request`, which gives a request's
/// bytes; and `rest`, which reads to the end.
const CLIENT: &str = r#"
import os, socket, ssl
scheme, at = os.environ['URL'].split('://')
link = socket.create_connection(os.environ['HTTP_PROXY'][7:].split(':'))
start = os.environ['URL'].encode()
if scheme == 'https':
    link.sendall(f'CONNECT {at} HTTP/1.1\r\n\r\n'.encode())
    link.recv(100)
    link, start = ssl.create_default_context().wrap_socket(link, server_hostname='api.test'), b''
def request(target, headers=b'', body=b''):
    return b'POST %s HTTP/1.1\r\nHost: %s\r\n%s\r\n%s' % (start + target, at.encode(), headers, body)
def rest():
    return link.makefile('rb').read().decode()
"#;

/// Calls `test` for plain HTTP to the proxy, and for TLS to a secret's host.
fn both_ways(world: &World, handler: impl Handler + Clone, test: impl Fn(Run, &Site)) {
    let plain = Site::http(handler.clone());
    let at = plain.at("api.test");
    let policy = format!("{}env.set.URL = 'http://{at}'", allowing(&[&at]));
    test(world.require("python3").under(&policy), &plain);
    let tls = Site::https(world, handler);
    test(run(world, &tls, ""), &tls);
}

fn python(run: Run, script: &str) -> Output {
    let script = format!("{CLIENT}{script}");
    run.args(&["python3", "-Sc", &script]).output()
}

fn targets(site: &Site) -> Vec<String> {
    let target = |head: &String| head.split(' ').nth(1).unwrap().to_owned();
    site.heads().iter().map(target).collect()
}

fn echo_body(exchange: &mut Exchange) -> io::Result<()> {
    let body = std::mem::take(&mut exchange.body);
    exchange.reply("200 OK", body)
}

#[test]
fn a_request_is_delivered_though_the_program_exits_at_once() {
    check(ALLOW, |world| {
        let (arrived, lengths) = mpsc::channel();
        let handler = move |exchange: &mut Exchange| {
            let ended = exchange.peer.read(&mut [0])?;
            let length = exchange.body.len() + ended;
            arrived.send(length).map_err(io::Error::other)
        };
        both_ways(world, handler, |run, _| {
            let script = r"link.sendall(request(b'/', b'Content-Length: 300000\r\n', b'x' * 300000))
os._exit(0)";
            python(run, script).assert_status(0);
            // The server has the whole body, and then sees the program's end.
            assert_eq!(lengths.recv_timeout(Duration::from_secs(60)), Ok(300_000));
        });
    });
}

#[test]
fn a_program_that_closes_its_sending_side_gets_every_response() {
    check(ALLOW, |world| {
        both_ways(world, hello, |run, site| {
            let script = "link.sendall(request(b'/1') + request(b'/2') + request(b'/3'))
socket.socket.shutdown(link, socket.SHUT_WR)
print(rest().count('hello'))";
            python(run, script).assert_stdout("3");
            assert_eq!(targets(site), ["/1", "/2", "/3"]);
        });
    });
}

#[test]
fn every_printable_or_high_byte_of_a_target_arrives_unchanged() {
    check(ALLOW, |world| {
        let bytes = (0x21..=0xff_u8).filter(|byte| !matches!(byte, b'?' | 0x7f));
        let text: String = bytes.map(char::from).collect();
        both_ways(world, echo_body, |run, site| {
            // A body that looks like a request is left alone, in either framing.
            let script = r"
text = bytes(b for b in range(0x21, 0x100) if b not in b'?\x7f')
body = b'GET /<> HTTP/1.1\r\n\r\n'
link.sendall(request(b'/<', b'Content-Length: %d\r\n' % len(body), body)
    + request(b'/>', b'Transfer-Encoding: chunked\r\n', b'%x;a=b\r\n%s\r\n0\r\n\r\n' % (len(body), body))
    + request(b'/%s?%s' % (text, text), b'Connection: close\r\n'))
print(rest().count(body.decode()))";
            python(run, script).assert_stdout("2");
            assert_eq!(targets(site), ["/<", "/>", &format!("/{text}?{text}")]);
            assert_eq!(site.connections(), 1);
        });
    });
}

#[test]
fn curl_sends_an_unescaped_query_with_a_secret_or_through_a_tunnel() {
    check(SECRETS, |world| {
        let (site, plain) = (Site::https(world, hello), Site::http(hello));
        let script = format!(
            r#"curl -sS -H key:$API_KEY "$URL/?q=stars:>100"
            curl -sSp --request-target "$(printf '/?q=\351>')" {}"#,
            plain.at("api.test")
        );
        let more = format!(
            "secrets.API_KEY.requests = 'GET /'\nsecrets.B = {{ hosts = '{}', optional = true }}",
            plain.at("api.test")
        );
        let output = run(world, &site, &more).sh(&script).output();
        output.assert_stdout("hello\nhello");
        assert_eq!(targets(&site), ["/?q=stars:>100"]);
        assert!(site.heads()[0].contains(SECRET));
        assert_eq!(targets(&plain), ["/?q=\u{e9}>"]);
    });
}

#[test]
fn a_malformed_request_gets_a_reason_and_a_log_line() {
    check(LOG, |world| {
        for (request, reason) in [
            (r"request(b'/a b')", "no space or control character"),
            (r"request(b'/', b'A: \1\r\n')", "a header holds a control"),
            (r"request(b'/', b'A: b\r\n c\r\n')", "on a second line"),
            (r"request(b'/', b'A: b\r\n' * 300)", "more than 256 headers"),
            (r"request(b'/' * 70000)", "longer than 64 KiB"),
            (
                r"request(b'/', b'Content-Length: +1\r\n')",
                "not one number",
            ),
            (
                r"request(b'/', b'Transfer-Encoding: gzip\r\n')",
                "`chunked` alone",
            ),
            (r"b'GET ftp://api.test/ HTTP/1.1\r\n\r\n'", "neither a path"),
            (
                r"request(b'/ok', b'Transfer-Encoding: chunked\r\n', b'z\r\n')",
                "an invalid chunk",
            ),
        ] {
            both_ways(world, hello, |run, site| {
                world.file("~/log", "");
                let script = format!("link.sendall(request(b'/ok') + {request})\nprint(rest())");
                let output = python(run.words("--log ../log"), &script);
                let (_, refusal) = output.stdout.split_once("hello\n").unwrap_or_default();
                assert!(
                    refusal.starts_with("HTTP/1.1 400") && refusal.contains(reason),
                    "{output}"
                );
                assert_eq!(world.contents("~/log").matches(reason).count(), 1);
                assert!(targets(site).iter().all(|target| target == "/ok"));
            });
        }
    });
}

#[test]
fn the_server_answers_an_expectation() {
    check(ALLOW, |world| {
        let handler = |exchange: &mut Exchange| {
            if exchange.path() == "/full" || exchange.header("expect") != Some("100-continue") {
                return exchange.reply("413 Too Large", "");
            }
            exchange.send("HTTP/1.1 100 Continue\r\n\r\n")?;
            exchange.read_body()?;
            echo_body(exchange)
        };
        both_ways(world, handler, |run, _| {
            let script = r"
headers = b'Expect: 100-continue\r\nContent-Length: 5\r\n'
lines = link.makefile('rb')
def status():
    print(lines.readline().split()[1].decode())
    while lines.readline().strip(): pass
link.sendall(request(b'/', headers))
status()
link.sendall(b'body\n')
status()
print(lines.readline().decode().strip())
link.sendall(request(b'/full', headers))
status()";
            python(run, script).assert_stdout("100\n200\nbody\n413");
        });
    });
}

/// Sends `GET https://…` to the proxy, with no CONNECT, as axios does.
fn whole_url(url: &str) -> String {
    let at = url.split('/').nth(2).unwrap();
    format!("-sS -H key:$API_KEY --request-target {url} http://{at}")
}

#[test]
fn an_https_url_sent_to_the_proxy_leaves_by_verified_tls() {
    check(SECRETS, |world| {
        let site = Site::https(world, hello);
        let at = site.at("api.test");
        let script = format!("curl {}", whole_url(&format!("https://{at}/a")));
        let output = run(world, &site, "").sh(&script).output();
        output.assert_stdout("hello");
        assert!(site.heads()[0].starts_with("GET /a ") && site.heads()[0].contains(SECRET));

        let without_secrets = |allowed: &str, roots: &str| {
            let run = world.under(&allowing(&[allowed]));
            let output = run.env("SSL_CERT_FILE", roots).sh(&script).output();
            output.assert_status(0).stdout.clone()
        };
        let roots = world.absolute(ROOTS);
        assert_eq!(without_secrets(&at, &roots), "hello\n");
        assert!(without_secrets("other.test", &roots).contains("not in net.allow"));
        assert!(without_secrets(&at, "/dev/null").contains("no trusted certificates"));
        // Its root takes the place of the other's.
        Site::https(world, hello);
        assert!(without_secrets(&at, &roots).contains("invalid peer certificate"));
        assert_eq!(site.heads().len(), 2);
    });
}

#[test]
fn an_https_url_never_uses_a_kept_plain_connection() {
    check(SECRETS, |world| {
        Site::https(world, hello);
        // It hangs up on a TLS hello, in place of waiting for the end of a line.
        let (seen, heads) = mpsc::channel();
        let port = web::serve("127.0.0.1", move |mut stream| {
            let mut bytes = [0; 4096];
            while let count @ 1.. = stream.read(&mut bytes)?
                && bytes.starts_with(b"GET")
            {
                let _ = seen.send(String::from_utf8_lossy(&bytes[..count]).into_owned());
                io::Write::write_all(&mut stream, b"HTTP/1.1 204 None\r\n\r\n")?;
            }
            Ok(())
        });
        let urls = ["http", "https"].map(|scheme| format!("{scheme}://api.test:{port}/"));
        let each = urls.map(|url| whole_url(&url) + " -o /dev/null -w '%{http_code} '");
        let policy = format!("{}secrets.API_KEY.hosts = 'api.test:{port}'", allowing(&[]));
        let run = world.require("curl").under(&policy);
        let run = run.env("SSL_CERT_FILE", &world.absolute(ROOTS));
        let output = run.sh(&format!("curl {}", each.join(" --next "))).output();
        output.assert_stdout("204 502");
        let heads: Vec<_> = heads.try_iter().collect();
        assert!(matches!(&heads[..], [head] if !head.contains(SECRET)));
    });
}

#[test]
fn each_framing_of_a_response_arrives_whole_and_leaves_the_connection_usable() {
    check(ALLOW, |world| {
        let handler = |exchange: &mut Exchange| {
            match exchange.path() {
            "/chunks" => exchange.send("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 Fine\r\nETag: a\r\nTransfer-Encoding: chunked\r\n\r\n1;a\r\nx\r\n2\r\nyz\r\n0\r\nsum: 3\r\n\r\n"),
            "/head" => exchange.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"),
            "/same" => exchange.send("HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n"),
            "/close" => exchange
                .send("HTTP/1.0 200 OK\r\n\r\nall")
                .and(Err(io::ErrorKind::Other.into())),
            _ => exchange
                .send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\ncut")
                .and(Err(io::ErrorKind::Other.into())),
        }
        };
        both_ways(world, handler, |run, site| {
            let script = r"
import http.client as http
for target in b'/chunks', b'/head', b'/same', b'/close', b'/chunks', b'/cut':
    method = 'HEAD' if target == b'/head' else 'POST'
    link.sendall(request(target, b'X-oWn: 1\r\n').replace(b'POST', method.encode()))
    response = http.HTTPResponse(link, method=method)
    response.begin()
    try: print(response.reason, response.headers.keys()[0], response.read())
    except http.IncompleteRead: print('cut short')";
            let chunks = "Fine ETag b'xyz'";
            let expected = format!(
                "{chunks}\nOK Content-Length b''\nSame Content-Length b''\nOK transfer-encoding b'all'\n{chunks}\ncut short"
            );
            python(run, script).assert_stdout(&expected);
            assert!(site.connections() == 2 && site.heads()[0].contains("X-oWn: 1"));
        });
    });
}

#[test]
fn no_request_hides_in_the_body_of_another() {
    check(ALLOW, |world| {
        both_ways(world, hello, |run, site| {
            let script = r"
hidden = request(b'/hidden')
chunks = b'%x\r\n%s\r\n0\r\nHost: other\r\n\r\n' % (len(hidden), hidden)
link.sendall(request(b'/1', b'Content-Length: 2\r\nTransfer-Encoding: chunked\r\n', chunks)
    + request(b'/2', b'Connection: content-length\r\nContent-Length: %d\r\n' % len(hidden), hidden)
    + request(b'/3', b'Connection: upgrade\r\nUpgrade: websocket\r\n') + request(b'/4', b'Connection: close\r\n'))
print(rest().count('hello'))";
            python(run, script).assert_stdout("4");
            assert_eq!(targets(site), ["/1", "/2", "/3", "/4"]);
            assert!(!site.heads()[0].contains("Content-Length"));
        });
    });
}

#[test]
fn an_early_answer_and_its_close_reach_a_program_that_is_still_sending() {
    check(ALLOW, |world| {
        // With this header, the handler gets the request before its body.
        let handler =
            |exchange: &mut Exchange| exchange.reply("413 Large\r\nConnection: close", "no");
        both_ways(world, handler, |run, _| {
            let script = r"link.sendall(request(b'/', b'Expect: other\r\nContent-Length: 99\r\n', b'xx')); print(rest()[9:12])";
            python(run, script).assert_stdout("413");
        });
    });
}

#[test]
fn a_get_with_a_body_is_the_last_request_of_its_connection() {
    check(ALLOW, |world| {
        both_ways(world, hello, |run, site| {
            run.sh("curl -sS -X GET -d body $URL --next $URL")
                .output()
                .assert_stdout("hello\nhello");
            assert!(site.heads()[0].contains("connection: close") && site.connections() == 2);
        });
    });
}
