//! Git's commands give what they give in a direct run, and nothing is held.

use super::*;

/// `other` changes, adds and removes guarded files. `main` has a commit of its own.
const BRANCHES: &str = "git switch -qc other; echo 2 >.envrc; git rm -qr .vscode; mkdir -p a/.husky
    echo 2 >.mcp.json; echo 2 >a/.husky/pre-commit; chmod +x a/.husky/*; echo 2 >a/script; ln -s script a/.envrc
    git add .; git commit -qm other; git switch -q main; echo 2 >plain; git commit -qam own";

#[track_caller]
fn assert_each_as_unconfined(setup: &str, scripts: &[&str]) {
    for script in scripts {
        check(GUARDED_GIT, |world| {
            repository(world, setup);
            assert_as_unconfined(world, script);
        });
    }
}

#[test]
fn a_switch_passes_over_guarded_files() {
    assert_each_as_unconfined(
        BRANCHES,
        &["git switch other; git status -s; cat .envrc; git switch main; git switch other"],
    );
}

#[test]
fn history_is_rewritten_across_guarded_files() {
    assert_each_as_unconfined(
        BRANCHES,
        &[
            "git rebase other",
            "echo mine >>plain; git rebase -q --autostash other",
            "git switch other; git rebase --apply main",
            "git rebase -i --exec true other",
            "git merge --no-edit other; git revert --no-edit -m1 HEAD",
            "git cherry-pick other; git reset --hard HEAD~",
            "git checkout other -- .envrc .mcp.json; git stash; git status -s; git stash pop -q",
            "git -c checkout.workers=2 -c checkout.thresholdForParallelism=1 switch other",
            "git switch other; echo 3 >plain; git commit -am c; ! git rebase main; git rebase --abort",
            "git bisect start other main~; git bisect reset; git gc -q; git fsck",
        ],
    );
}

#[test]
fn branches_and_remotes_are_configured() {
    assert_each_as_unconfined(
        BRANCHES,
        &[
            "git push -u origin other; git switch -c new; git push -u origin new; git branch -m newer; git branch -m other another",
            "git remote add fork https://example.com/a/b.git; git remote rename fork up; git remote add x ../x; git remote remove x",
            "git branch --set-upstream-to origin/main other; git branch --unset-upstream other; git branch -D other",
            "git config user.name b; git config user.email b@example.com; git commit --allow-empty -m b",
            "git switch other; git sparse-checkout set a; ls -A; git sparse-checkout disable",
        ],
    );
}

#[test]
fn work_trees_and_repositories_are_made_and_removed() {
    assert_each_as_unconfined(
        BRANCHES,
        &[
            "git worktree add trees/x other; git -C trees/x commit --allow-empty -m x; git -C trees/x merge --no-edit main",
            "git worktree add trees/x other; git worktree move trees/x y; git worktree remove y; git worktree list --porcelain",
            "git init -q sub; cd sub; echo a >a; git add a; git commit -m a; git remote add origin ../x; cd ..; mv sub moved",
            "git clone -q ~/remote.git copy; git -C copy status -s; git clone -q --bare . bare.git; rm -rf bare.git",
            "git init -q sub; git -C sub commit --allow-empty -m a; cp -a sub copy; git -C copy log; git clean -ffdx",
        ],
    );
}

#[test]
fn submodules_are_set_up() {
    let setup = "git config --global core.hooksPath tools; git init -q ~/lib; (cd ~/lib; echo a >a; git add a; git commit -qm a; git push -q ~/remote.git main:lib)
        git submodule -q add -b lib ~/remote.git vendor/lib; git commit -qm sub";
    let fresh = format!("{setup}; git submodule -q deinit vendor/lib; rm -rf .git/modules");
    assert_each_as_unconfined(
        &fresh,
        &[
            "git submodule update --init; git submodule status; git -C vendor/lib config --local --list",
        ],
    );
    assert_each_as_unconfined(
        setup,
        &[
            "git submodule deinit vendor/lib; git submodule update --init",
            "git submodule add -b lib $(git remote get-url origin) second; git mv second third; git -C third config --local -l; git commit -m more",
        ],
    );
}

#[test]
fn the_push_of_a_branch_that_the_user_had_is_not_redirected() {
    check(GUARD, |world| {
        repository(
            world,
            "git init -q --bare ~/elsewhere.git; git commit -q --allow-empty -m private",
        );
        let script = "git remote add x ~/elsewhere.git
            for setting in 'branch.main.remote x' 'branch.main.pushRemote x' 'remote.pushDefault x' \
                \"remote.origin.url $HOME/elsewhere.git\" \"remote.origin.pushurl $HOME/elsewhere.git\" \
                \"url.$HOME/elsewhere.git.insteadOf $HOME/remote.git\" \"core.worktree $HOME\"
            do git config $setting && exit 1; done; true";
        inside(world, script)
            .assert_status(0)
            .assert_says("added git remotes: x");
        assert_eq!(
            on_host(world, "git push -q; git -C ~/elsewhere.git for-each-ref"),
            ""
        );
        assert_eq!(
            on_host(world, "git -C ~/remote.git log -1 --format=%s"),
            "private"
        );
    });
}

#[test]
fn a_linked_worktree_gets_no_remotes_of_its_own() {
    check(GUARD, |world| {
        repository(world, "git worktree add -q ~/linked");
        let script =
            "set +e; own=$(git rev-parse --git-dir); cp -r $own/../../objects $own/../../refs $own
            rm $own/commondir; git config -f $own/config remote.origin.url elsewhere; true";
        git(world.under(WORKSPACE))
            .cwd("~/linked")
            .sh(script)
            .output()
            .assert_status(0);
        assert_eq!(
            on_host(world, "git -C ~/linked remote get-url origin"),
            world.absolute("~/remote.git")
        );
    });
}

#[test]
fn an_upstream_is_held_whole() {
    check(GUARD, |world| {
        repository(
            world,
            "git branch -q --track mine origin/main; git remote add fork ~/remote.git",
        );
        inside(world, "git push -qu fork mine").assert_says("are held: .git/config");
        let upstream = "git rev-parse --abbrev-ref mine@{u}";
        assert_eq!(on_host(world, upstream), "origin/main");
        assert_eq!(
            on_host(world, &format!("sectool changes apply >&2; {upstream}")),
            "fork/mine"
        );
    });
}

#[test]
fn a_partial_clone_fetches_only_from_where_the_run_could() {
    check(GUARD, |world| {
        repository(world, "");
        let script = "rm -rf a; git init -q a; cd a; git remote add origin https://git.example.com/what-it-read
            git config remote.origin.promisor true";
        inside(world, script).assert_says("are held: a/.git/config");
        changes(world, "discard").assert_status(0);
        let policy = format!("{WORKSPACE}\nnet.unrestricted = true");
        git(world.under(&policy))
            .sh(script)
            .output()
            .assert_status(0);
        inside(
            world,
            "git clone -q --filter=blob:none file://$HOME/remote.git b",
        )
        .assert_status(0);
    });
}
