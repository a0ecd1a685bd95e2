//! `net.unlisted = "ask"`.

use super::*;
use harness::*;

const POLICY: &str = "net.unlisted = 'ask'\nnet.resolve = { 'api.test' = '127.0.0.1' }";

/// A run that tries `server` by name for each line of its input, and prints the gateway's status.
fn client(world: &World, server: &Server) -> (Session, String) {
    let target = server.address.replace("127.0.0.1", "api.test");
    let script = format!(
        "p=${{HTTP_PROXY##*:}}; echo ready; while read -r _; do exec 3<>/dev/tcp/127.0.0.1/$p
         printf 'CONNECT {target} HTTP/1.1\\r\\n\\r\\n' >&3; read -r _ status _ <&3; echo $status; done"
    );
    let run = world.require("bash").under(POLICY);
    let mut session = run.args(&["bash", "--norc", "-c", &script]).spawn();
    session.expect("ready");
    (session, target)
}

#[test]
fn a_connection_waits_for_the_users_answer() {
    let _turn = turn();
    check(ASK, |world| {
        let server = Server::tcp();
        let (mut run, target) = client(world, &server);
        let mut watcher = Watcher::start(world);
        for (answer, status) in [("n", "403"), ("o", "200"), ("no", "403"), ("r", "200")] {
            run.send("go");
            assert_eq!(watcher.next(&run, "question")["target"], target);
            server.assert_untouched();
            watcher.0.send(answer);
            let permanent = format!("net.allow = \"{target}\"");
            assert_eq!(watcher.next(&run, "answer")["add"], permanent);
            run.expect(status);
            if status == "200" {
                server.assert_reached();
            }
        }
        drop(watcher);
        run.send("go");
        run.expect("200");
    });
}

#[test]
fn with_no_watcher_the_answer_is_no() {
    let _turn = turn();
    check(ASK, |world| {
        let server = Server::tcp();
        let (mut run, _) = client(world, &server);
        run.send("go");
        run.expect("403");

        let mut watcher = Watcher::start(world);
        run.send("go");
        watcher.next(&run, "question");
        drop(watcher);
        run.expect("403");
        server.assert_untouched();
    });
}

#[test]
fn a_program_that_ignores_the_proxy_variables_is_asked_about_too() {
    let _turn = turn();
    check(ASK, |world| {
        let run = world.require("curl").under(POLICY);
        let mut watcher = Watcher::start(world);
        let run = run.words("curl -s --noproxy * http://new.test").spawn();
        if host().namespaces {
            assert_eq!(watcher.next(&run, "question")["target"], "new.test:80");
            watcher.0.send("n");
            assert!(run.finish().stdout.contains("blocks new.test:80"));
        } else {
            run.finish().assert_status(6);
        }
    });
}

#[test]
fn a_confined_program_can_neither_answer_nor_forge_a_question() {
    let _turn = turn();
    check(RUNS, |world| {
        let policy = "fs.execute = '$BIN'\nnet.local = true\nnet.unrestricted = true";
        let other = world.under(SUPERVISED).serve();
        let listed = |run: Run| run.words("sectool ps").output().stdout;
        let row = format!("\n{} ", other.pid());
        assert!(listed(world.direct()).contains(&row));
        assert!(!listed(world.under(policy)).contains(&row));

        // A supervisor inside a sandbox is the best forgery that there can be.
        let inner = world.policy(SUPERVISED);
        let policy = format!("{policy}\nfs.read = '{inner}'");
        let nested = ["sandbox-load", "--policy", &inner];
        let _forger = world.under(&policy).args(&nested).serve();
        let (rows, directory) = (listed(world.direct()), world.absolute("."));
        let is_probe = |line: &&str| line.ends_with(&directory) && line.contains(" probe ");
        assert_eq!(rows.lines().filter(is_probe).count(), 1, "{rows}");
    });
}
