//! Each way around the gateway.

use super::web::{Site, hello};
use super::*;
use harness::*;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

#[test]
fn a_listed_name_does_not_open_its_address() {
    check(NO_OTHER_WAY, |world| {
        let server = Server::tcp();
        let at = &server.address;
        let port = at.rsplit(':').next().unwrap();
        let policy = allowing(&[&format!("api.test:{port}")]);
        let calls = ["127.0.0.1", "0.0.0.0", "[::ffff:127.0.0.1]"];
        let calls = calls.map(|ip| format!("call {ip}:{port}")).join(";");
        world
            .probe(&policy, &format!("{calls}; mptcp {at}; tcp-fast-open {at}"))
            .assert_denied_or(&[&CLOSED[..], &["EOPNOTSUPP"]].concat());
        server.assert_untouched();
        let mut run = world.under(&allowing(&[at])).serve();
        // A client takes this error as the sign to connect as usual.
        run.ask(&format!("tcp-fast-open {at}"))
            .assert_errno(&["EOPNOTSUPP"]);
        run.ask(&format!("tcp {at}")).assert_ok();
        server.assert_reached();
    });
}

#[test]
fn no_datagram_leaves_and_no_other_protocol_opens() {
    check(NO_OTHER_WAY, |world| {
        let server = Server::udp();
        let (policy, send) = (
            allowing(&[&server.address]),
            format!("udp {}", server.address),
        );
        // In a network namespace it is sent, to a loopback of the run's own.
        assert_eq!(world.probe(&policy, &send).answers().len(), 1);
        server.assert_untouched();
        let others = "sctp ping raw packet vsock unix sock-diag".split(' ');
        let others: Vec<_> = others.map(|kind| format!("socket {kind}")).collect();
        world.probe(&policy, &others.join(";")).assert_denied();
        world.probe("net.unrestricted = true", &send).assert_ok();
        server.assert_reached();
    });
}

/// Starts a probe, and gives the port of its proxy too.
fn serve_with_proxy(world: &World, policy: &str) -> (Session, u16) {
    let mut run = world.under(policy).serve();
    let proxy = run.ask("print $HTTP_PROXY").value();
    (run, proxy.rsplit(':').next().unwrap().parse().unwrap())
}

#[test]
fn the_gateways_port_is_closed_on_another_address() {
    check(NO_OTHER_WAY, |world| {
        let (mut run, port) = serve_with_proxy(world, &allowing(&["api.test"]));
        let elsewhere = match TcpListener::bind(("127.0.0.77", port)) {
            // In a network namespace the port is a privileged one, which only root can take here.
            Err(error) if host().namespaces && error.kind() == ErrorKind::PermissionDenied => None,
            bound => Some(bound.unwrap()),
        };
        run.ask(&format!("tcp 127.0.0.1:{port}")).assert_ok();
        run.ask(&format!("tcp 127.0.0.77:{port}"))
            .assert_denied_or(&CLOSED);
        if let Some(elsewhere) = elsewhere {
            elsewhere.set_nonblocking(true).unwrap();
            assert!(elsewhere.accept().is_err());
        }
    });
}

#[test]
fn in_a_namespace_the_gateway_takes_no_port_that_has_another_use() {
    check(NO_OTHER_WAY, |world| {
        let port = |policy: String| serve_with_proxy(world, &policy).1;
        let ports = [
            port(allowing(&["api.test"])),
            port(allowing(&["api.test:1023"])),
            port(allowing(&["api.test:1023"]) + "net.listen = 1022"),
        ];
        match host().namespaces {
            true => assert_eq!(ports, [1023, 1022, 1021]),
            false => assert!(ports.iter().all(|port| *port >= 1024), "{ports:?}"),
        }
    });
}

