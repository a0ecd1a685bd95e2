//! A run's commits: how they are kept, shown and applied.

use super::*;
use serde_json::Value;

const WORKSPACE: &str = "extends = 'workspace'";
const UNGUARDED: &str = "fs.write = '.'\nfs.read = '~/.gitconfig'";
const INIT: &str =
    "git init -qb main; echo 1 | tee a b >/dev/null; git add -A; git commit -qm first";
const COMMIT: &str = "echo 2 >>a; git commit -qam second";
/// Makes `git status` rewrite the index.
const STATUS: &str = "touch -d 2001-01-01 b; git status >/dev/null";

fn set_up(world: &World, script: &str) {
    let config = "[user]\nname = A\nemail = a@example.com\n[protocol.file]\nallow = always\n";
    on_host(world.require("git").file("~/.gitconfig", config), script);
}

#[track_caller]
fn work(world: &World, script: &str) -> Output {
    let output = named(world, WORKSPACE, "one").sh(script).output();
    output.assert_status(0);
    output
}

fn list(world: &World) -> String {
    changes(world, "list").assert_status(0).stdout.clone()
}

fn history(world: &World) -> Value {
    let report: Value = serde_json::from_str(&changes(world, "list --json").stdout).unwrap();
    report["history"][0].clone()
}

/// Ways to make the project a checkout whose repository lies outside it.
fn checkouts() -> [String; 2] {
    let main = format!("mkdir ~/main; cd ~/main; {INIT}");
    [
        format!("{main}; git worktree add -q ../project"),
        format!("{main}; cd; rmdir project; git init -q; git submodule -q add ./main project"),
    ]
}

#[test]
fn commits_in_a_linked_worktree_or_a_submodule_are_kept_with_the_review() {
    for checkout in checkouts() {
        check(REVIEW, |world| {
            set_up(world, &checkout);
            let log = "git fsck --no-dangling; git status --short; git log --format=%s";
            assert!(!work(world, COMMIT).stderr.contains("vanish"));
            work(world, "echo 3 >>a; git commit -qam third");
            assert_eq!(on_host(world, &format!("{STATUS}; {log}")), "first\n");
            let list = list(world);
            assert!(
                list.contains("2 new commits") && list.contains(" third\n"),
                "{list}"
            );
            assert!(!list.contains("git's own"), "{list}");

            changes(world, "apply --except .git").assert_status(0);
            assert_eq!(on_host(world, log), " M a\nfirst\n");
            changes(world, "apply").assert_status(0);
            assert_eq!(on_host(world, log), "third\nsecond\nfirst\n");
            assert!(world.tree(STORE).iter().all(|it| it.contains("/_homes")));
        });
    }
}

#[test]
fn a_shared_repository_keeps_the_users_own_commits_and_its_guards() {
    check(REVIEW, |world| {
        set_up(world, &checkouts()[0]);
        let repository = world.absolute("~/main/.git");
        work(
            world,
            &format!("{COMMIT}; echo x >{repository}/config.worktree || :"),
        );
        on_host(world, "cd ~/main; echo own >b; git commit -qam own");
        assert!(list(world).contains("config.worktree  [RUNS OUTSIDE"));
        changes(world, "apply --except .git/config.worktree").assert_status(0);
        let tips = "git fsck --no-dangling; git log -1 --format=%s main; git log -1 --format=%s";
        assert_eq!(on_host(world, tips), "own\nsecond\n");
        assert!(!world.exists("~/main/.git/config.worktree"));
    });
}

#[test]
fn discarding_leaves_a_repository_outside_the_project_as_it_was() {
    check(REVIEW, |world| {
        set_up(world, &checkouts()[0]);
        let state = || on_host(world, "find ~/main -printf '%p %C@\n'");
        let before = state();
        work(world, "git commit -q --allow-empty -m only").assert_says("changes apply one");
        assert!(list(world).contains(" only\n"));
        changes(world, "discard").assert_status(0);
        assert_eq!(state(), before);
    });
}

#[test]
fn a_worktree_inside_its_bare_repository_shows_changes_to_its_siblings() {
    check(REVIEW, |world| {
        let bare = "git clone -q --bare . ~/bare; cd ~/bare; git worktree add -q one; git worktree add -q two";
        set_up(world, &format!("{INIT}; {bare}"));
        let run = named(world, WORKSPACE, "one").cwd("~/bare/one");
        let script = format!("{COMMIT}; echo x >../two/b");
        run.sh(&script).output().assert_status(0);
        let sibling = format!("modified {}\n", world.absolute("~/bare/two/b"));
        let list = changes(world, "list one").stdout;
        assert!(
            list.contains(&sibling) && list.contains(" second\n"),
            "{list}"
        );
        assert_eq!(world.contents("~/bare/two/b"), "1\n");
        changes(world, "apply one").assert_status(0);
        assert_eq!(world.contents("~/bare/one/a"), "1\n2\n");
    });
}

#[test]
fn the_users_git_status_is_no_conflict() {
    // What the user has staged before the run, what the run does, and what is staged in the end.
    for (before, run, after) in [
        (":", COMMIT, ""),
        (":", "echo 2 >>a; git add a", "M  a\n"),
        ("echo own >a; git add a", COMMIT, ""),
        ("git update-index --split-index", COMMIT, ""),
    ] {
        check(REVIEW, |world| {
            set_up(world, &format!("{INIT}; {before}"));
            let mut session = named(world, WORKSPACE, "one")
                .sh(&format!("{run}; echo done; cat"))
                .spawn();
            session.expect("done");
            on_host(world, STATUS);
            session.finish();
            changes(world, "apply").assert_status(0);
            assert_eq!(on_host(world, "git status --short"), after);
        });
    }
}

