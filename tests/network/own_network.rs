//! Lookups and addresses beyond loopback, in a network namespace with no way out, where the test
//! plays the name server and every host.

use crate::web::{self, Site};
use crate::*;
use harness::*;
use std::io::Write;
use std::net::UdpSocket;
use std::sync::mpsc::{self, Receiver};

const SET_UP: &str = "
    PATH=$PATH:/usr/sbin:/sbin
    ip link set lo up
    ip address add 203.0.113.9/32 dev lo
    for range in 192.0.2.0/24 10.0.0.0/8 2001:db8::/32; do ip route add local $range dev lo; done
    echo nameserver 127.0.0.1 >resolv.conf
    echo hosts: files dns >nsswitch.conf
    for file in resolv.conf nsswitch.conf; do mount --bind $file /etc/$file; done
    exec \"$@\"";

/// Runs the calling test again in such a namespace, where it gets to `body`.
#[track_caller]
fn in_own_network(body: impl FnOnce(&World)) {
    check(NETWORK, |world| {
        if std::env::var_os("IN_OWN_NETWORK").is_some() {
            return body(world);
        }
        if !host().namespaces {
            cannot_run("it takes a network namespace");
        }
        let (own, test) = (std::env::current_exe().unwrap(), std::thread::current());
        let bin = binary("").display().to_string();
        let run = world.require("unshare").require("curl").direct();
        let run = run.env("IN_OWN_NETWORK", "1").env("SANDBOX_TEST_BIN", &bin);
        let run = run
            .words("unshare -rnm")
            .sh(SET_UP)
            .args(&["sh"])
            .args(&[own]);
        let output = run.args(&["--exact", test.name().unwrap()]).output();
        assert!(output.stdout.contains("1 passed"), "{output}");
    });
}

/// Answers on 127.0.0.1:53, and reports the first label of each question for an IPv4 address.
fn name_server() -> Receiver<String> {
    let (socket, (asked, questions)) = (UdpSocket::bind("127.0.0.1:53").unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, peer)) = socket.recv_from(&mut query) {
            let label = String::from_utf8_lossy(&query[13..13 + usize::from(query[12])]);
            let mut reply = query[..length].to_vec();
            reply[2..4].copy_from_slice(&[0x85, 0x80]);
            if reply.ends_with(&[0, 1, 0, 1]) {
                reply[7] = 1;
                reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4]);
                reply.extend(match &*label {
                    "private" => [10, 0, 0, 7],
                    "own" => [203, 0, 113, 9],
                    _ => [192, 0, 2, 7],
                });
                asked.send(label.into_owned()).unwrap();
            }
            socket.send_to(&reply, peer).unwrap();
        }
    });
    questions
}

/// A web server on every address.
fn everywhere() -> u16 {
    web::serve("::", |mut stream| {
        stream.peek(&mut [0])?;
        stream.write_all(b"HTTP/1.1 204 None\r\nConnection: close\r\n\r\n")?;
        std::io::copy(&mut stream, &mut std::io::sink()).map(drop)
    })
}

fn statuses(options: &str, hosts: &str, port: u16) -> String {
    let urls = hosts
        .split(' ')
        .map(|host| format!(" -o /dev/null {host}:{port}"));
    format!(
        "curl -sgw '%{{http_code}} ' {options} {} || :",
        urls.collect::<String>()
    )
}

#[test]
fn only_listed_names_are_looked_up_and_only_public_answers_dialled() {
    in_own_network(|world| {
        let (questions, port) = (name_server(), everywhere());
        let hosts = "public.a.test private.a.test own.a.test unlisted.test";
        for (run, has_namespace) in
            in_both_columns(world.under(&format!("net.allow = '*.a.test:{port}'")))
        {
            let proxied = run.clone().sh(&statuses("", hosts, port));
            proxied.output().assert_stdout("204 403 403 403");
            assert!(questions.try_iter().eq(["public", "private", "own"]));
            let direct = run.sh(&statuses("--noproxy '*'", hosts, port)).output();
            direct.assert_stdout(if has_namespace {
                "204 403 403 000"
            } else {
                "000 000 000 000"
            });
            assert_eq!(
                questions.try_iter().count(),
                if has_namespace { 3 } else { 0 }
            );
        }
        let policy = format!("net.allow = ['*.a.test:{port}', '10.0.0.0/8:{port}']");
        world
            .sh(&policy, &statuses("", hosts, port))
            .assert_stdout("204 204 403 403");
    });
}

