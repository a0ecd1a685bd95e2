//! `sectool learn`.

use super::*;
use harness::*;

const FILE: &str = "~/../learned.toml";

fn learning<'w>(world: &'w World, options: &str) -> Run<'w> {
    let line = format!("sectool learn -o {} {options} --", world.absolute(FILE));
    world.direct().words(&line)
}

/// Learns `script`, has `reset` undo it, and runs it again confined. Returns the policy.
fn replays(world: &World, options: &str, script: &str, reset: &str) -> String {
    world.file("~/untouched/file", "");
    let first = learning(world, options).sh(script).output();
    first.assert_status(0).assert_says("NOT CONFINED");
    world.direct().sh(reset).output().assert_status(0);
    let policy = world.contents(FILE);
    assert!(!policy.contains(&world.absolute("~")), "{policy}");
    let again = world.sh(&policy, script);
    assert!(
        again.status.success() && again.stdout == first.stdout,
        "{policy}\n{again}"
    );
    world
        .probe(&policy, &world.on_host("read ~/untouched/file"))
        .assert_denied();
    policy
}

/// The policy's items, without comments and layout.
fn bare(policy: &str) -> String {
    let lines = policy.lines().map(|line| line.split('#').next().unwrap());
    lines
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ")
        .replace('"', "")
}

#[test]
fn reading_is_learned_as_reading_and_many_files_as_their_directory() {
    check(LEARN, |world| {
        for name in "a b c d e".split(' ') {
            world
                .file(&format!("~/notes/{name}"), name)
                .file(&format!("src/{name}"), name);
        }
        let policy = replays(world, "", "cat ~/notes/a src/a src/b src/c src/d", ":");
        assert_eq!(bare(&policy), "[fs] read = [ $CWD/src, ~/notes/a, ]");
    });
}

#[test]
fn temporary_names_are_generalised() {
    check(LEARN, |world| {
        let script = "mktemp > /dev/null; mv $(mktemp -p out) out/result
                      mkdir -p ~/.cache/tool; mktemp -p ~/.cache/tool > /dev/null";
        let policy = replays(world.dir("out"), "", script, "rm -r out/result ~/.cache");
        assert_eq!(
            bare(&policy),
            "[fs] write = [ $CWD/out, ] create = [ ~/.cache/tool, ]"
        );
    });
}

#[test]
fn gcc_replays() {
    check(LEARN, |world| {
        world.require("gcc").file(
            "a.c",
            "int main() { return __builtin_puts(\"built\") < 0; }",
        );
        replays(world, "", "gcc -o a a.c; ./a", "rm a");
    });
}

#[test]
fn git_replays() {
    check(LEARN, |world| {
        world
            .require("git")
            .file("a", "")
            .file("~/.gitconfig", "[user]\nname = n\nemail = n@a.test");
        let start = "rm -rf .git; git init -q";
        world.direct().sh(start).output().assert_status(0);
        let script = "git add a; git commit -qm one; git log --format=%an";
        let policy = replays(world, "", script, start);
        world.probe(&policy, "write a").assert_denied();
    });
}

#[test]
fn python_and_node_replay_with_their_own_servers() {
    check(LEARN, |world| {
        world
            .require("python3")
            .require("node")
            .file("lib/mine.py", "WORD = 'python'");
        let python = "import socket, sys; sys.path.append('lib'); import mine\n\
                      s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())\n\
                      print(mine.WORD)";
        world.file("a.py", python).file(
            "a.js",
            "console.log(fs = require('fs').readdirSync('lib').includes('mine.py'))",
        );
        let policy = replays(
            world,
            "",
            "python3 a.py; node a.js",
            "rm -rf lib/__pycache__",
        );
        assert!(
            policy.contains("local = true")
                && !policy.contains("write")
                && !policy.contains("allow"),
            "{policy}"
        );
    });
}

#[test]
fn what_a_presets_private_home_holds_gets_no_grant_on_the_host() {
    check(LEARN, |world| {
        world.probe_at("cargo").dir("~/.cargo/registry");
        let script = "./cargo write ~/.cargo/registry/crate > /dev/null";
        let policy = bare(&replays(world, "", script, "rm ~/.cargo/registry/crate"));
        assert!(
            policy.contains("rust") && !policy.contains(".cargo"),
            "{policy}"
        );
        assert!(!world.exists("~/.cargo/registry/crate"));
    });
}

