//! A slow, silent, oversized or malformed peer costs only its own connection.
mod common;
use common::*;
use std::io::{Read, Write};
use std::net::TcpStream;

fn get(proxy: u16, port: u16) -> TcpStream {
    send(proxy, format!("GET http://a.test:{port}/ HTTP/1.1\r\n\r\n"))
}

/// A server that gives each connection one `reply`, and hangs up.
fn replying(reply: impl Into<Vec<u8>>) -> u16 {
    let reply = reply.into();
    server(move |mut stream| {
        head(&mut stream);
        let _ = stream.write_all(&reply);
    })
}

fn proxy_to(ports: &[u16]) -> u16 {
    let allow: Vec<_> = ports.iter().map(|port| format!("a.test:{port}")).collect();
    proxy(&allow)
}

#[test]
fn a_bad_client_is_told_so() {
    let port = echo();
    let proxy = proxy_to(&[port]);
    let oversized = format!(
        "GET / HTTP/1.1\r\nHost: a.test\r\nA: {}",
        "a".repeat(200_000)
    );
    let crowded = format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(300));
    for request in [&oversized, &crowded, "GET / HTTP/1.1\r\n: b\r\n\r\n"] {
        for stream in [send(proxy, ""), tunnel(proxy, "a.test", port)] {
            assert!(finish(stream, request.as_bytes()).starts_with(b"HTTP/1.1 400"));
        }
    }
    assert_eq!(finish(send(proxy, [5, 1, 2]), b""), [5, 0xff]);
    assert_eq!(finish(tunnel(proxy, "a.test", port), b"hi"), b"hi");
}

#[test]
fn a_client_may_send_byte_by_byte_while_others_are_served() {
    let port = echo();
    let proxy = proxy_to(&[port]);
    let mut slow = send(proxy, "");
    slow.set_nodelay(true).unwrap();
    for byte in format!("CONNECT a.test:{port} HTTP/1.1\r\n\r\n").bytes() {
        assert_eq!(finish(tunnel(proxy, "a.test", port), b"hi"), b"hi");
        slow.write_all(&[byte]).unwrap();
    }
    assert!(head(&mut slow).contains(" 200 "));
}

#[test]
fn a_bad_server_gives_502() {
    let oversized = format!("HTTP/1.1 200 OK\r\nA: {}\r\n\r\n", "a".repeat(1 << 20));
    for reply in ["", "nonsense\r\n\r\n", "HTTP/1.1 200", &oversized] {
        let port = replying(reply);
        assert!(head(&mut get(proxy_to(&[port]), port)).contains(" 502 "));
    }
}

#[test]
fn a_response_that_is_cut_short_does_not_look_complete() {
    let port = replying("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n");
    let mut answer = Vec::new();
    let _ = get(proxy_to(&[port]), port).read_to_end(&mut answer);
    assert!(!answer.ends_with(b"0\r\n\r\n"));
}

#[test]
fn silent_servers_and_clients_that_do_not_read_hold_up_nobody() {
    let ((_silent, silent), good) = (listener(), echo());
    let flood = server(|mut stream| while stream.write_all(&[0; 1 << 16]).is_ok() {});
    let proxy = proxy_to(&[silent, flood, good]);
    // More than there are pipes to splice through.
    let stall = |_| (get(proxy, silent), tunnel(proxy, "a.test", flood));
    let _stalled: Vec<_> = (0..10).map(stall).collect();
    let data = vec![7; 1 << 20];
    assert!(finish(tunnel(proxy, "a.test", good), &data) == data);
}

#[test]
fn a_kept_connection_outlives_its_servers() {
    let port = replying("HTTP/1.1 204 None\r\nConnection: close\r\n\r\n");
    let mut kept = send(proxy_to(&[port]), "");
    for _ in 0..20 {
        write!(kept, "GET http://a.test:{port}/ HTTP/1.1\r\n\r\n").unwrap();
        assert!(head(&mut kept).contains(" 204 "));
    }
}

#[test]
fn a_client_that_expects_100_is_asked_for_its_body_only_if_allowed() {
    let port = server(|mut stream| {
        head(&mut stream);
        let body = head(&mut stream);
        let _ = write!(stream, "HTTP/1.1 204 {}\r\n\r\n", body.trim());
    });
    let proxy = proxy_to(&[port]);
    let put = |host: &str| {
        let fields = "Expect: 100-continue\r\nContent-Length: 8";
        send(
            proxy,
            format!("PUT http://{host}:{port}/ HTTP/1.1\r\n{fields}\r\n\r\n"),
        )
    };
    assert!(head(&mut put("b.test")).contains(" 403 "));
    let mut stream = put("a.test");
    assert!(head(&mut stream).contains(" 100 "));
    stream.write_all(b"body\r\n\r\n").unwrap();
    assert!(head(&mut stream).contains(" 204 body"));
}
