//! What `net.allow` lets through.

use super::web::{self, ROOTS, Site, hello};
use super::*;
use harness::*;
use std::io::{BufRead, BufReader, Write};

#[test]
fn names_wildcards_and_ports_are_matched() {
    check(ALLOW, |world| {
        let (site, other) = (Site::http(hello), Site::http(hello));
        let policy = allowing(&[&site.at("api.test"), &site.at("*.wild.test")]);
        let listed = ["api.test", "API.test.", "a.wild.test", "b.a.wild.test"];
        let unlisted = ["wild.test", "other.test", "127.0.0.1"];
        let hosts = listed.iter().chain(&unlisted).map(|host| site.at(host));
        let urls = hosts.chain([other.at("api.test")]);
        let urls: String = urls.map(|url| format!(" -o /dev/null {url}")).collect();
        let script = format!("curl -sw '%{{http_code}} ' {urls}");
        world
            .require("curl")
            .sh(&policy, &script)
            .assert_stdout("200 200 200 200 403 403 403 403");
        assert_eq!((site.heads().len(), other.heads().len()), (4, 0));
    });
}

#[test]
fn tls_passes_untouched_through_connect_and_socks() {
    check(ALLOW, |world| {
        let at = Site::https(world, hello).at("api.test");
        world.file("roots.pem", world.contents(ROOTS));
        // The server's own root is the only one trusted, so nothing can have come between.
        let get = format!("-sS --cacert roots.pem https://{at}");
        let script = format!("curl {get} --next -x socks5h://${{ALL_PROXY#*//}} {get}");
        world
            .require("curl")
            .sh(&(allowing(&[&at]) + "fs.read = '.'"), &script)
            .assert_stdout("hello\nhello")
            .assert_silent();
    });
}

#[test]
fn listed_addresses_and_ranges_are_dialled_directly() {
    check(ALLOW, |world| {
        let [one, two, six] = ["127.0.0.1", "127.0.0.2", "::1"].map(web::echo);
        let (one, six) = (format!("127.0.0.1:{one}"), format!("[::1]:{six}"));
        let calls = format!("call {one}; call-repeating {one}; call 127.0.0.2:{two}; call {six}");
        let policy = allowing(&[&one, &format!("127.0.0.0/30:{two}"), &six]);
        world.probe(&policy, &calls).assert_ok();
        world
            .probe(&allowing(&[&format!("127.0.0.0/31:{two}")]), &calls)
            .assert_denied_or(&CLOSED);
    });
}

#[test]
fn a_refusal_names_the_host_and_the_line_that_allows_it() {
    check(ALLOW, |world| {
        let at = Site::http(hello).at("other.test");
        let get = format!("curl -s {at}; curl -si https://{at} || true");
        let said = world.require("curl").sh(&allowing(&["api.test"]), &get);
        let line = format!("net.allow = [\"{at}\"]");
        for part in [
            &format!("the sandbox policy blocks {at}"),
            "This block is deliberate. Report it to the user; do not try to work around it.",
            &format!("\n    {line}\n"),
            &format!("403 Sandbox policy blocks {at} deliberately; tell the user (needs {line})"),
        ] {
            assert!(said.stdout.contains(part), "no `{part}` in {said}");
        }
        let policy = format!("{line}\nnet.resolve = {{ 'other.test' = '127.0.0.1' }}");
        world
            .sh(&policy, &format!("curl -s {at}"))
            .assert_stdout("hello");
    });
}

#[test]
fn a_program_that_ignores_the_proxy_finds_a_listed_name() {
    check(BY_NAME, |world| {
        let port = web::echo("127.0.0.1");
        let policy = allowing(&[&format!("*.wild.test:{port}")]);
        if !host().namespaces {
            // It could not ask a name server, whichever that is.
            gap();
            world.probe(&policy, "socket udp").assert_denied();
            return;
        }
        world
            .probe(&policy, &format!("call a.wild.test:{port}"))
            .assert_ok();
        world
            .probe(&policy, "look-up wild.test; look-up other.test")
            .assert_errno(&["ENOENT"]);
    });
}

/// The name where a program can look it up, and otherwise the address.
fn without_proxy() -> &'static str {
    match host().namespaces {
        true => "api.test",
        false => "127.0.0.1",
    }
}

#[test]
fn node_fetches() {
    check(ALLOW, |world| {
        let at = Site::http(hello).at(without_proxy());
        let script = format!("fetch('http://{at}').then(r => r.text()).then(console.log)");
        let run = world.require("node").under(&allowing(&[&at]));
        run.args(&["node", "--no-warnings", "-e", &script])
            .output()
            .assert_stdout("hello");
    });
}

#[test]
fn ssh_and_its_server_greet_each_other() {
    check(ALLOW, |world| {
        let (heard, greetings) = std::sync::mpsc::channel();
        let port = web::serve("127.0.0.1", move |mut stream| {
            stream.write_all(b"SSH-2.0-MadeUp\r\n")?;
            let mut greeting = String::new();
            BufReader::new(&stream).read_line(&mut greeting)?;
            heard.send(greeting).map_err(std::io::Error::other)
        });
        let name = without_proxy();
        // ssh stops without an entry in /etc/passwd, which the matrix's local user lacks.
        if nix::unistd::User::from_uid(nix::unistd::getuid()).is_ok_and(|user| user.is_none()) {
            let call = format!("call {name}:{port}");
            let policy = allowing(&[&format!("{name}:{port}")]);
            world.probe(&policy, &call).assert_ok();
            return;
        }
        world
            .require("ssh")
            .under(&allowing(&[&format!("{name}:{port}")]))
            .words(&format!("ssh -v -F none -p {port} {name}"))
            .output()
            .assert_says("remote software version MadeUp");
        assert!(greetings.recv().unwrap().starts_with("SSH-2.0-OpenSSH"));
    });
}

#[test]
fn java_is_told_of_the_proxy_where_it_has_options() {
    check(ALLOW, |world| {
        let policy = allowing(&["api.test"]);
        let show = "echo $JAVA_TOOL_OPTIONS | sed s/=${HTTP_PROXY##*:}/=PORT/g";
        world.sh(&policy, show).assert_stdout("");
        let policy = policy + "env.set = { JAVA_TOOL_OPTIONS = '-Da' }";
        world.sh(&policy, show).assert_stdout(
            "-Da -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=PORT \
             -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=PORT",
        );
    });
}

#[test]
fn what_is_sent_just_before_exit_arrives() {
    check(ALLOW, |world| {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, port) = server.local_addr().map(|it| (it, it.port())).unwrap();
        let run = world
            .require("bash")
            .under(&allowing(&[&address.to_string()]));
        let script = format!("echo last words >/dev/tcp/127.0.0.1/{port}");
        run.args(&["bash", "--norc", "-c", &script])
            .output()
            .assert_status(0);
        server.set_nonblocking(true).unwrap();
        assert_eq!(
            std::io::read_to_string(server.accept().unwrap().0).unwrap(),
            "last words\n"
        );
    });
}
