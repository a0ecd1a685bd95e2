//! What `why` says, beyond yes and no.

use super::{WHY, end_without_landlock, json};
use harness::{Server, World, check};
use serde_json::Value;

fn why(world: &World, policy: &str, question: &str) -> Value {
    ask(world, &world.policy(policy), question)
}

fn ask(world: &World, file: &str, question: &str) -> Value {
    end_without_landlock(world);
    let run = world.direct().args(&["sectool", "why", "--json", file]);
    let output = run.words(question).output();
    let answer = json(&output);
    output.assert_status(if answer["allowed"] == true { 0 } else { 1 });
    answer
}

#[test]
fn the_deciding_rule_comes_with_its_line_or_its_preset() {
    check(WHY, |world| {
        world.file("notes", "").stamp("agent", "fs.read = 'notes'");
        let policy = world.policy("\nfs.read = 'notes'");
        assert_eq!(ask(world, &policy, "read /etc/passwd")["preset"], "base");
        let text = "allowed: read notes\n  by fs.read = \"$CWD/notes\"";
        let output = world.sectool(&["why", &policy, "read", "notes"]);
        output.assert_stdout(&format!("{text} ({policy}:2)"));
        assert_eq!(ask(world, "agent", "execute /bin/sh")["preset"], "base");
        assert_eq!(ask(world, "agent", "read notes")["preset"], Value::Null);
        assert_eq!(ask(world, "agent", "execute agent")["allowed"], true);
    });
}

#[test]
fn a_denial_comes_with_the_smallest_line_that_lifts_it() {
    check(WHY, |world| {
        world.file("a[1]", "").symlink("key", "~/.ssh/id_ed25519");
        for (question, line) in [
            ("read key", r#"fs.read = "~/.ssh/id_ed25519""#),
            ("write a[1]", r#"fs.write = "$CWD/a\\[1]""#),
            ("write new", r#"fs.write = "$CWD""#),
            ("write ../.cache/x/y", r#"fs.create = "~/.cache/x""#),
            ("connect https://a.test/x", r#"net.allow = "a.test""#),
            ("connect [::1]:22", r#"net.allow = "[::1]:22""#),
        ] {
            assert_eq!(why(world, "", question)["add"], line);
        }
        let answer = why(world, "fs.read = '~'\nfs.deny = '~/.ssh'", "read key");
        assert_eq!(answer["remove"], r#"fs.deny = "~/.ssh""#);
        assert_eq!(answer["add"], Value::Null);
    });
}

#[test]
fn a_restriction_holds_for_a_name_that_is_absent() {
    check(WHY, |world| {
        let answer = why(
            world,
            "fs.write = '.'\nfs.deny = '**/.env*'",
            "write a/.env.x",
        );
        assert!(answer["allowed"] == false && answer["unprotected"] == false);
        let answer = why(world, "fs.write = '.'\nfs.guard = '.envrc'", "write .envrc");
        assert!(answer["allowed"] == false && answer["unprotected"] == false);
    });
}

#[test]
fn hosts_are_judged_as_a_run_judges_them() {
    check(WHY, |world| {
        let (listed, other) = (Server::tcp(), Server::tcp());
        let policy = format!(
            "net.allow = ['{}', '*.a.test']\nsecrets.UNSET.hosts = 'b.test:8443'",
            listed.address
        );
        for (target, is_allowed) in [
            ("x.A.test", true),
            ("a.test", false),
            ("x.a.test:22", false),
            ("b.test:8443", true),
        ] {
            let answer = why(world, &policy, &format!("connect {target}"));
            assert_eq!(answer["allowed"], is_allowed, "{target}");
        }
        for (Server { address, .. }, is_listed) in [(&listed, true), (&other, false)] {
            let run = world.under(&policy).env("UNSET", "dummy");
            let done = run.probe(&format!("tcp {address}")).output();
            let answer = why(world, &policy, &format!("connect {address}"));
            assert_eq!(answer["allowed"], is_listed);
            assert_eq!(done.succeeded(), is_listed, "{done}");
        }
    });
}

#[test]
fn a_question_without_an_answer_is_an_error() {
    check(WHY, |world| {
        end_without_landlock(world);
        world.symlink("loop", "loop");
        for (policy, verb, target, cause) in [
            ("", "read", "loop", "symbolic links"),
            ("", "connect", "a.test:0", "a port is"),
            ("fs.deny = '$UNSET/x'", "read", "x", "$UNSET is not set"),
        ] {
            let output = world.sectool(&["why", &world.policy(policy), verb, target]);
            output.assert_status(2).assert_says(cause);
        }
    });
}
