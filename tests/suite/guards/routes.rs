//! The calls by which a guarded file can be changed, without git.

use super::*;
use std::fs;

const POLICY: &str = "fs.write = '.'\nfs.guard = ['a/kept', '.vscode']";

#[test]
fn each_change_is_held_and_the_file_stays() {
    check(GUARD, |world| {
        let attempts = [
            "write a/kept",
            "truncate a/kept",
            "rename other a/kept",
            "remove a/kept",
            "chmod a/kept",
        ];
        // Before Linux 6.2, no run may truncate by path.
        for attempt in attempts
            .into_iter()
            .filter(|it| host().landlock >= 3 || !it.starts_with("truncate"))
        {
            world.file("a/kept", "mine").file("other", "other");
            world
                .probe(POLICY, attempt)
                .assert_errno(&["EACCES"])
                .assert_says("are held: a/kept");
            assert_eq!(world.contents("a/kept"), "mine");
            changes(world, "discard").assert_status(0);
            world.probe("fs.write = '.'", attempt).assert_ok();
        }
    });
}

#[test]
fn a_name_is_guarded_when_it_is_absent_replaced_or_removed() {
    check(GUARD, |world| {
        let mut run = world.file("a/kept", "").under(POLICY).serve();
        run.ask("mkdir .vscode").assert_ok();
        run.ask("write .vscode/tasks.json").assert_denied();
        fs::rename(
            world.file("saved", "saved").path("saved"),
            world.path("a/kept"),
        )
        .unwrap();
        run.ask("write a/kept").assert_denied();
        fs::remove_file(world.path("a/kept")).unwrap();
        run.ask("write a/kept").assert_denied();
        run.ask("write a/other").assert_ok();
        run.finish();
        assert_eq!(world.tree("."), ["./.vscode", "./a", "./a/other"]);
    });
}

#[test]
fn a_guard_is_not_passed_by_a_parent_a_link_a_second_mount_or_a_descriptor() {
    check(GUARD, |world| {
        let policy = "fs.write = ['.', '~/alias']\nfs.guard = 'a/kept'";
        world
            .file("a/kept", "mine")
            .dir("~/alias")
            .symlink("soft", "a/kept");
        world.unconfined("link a/kept hard").assert_ok();
        let (scene, alias) = match host().namespaces {
            true => (
                "own-mounts; bind ~/project ~/alias; open-as 7 a/kept",
                "~/alias",
            ),
            false => ("open-as 7 a/kept", "."),
        };
        let attempts = format!(
            "write {alias}/a/kept; write /dev/fd/7; write soft; write hard; link a/kept new; rename a b"
        );
        let run = |policy| {
            world
                .under(policy)
                .after(scene)
                .words("--keep-fd 7")
                .probe(&attempts)
                .output()
        };
        run(policy).assert_denied_or(&["EXDEV"]);
        assert_eq!(world.contents("a/kept"), "mine");
        run("fs.write = ['.', '~/alias']").assert_ok();
    });
}

#[test]
fn opening_for_writing_and_changing_nothing_succeeds() {
    check(GUARD, |world| {
        let script = "exec 3<>a/kept; cat <&3; exec 3>&-; : >>a/kept; touch a/kept; cp a/kept copy; cp copy a/kept";
        world
            .file("a/kept", "mine")
            .sh(POLICY, script)
            .assert_stdout("mine")
            .assert_silent();
        assert!(held(world).is_empty());
    });
}

#[test]
fn a_descriptor_that_stays_open_does_not_reach_a_released_file() {
    check(GUARD, |world| {
        // The first copy is closed while it has the user's version.
        let script = "exec 3>a/kept 4>&3; printf mine >&3; exec 3>&-; cat a/kept; printf more >&4";
        world
            .file("a/kept", "mine")
            .sh(POLICY, script)
            .assert_stdout("mine");
        assert_eq!(world.contents("a/kept"), "mine");
        changes(world, "apply").assert_status(0);
        assert_eq!(world.contents("a/kept"), "minemore");
    });
}

#[test]
fn a_version_that_the_file_had_at_an_earlier_launch_is_released() {
    check(GUARD, |world| {
        world
            .file("a/kept", "old")
            .file("copy", "old")
            .probe(POLICY, "write new")
            .assert_ok();
        let output = world
            .file("a/kept", "new")
            .probe(POLICY, "copy copy a/kept");
        output
            .assert_ok()
            .assert_says("at another version of yours: a/kept");
        assert_eq!(world.contents("a/kept"), "old");
    });
}

#[test]
fn the_program_is_told_that_a_change_waits() {
    check(GUARD, |world| {
        let told = world.sh(POLICY, "cat $SANDBOX_POLICY").stdout;
        assert!(
            told.contains("sectool changes apply") && told.contains("a/kept"),
            "{told}"
        );
    });
}

#[test]
fn clearing_up_after_the_error_does_not_take_the_change_back() {
    check(GUARD, |world| {
        world.file("a/kept", "").dir(".vscode");
        let output = world.probe(
            POLICY,
            "write a/kept; remove a/kept; write .vscode/new; remove .vscode/new",
        );
        output.assert_answers(&["EACCES", "EACCES", "EACCES", "ENOENT"]);
        assert_eq!(held(world), ["added .vscode/new", "modified a/kept"]);
    });
}

#[test]
fn a_held_change_moves_and_goes_with_its_directory() {
    check(GUARD, |world| {
        let script = "mkdir a b; echo x >a/.envrc; echo x >b/.envrc; mv a c; rm -r b";
        world.sh(WORKSPACE, script).assert_status(0);
        assert_eq!(held(world), ["added c/.envrc"]);
    });
}

#[test]
fn without_a_listener_they_are_refused_or_mounted_over_what_exists() {
    check(GUARD, |world| {
        let refused = world
            .under(WORKSPACE)
            .after("take-listener")
            .probe("pid")
            .output();
        assert!(
            refused.assert_refused("more guards").stderr.lines().count() < 30,
            "{refused}"
        );
        if host().namespaces {
            let run = world
                .file("a/kept", "")
                .dir("~/alias")
                .under("fs.write = ['.', '~/alias']\nfs.guard = 'a/kept'");
            let run = run
                .after("own-mounts; bind ~/project ~/alias; open-as 7 a/kept; take-listener")
                .words("--best-effort --keep-fd 7");
            let beside = "write a/new; write ~/alias/a/other";
            run.clone().probe(beside).output().assert_ok();
            run.probe("write a/kept; write ~/alias/a/kept; write /dev/fd/7; rename a b")
                .output()
                .assert_denied();
        }
    });
}
