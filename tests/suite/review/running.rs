//! What a run under `--review` sees, and what it leaves alone.

use super::*;

#[test]
fn the_run_sees_its_changes_and_the_project_does_not() {
    check(REVIEW, |world| {
        world.file("kept", "old").file("gone", "").dir("~/state");
        let policy = "fs.write = ['.', '~/state']";
        let steps = "write kept; remove gone; write new; write ~/state/own; cwd; list .";
        let output = named(world, policy, "one").probe(steps).output();
        output
            .assert_ok()
            .assert_says("review one: 1 added, 1 modified, 1 deleted");
        output.assert_says("sectool changes apply one");
        assert!(output.stdout.contains(&world.absolute(".")) && !output.value().contains("gone"));
        assert_eq!(world.tree("."), ["./gone", "./kept"]);
        assert_eq!(world.contents("kept"), "old");
        assert!(world.exists("~/state/own"));
    });
}

#[test]
fn a_file_that_is_only_copied_is_no_change_and_the_status_is_the_programs() {
    check(REVIEW, |world| {
        world.file("dir/file", "same");
        let script = "touch dir/file; printf same >dir/file; : >temp; rm temp; exit 7";
        let output = named(world, WRITE, "one").sh(script).output();
        output.assert_status(7).assert_says("no changes");
        assert!(output.stdout.is_empty() && world.tree(STORE).is_empty());
    });
}

#[test]
fn runs_share_a_project_and_each_can_be_resumed() {
    check(REVIEW, |world| {
        let mut first = named(world, WRITE, "one").serve();
        first.ask("write first").assert_ok();
        let unnamed = world.under(WRITE).words("--review");
        let second = unnamed.probe("write second; list .").output();
        second.assert_value("second").assert_says("review project-");
        let again = || named(world, WRITE, "one");
        again()
            .probe("pid")
            .output()
            .assert_refused("still running");
        changes(world, "apply one")
            .assert_status(2)
            .assert_says("still running");
        changes(world, "discard one").assert_status(2);
        assert_eq!(listed(world, ""), ["added second"]);
        first.finish().assert_status(0);
        again()
            .probe("write more; read first")
            .output()
            .assert_value("+");
        assert_eq!(listed(world, ""), ["added first", "added more"]);
        world.dir("~/other");
        let elsewhere = again().cwd("~/other").probe("pid").output();
        elsewhere.assert_refused("it is a run on");
    });
}

#[test]
fn a_run_whose_loader_is_killed_keeps_its_changes() {
    check(REVIEW, |world| {
        let mut run = named(world, WRITE, "one").serve();
        run.ask("write work").assert_ok();
        run.signal_group(Signal::SIGKILL);
        run.finish();
        eventually("the run's end", || changes(world, "apply").status.success());
        assert_eq!(world.contents("work"), "+");
    });
}

#[test]
fn a_name_is_never_a_path() {
    check(promise::COMMAND, |world| {
        for name in ["../up", "", ".hidden", "a/b", &"x".repeat(65)] {
            let run = world.under(WRITE).words(&format!("--review={name}"));
            run.probe("pid").output().assert_refused("--review=NAME");
        }
        changes(world, "discard ..")
            .assert_status(2)
            .assert_says("no run");
    });
}

#[test]
fn restrictions_hold_on_the_layer() {
    check(REVIEW, |world| {
        world
            .file("conf/.env", SECRET)
            .file("docs/page", "")
            .file("conf/open", "");
        let policy = "fs.write = '.'\nfs.deny = 'conf/.env'\nfs.read_only = 'docs'";
        let tries = "read conf/.env; write docs/page; rename conf moved; remove conf/.env";
        let run = || named(world, policy, "one");
        run().probe(tries).output().assert_denied_or(&["EXDEV"]);
        run().probe("write conf/open").output().assert_ok();
        review(world, "cat conf/.env; rm -r conf docs");
        // What the policy restricts is no longer there to be masked.
        run().probe("write new").output().assert_ok();
    });
}

#[test]
fn no_grant_inside_or_above_the_project_leads_to_the_real_one() {
    check(REVIEW, |world| {
        world.file("src/file", "old").dir("~/alias");
        let inside = "fs.write = 'src'\nfs.create = 'out/bin'";
        let run = named(world, inside, "one").probe("write src/file; write out/bin/new; write top");
        assert_eq!(run.output().answers()[..2], ["ok", "ok"]);
        let made = [
            "added out",
            "added out/bin",
            "added out/bin/new",
            "modified src/file",
        ];
        assert_eq!(listed(world, ""), made);

        let above = named(world, "fs.write = '~/..'", "two").after("own-mounts; bind . ~/alias");
        above
            .clone()
            .probe("write ~/project/src/file; write ~/beside")
            .output()
            .assert_ok();
        let tries = "write ~/alias/src/file; rename ~/project ~/moved; rename ~ ~/../moved";
        above.probe(tries).output().assert_denied_or(&["EXDEV"]);
        assert_eq!(world.tree("."), ["./src", "./src/file"]);
        assert!(world.contents("src/file") == "old" && world.exists("~/beside"));
    });
}

#[test]
fn review_grants_nothing() {
    check(REVIEW, |world| {
        let run = named(world, "fs.read = '.'", "one");
        run.probe("write new").output().assert_denied();
    });
}

#[test]
fn a_stamped_program_runs_in_a_project_under_tmp() {
    check_in("/tmp", REVIEW, |world| {
        named(world, WRITE, "one").probe("pid").output().assert_ok();
        let run = world.stamp("agent", WRITE).loader();
        run.words("--review ./agent write new").output().assert_ok();
        assert!(!world.exists("new"));
        assert_eq!(listed(world, ""), ["added new"]);
    });
}

#[test]
fn what_cannot_have_a_layer_is_refused_even_with_best_effort() {
    check(REVIEW, |world| {
        world.dir("disk").dir("~/state");
        let run = || {
            named(world, WRITE, "one")
                .words("--best-effort")
                .probe("write new")
        };
        let holds_mount = run().after("own-mounts; mount tmpfs disk").output();
        holds_mount
            .assert_refused("--review")
            .assert_says("holds the mount");
        let holds_store = run()
            .env("XDG_STATE_HOME", &world.absolute("state"))
            .output();
        holds_store
            .assert_refused("--review")
            .assert_says("the project holds");
        let unfit = run().after("own-mounts; mount ramfs ~/state");
        let unfit = unfit
            .env("XDG_STATE_HOME", &world.absolute("~/state"))
            .output();
        unfit
            .assert_refused("--review")
            .assert_says("XDG_STATE_HOME");
        assert_eq!(world.tree("."), ["./disk"]);
    });
}

#[test]
fn renaming_a_directory_of_the_project_is_a_move_between_file_systems() {
    check(REVIEW, |world| {
        world.file("old/file", "text");
        let run = named(world, WRITE, "one").probe("rename old new");
        run.output().assert_errno(&["EXDEV"]);
        review(world, "mv old new");
        named(world, WRITE, "one")
            .probe("rename new newer")
            .output()
            .assert_ok();
        changes(world, "apply").assert_status(0);
        assert_eq!(world.tree("."), ["./newer", "./newer/file"]);
    });
}
