//! Grants and restrictions.

use crate::world::World;

const WRITE: &str = "fs.write = '.'";

#[test]
fn a_file_outside_the_grants_cannot_be_read() {
    let world = World::new().file("../secret", "s3cret");
    world.assert_takes(WRITE, "fs.read = '~/secret'", "cat ~/secret");
    world.assert_takes(WRITE, "fs.read = '~'", "ls ~");
    let through_a_link = "ln -sf ~/secret link && cat link";
    world.assert_takes(WRITE, "fs.write = '~'", through_a_link);
    world.assert_takes(WRITE, "fs.write = '~'", "ln ~/secret hard");
}

#[test]
fn a_read_grant_allows_no_change() {
    for script in ["echo >> a", "echo > new", "mkdir new", "mv a b", "rm a"] {
        let world = World::new().file("a", "");
        world.assert_takes("fs.read = '.'", WRITE, script);
    }
}

#[test]
fn running_a_file_takes_an_execute_grant() {
    let script = "printf '#!/bin/sh\\n' > tool && chmod +x tool && ./tool";
    World::new().assert_takes(WRITE, "fs = { write = '.', execute = '.' }", script);
}

#[test]
fn a_denied_file_cannot_be_reached_by_any_way() {
    for script in [
        "cat web/.env",
        "cp web/.env copy",
        "ln web/.env hard && cat hard",
        "mv web/.env moved",
        "mv web moved && (cat moved/.env; s=$?; mv moved web; exit $s)",
        "rm web/.env",
    ] {
        let world = World::new().file("web/.env", "s3cret");
        world.assert_takes("fs = { write = '.', deny = '**/.env*' }", WRITE, script);
    }
}

#[test]
fn a_read_only_directory_can_be_read_and_not_changed() {
    let policy = "fs = { write = '.', read_only = '.git' }";
    for script in ["echo >> .git/config", "mkdir .git/hooks", "mv .git moved"] {
        let world = World::new().file(".git/config", "text");
        world.sh(policy, "cat .git/config").assert_stdout("text");
        world.assert_takes(policy, WRITE, script);
    }
}

#[test]
fn a_write_grant_cannot_be_replaced_by_a_symlink() {
    let world = World::new().file("../cache/a", "");
    let script = "rm -r ~/cache && ln -s /etc ~/cache";
    world.assert_takes("fs.write = '~/cache'", "fs.write = '~'", script);
}

#[test]
fn metadata_can_be_protected() {
    let closed = "fs = { read = '.', protect_metadata = true }";
    (World::new().file("a", "")).assert_takes(closed, WRITE, "chmod 600 a");
}

#[test]
fn a_name_with_the_punctuation_of_a_profile_is_only_a_name() {
    let world = World::new()
        .file("a\")(b+/c.key", "")
        .file("a\")(b+/c", "open");
    let open = "fs.read = 'a\")(b+'";
    let closed = format!("{open}\nfs.deny = 'a\")(b+/*.key'");
    world.sh(&closed, "cat 'a\")(b+/c'").assert_stdout("open");
    world.assert_takes(&closed, open, "cat 'a\")(b+/c.key'");
}

#[test]
fn the_temporary_directory_is_writable_and_holds_the_summary() {
    let script = "echo a > $TMPDIR/a && cat $TMPDIR/a && grep -c 'in a sandbox' $SANDBOX_POLICY";
    World::new().sh(WRITE, script).assert_stdout("a\n1");
}

#[test]
fn a_grant_for_macos_holds_only_there() {
    let world = World::new().file("a", "text");
    let expected = if cfg!(target_os = "macos") {
        "text"
    } else {
        ""
    };
    world
        .sh("macos.read = 'a'", "cat a")
        .assert_stdout(expected);
}

#[test]
fn a_directory_to_create_is_made() {
    let world = World::new();
    let output = world.sh("fs.create = '~/a/b'", "echo > ~/a/b/c");
    output.assert_status(0);
    assert!(world.path("../a/b/c").exists());
}
