//! `net.unix`.

use super::*;
use harness::*;

#[test]
fn only_the_named_socket_opens() {
    check(UNIX, |world| {
        let [named, other] = ["~/run/named", "~/run/other"];
        world.dir("~/run").symlink("link", other);
        let [named, other] = [named, other].map(|name| Server::unix(world, name));
        for policy in at_every_level("net.unix = '~/run/named'\nfs.write = '.'") {
            let mut run = world.under(&policy).serve();
            run.ask("unix ~/run/named; unix ../run/named").assert_ok();
            named.assert_reached();
            run.ask("unix ~/run/other; unix link; socket tcp")
                .assert_denied();
        }
        other.assert_untouched();
    });
}

#[test]
fn it_works_beside_each_kind_of_ip() {
    check(UNIX, |world| {
        let (named, other) = (Server::unix(world, "~/a"), Server::unix(world, "~/b"));
        let at = format!("127.0.0.1:{}", web::echo("127.0.0.1"));
        for ip in [&allowing(&[&at]), "net.unrestricted = true\n"] {
            let mut run = world.under(&format!("{ip}net.unix = '~/a'")).serve();
            run.ask(&format!("unix ~/a; call {at}")).assert_ok();
            named.assert_reached();
            run.ask("unix ~/b").assert_denied();
        }
        other.assert_untouched();
    });
}

#[test]
fn ssh_agent_answers_from_the_hosts_tmp() {
    check_in("/tmp", UNIX, |world| {
        let socket = world.absolute("~/../agent");
        let agent = world.require("ssh-agent").direct();
        let mut agent = agent.args(&["ssh-agent", "-D", "-a", &socket]).spawn();
        agent.line();
        let list = |policy: &str| {
            let run = world.under(&format!("env.keep = 'SSH_AUTH_SOCK'\n{policy}"));
            run.env("SSH_AUTH_SOCK", &socket)
                .words("ssh-add -l")
                .output()
        };
        for policy in at_every_level("net.unix = '$SSH_AUTH_SOCK'") {
            let output = list(&policy);
            assert!(output.stdout.contains("has no identities"), "{output}");
        }
        list("").assert_status(2);
    });
}
