//! Each way in reaches what is listed, and nothing else.
mod common;
use common::*;
use sandbox_gateway::{Admitted, Gateway, Sockets};
use std::io::{Read, Write};

#[test]
fn connect_explains_a_refusal() {
    let port = echo();
    let proxy = proxy(&[format!("a.test:{port}")]);
    assert_eq!(finish(tunnel(proxy, "a.test", port), b"hi"), b"hi");
    let answer = finish(
        send(proxy, format!("CONNECT b.test:{port} HTTP/1.1\r\n\r\n")),
        b"",
    );
    let answer = String::from_utf8(answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 403") && answer.contains("is deliberate"));
    assert!(answer.contains(&format!("net.allow = [\"b.test:{port}\"]")));
}

#[test]
fn socks_reaches_listed_names_only() {
    let port = echo();
    let proxy = proxy(&[format!("a.test:{port}")]);
    let ask = |name: &[u8]| {
        finish(
            send(
                proxy,
                [&[5, 1, 0, 5, 1, 0, 3, 6], name, &port.to_be_bytes()].concat(),
            ),
            b"hi",
        )
    };
    assert_eq!(ask(b"a.test"), b"\x05\0\x05\0\0\x01\0\0\0\0\0\0hi");
    assert_eq!(ask(b"b.test"), b"\x05\0\x05\x02\0\x01\0\0\0\0\0\0");
}

#[test]
fn a_name_that_resolves_to_loopback_takes_a_literal() {
    let port = echo();
    let allow = [format!("localhost:{port}"), format!("127.0.0.1:{port}")];
    assert_eq!(
        finish(tunnel(proxy(&allow), "localhost", port), b"hi"),
        b"hi"
    );
    let request = format!("CONNECT localhost:{port} HTTP/1.1\r\n\r\n");
    assert!(head(&mut send(proxy(&allow[..1]), request)).contains(" 403 "));
}

#[test]
fn a_server_may_speak_first() {
    let port = server(|mut stream| stream.write_all(b"220\r\n\r\n").unwrap());
    assert_eq!(
        head(&mut tunnel(
            proxy(&[format!("a.test:{port}")]),
            "a.test",
            port
        )),
        "220\r\n\r\n"
    );
}

#[test]
fn each_plain_request_must_name_the_allowed_host() {
    let port = server(|mut stream| {
        while head(&mut stream).starts_with("GET /x ") {
            stream.write_all(b"HTTP/1.1 204 None\r\n\r\n").unwrap();
        }
    });
    let proxy = proxy(&[format!("a.test:{port}")]);
    let mut kept = send(proxy, "");
    for (host, status) in [
        ("a.test", " 204 "),
        ("a.test", " 204 "),
        ("b.test", " 403 "),
    ] {
        write!(
            kept,
            "GET http://a.test:{port}/x HTTP/1.1\r\nHost: {host}\r\n\r\n"
        )
        .unwrap();
        assert!(head(&mut kept).contains(status));
        let mut inner = tunnel(proxy, "a.test", port);
        write!(inner, "GET /x HTTP/1.1\r\nHost: {host}\r\n\r\n").unwrap();
        assert!(head(&mut inner).contains(status));
    }
}

#[test]
fn a_server_name_is_checked_across_records() {
    let port = echo();
    let proxy = proxy(&[format!("a.test:{port}")]);
    let hello = |name: &[u8]| -> Vec<u8> {
        let rest = [0, 0, 2, 19, 1, 1, 0, 0, 15, 0, 0, 0, 11, 0, 9, 0, 0, 6];
        let message = [&[1, 0, 0, 58][..], &[3; 34], &rest, name].concat();
        message
            .iter()
            .flat_map(|byte| [22, 3, 1, 0, 1, *byte])
            .collect()
    };
    let answer = |name| finish(tunnel(proxy, "a.test", port), &hello(name));
    assert_eq!(answer(b"a.test"), hello(b"a.test"));
    assert_eq!(answer(b"b.test"), [21, 3, 3, 0, 2, 2, 49]);
}

#[test]
fn dns_gives_an_address_that_stands_for_a_listed_name() {
    let (port, udp) = (echo(), || std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let (ours, theirs) = (udp(), udp());
    ours.connect(theirs.local_addr().unwrap()).unwrap();
    let dns = Some((theirs, listener().0));
    let proxy = start(
        gateway(&[format!("a.test:{port}")]),
        Sockets {
            dns,
            ..Sockets::default()
        },
    );
    let ask = |label: u8, kind: u8| {
        let mut reply = [0; 40];
        ours.send(
            &[
                &b"id\x01\0\0\x01\0\0\0\0\0\0\x01"[..],
                &[label],
                b"\x04test\0\0",
                &[kind, 0, 1],
            ]
            .concat(),
        )
        .unwrap();
        ours.recv(&mut reply).unwrap();
        (reply[3] & 15, reply[7], reply[36..].to_vec())
    };
    assert_eq!(ask(b'a', 1), (0, 1, vec![198, 18, 0, 1]));
    assert!(matches!(
        (ask(b'a', 28), ask(b'b', 1)),
        ((0, 0, _), (3, 0, _))
    ));
    assert_eq!(finish(tunnel(proxy, "198.18.0.1", port), b"hi"), b"hi");
}

#[test]
fn only_admitted_peers_are_answered() {
    for is_ours in [true, false] {
        let sockets = Sockets {
            admit: Some(Box::new(move |_| is_ours.then_some(Admitted::ToProxy))),
            ..Sockets::default()
        };
        let answer = send(start(gateway(&[]), sockets), [5, 1, 0]).read_exact(&mut [0; 2]);
        assert_eq!(answer.is_ok(), is_ours);
    }
}

#[test]
fn an_upstream_proxy_gets_the_name_and_its_credentials() {
    let company = server(|mut stream| {
        let request = head(&mut stream);
        write!(stream, "HTTP/1.1 200 OK\r\n\r\n{request}").unwrap();
    });
    let with = |url: String| {
        Gateway::with_env(config(&["c.test".into()]), &|name| {
            (name == "HTTPS_PROXY").then(|| url.clone().into())
        })
    };
    let proxy = start(
        with(format!("http://u:%70@127.0.0.1:{company}")).unwrap(),
        Sockets::default(),
    );
    let seen = head(&mut tunnel(proxy, "c.test", 443));
    assert!(seen.starts_with("CONNECT c.test:443 ") && seen.contains("Basic dTpw"));
    assert!(with("socks5://127.0.0.1".into()).is_err());
}

#[test]
fn dns_answers_over_tcp_too() {
    let (tcp, port) = listener();
    let dns = Some((std::net::UdpSocket::bind("127.0.0.1:0").unwrap(), tcp));
    start(
        gateway(&["a.test".into()]),
        Sockets {
            dns,
            ..Sockets::default()
        },
    );
    let query = b"\0\x18id\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01";
    let replies = finish(send(port, query), query);
    let (first, second) = replies.split_at(replies.len() / 2);
    assert!(first == second && first.starts_with(b"\0\x28id") && first.ends_with(&[198, 18, 0, 1]));
    assert_eq!(finish(send(port, [0xff, 0xff]), b""), b"");
}

#[test]
fn a_refusal_says_how_to_be_asked_only_if_the_policy_asks() {
    for asks in [true, false] {
        let mut config = config(&[]);
        config.ask = asks.then(|| std::sync::Arc::new(|_, _| {}) as _);
        let gateway = sandbox_gateway::Gateway::with_env(config, &|_| None).unwrap();
        let proxy = send(start(gateway, Sockets::default()), "");
        let answer = finish(proxy, b"CONNECT a.test:9 HTTP/1.1\r\n\r\n");
        let answer = String::from_utf8(answer).unwrap();
        assert!(answer.contains("net.allow = [\"a.test:9\"]"), "{answer}");
        assert_eq!(answer.contains("`sectool watch`"), asks, "{answer}");
    }
}
