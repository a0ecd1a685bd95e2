//! The disk that keeps pending changes is full, and the project's is not.

use super::*;

/// Runs `script` with a state directory that is a tmpfs with these options. `run` starts the review `one`.
fn on_small_disk(world: &World, options: &str, script: &str) -> Output {
    review(world.require("unshare").require("mount"), ":");
    let script = format!(
        "mount -t tmpfs -o {options},mode=755 tmpfs ~/.local/state
        setfattr() {{ python3 -Ic 'import os, sys; os.setxattr(sys.argv[1], \"user.a\", b\"\")' $1; }}
        setfattr ~/.local/state 2>/dev/null || {{ echo no attributes; exit; }}
        run() {{ sandbox-load --review=one --policy {} sh -c \"$1\"; }}
        fill() {{ cat /dev/zero >~/.local/state/filler 2>/dev/null || :; }}
        {script}",
        world.require("python3").policy(WRITE)
    );
    let output = world.direct().words("unshare -rm").sh(&script).output();
    if output.stdout == "no attributes\n" {
        cannot_run("this kernel's tmpfs has no extended attributes");
    }
    output.assert_status(0);
    output
}

#[test]
fn a_run_that_fills_the_disk_can_be_resumed_and_applied() {
    for (options, filling) in [
        ("size=2m", "cat /dev/zero >big"),
        (
            "size=2m,nr_inodes=100",
            "n=0; while touch big$n; do n=$((n + 1)); done",
        ),
    ] {
        check(REVIEW, |world| {
            let script = format!(
                "run 'echo work >kept; {filling}' || :
                sectool changes list | grep -o 'one  finished'
                run 'cat kept; {filling}' || :
                run 'rm big*; echo more >>kept; {filling}' || :
                sectool changes apply >/dev/null; cat kept; ls -A {STORE}"
            );
            on_small_disk(world, options, &script)
                .assert_stdout("one  finished\nwork\nwork\nmore")
                .assert_says("No space left");
        });
    }
}

#[test]
fn a_run_with_more_files_than_its_record_has_room_for_is_kept() {
    check(REVIEW, |world| {
        let script = "run 'touch $(seq 3000); cat /dev/zero >big' || :
            run 'rm big'; sectool changes apply >/dev/null; ls | wc -l";
        on_small_disk(world, "size=1m", script)
            .assert_stdout("3000")
            .assert_says("the disk that keeps them is full");
    });
}

#[test]
fn apply_needs_no_room_on_the_state_disk() {
    check(REVIEW, |world| {
        // A run of the first release has no reserve.
        let script = format!(
            "run 'echo new | tee a b' >/dev/null; rm -rf {STORE}/one/reserve; fill
            sectool changes apply one a >/dev/null; ls; fill
            sectool changes apply >/dev/null; cat b; ls -A {STORE}"
        );
        on_small_disk(world, "size=1m", &script).assert_stdout("a\nnew");
    });
}

#[test]
fn a_start_that_finds_no_room_leaves_nothing() {
    check(REVIEW, |world| {
        let script = format!(
            "run : ; fill; run 'echo started' || echo $?; ls -A {STORE}
            rm ~/.local/state/filler; run 'echo started'"
        );
        on_small_disk(world, "size=1m", &script)
            .assert_stdout("125\nstarted")
            .assert_says("free some space");
    });
}

#[test]
fn a_directory_without_a_record_is_removed_or_shown() {
    check(REVIEW, |world| {
        review(world, ":");
        world.dir(&format!("{STORE}/empty/layer"));
        world.file(&format!("{STORE}/lost/layer/work"), "");
        changes(world, "list --all").assert_says("sectool changes discard lost");
        changes(world, "discard lost").assert_status(0);
        assert!(world.tree(STORE).is_empty());
    });
}

#[test]
fn a_start_with_few_inodes_left_works_or_is_refused_and_leaves_nothing() {
    check(REVIEW, |world| {
        // Each round has one more inode, so each step of the start fails once.
        let script = format!(
            "run :; n=0; while touch ~/.local/state/$n 2>/dev/null; do n=$((n + 1)); done
            until run 'echo started >file'; do
                ls -A {STORE}; n=$((n - 1)); rm ~/.local/state/$n
            done
            sectool changes apply >/dev/null; cat file"
        );
        let output = on_small_disk(world, "size=1m,nr_inodes=60", &script);
        assert!(
            !output.assert_stdout("started").stderr.contains("Read-only"),
            "{output}"
        );
    });
}