#[test]
fn hosts_and_sockets_are_learned() {
    check(LEARN, |world| {
        let (tcp, unix) = (Server::tcp(), Server::unix(world, "~/socket"));
        world.file(FILE, "[net]\nresolve.'api.test' = '127.0.0.1'\n");
        let operations = format!("tcp {}; unix {}", tcp.address, unix.address);
        learning(world, "").probe(&operations).output().assert_ok();
        let site = Server::tcp();
        let name = site.address.replace("127.0.0.1", "api.test");
        let run = learning(world.require("curl"), "")
            .args(&["curl", "-sf", &name])
            .spawn();
        site.assert_reached();
        run.finish()
            .assert_status(1)
            .assert_says("may be incomplete");

        let policy = world.contents(FILE);
        let expected = format!("allow = [ {}, {name}, ] unix = [ ~/socket, ]", tcp.address);
        assert!(bare(&policy).ends_with(&expected), "{policy}");
        if has_network(host()) {
            world.probe(&policy, &operations).assert_ok();
        }
    });
}

#[test]
fn home_and_credentials_get_a_remark_that_stands_out() {
    check(LEARN, |world| {
        world.file("config/.env", "");
        for (operation, remark) in [
            ("list ~/.ssh", "this exposes keys"),
            ("list config", "this exposes $CWD/config/.env"),
            ("list ~", "this grants all of the home directory"),
        ] {
            let output = learning(world, "").probe(operation).output();
            output.assert_says("!! WARNING").assert_says(remark);
            assert!(
                world
                    .contents(FILE)
                    .contains(&format!("\n  # !! WARNING: {remark}"))
            );
        }
    });
}

#[test]
fn a_second_run_adds_to_the_file_and_keeps_its_comments_and_restrictions() {
    check(LEARN, |world| {
        world.file("a", "").file("b", "").file("c", "").dir("d");
        for old in [
            "# one\n[fs]  # two\nread = 'a'  # three\ndeny = 'c'\n",
            "# one\nfs.read = [  # two\n  'a'  # three\n]\nfs.deny = ['c']\n",
            "\u{feff}# one\r\nfs = { read = ['a'], deny = 'c' }  # two\r\n# three\r\n",
        ] {
            world.file(FILE, old);
            let output = learning(world, "")
                .probe("read a; read b; read c; write d/e")
                .output();
            output.assert_says("added 2").assert_says("c stays denied");
            let policy = world.contents(FILE);
            assert!(
                ["# one", "# two", "# three"]
                    .iter()
                    .all(|it| policy.contains(it)),
                "{policy}"
            );
            let output = world.probe(&policy, "read a; read b; read c; remove d/e");
            output.assert_answers(&["ok", "ok", "EACCES", "ok"]);
            learning(world, "")
                .probe("read b")
                .output()
                .assert_says("allows all");
            assert_eq!(world.contents(FILE), policy);
        }
    });
}

#[test]
fn strict_syscalls_allows_the_calls_that_were_made() {
    check(LEARN, |world| {
        let policy = replays(
            world.dir("out"),
            "--strict-syscalls",
            "mkdir out/a; ls out",
            "rmdir out/a",
        );
        assert!(policy.contains("profile = \"strict\"") && policy.contains("\"getdents64\""));
        world
            .probe(&policy, "symlink a out/b")
            .assert_errno(&["EPERM"]);
    });
}

#[test]
fn a_file_that_cannot_be_added_to_stops_it_before_the_run() {
    check(LEARN, |world| {
        world.file(FILE, "fs.raed = 'a'");
        let output = learning(world, "").probe("write ran").output();
        output.assert_status(2).assert_says("raed");
        assert!(!world.exists("ran") && world.contents(FILE) == "fs.raed = 'a'");
    });
}

#[test]
fn a_credential_stays_closed_until_the_policy_grants_it() {
    check(LEARN, |world| {
        let read = || learning(world, "").probe("read ~/.ssh/id_ed25519").output();
        read()
            .assert_denied()
            .assert_says("id_ed25519, a credential, which stayed closed");
        assert!(!world.contents(FILE).contains(".ssh"));
        world.file(FILE, "fs.read = '~/.ssh/id_ed25519'");
        read().assert_value(SECRET);
    });
}
