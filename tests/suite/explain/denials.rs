//! `sandbox-load --explain`, and `$SANDBOX_POLICY`.

use super::*;
use harness::*;

#[test]
fn the_suggested_lines_allow_what_was_denied_and_no_more() {
    check(EXPLAIN, |world| {
        world
            .file("~/notes/a", "a")
            .file("~/notes/b", "b")
            .dir("out");
        world.executable("~/bin/tool", "#!/bin/sh\n");
        let script = "cat ~/notes/a || :; sh -c 'echo > out/new' || :; ~/bin/tool";
        let output = explained(world, "").sh(script).output();
        let notes = world.absolute("~/notes/a");
        output.assert_says(&format!("denied cat: read {notes}: no rule grants it"));
        output.assert_says("3 denials, the likely cause first\n  sh: execute");
        let policy = suggested(&output);
        let expected =
            "fs.execute = [\"~/bin/tool\"]\nfs.read = [\"~/notes/a\"]\nfs.write = [\"$CWD/out\"]\n";
        assert_eq!(policy, expected);

        let again = explained(world, &policy).sh(script).output();
        again
            .assert_status(0)
            .assert_stdout("a")
            .assert_says("saw no denial");
        world.probe(&policy, "read ~/notes/b").assert_denied();
    });
}

#[test]
fn a_run_is_denied_the_same_with_and_without_it() {
    check(EXPLAIN, |world| {
        world.file("mine", "").file("~/other", "");
        let (tcp, unix) = (Server::tcp(), Server::unix(world, "~/socket"));
        let operations = format!(
            "read mine; read ~/other; write ~/other; write ~/../tmp/x; syscall ptrace; \
             syscall clone3; syscall mount; unix {}",
            unix.address
        );
        for policy in at_every_level("fs.read = 'mine'") {
            let watched = explained(world, &policy).probe(&operations).output();
            assert_eq!(
                watched.answers(),
                world.probe(&policy, &operations).answers()
            );
            let _ = explained(world, &policy)
                .probe(&format!("tcp {}", tcp.address))
                .output();
        }
        tcp.assert_untouched();
        unix.assert_untouched();
    });
}

#[test]
fn a_credential_is_marked_and_left_out_of_the_lines() {
    check(EXPLAIN, |world| {
        let output = explained(world, "")
            .probe("read ~/.ssh/id_ed25519")
            .output();
        let line = "# !! EXPOSES A CREDENTIAL: fs.read = \"~/.ssh/id_ed25519\"\n";
        assert_eq!(suggested(&output), line);
    });
}

#[test]
fn a_restriction_is_named_as_the_cause() {
    check(EXPLAIN, |world| {
        world.file("private/plan", "");
        let run = explained(world, "fs.read = '.'\nfs.deny = 'private'");
        let output = run.probe("read private/plan").output();
        output
            .assert_denied()
            .assert_says("by fs.deny = \"$CWD/private\"");
        assert_eq!(suggested(&output), "# remove fs.deny = \"$CWD/private\"\n");
    });
}

#[test]
fn a_denied_call_is_named_and_a_harmless_one_is_folded_away() {
    check(EXPLAIN, |world| {
        let calls = "syscall io_uring_setup; syscall ptrace";
        let output = explained(world, "").probe(calls).output();
        output.assert_answers(&["EPERM", "EPERM"]);
        output.assert_says("probe: call ptrace");
        // A container's own filter denies io_uring, and the loader then never hears of the call.
        if !harness::host().filtered {
            output.assert_says("1 harmless probe");
        }
        assert!(!output.stderr.contains("io_uring"));
        assert_eq!(suggested(&output), "syscalls.allow = [\"ptrace\"]\n");
    });
}

#[test]
fn what_fails_in_any_case_is_no_denial() {
    check(EXPLAIN, |world| {
        let script = "exec > /dev/stdout; ! cat ~/absent; mkdir -p /usr/bin; cat /proc/$$/maps /proc/self/status | wc -l";
        let output = explained(world, "").sh(script).output();
        output.assert_status(0).assert_says("saw no denial");
    });
}

