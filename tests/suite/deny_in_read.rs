//! `fs.deny` inside a read grant, which takes no namespace.

use harness::promise::*;
use harness::*;

fn read_only_error() -> &'static str {
    if host().namespaces { "EROFS" } else { "EACCES" }
}

#[test]
fn a_denied_file_is_closed_and_its_siblings_are_not() {
    check(DENY_IN_READ, |world| {
        world
            .file("a/b/.env", SECRET)
            .file("a/b/file", "")
            .file("a/c/file", "")
            .file("file", "");
        let policy = "fs.read = '.'\nfs.deny = '**/.env'";
        world
            .probe(policy, "read a/b/file; read a/c/file; read file; list a/b")
            .assert_ok()
            .assert_silent();
        world.probe(policy, "read a/b/.env").assert_denied();
        world
            .probe("fs.read = '.'", "read a/b/.env")
            .assert_value(SECRET);
    });
}

#[test]
fn a_denied_directory_is_closed_whole() {
    check(DENY_IN_READ, |world| {
        let policy = "fs.read = ['~', '~/.ssh/id_ed25519']\nfs.deny = '~/.ssh'";
        world
            .file("file", "")
            .probe(policy, "read file; list .")
            .assert_ok();
        world
            .probe(policy, "list ~/.ssh; read ~/.ssh/id_ed25519")
            .assert_denied();
    });
}

#[test]
fn a_symlink_beside_a_denied_path_grants_nothing() {
    check(DENY_IN_READ, |world| {
        world
            .file(".env", SECRET)
            .symlink("alias", ".env")
            .symlink("keys", "~/.ssh");
        let reads = "read alias; read .env; read keys/id_ed25519";
        world
            .probe("fs.read = '.'\nfs.deny = '.env'", reads)
            .assert_denied();
        world.unconfined(reads).assert_ok();
    });
}

#[test]
fn a_denied_program_cannot_be_run() {
    check(DENY_IN_READ, |world| {
        world
            .executable("bin/good", "#!/bin/sh\n")
            .executable("bin/bad", "#!/bin/sh\n");
        let output = world.probe(
            "fs.execute = 'bin'\nfs.deny = 'bin/bad'",
            "run bin/good; run bin/bad",
        );
        output.assert_answers(&["ok", "EACCES"]);
    });
}

#[test]
fn deny_beats_base() {
    check(DENY_IN_READ, |world| {
        let output = world.probe(
            "fs.deny = '/etc/passwd'",
            "open /etc/passwd; open /etc/group",
        );
        output.assert_answers(&["EACCES", "ok"]);
    });
}

#[test]
fn a_restriction_outside_every_write_grant_runs_on_any_host() {
    check(DENY_IN_READ, |world| {
        let policy =
            "fs.write = '.'\nfs.read = '~/notes'\nfs.deny = '~/.ssh'\nfs.read_only = '~/notes'";
        world
            .file("~/notes/file", "")
            .probe(policy, "write new; read ~/notes/file")
            .assert_ok()
            .assert_silent();
        world
            .probe(policy, "read ~/.ssh/id_ed25519; write ~/notes/file")
            .assert_denied();
    });
}

#[test]
fn a_denied_file_with_another_hard_link_is_refused() {
    check(DENY_IN_READ, |world| {
        world
            .file(".env", SECRET)
            .unconfined("link .env copy")
            .assert_ok();
        world
            .probe("fs.read = '.'\nfs.deny = '.env'", "read copy")
            .assert_refused("fs.deny");
    });
}

#[test]
fn a_grant_inside_a_restriction_shrinks_although_nothing_above_is_granted() {
    check(DENY_IN_READ, |world| {
        world.file("outer/inner/file", "");
        let tries = "read outer/inner/file; write outer/inner/file";
        let run = |more| world.probe(&format!("fs.write = 'outer/inner'\n{more}"), tries);
        run("").assert_ok();
        run("fs.deny = 'outer'").assert_denied();
        run("fs.read_only = 'outer'").assert_answers(&["ok +", read_only_error()]);
    });
}