#[test]
fn literals_and_ranges_of_both_families_are_reached_with_and_without_the_proxy() {
    in_own_network(|world| {
        let port = everywhere();
        let entries = [
            "192.0.2.7",
            "10.1.0.0/16",
            "[2001:db8::7]",
            "[2001:db8:1::]/48",
        ];
        let policy = format!(
            "net.allow = {:?}",
            entries.map(|entry| format!("{entry}:{port}"))
        );
        let listed = "192.0.2.7 10.1.2.3 [2001:db8::7] [2001:db8:1::9]";
        let unlisted = "192.0.2.8 10.2.2.3 [2001:db8::8] [2001:db8:2::9]";
        for (run, _) in in_both_columns(world.under(&policy)) {
            for (options, hosts, expected) in [
                ("", listed, "204 204 204 204"),
                ("", unlisted, "403 403 403 403"),
                ("--noproxy '*'", listed, "204 204 204 204"),
                ("--noproxy '*'", unlisted, "000 000 000 000"),
            ] {
                let run = run.clone().sh(&statuses(options, hosts, port));
                run.output().assert_stdout(expected);
            }
        }
    });
}

#[test]
fn no_proxy_hosts_are_dialled_directly_and_the_rest_are_not_looked_up() {
    in_own_network(|world| {
        let (questions, port, proxy) = (name_server(), everywhere(), Site::http(web::hello));
        let run = world.under(&format!("net.allow = '*.a.test:{port}'"));
        let run = run
            .env("HTTP_PROXY", &proxy.at("127.0.0.1"))
            .env("NO_PROXY", "near.a.test");
        let run = run.sh(&statuses("", "near.a.test far.a.test", port));
        run.output().assert_stdout("204 200");
        assert!(questions.try_iter().eq(["near"]));
    });
}

#[test]
fn learn_names_a_host_that_was_dialled_past_the_proxy() {
    in_own_network(|world| {
        let (_questions, port) = (name_server(), everywhere());
        let script = statuses("--noproxy '*'", "public.a.test private.a.test", port);
        let learning = world.direct().words("sectool learn -o learned.toml --");
        learning.sh(&script).output().assert_stdout("204 204");
        let policy = world.contents("learned.toml");
        for host in ["public.a.test", "private.a.test", "10.0.0.7"] {
            assert!(policy.contains(&format!("{host}:{port}")), "{policy}");
        }
        assert!(!policy.contains("192.0.2.7"), "{policy}");
        world.sh(&policy, &script).assert_stdout("204 204");
    });
}

#[test]
fn lookups_follow_a_resolv_conf_that_the_host_replaces() {
    in_own_network(|world| {
        let (_questions, port) = (name_server(), everywhere());
        // As a network manager keeps it: a link into /run, whose target is replaced by a rename.
        let script = format!(
            "mount -t tmpfs tmpfs /run; mkdir /run/manager etc; mkfifo asked replaced
             replace() {{ echo nameserver 127.0.0.$1 >/run/manager/new; mv /run/manager/new /run/manager/resolv.conf; }}
             cp /etc/nsswitch.conf etc; ln -s /run/manager/resolv.conf etc; mount --bind etc /etc
             replace 1
             (read _ <asked; replace 9; echo >replaced) &
             exec sandbox-load --policy {} sh -c 'get() {{ curl -so /dev/null -w %{{http_code}}. public.test:{port}; }}
                 get; echo >asked; read _ <replaced; get'",
            world.policy(&format!("fs.write = '.'\nnet.allow = 'public.test:{port}'"))
        );
        // The second server does not exist. With no file to read, the C library would still ask the first.
        let output = world.direct().words("unshare -m").sh(&script).output();
        output.assert_stdout("204.502.");
    });
}
