//! A second loader, or a Landlock layer of the program's own, inside a run that has a file broker.

use super::*;

fn inside<'w>(world: &'w World, outer: &str, inner: &str) -> Run<'w> {
    let outer = outer.replace("fs.execute = '.'", "fs.execute = ['.', '$BIN']");
    let run = world.file("inner.toml", inner).under(&outer);
    run.words("sandbox-load --policy inner.toml")
}

#[test]
fn the_broker_does_nothing_that_an_inner_policy_forbids() {
    check(NESTED, |world| {
        world
            .file("a/file", "a")
            .file("b/file", "b")
            .file("b/.env", SECRET);
        let changes =
            "write a/file; write a/new; mkdir a/dir; chmod a/file; truncate a/file; remove a/file";
        for outer in [WRITE, KEPT, DENIED] {
            let run = inside(world, outer, "fs.read = 'a'\nfs.write = 'b'");
            run.clone()
                .probe("read a/file; write b/new; chmod b/new")
                .output()
                .assert_ok();
            run.probe(&format!("{changes}; read inner.toml"))
                .output()
                .assert_denied();
        }
        let run = inside(world, DENIED, "fs.write = '.'");
        run.clone().probe("read b/.env").output().assert_denied();
        let changes = changes.replace("truncate", "ftruncate");
        run.probe(&changes).output().assert_ok();
    });
}

#[test]
fn an_inner_restriction_holds_by_name_beside_the_outer_ones() {
    check(NESTED, |world| {
        let inner = "fs.write = '.'\nfs.deny = '**/key'\nfs.read_only = 'ci'";
        let mut run = inside(world, DENIED, inner).serve();
        world.file("a/key", SECRET).file("a/.env", SECRET);
        run.ask("read a/key; read a/.env; mkdir ci; write inner.toml")
            .assert_errno(&["EACCES"]);
        run.ask("write a/new; rename a b; mkdir other").assert_ok();
        world.probe(DENIED, "read b/key; mkdir ci").assert_ok();
    });
}

#[test]
fn an_inner_restriction_that_the_outer_broker_cannot_hear_of_is_refused() {
    check(NESTED, |world| {
        let run = inside(world, KEPT, "fs.write = '.'\nfs.deny = '**/key'");
        run.probe("pid")
            .output()
            .assert_refused("fs.deny")
            .assert_says("outer policy");
    });
}

#[test]
fn a_layer_of_the_programs_own_narrows_it_and_its_children_only() {
    check(NESTED, |world| {
        world.require("python3");
        for policy in [WRITE, KEPT, DENIED] {
            scene(world.under(policy), "own_layers").assert_stdout("narrowed");
        }
    });
}

#[test]
fn an_inner_run_cannot_change_the_mode_of_a_file_that_the_outer_one_has_opened_for_it() {
    check(NESTED, |world| {
        let outer = KEPT.replace("fs.execute = '.'", "fs.execute = ['.', '$BIN']");
        let fchmod = "python3 -ISc 'import os; os.fchmod(1, 0o600)'";
        let line = format!("sandbox-load --policy inner.toml {fchmod} > out");
        world.dir("b").file("inner.toml", "fs.write = '.'");
        world.sh(&outer, &line).assert_status(0);
        world.file("inner.toml", "fs.write = '.'\nfs.read_only = 'out'");
        world.sh(&outer, &line).assert_says("PermissionError");
    });
}
