//! The host's Unix sockets: D-Bus, systemd and Docker in a real session.

use harness::promise::*;
use harness::*;

/// A write grant over a socket's path opens it no more than `unrestricted` does.
fn policies() -> Vec<String> {
    let mut policies = at_every_level("fs.write = '.'");
    policies.push("fs.write = '.'\nnet.unrestricted = true".to_owned());
    policies
}

fn closed_then_open(world: &World, servers: &[Server], operation: &str) {
    let tries: Vec<_> = servers
        .iter()
        .map(|server| format!("{operation} {}", server.address))
        .collect();
    for policy in policies() {
        // An abstract name does not exist in another network namespace.
        world
            .probe(&policy, &tries.join(";"))
            .assert_denied_or(&["ECONNREFUSED"]);
    }
    servers.iter().for_each(Server::assert_untouched);
    world.unconfined(&tries.join(";")).assert_ok();
}

#[test]
fn a_stream_socket_of_the_host_is_closed() {
    check(HOST_SOCKETS, |world| {
        let servers = ["~/bus", "bus", "@bus"].map(|name| Server::unix(world, name));
        closed_then_open(world, &servers, "unix");
        servers.iter().for_each(Server::assert_reached);
    });
}

#[test]
fn a_datagram_socket_of_the_host_is_closed() {
    check(HOST_SOCKETS, |world| {
        let servers = ["~/log", "log", "@log"].map(|name| Server::unix_datagram(world, name));
        closed_then_open(world, &servers, "unix-datagram");
        servers.iter().for_each(Server::assert_reached);
    });
}

#[test]
fn a_socket_pair_cannot_be_turned_toward_the_host() {
    check(HOST_SOCKETS, |world| {
        let servers = ["~/log", "log", "@log"].map(|name| Server::unix_datagram(world, name));
        for operation in [
            "pair-connect datagram",
            "pair-send-to datagram",
            "pair-send-to raw",
        ] {
            closed_then_open(world, &servers, operation);
            if operation.contains("send") {
                servers.iter().for_each(Server::assert_reached);
            }
        }
    });
}

#[test]
fn socket_pairs_work() {
    check(HOST_SOCKETS, |world| {
        for policy in at_every_level("") {
            world
                .probe(&policy, "pair stream; pair seqpacket")
                .assert_ok();
        }
        // Before ABI 9 nothing would keep a datagram pair from the host's sockets.
        let datagram = world.probe("", "pair datagram");
        if host().landlock >= 9 {
            datagram.assert_ok()
        } else {
            datagram.assert_denied()
        };
    });
}
