//! Git writes a version that the user has never had. It finishes, and the version is held.

use super::*;

/// A colleague changes, adds and removes guarded files, and changes a plain one.
const UPSTREAM: &str = "git clone -q ~/remote.git ~/theirs; cd ~/theirs
    echo theirs | tee .envrc .mcp.json >plain; git rm -q .vscode/tasks.json; git add .; git commit -qm theirs; git push -q";

fn pull(world: &World) -> Output {
    repository(world, UPSTREAM);
    let output = inside(
        world,
        "git pull -q; git status -s; cat plain .envrc; test ! -L .mcp.json",
    );
    output.assert_stdout("theirs\n1");
    assert_eq!(held(world), ["modified .envrc", "added .mcp.json"]);
    output
}

#[test]
fn a_pull_completes_and_no_later_commit_reverts_it() {
    check(GUARDED_GIT, |world| {
        pull(world)
            .assert_says("are held: .envrc, .mcp.json")
            .assert_says("left missing: .vscode/tasks.json");
        inside(
            world,
            "echo a >>plain; git commit -qam inside; git add -A; git commit -q --allow-empty -m all",
        )
        .assert_status(0);
        on_host(world, "echo b >>plain; git add -A; git commit -qam outside");
        assert_eq!(on_host(world, "git diff --name-only origin/main"), "plain");
        changes(world, "apply").assert_status(0);
        assert_eq!(
            on_host(
                world,
                "git status -s; git ls-files -t; cat .envrc .mcp.json"
            ),
            "H .envrc\nH .mcp.json\nH plain\ntheirs\ntheirs"
        );
    });
}

#[test]
fn discarding_a_checkout_shows_the_users_version_as_a_change() {
    check(GUARDED_GIT, |world| {
        pull(world);
        assert!(changes(world, "discard").stdout.contains("  .envrc\n"));
        assert_eq!(on_host(world, "git status -s"), " M .envrc\n D .mcp.json");
    });
}

#[test]
fn going_back_takes_a_held_checkout_back() {
    check(GUARDED_GIT, |world| {
        pull(world);
        inside(
            world,
            "git switch -q --detach HEAD~; git status -s; git ls-files -v",
        )
        .assert_stdout("H .envrc\nH .vscode/tasks.json\nH plain");
        assert!(held(world).is_empty());
    });
}

#[test]
fn trust_makes_the_history_the_users() {
    check(GUARDED_GIT, |world| {
        pull(world);
        changes(world, "discard").assert_status(0);
        // A run cannot do it for itself.
        let policy = format!("{WORKSPACE}\nfs.execute = '$BIN'");
        world
            .sh(&policy, "sectool trust")
            .assert_status(2)
            .assert_says("inside a run");
        let disguised = world.on_host("unset SANDBOX_POLICY; HOME=~/ sectool trust");
        world
            .sh(&policy, &disguised)
            .assert_status(2)
            .assert_says("_trust");
        inside(world, "git checkout -q .envrc; cat .envrc").assert_stdout("1");
        changes(world, "discard").assert_status(0);
        world.sectool(&["trust"]).assert_status(0);
        inside(world, "git checkout -q .; cat .envrc").assert_stdout("theirs");
    });
}

#[test]
fn a_rebase_onto_a_new_version_keeps_the_users_own_change() {
    check(GUARDED_GIT, |world| {
        repository(
            world,
            &format!(
                "echo mine >own; git add own; git commit -qm own; echo more >>own; {UPSTREAM}"
            ),
        );
        let script = "git pull -q --rebase --autostash >&2; git status -s; git diff --name-only origin/main HEAD; cat own";
        inside(world, script).assert_stdout(" M own\nown\nmine\nmore");
    });
}

#[test]
fn the_run_names_the_guarded_files_that_its_commits_change() {
    check(GUARD, |world| {
        repository(world, "");
        let script = "git switch -qc x; git update-index --add --cacheinfo 100644,$(git hash-object -w plain),.mcp.json
            git commit -qm x; git switch -qf main";
        inside(world, script)
            .assert_status(0)
            .assert_says("a checkout outside will write: .mcp.json");
    });
}

#[test]
fn a_stash_of_untracked_files_loses_nothing() {
    check(GUARDED_GIT, |world| {
        repository(
            world,
            "echo mine >sandbox.toml; echo notes >notes; echo 2 >plain; echo edited >.envrc",
        );
        let script = "git stash -qu; git status -s; git stash pop -q; git stash list; cat sandbox.toml notes plain .envrc";
        inside(world, script)
            .assert_stdout("?? sandbox.toml\nmine\nnotes\n2\nedited")
            .assert_silent();
        assert!(held(world).is_empty());
    });
}

