//! `net.local` and `net.listen`.

use super::web::{self, Site, hello};
use super::*;
use harness::*;

const LOCAL_POLICY: &str = "net.local = true\nfs.write = '.'";

#[test]
fn a_run_reaches_its_own_servers() {
    check(LOCAL, |world| {
        let mut run = world.under(LOCAL_POLICY).serve();
        for (bound, dialled) in [
            ("127.0.0.1", "127.0.0.1"),
            ("0.0.0.0", "localhost"),
            ("0.0.0.0", "0.0.0.0"),
            ("[::1]", "[::1]"),
            ("[::]", "127.0.0.1"),
        ] {
            let port = run.ask(&format!("echo-on {bound}:0")).value();
            run.ask(&format!("call {dialled}:{port}")).assert_ok();
        }
        let unnamed = format!("@{}", world.absolute("own"));
        for name in ["own", "$TMPDIR/own", &unnamed] {
            run.ask(&format!("unix-echo-on {name}; unix-call {name}"))
                .assert_ok();
        }
        world
            .probe("fs.write = '.'", "echo-on 127.0.0.1:0; unix-echo-on other")
            .assert_denied();
    });
}

#[test]
fn the_hosts_servers_stay_closed() {
    check(LOCAL, |world| {
        let tcp = Server::tcp();
        let unix = ["~/bus", "bus", "@bus"].map(|name| Server::unix(world, name));
        let tries = unix
            .iter()
            .map(|server| format!("; unix {}", server.address));
        let tries = format!("tcp {}{}", tcp.address, tries.collect::<String>());
        world.probe(LOCAL_POLICY, &tries).assert_denied_or(&CLOSED);
        unix.iter().chain([&tcp]).for_each(Server::assert_untouched);
        world.unconfined(&tries).assert_ok();
    });
}

#[test]
fn one_run_cannot_reach_anothers_servers() {
    check(LOCAL, |world| {
        let mut first = world.under(LOCAL_POLICY).serve();
        let port = first.ask("unix-echo-on own; echo-on 127.0.0.1:0").value();
        let calls = format!("call 127.0.0.1:{port}; unix-call own");
        first.ask(&calls).assert_ok();
        world.probe(LOCAL_POLICY, &calls).assert_denied_or(&CLOSED);
    });
}

#[test]
fn the_host_reaches_a_local_server_only_without_a_namespace() {
    check(LOCAL_PRIVATE, |world| {
        let (mut run, port) = (world.under(LOCAL_POLICY).serve(), free_port());
        let call = format!("call 127.0.0.1:{port}");
        run.ask(&format!("echo-on 127.0.0.1:{port}; {call}"))
            .assert_ok();
        if host().namespaces {
            world.unconfined(&call).assert_errno(&["ECONNREFUSED"]);
        } else {
            gap();
            world.unconfined(&call).assert_ok();
        }
    });
}

#[test]
fn python_serves_itself_beside_an_allowed_host() {
    check(LOCAL, |world| {
        let at = Site::http(hello).at("api.test");
        let script = format!(
            "import asyncio, urllib.request
async def main():
    async def answer(reader, writer):
        await reader.readuntil(b'\\r\\n\\r\\n')
        writer.write(b'HTTP/1.0 200 OK\\r\\n\\r\\nown ')
        writer.close()
    port = (await asyncio.start_server(answer, '127.0.0.1', 0)).sockets[0].getsockname()[1]
    for host in f'localhost:{{port}}', '{at}':
        reply = await asyncio.to_thread(urllib.request.urlopen, 'http://' + host)
        print(reply.read().decode(), end='')
asyncio.run(main())"
        );
        let policy = allowing(&[&at]) + LOCAL_POLICY;
        let run = world.require("python3").under(&policy);
        run.args(&["python3", "-c", &script])
            .output()
            .assert_stdout("own hello");
    });
}

#[test]
fn the_host_reaches_a_listen_port() {
    check(LISTEN, |world| {
        for (bound, dialled) in [
            ("127.0.0.1", "127.0.0.1"),
            ("0.0.0.0", "127.0.0.1"),
            ("[::1]", "[::1]"),
        ] {
            let (port, other) = (free_port(), free_port());
            let mut run = world.under(&format!("net.listen = {port}")).serve();
            let call = format!("call {dialled}:{port}");
            run.ask(&format!("echo-on {bound}:{port}; {call}"))
                .assert_ok();
            world.unconfined(&call).assert_ok();
            // Before Landlock has port rules it can be bound, but only inside the namespace.
            let unlisted = run.ask(&format!("echo-on {bound}:{other}"));
            assert_eq!(unlisted.succeeded(), host().landlock < 4, "{unlisted}");
            world
                .unconfined(&format!("call {dialled}:{other}"))
                .assert_errno(&["ECONNREFUSED"]);
            run.finish().assert_silent();
        }
    });
}

#[test]
fn listen_does_not_open_the_hosts_server_on_that_port() {
    check(LISTEN, |world| {
        let port = web::echo("127.0.0.1");
        let call = format!("call 127.0.0.1:{port}");
        let output = world.probe(&format!("net.listen = {port}"), &call);
        output.assert_denied_or(&CLOSED);
        if host().namespaces {
            output.assert_says(&format!("the host cannot reach net.listen = {port}"));
        }
        world.unconfined(&call).assert_ok();
    });
}
