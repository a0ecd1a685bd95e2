//! The lines that `--explain`, `why` and `learn` suggest: exact, marked, and enough.

use super::*;
use harness::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

fn why(world: &World, policy: &str, verb: &str, path: impl AsRef<OsStr>) -> Value {
    let run = world.direct().words("sectool why --json");
    let run = run
        .args(&[world.policy(policy).as_str(), verb])
        .args(&[path]);
    serde_json::from_str(&run.output().assert_status(1).stdout).unwrap()
}

#[test]
fn a_name_that_is_not_plain_text_gets_a_line_for_that_name_alone() {
    check(EXPLAIN, |world| {
        for (name, spelled) in [
            (&b"\xe9\xe8"[..], r"\\xe9\\xe8"),
            (b".netr\n", r".netr\\x0a"),
            (b".netr ", r".netr\\x20"),
            (".netr\u{200b}".as_bytes(), r".netr\\xe2\\x80\\x8b"),
        ] {
            let path = world.path("~").join(OsStr::from_bytes(name));
            std::fs::write(&path, "text").unwrap();
            world.file("~/.netrc", SECRET);
            let cat = |run: Run| run.words("cat").args(&[&path]).output();

            let lines = suggested(&cat(explained(world, "")));
            assert_eq!(lines, format!("fs.read = [\"~/{spelled}\"]\n"));
            let answer = why(world, "", "read", &path);
            assert_eq!(answer["add"], format!("fs.read = \"~/{spelled}\""));
            assert_eq!(answer["credential"], false);
            let file = world.policy("");
            cat(world
                .direct()
                .args(&["sectool", "learn", "-o", &file, "--"]))
            .assert_status(0);

            for policy in [lines, world.contents(&file)] {
                cat(world.under(&policy)).assert_stdout("text");
                world.probe(&policy, "read ~/.netrc").assert_denied();
            }
        }
    });
}

#[test]
fn the_credential_mark_follows_the_line_and_not_the_access() {
    check(EXPLAIN, |world| {
        world.file("~/other/app/.env", SECRET).file("~/plain/a", "");
        world.file("~/dotfiles/aws/config", SECRET);
        world.symlink("~/.aws", "~/dotfiles/aws");
        world.file("~/.ssh/config", "").file("private/.env", "");
        let denying = "fs.read = '.'\nfs.deny = 'private'";
        world.file("private/notes", "");
        for (policy, verb, path, is_marked) in [
            ("", "write", "~/new", true),
            ("", "write", "~/other/new", true),
            ("", "write", "~/plain/new", false),
            ("", "read", "~/dotfiles/aws/config", true),
            ("", "read", "~/.ssh/config", false),
            ("", "write", "~/.ssh/config", true),
            (denying, "read", "private/notes", true),
        ] {
            let answer = why(world, policy, verb, world.path(path));
            assert_eq!(answer["credential"], is_marked, "{answer}");
            let output = explained(world, policy).probe(&format!("{verb} {path}"));
            let lines = suggested(&output.output());
            assert_eq!(lines.starts_with("# !! EXPOSES"), is_marked, "{lines}");
        }
        let new = world.absolute("~/other/new");
        let answer = world.sectool(&["why", &world.policy(""), "write", &new]);
        let opened = world.absolute("~/other/app/.env");
        let mark = format!("!! EXPOSES A CREDENTIAL: that opens {opened}");
        assert!(answer.stdout.contains(&mark), "{answer}");
    });
}

#[test]
fn no_line_names_a_process_id() {
    check(EXPLAIN, |world| {
        let output = explained(world, "").probe("write /proc/self/uid_map");
        let output = output.output();
        output.assert_says("write /proc/self/uid_map");
        output.assert_says("only a grant of all of /proc");
        assert!(!output.stderr.contains("fs.write"), "{output}");
    });
}

/// Takes one round of advice for a push to the bare repository `remote`, and one for a clone of it.
fn push_and_clone(world: &World, remote: &str) {
    const WORKSPACE: &str = "extends = 'workspace'\n";
    let path = world.require("git").absolute(remote);
    let setup = format!(
        "git init -q -b main; git init -q -b main --bare {path}
         git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"
    );
    world.direct().sh(&setup).output().assert_status(0);
    let hook = format!("{remote}/hooks/pre-receive");
    world.executable(&hook, "#!/bin/sh\necho checked\n");

    let push = format!("git push -q {path} main main:secrets");
    let lines = suggested(&explained(world, WORKSPACE).sh(&push).output());
    let policy = format!("{WORKSPACE}{lines}");
    let output = explained(world, &policy).sh(&push).output();
    output.assert_status(0).assert_says("checked");
    output.assert_says("saw no denial");
    assert!(world.exists(&format!("{remote}/refs/heads/main")));
    world
        .probe(&policy, &format!("write {hook}"))
        .assert_denied();

    let fetch = format!("git fetch -q {path} main");
    let lines = suggested(&explained(world, WORKSPACE).sh(&fetch).output());
    assert!(lines.starts_with("fs.read") && lines.lines().count() == 1);
    let policy = format!("{WORKSPACE}{lines}");
    let both = format!("{fetch}; git clone -q {path} copy");
    world.sh(&policy, &both).assert_status(0);
}

#[test]
fn a_repository_outside_the_grants_takes_one_round_of_advice() {
    check(EXPLAIN, |world| push_and_clone(world, "~/remote.git"));
    // A view hides this one, so git never gets as far as opening a file in it.
    check_in("/tmp", EXPLAIN, |world| {
        push_and_clone(world, "~/remote.git")
    });
}