#[test]
fn the_users_git_status_is_no_conflict_after_a_killed_run() {
    check(REVIEW, |world| {
        set_up(world, INIT);
        let run = named(world, WORKSPACE, "one").sh(&format!("{COMMIT}; echo done; cat"));
        let mut session = run.spawn();
        session.expect("done");
        session.signal_group(Signal::SIGKILL);
        session.finish();
        eventually("the run's end", || !list(world).contains("one  running"));
        on_host(world, STATUS);
        changes(world, "apply").assert_status(0);
        assert_eq!(on_host(world, "git status --short"), "");
    });
}

#[test]
fn what_the_user_has_staged_or_committed_since_is_never_lost() {
    for (run, own) in [
        (COMMIT, "echo own >b; git add b"),
        ("echo 2 >>a; git add a", "echo own >b; git commit -qam own"),
    ] {
        check(REVIEW, |world| {
            set_up(world, INIT);
            work(world, run);
            on_host(world, own);
            let refused = changes(world, "apply");
            refused
                .assert_status(1)
                .assert_says(".git/index  [CONFLICT");
        });
    }
    check(REVIEW, |world| {
        set_up(world, INIT);
        work(world, &format!("{STATUS}; : >new"));
        on_host(world, "echo own >a; git add a");
        changes(world, "apply").assert_status(0);
        assert_eq!(on_host(world, "git status --short"), "M  a\n?? new\n");
    });
}

#[test]
fn list_shows_commits_however_git_stores_them() {
    for (options, packing) in [
        ("", ":"),
        ("", "git gc -q"),
        ("--object-format=sha256", ":"),
    ] {
        check(REVIEW, |world| {
            set_up(world, &INIT.replace("init", &format!("init {options}")));
            let script = format!("{COMMIT}; git tag -am tagged v1; {packing}; git rev-parse HEAD");
            let id = work(world, &script).stdout;
            let list = list(world);
            assert!(list.contains(&format!("{id:.12} second\n")), "{list}");
            assert!(
                list.contains("branch main: ") && list.contains("tag v1: created"),
                "{list}"
            );
            assert_eq!(list.contains("git's own"), packing != ":", "{list}");
            let commits = &history(world)["references"][0]["commits"];
            assert_eq!(commits[0]["id"], id.trim());
            assert_eq!(commits[0]["author"], "A <a@example.com>");
            assert!(commits[1].is_null());
        });
    }
}

#[test]
fn list_shows_the_commits_of_a_repository_that_the_run_made() {
    check(REVIEW, |world| {
        set_up(world, ":");
        let run = named(world, UNGUARDED, "one");
        run.sh(INIT).output().assert_status(0);
        assert_eq!(
            history(world)["references"][0]["commits"][0]["subject"],
            "first"
        );
    });
}

#[test]
fn list_shows_what_history_a_run_takes_away() {
    check(REVIEW, |world| {
        set_up(world, &format!("{INIT}; {COMMIT}; git branch old"));
        let script = "git commit -q --amend -m other; git branch -qD old; git switch -qc topic";
        work(world, &format!("{script}; git replace HEAD HEAD~"));
        let list = list(world);
        for part in [
            "[DROPS 1 commit",
            "branch old: deleted",
            "now on branch topic",
            "ALTERS HISTORY",
        ] {
            assert!(list.contains(part), "{list}");
        }
    });
}

#[test]
fn nothing_in_a_runs_git_data_runs_or_reaches_the_terminal() {
    check(REVIEW, |world| {
        set_up(world, INIT);
        let marker = world.absolute("~/ran");
        let script = format!(
            r#"git commit -q --allow-empty -m "$(printf 'a\033[2J\363\240\201\201')"
            for key in core.fsmonitor core.pager core.alternateRefsCommand diff.external; do
                git config $key 'touch {marker}; :'
            done
            git rev-parse HEAD >.git/info/grafts; mkfifo .git/objects/info/alternates"#
        );
        let run = named(world, UNGUARDED, "one").sh(&script);
        run.output().assert_status(0);
        on_host(world, STATUS);
        let list = list(world);
        assert!(
            list.contains(r" a\u001b[2J\U000e0041") && list.contains("1 new commit"),
            "{list}"
        );
        assert!(list.contains("by git]  [ALTERS HISTORY"), "{list}");
        changes(world, "diff").assert_status(0);
        changes(world, "apply").assert_status(0);
        assert!(!world.exists("~/ran"));
        on_host(world, "rm .git/info/grafts; git status");
        assert!(world.exists("~/ran"));
    });
}

#[test]
fn a_commit_that_is_stored_under_another_hash_is_not_believed() {
    check(REVIEW, |world| {
        set_up(world, INIT);
        let script = r#"file() { echo .git/objects/$(git rev-parse $1 | sed 's|..|&/|'); }
            git commit -q --allow-empty -m hidden; git commit -q --allow-empty -m tip
            cp -f $(file $(git commit-tree -p HEAD~2 -m harmless HEAD^{tree})) $(file HEAD~)"#;
        work(world, script);
        let list = list(world);
        assert!(
            list.contains("CANNOT BE SHOWN") && list.contains("git's own"),
            "{list}"
        );
        assert!(!list.contains(" harmless\n"), "{list}");
    });
}
