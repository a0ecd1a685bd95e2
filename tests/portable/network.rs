//! Every server here is the test's own, on loopback.

use crate::world::{World, output, serve};

const CURL: &str = "curl -fsS --max-time 20";

fn allowing(port: u16) -> String {
    format!(
        "net.allow = 'a.test:{port}'\nnet.resolve = {{ 'a.test' = '127.0.0.1', 'b.test' = '127.0.0.1' }}"
    )
}

#[test]
fn a_server_of_the_host_is_closed_unless_it_is_listed() {
    let port = serve();
    let script = format!("{CURL} --noproxy '*' http://127.0.0.1:{port}/");
    let listed = format!("net.allow = '127.0.0.1:{port}'");
    for closed in ["", "net.local = true", &allowing(serve())] {
        World::new().assert_takes(closed, &listed, &script);
    }
    World::new().assert_takes("", "net.unrestricted = true", &script);
}

#[test]
fn the_gateway_leads_to_listed_names_only() {
    let (world, port) = (World::new(), serve());
    let get = |name| world.sh(&allowing(port), &format!("{CURL} http://{name}:{port}/"));
    get("a.test").assert_stdout("hello");
    assert!(get("b.test").assert_stdout("").stderr.contains("403"));
}

#[test]
fn the_program_sees_a_stand_in_for_a_secret() {
    let world = World::new();
    let mut command = world.confined(
        "secrets.KEY.hosts = 'a.test'",
        "echo $KEY; test -r $SSL_CERT_FILE",
    );
    let output = output(command.env("KEY", "dummy-value-of-the-key"));
    let seen = &output.assert_status(0).stdout;
    assert!(!seen.is_empty() && !seen.contains("dummy-value"), "{seen}");
}

#[test]
fn a_unix_socket_of_the_host_is_closed_unless_it_is_listed() {
    let world = World::new();
    world.serve_unix("s");
    let script = format!("{CURL} --unix-socket s http://a.test/");
    world.assert_takes(
        "fs.write = '.'\nnet.local = true",
        "net.unix = 's'",
        &script,
    );
}

#[test]
fn its_own_processes_reach_each_other_with_local() {
    let unix = r#"perl -MIO::Socket::UNIX -e '
        $server = IO::Socket::UNIX->new(Local => "$ENV{TMPDIR}/s", Listen => 1) or die;
        IO::Socket::UNIX->new(Peer => "$ENV{TMPDIR}/s") or die'"#;
    World::new().assert_takes("", "net.local = true", unix);
    let tcp = r#"perl -MIO::Socket::INET -e '
        $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1) or die;
        IO::Socket::INET->new("127.0.0.1:" . $server->sockport) or die'"#;
    World::new().assert_takes("", "net.local = true\nmacos.loopback = true", tcp);
}
