//! No network without `[net]`, and `unrestricted`.

use harness::promise::*;
use harness::*;

const UNRESTRICTED_POLICY: &str = "net.unrestricted = true";

#[test]
fn tcp_reaches_nothing_by_any_route() {
    check(NO_NETWORK, |world| {
        let server = Server::tcp();
        let ways = ["tcp", "mptcp", "tcp-fast-open"].map(|way| format!("{way} {}", server.address));
        for policy in at_every_level("") {
            world.probe(&policy, &ways.join(";")).assert_denied();
        }
        server.assert_untouched();
        world.probe(UNRESTRICTED_POLICY, &ways[0]).assert_ok();
        server.assert_reached();
    });
}

#[test]
fn udp_reaches_nothing() {
    check(NO_NETWORK, |world| {
        let server = Server::udp();
        let send = format!("udp {}", server.address);
        for policy in at_every_level("") {
            world.probe(&policy, &send).assert_denied();
        }
        server.assert_untouched();
        world.probe(UNRESTRICTED_POLICY, &send).assert_ok();
        server.assert_reached();
    });
}

#[test]
fn nothing_can_listen() {
    check(NO_NETWORK, |world| {
        let listens = "listen 127.0.0.1:0; udp-bind 127.0.0.1:0";
        world
            .probe("", &format!("{listens}; listen-unbound"))
            .assert_denied();
        world.probe(UNRESTRICTED_POLICY, listens).assert_ok();
    });
}

#[test]
fn no_socket_can_be_made_but_route_netlink() {
    check(NO_NETWORK, |world| {
        let kinds = "tcp tcp6 mptcp sctp udp udp6 ping raw packet vsock crypto unix unix-datagram uevent sock-diag";
        let sockets: Vec<_> = kinds
            .split(' ')
            .map(|kind| format!("socket {kind}"))
            .collect();
        for policy in at_every_level("") {
            world.probe(&policy, &sockets.join(";")).assert_denied();
        }
        world.probe("", "socket route").assert_ok();
        world
            .unconfined("socket tcp; socket udp; socket unix; socket uevent")
            .assert_ok();
    });
}

#[test]
fn unrestricted_holds_at_every_level() {
    check(UNRESTRICTED, |world| {
        let (tcp, udp) = (Server::tcp(), Server::udp());
        for policy in at_every_level(UNRESTRICTED_POLICY) {
            world
                .probe(
                    &policy,
                    &format!("tcp {}; udp {}", tcp.address, udp.address),
                )
                .assert_ok();
            tcp.assert_reached();
            udp.assert_reached();
        }
    });
}

#[test]
fn unrestricted_opens_ip_and_nothing_else() {
    check(UNRESTRICTED, |world| {
        let others = "socket packet; socket raw; socket vsock; socket crypto; socket uevent; read ~/.ssh/id_ed25519";
        world
            .probe(UNRESTRICTED_POLICY, "socket tcp; socket udp")
            .assert_ok();
        world.probe(UNRESTRICTED_POLICY, others).assert_denied();
    });
}
