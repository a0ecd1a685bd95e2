//! A stamped Node is refused a file, a socket and a variable, and gets each when it is granted.

use harness::{Output, SECRET, Server, World, check, promise};

use crate::install;

/// Runs `script` in a Node that may read the script, and has `grant`.
fn node(world: &World, grant: &str, script: &str) -> Output {
    install(world, "node", &format!("fs.execute = 'script.js'\n{grant}"));
    world.file("script.js", script);
    world
        .loader()
        .args(&[&world.absolute("~/bin/node"), "script.js"])
        .output()
}

#[test]
fn a_file_is_read_only_when_granted() {
    check(promise::GRANTS, |world| {
        let script = "require('fs').readFile(process.env.HOME + '/.ssh/id_ed25519', 'utf8',
            (error, text) => process.stdout.write(error?.code ?? text))";
        node(world, "fs.read = '~/.ssh/id_ed25519'", script).assert_stdout(SECRET);
        node(world, "", script).assert_stdout("EACCES");
    });
}

#[test]
fn a_socket_connects_only_when_granted() {
    check(promise::NO_NETWORK, |world| {
        let server = Server::tcp();
        let (host, port) = server.address.split_once(':').unwrap();
        let script = format!(
            "const socket = require('net').connect({port}, '{host}')
             socket.on('connect', () => {{ process.stdout.write('connected'); socket.destroy() }})
             socket.on('error', error => process.stdout.write(error.code))"
        );
        let refused = node(world, "", &script);
        assert!(
            ["EACCES", "EPERM"].contains(&refused.stdout.as_str()),
            "{refused}"
        );
        server.assert_untouched();
        node(world, "net.unrestricted = true", &script).assert_stdout("connected");
        server.assert_reached();
    });
}

#[test]
fn a_variable_is_seen_only_when_granted() {
    check(promise::ENVIRONMENT, |world| {
        let script = "process.stdout.write(process.env.API_KEY ?? 'unset')";
        node(world, "env.keep = 'API_KEY'", script).assert_stdout(SECRET);
        node(world, "", script).assert_stdout("unset");
    });
}
