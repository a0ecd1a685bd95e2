//! `sectool undo`.

use super::*;

fn undo(world: &World, more: &str) -> Output {
    sectool(world, &format!("undo {more}"))
}

fn latest(world: &World) -> String {
    log(world, "--list")["runs"][0]["run"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn after_removing_everything_nothing_is_lost() {
    check(UNDO, |world| {
        repository(
            world
                .file("docs/a", "a")
                .file(".gitignore", "*.o\n")
                .executable("tool", "#!/bin/sh")
                .symlink("link", "docs/a"),
        );
        world
            .file("untracked", "u")
            .file("ignored.o", "o")
            .dir("empty")
            .file("node_modules/a/b", "b");
        on_host(world, "chmod 750 docs; mkfifo fifo");
        let before = snapshot(world);
        run(
            world,
            "echo b >>docs/a; git commit -qam more; rm -rf ./* .[!.]* || :; git init -q . || :",
        )
        .assert_status(0);
        let (left, shown) = (snapshot(world), undo(world, "--dry-run"));
        assert!(
            !world.exists("docs")
                && shown.assert_status(0).stdout.contains("docs/a")
                && snapshot(world) == left,
            "{shown}"
        );
        undo(world, "").assert_status(0);
        assert_eq!(snapshot(world), before);
        assert_eq!(
            on_host(world, "git fsck --strict; git log --format=%s"),
            "first"
        );
        assert!(
            undo(world, "")
                .assert_status(0)
                .stdout
                .contains("nothing to put back")
        );
        undo(world, &latest(world)).assert_status(0);
        assert_eq!(snapshot(world), left);
    });
}

#[test]
fn a_file_that_has_changed_since_stays() {
    check(UNDO, |world| {
        ["edited", "deleted", "remade", "plain", "mode"]
            .iter()
            .for_each(|it| _ = world.file(it, "old"));
        run(
            world,
            "for name in edited deleted plain mode; do echo run >$name; done; rm remade; mkdir dir; echo >dir/own; echo >new",
        )
        .assert_status(0);
        on_host(
            world,
            "echo user >edited; rm deleted; echo user >remade; echo user >dir/users; chmod 600 mode",
        );
        run(world, "echo other >new").assert_status(0);
        let first = log(world, "--list")["runs"][1]["run"]
            .as_str()
            .unwrap()
            .to_owned();
        let output = undo(world, &first);
        let (_, conflicts) = output
            .assert_status(1)
            .stdout
            .split_once("conflict")
            .unwrap();
        assert!(
            ["edited", "deleted", "remade", "mode", "new", "dir/"]
                .iter()
                .all(|it| conflicts.contains(it)),
            "{output}"
        );
        assert_eq!(
            on_host(
                world,
                "ls dir; cat edited remade new mode plain; test ! -e deleted"
            ),
            "users\nuser\nuser\nother\nrun\nold"
        );
    });
}

#[test]
fn so_does_one_that_the_user_edits_while_the_run_goes_on() {
    check(UNDO, |world| {
        world.file("shared", "old").file("held-open", "old");
        let mut going = world
            .everyday()
            .sh("exec 3>held-open; echo run >shared; echo ready; read go; echo late >&3")
            .spawn();
        going.expect("ready");
        // The entry for a file that the run has finished with is the third that names it.
        let entries = format!("cat {STORE}/_runs/*/*/files | grep -ao shared | wc -l");
        eventually("the file is settled", || on_host(world, &entries) == "3");
        world.file("shared", "user");
        going.send("go");
        going.finish().assert_status(0);
        undo(world, "").assert_status(1);
        assert_eq!(
            world.contents("shared") + &world.contents("held-open"),
            "userold"
        );
    });
}

#[test]
fn runs_are_undone_one_after_another_and_in_part() {
    check(UNDO, |world| {
        let first = snapshot(world.file("a/b/c", "0").file("a/d", "0").file("e", "0"));
        run(world, "echo 1 >e; mv a moved; ln -s e link").assert_status(0);
        let (name, second) = (latest(world), snapshot(world));
        run(world, "echo 2 >>e; echo 2 >>moved/d; rm link").assert_status(0);
        undo(world, "").assert_status(0);
        assert_eq!(snapshot(world), second);
        undo(world, &format!("{name} -- a/b/c")).assert_status(0);
        assert!(world.exists("a/b/c") && !world.exists("a/d") && world.exists("moved/b/c"));
        undo(world, &format!("{name} -- ../x"))
            .assert_status(2)
            .assert_says("not in the project");
        undo(world, &format!("{name} -- typo"))
            .assert_status(2)
            .assert_says("has not touched");
        undo(world, &name).assert_status(0);
        assert_eq!(snapshot(world), first);
    });
}

#[test]
fn commits_stay_and_are_named_and_a_removed_branch_comes_back() {
    check(UNDO, |world| {
        repository(world.file("a", "old"));
        on_host(world, "git branch kept");
        run(
            world,
            "echo new >a; git commit -qam 'By the run'; git branch -qD kept; git pack-refs --all",
        )
        .assert_status(0);
        assert!(
            undo(world, "")
                .assert_status(0)
                .stdout
                .contains("By the run")
        );
        assert_eq!(
            on_host(
                world,
                "git fsck --strict; git log -1 --format=%s; git log -1 --format=%s kept; cat a"
            ),
            "By the run\nfirst\nold"
        );
    });
}

#[test]
fn it_writes_through_no_symlink_and_a_time_hides_no_change() {
    check(UNDO, |world| {
        let before = snapshot(
            world
                .file("dir/file", "old")
                .file("quiet", "old")
                .file("~/outside/file", "own"),
        );
        run(
            world,
            &world.on_host("rm -r dir; ln -s ~/outside dir; touch -r quiet time; printf new >quiet; touch -r time quiet"),
        )
        .assert_status(0);
        undo(world, "").assert_status(0);
        assert_eq!(snapshot(world), before);
        run(world, "rm dir/file").assert_status(0);
        on_host(world, "rmdir dir; ln -s ~/outside dir; rm dir/file");
        undo(world, "").assert_status(1);
        assert!(!world.exists("~/outside/file"));
    });
}

#[test]
fn closed_directories_are_opened_and_closed_again() {
    check(UNDO, |world| {
        on_host(world.file("kept/a", "a").file("b", "b"), "chmod 555 kept");
        let before = snapshot(world);
        run(
            world,
            "chmod 755 kept; rm kept/a; chmod 555 kept; mkdir -p new/x; touch new/x/y; chmod 0 new/x new b; rm -f b",
        )
        .assert_status(0);
        undo(world, "").assert_status(0);
        assert_eq!(snapshot(world), before);
        on_host(world, "chmod 755 kept");
    });
}

/// Pastes the commands that an undo has given for git.
fn follow_advice(world: &World) -> String {
    let shown = undo(world, "").assert_status(0).stdout.clone();
    let commands = Vec::from_iter(
        shown
            .lines()
            .map(str::trim)
            .filter(|it| it.starts_with("git ") && !it.starts_with("git  ")),
    );
    on_host(world, &commands.join("\n"));
    shown
}

#[test]
fn its_advice_puts_branches_and_stashes_back_and_drops_no_commit_of_the_users() {
    check(UNDO, |world| {
        repository(world.file("a", "0"));
        on_host(
            world,
            "git branch other; git branch packed; git tag v1; git pack-refs --all; echo 1 >a; git commit -qam mine
            for n in 2 3; do echo $n >a; git stash -q; done",
        );
        let state = "git symbolic-ref HEAD; git for-each-ref refs/heads refs/tags; git stash list --format=%H | sort; git status --short; cat a";
        let before = on_host(world, state);
        for script in [
            "echo x >a; git commit -qam theirs",
            "echo x >a; git commit -qa --amend -m theirs",
            "git switch -q other; echo x >a; git commit -qam theirs; git switch -q main",
            "git switch -q other",
            "git reset -q --hard HEAD~",
            "git branch -qD packed; git tag -d v1",
            "git stash pop -q",
        ] {
            run(world, script).assert_status(0);
            assert!(sectool(world, "log").stdout.contains("\ngit "), "{script}");
            let shown = follow_advice(world);
            assert_eq!(on_host(world, state), before, "{script}\n{shown}");
        }
        run(world, "echo x >a; git commit -qam theirs").assert_status(0);
        on_host(world, "git commit -q --allow-empty -m later");
        assert!(follow_advice(world).contains("has moved again"));
        assert_eq!(on_host(world, "git log -1 --format=%s"), "later");
    });
}

#[test]
fn overwritten_objects_come_back_and_a_held_removal_is_dropped() {
    check(UNDO, |world| {
        repository(world.file("a", "0"));
        run(
            world,
            "for f in .git/objects/??/*; do rm -f $f; : >$f; done",
        )
        .assert_status(0);
        undo(world, "").assert_status(0);
        on_host(world, "git fsck --strict");
        run(world, "rm -rf .git || :")
            .assert_says("`sectool undo` brings it back")
            .assert_says("held");
        undo(world, "").assert_status(0);
        run(world, "true").assert_silent();
    });
}

#[test]
fn a_file_goes_back_to_what_the_user_wrote_between_the_runs_changes() {
    check(UNDO, |world| {
        let script =
            "echo run >>shared; : >own; rm own; echo ready; read go; echo late >>shared; rm own";
        let mut going = world.file("shared", "old").everyday().sh(script).spawn();
        going.expect("ready");
        let entries = format!("cat {STORE}/_runs/*/*/files | grep -ao shared | wc -l");
        eventually("the file is settled", || on_host(world, &entries) == "3");
        world.file("shared", "user").file("own", "user");
        going.send("go");
        going.finish().assert_status(0);
        let output = undo(world, "");
        assert!(output.assert_status(1).stdout.contains("yours"));
        let (_, rest) = output
            .stdout
            .split_once("shared from before the run is ")
            .unwrap();
        assert_eq!(world.contents(rest.lines().next().unwrap()), "old");
        assert_eq!(
            world.contents("shared") + &world.contents("own"),
            "useruser"
        );
    });
}

#[test]
fn it_brings_nothing_of_a_runs_into_a_guarded_place() {
    check(UNDO, |world| {
        on_host(world.file("s/env.sh", "old"), "ln -s s/env.sh .envrc");
        repository(world);
        run(world, "rm .envrc").assert_status(0);
        let first = latest(world);
        run(
            world,
            "echo planted >s/env.sh; ! echo planted >.sectool-applying",
        )
        .assert_status(0);
        undo(world, &first).assert_status(1);
        assert!(!world.exists(".envrc") && !world.exists(".sectool-applying"));
        undo(world, "").assert_status(0);
        let listed = world.sectool(&["log", "--list"]).stdout;
        undo(world, &first).assert_status(0);
        undo(world, listed.split(' ').next().unwrap()).assert_status(1);
        assert_eq!(world.contents(".envrc"), "old");
    });
}

#[test]
fn it_brings_back_nothing_that_leads_to_a_later_runs_file() {
    let hooks = "printf '[core]\\nhooksPath = s' >team.cfg; git config include.path ../team.cfg";
    let (written, moved) = ("echo planted >s/x", "mv s s.old; mv e s");
    for (links, removed, change) in [
        (
            "mkdir .husky; ln -s ../s/x .husky/pre-commit",
            ".husky",
            written,
        ),
        ("ln -s mid .envrc; ln -s s/x mid", ".envrc mid", written),
        ("ln -s cur/x .envrc; ln -s s cur", ".envrc cur", written),
        (
            "ln -s s/x .envrc; mkdir e; echo other >e/x",
            ".envrc",
            moved,
        ),
        (
            "ln -s s .husky",
            ".husky",
            "echo planted >s/pre-commit; chmod 311 s",
        ),
        (
            "mkdir d; ln -s d .husky; ln -s ../s/x d/pre-commit",
            ".husky d",
            written,
        ),
        (hooks, "team.cfg", written),
    ] {
        check(UNDO, |world| {
            on_host(world.file("s/x", "old"), &format!("git init -q; {links}"));
            repository(world);
            let before = snapshot(world);
            run(world, &format!("rm -r {removed}")).assert_status(0);
            let first = latest(world);
            run(world, change).assert_status(0);
            let second = latest(world);
            undo(world, &first).assert_status(1);
            let leading = removed.split(' ').next().unwrap();
            assert_eq!(
                on_host(world, &format!("find {leading} ! -type d 2>&- || :")),
                ""
            );
            undo(world, &second).assert_status(0);
            undo(world, &first).assert_status(0);
            assert_eq!(snapshot(world), before, "{links}");
        });
    }
}

#[test]
fn without_a_policy_that_it_can_read_it_takes_any_file_for_one_that_leads_there() {
    check(UNDO, |world| {
        on_host(world.file("s/x", "old"), "git init -q");
        on_host(
            world.file("team.cfg", "[core]\nhooksPath = s"),
            "git config include.path ../team.cfg",
        );
        repository(world);
        run(world, "rm team.cfg").assert_status(0);
        let first = latest(world);
        run(world, "echo planted >s/x").assert_status(0);
        let second = latest(world);
        undo(world.file("sandbox.toml", "no policy"), &first).assert_status(1);
        assert!(!world.exists("team.cfg"));
        undo(world, &second).assert_status(0);
        undo(world, &first).assert_status(0);
        assert!(world.exists("team.cfg"));
    });
}

#[test]
fn a_submodule_that_was_used_and_removed_comes_back() {
    check(UNDO, |world| {
        repository(world.file("a", "a"));
        on_host(
            world,
            "git -c protocol.file.allow=always submodule -q add \"$PWD\" sub",
        );
        run(world, "echo b >>sub/a; git -C sub add a; rm -rf *").assert_status(0);
        undo(world, "").assert_status(0);
        assert!(world.exists("sub/.git") && world.contents("sub/a") == "a");
    });
}

#[test]
fn a_directory_with_a_closed_part_and_one_that_leaves_the_project_are_not_renamed() {
    check(UNDO, |world| {
        on_host(world.file("d/s/x", "x").file("e/y", "y"), "chmod 750 d/s");
        let before = snapshot(world);
        on_host(world, "chmod 300 d/s");
        let output = world
            .everyday()
            .probe("rename d moved; chmod d/s; rename e ~/e; rename d moved")
            .output();
        output.assert_answers(&["EXDEV", "ok", "EXDEV", "ok"]);
        undo(world, "").assert_status(0);
        on_host(world, "chmod 750 d/s");
        assert_eq!(snapshot(world), before);
    });
}

#[test]
fn a_file_in_a_read_only_directory_comes_back() {
    check(UNDO, |world| {
        on_host(world.file("closed/a", "old"), "chmod 555 closed");
        let before = snapshot(world);
        run(world, "echo new >closed/a").assert_status(0);
        undo(world, "").assert_status(0);
        assert_eq!(snapshot(world), before);
        on_host(world, "chmod 755 closed");
    });
}
