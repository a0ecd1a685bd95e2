//! `apply` never loses what the user did in the meantime.

use super::*;

/// The run does `theirs`, and the host `ours`: once after the run, and once while it goes on.
#[track_caller]
fn assert_conflict(theirs: &'static str, ours: &'static str, message: &'static str) {
    for is_during in [false, true] {
        check(REVIEW, |world| {
            world
                .file("file", "old")
                .file("dir/inner", "old")
                .file("spare/inner", "own");
            let script = format!("{theirs}; : >harmless; echo done; cat");
            let mut run = named(world, WRITE, "one").sh(&script).spawn();
            run.expect("done");
            let running = if is_during {
                Some(run)
            } else {
                run.finish();
                None
            };
            let before = on_host(world, &format!("{ours}; ls -lRi --full-time"));
            running.map(Session::finish);
            changes(world, "apply")
                .assert_status(1)
                .assert_says(message);
            assert_eq!(on_host(world, "ls -lRi --full-time"), before);
        });
    }
}

#[test]
fn a_file_changed_on_both_sides() {
    let keeping_its_time = "touch -r file time; printf own >file; touch -r time file";
    assert_conflict(
        "echo new >file",
        keeping_its_time,
        "file  [CONFLICT: changed",
    );
}

#[test]
fn a_file_created_on_both_sides() {
    assert_conflict("echo new >new", "echo own >new", "new  [CONFLICT");
}

#[test]
fn a_file_that_the_host_deleted() {
    assert_conflict("echo new >>file", "rm file", "file  [CONFLICT: deleted");
}

#[test]
fn a_new_file_in_a_directory_that_the_run_deleted() {
    assert_conflict("rm -r dir", "echo own >dir/work", "dir/work  [CONFLICT");
}

#[test]
fn a_changed_file_in_a_directory_that_the_run_replaced() {
    assert_conflict(
        "rm -r dir; mkdir dir",
        "echo own >dir/inner",
        "dir/inner  [CONFLICT",
    );
}

#[test]
fn an_old_file_in_a_directory_that_the_host_moved_there() {
    for ours in [
        "mv dir was; mv spare dir",
        "mv dir was; mv spare dir; : >dir/later",
    ] {
        assert_conflict("echo new >dir/inner", ours, "dir/inner  [CONFLICT");
    }
}

#[test]
fn work_on_other_files_and_the_same_work_are_no_conflict() {
    check(REVIEW, |world| {
        world
            .file("dir/theirs", "")
            .file("dir/both", "")
            .file("dir/moved", "text");
        let script = "cd dir; echo 1 >theirs; echo 2 >both; : >new; mv moved here; echo done; cat";
        let mut run = named(world, WRITE, "one").sh(script).spawn();
        run.expect("done");
        on_host(world, "echo 2 >dir/both; : >dir/ours; : >top");
        run.finish();
        on_host(world, "chmod 750 dir");
        changes(world, "apply").assert_status(0);
        let state = on_host(world, "cd dir; stat -c %a .; echo *; cat theirs");
        assert_eq!(state, "750\nboth here new ours theirs\n1\n");
    });
}

#[test]
fn a_resumed_run_builds_on_what_it_saw() {
    check(REVIEW, |world| {
        world
            .file("seen", "")
            .file("copied", "")
            .file("dir/file", "");
        review(world, "echo run >copied; rm -r dir");
        world
            .file("seen", "own\n")
            .file("copied", "own\n")
            .file("dir/work", "");
        review(world, "echo run >>seen");
        let refused = changes(world, "apply");
        refused
            .assert_status(1)
            .assert_says("copied")
            .assert_says("dir/work");
        changes(world, "apply --except copied --except dir/work").assert_status(0);
        review(world, "echo more >>seen");
        changes(world, "apply one seen").assert_status(0);
        assert_eq!(world.contents("seen"), "own\nrun\nmore\n");
        assert_eq!(world.tree("dir"), ["dir/work"]);
    });
}

#[test]
fn of_two_runs_the_second_conflicts_only_where_both_wrote() {
    check(REVIEW, |world| {
        world.file("shared", "");
        review(world, "echo one | tee shared first");
        named(world, WRITE, "two")
            .sh("echo two | tee shared second")
            .output();
        changes(world, "apply one").assert_status(0);
        changes(world, "apply two")
            .assert_status(1)
            .assert_says("shared");
        changes(world, "apply two --except shared").assert_status(0);
        assert_eq!(on_host(world, "cat first second shared"), "one\ntwo\none\n");
    });
}

#[test]
fn no_patch_is_offered_for_gits_own_files() {
    check(REVIEW, |world| {
        review(world, "mkdir .git; echo theirs | tee .git/index file");
        let index = changes(world.file(".git/index", "ours"), "apply");
        assert!(!index.assert_says("git reset").stderr.contains("git apply"));
        changes(world.file("file", "ours"), "apply").assert_says("git apply");
    });
}