#[test]
fn a_host_and_a_socket_are_named_although_the_policy_has_no_network() {
    check(EXPLAIN_HOSTS, |world| {
        let (tcp, unix) = (Server::tcp(), Server::unix(world, "~/socket"));
        let script = format!(
            "probe 'tcp {}; unix {}' || :; curl -sf https://api.test",
            tcp.address, unix.address
        );
        let run = explained(world.require("curl"), "fs.execute = '$BIN'");
        let output = run.sh(&script).output();
        output.assert_says("net.unix = [\"~/socket\"]");
        if host().landlock < 4 && !host().namespaces {
            output.assert_says("cannot see which hosts");
            return gap();
        }
        output.assert_says("curl: connect api.test:443");
        output.assert_says(&format!(
            "net.allow = [\"{}\", \"api.test:443\"]",
            tcp.address
        ));
        tcp.assert_untouched();
        unix.assert_untouched();
        let operations = format!("tcp {}; unix {}", tcp.address, unix.address);
        world.probe(&suggested(&output), &operations).assert_ok();
    });
}

#[test]
fn a_refused_name_lookup_is_reported_or_said_to_be_unseen() {
    check(EXPLAIN, |world| {
        let run = explained(world.require("getent"), "net.allow = 'listed.test'");
        let output = run.words("getent hosts api.test").output();
        output.assert_says(match host().namespaces {
            true => "getent: look up api.test",
            false => "cannot see names that are looked up without the proxy",
        });
    });
}

#[test]
fn the_log_gets_the_same_events() {
    check(EXPLAIN, |world| {
        let name = "~/a\x1b[2Jb";
        world.file(name, "");
        let run = explained(world, "").args(&["--log", &world.absolute("~/log")]);
        let output = run.probe(&format!("read {name}; read {name}")).output();
        assert!(!output.stderr.contains('\x1b'));
        let event: Value = serde_json::from_str(&world.contents("~/log")).unwrap();
        let fields = ["event", "program", "operation", "add"].map(|key| &event[key]);
        assert_eq!(
            fields,
            ["denial", "probe", "read", r#"fs.read = "~/a\\x1b\\[2Jb""#]
        );
    });
}

#[test]
fn it_says_what_it_cannot_see() {
    check(EXPLAIN, |world| {
        let run = explained(world, "syscalls.on_violation = 'kill'");
        let output = run.probe("syscall ptrace").output();
        output
            .assert_killed_by(Signal::SIGSYS)
            .assert_says("cannot see which calls end");

        // PR_SET_DUMPABLE. In a user namespace of the loader's making, the broker may look anyway.
        let hidden = "import ctypes; ctypes.CDLL(None).prctl(4, 0); open('/etc/passwd')";
        let run =
            explained(world.require("python3"), DIRECT).after(&crate::hosts::useless_namespaces());
        let output = run.args(&["python3", "-Ic", hidden]).output();
        output
            .assert_status(0)
            .assert_says("cannot see what python3 asks for");
    });
}

#[test]
fn the_program_finds_its_limits_and_the_advice_to_ask() {
    check(EXPLAIN, |world| {
        for policy in at_every_level("fs.write = '.'") {
            let text = world.sh(&policy, "cat \"$SANDBOX_POLICY\"").stdout;
            let (_, writable) = text.split_once("read and write:").unwrap();
            assert!(writable.contains(&format!("  {}\n", world.absolute("."))));
            assert!(text.contains("Do not try to work around them"));
        }
    });
}

#[test]
fn a_server_of_the_hosts_is_named_although_the_run_may_reach_its_own() {
    check(EXPLAIN, |world| {
        if !has_network(host()) {
            cannot_run("net.local needs user namespaces, or Landlock's rules for TCP");
        }
        let (server, local) = (Server::tcp(), "net.local = true\n");
        let call = format!("tcp {}", server.address);
        let output = explained(world, local).probe(&call).output();
        let line = format!("net.allow = [\"{}\"]", server.address);
        output.assert_says(&line);
        let unspecified = call.replace("127.0.0.1", "0.0.0.0");
        explained(world, local)
            .probe(&unspecified)
            .output()
            .assert_says(&line);
        server.assert_untouched();
        world
            .probe(&(suggested(&output) + local), &call)
            .assert_ok();
        if host().namespaces {
            let own = format!("echo-on {0}; call {0}", server.address);
            let output = explained(world, local).probe(&own).output();
            assert!(!output.assert_ok().stderr.contains("net.allow"), "{output}");
        }
    });
}