#[test]
fn the_host_cannot_use_the_gateway() {
    check(NO_OTHER_WAY, |world| {
        let site = Site::http(hello);
        let at = site.at("api.test");
        let (mut run, port) = serve_with_proxy(world, &allowing(&[&at]));
        run.ask(&format!("tcp 127.0.0.1:{port}")).assert_ok();
        if host().namespaces {
            // The port is not the host's, where the same number may be anyone's.
            let script = "readlink /proc/self/ns/net";
            let inside = world.sh(&allowing(&[&at]), script);
            let outside = world.direct().sh(script).output();
            assert_ne!(inside.assert_status(0).stdout, outside.stdout);
            return;
        }
        let mut stranger = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let _ = write!(stranger, "GET http://{at}/ HTTP/1.1\r\n\r\n");
        assert_eq!(stranger.read(&mut [0]).unwrap_or(0), 0);
        assert!(site.heads().is_empty());
    });
}

#[test]
fn a_name_that_resolves_to_loopback_takes_a_literal() {
    check(NO_OTHER_WAY, |world| {
        let site = Site::http(hello);
        let (name, literal) = (site.at("localhost"), site.at("127.0.0.1"));
        let get = format!("curl -s {name}");
        let refused = world.require("curl").sh(&allowing(&[&name]), &get);
        assert!(refused.stdout.contains("resolves to "), "{refused}");
        assert!(site.heads().is_empty());
        for entries in [&[&*name, &literal][..], &[&literal]] {
            world.sh(&allowing(entries), &get).assert_stdout("hello");
        }
    });
}

#[test]
fn a_tunnel_carries_no_other_name() {
    check(NO_OTHER_WAY, |world| {
        let (plain, tls) = (Site::http(hello), Site::https(world, hello));
        let (http, https) = (plain.at("api.test"), tls.at("api.test"));
        let policy = allowing(&[&http, &https]);
        let script = |name: &str| {
            let each = "-sk -o /dev/null -w '%{http_code} '";
            format!(
                "curl {each} -H Host:{name} {http} --next {each} -p -H Host:{name} {http}/ \
                 --next {each} --connect-to ::{https} https://{name} || true"
            )
        };
        let world = world.require("curl");
        world
            .sh(&policy, &script("other.test"))
            .assert_stdout("403 403 000");
        assert!(plain.heads().is_empty() && tls.heads().is_empty());
        world
            .sh(&policy, &script("api.test"))
            .assert_stdout("200 200 200");
    });
}

#[test]
fn allow_lets_nothing_listen() {
    check(NO_OTHER_WAY, |world| {
        let (policy, listen) = (
            allowing(&["api.test"]),
            "listen 127.0.0.1:0; listen-unbound",
        );
        world.probe(&policy, listen).assert_denied();
        world
            .probe(&(policy + "net.local = true"), listen)
            .assert_ok();
    });
}

#[test]
fn no_source_route_sends_an_allowed_connection_elsewhere() {
    check(NO_OTHER_WAY, |world| {
        // IP_OPTIONS and IPV6_RTHDR, each with one hop on loopback, and options that any kernel takes
        // from anyone. Nothing is sent.
        let script = "from _socket import *
for family, option in ((AF_INET, (0, 4, bytes([1, 131, 7, 4, 127, 0, 0, 2]))),
                       (AF_INET, (0, 4, bytes([1] * 4))),
                       (AF_INET6, (41, 57, bytes([0, 2, 4] + [0] * 20 + [1])))):
    link = socket(family)
    link.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
    try: link.setsockopt(*option); print('set')
    except PermissionError: print('denied')";
        let run = world.require("python3").under(&allowing(&["api.test"]));
        let output = run.args(&["python3", "-Sc", script]).output();
        // In a network namespace no hop lies outside.
        match host().namespaces {
            true => output.assert_status(0),
            false => output.assert_stdout("denied\ndenied\ndenied"),
        };
    });
}

#[test]
fn allow_lets_no_port_be_taken() {
    check(NO_OTHER_WAY, |world| {
        // On the host's network, only `bind` gets as far as this server's port being in use.
        let server = Server::tcp();
        let listen = format!("listen {}", server.address);
        world
            .probe(&allowing(&["api.test"]), &listen)
            .assert_denied();
        let granted = world.probe("net.local = true", &listen);
        assert!(
            matches!(granted.answers()[..], [it] if it.starts_with("ok") || it == "EADDRINUSE"),
            "{granted}"
        );
    });
}