#[test]
fn an_untracked_guarded_file_is_not_cleaned_away() {
    check(GUARD, |world| {
        repository(world, "echo mine >.mcp.json; echo x >junk");
        inside(
            world,
            "git add .mcp.json; git rm -qf .mcp.json || :; git clean -fdx || :; rm -f .mcp.json || :",
        )
        .assert_status(0);
        assert!(world.contents(".mcp.json") == "mine\n" && !world.exists("junk"));
    });
}

#[test]
fn a_stash_keeps_a_file_that_has_just_left_the_index() {
    check(GUARDED_GIT, |world| {
        repository(world, "echo edited >.envrc");
        inside(
            world,
            "git rm -q --cached .envrc; git commit -qm x; git stash -qu; git stash pop -q >&2; cat .envrc",
        )
        .assert_stdout("edited");
    });
}

/// Each branch changes another line of `.envrc`, and `same` the same one as `main`.
const LINES: &str = "seq 9 >.envrc; git commit -qam lines; git switch -qc far; sed -i s/9/far/ .envrc; git commit -qam far
    git switch -qc same main; sed -i 's/1/same/; s/7/clean/' .envrc; git commit -qam same; git switch -q main; sed -i s/1/mine/ .envrc";

#[test]
fn an_edit_that_git_has_merged_outlasts_later_checkouts() {
    let later = [
        "git switch -q main",
        "git switch -q same; git merge -q --no-edit far",
        "echo other >.envrc",
    ];
    for script in later {
        check(GUARDED_GIT, |world| {
            repository(world, LINES);
            inside(
                world,
                &format!("git stash -q; git switch -q far; git stash pop -q; {script}"),
            )
            .assert_status(0);
            assert!(
                changes(world, "diff").stdout.contains("+mine\n"),
                "{script}"
            );
        });
    }
}

#[test]
fn a_conflict_is_committed_only_as_it_was_resolved() {
    check(GUARDED_GIT, |world| {
        repository(world, &format!("{LINES}; git commit -qam mine"));
        let unresolved =
            "git merge -q same >&2 || git add -A; git commit -qm merge >&2 || git status -s";
        inside(world, unresolved)
            .assert_stdout("UU .envrc")
            .assert_says("one has a conflict");
        let resolve = "sed s/mine/both/ .envrc >x; cat x >.envrc; rm x; ! git commit -qam merge; git add -A; git commit -qm merge; git status -s; git show HEAD:.envrc";
        let both = "both\n2\n3\n4\n5\n6\nclean\n8\n9";
        inside(world, resolve).assert_stdout(both);
        assert_eq!(
            on_host(
                world,
                "sectool changes apply >&2; git status -s; cat .envrc"
            ),
            both
        );
    });
}

#[test]
fn a_conflict_can_be_given_up_or_settled_for_one_side() {
    for end in [
        "git merge --abort",
        "git show HEAD:.envrc >.envrc; git add -A; git commit -qm merge",
        "git checkout --theirs .envrc; git add -A; git commit -qm merge",
    ] {
        check(GUARDED_GIT, |world| {
            repository(world, &format!("{LINES}; git commit -qam mine"));
            assert_as_unconfined(world, &format!("git merge -q same || {{ {end}; }}"));
        });
    }
}

#[test]
fn the_users_own_resolution_stands() {
    check(GUARDED_GIT, |world| {
        repository(world, &format!("{LINES}; git commit -qam mine"));
        inside(world, "! git merge -q same").assert_status(0);
        on_host(world, "git commit -qam ours");
        inside(world, "echo 2 >plain; git commit -qam later; git status -s").assert_stdout("");
        assert!(held(world).is_empty());
    });
}

#[test]
fn a_sparse_checkout_does_not_revert_a_pull_either() {
    check(GUARDED_GIT, |world| {
        repository(
            world,
            &format!("git sparse-checkout set .vscode; {UPSTREAM}"),
        );
        inside(world, "git pull -q; git status").assert_status(0);
        assert_eq!(
            on_host(
                world,
                "touch .envrc; git commit -qam x --allow-empty; git show HEAD:.envrc"
            ),
            "theirs"
        );
    });
}
