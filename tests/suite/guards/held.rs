//! `sectool changes` on held changes.

use super::*;
use std::fs;

const STORE: &str = "~/.local/state/sandbox-load/review/_guards";
const THREE: &str =
    "echo new >.envrc; mkdir a; echo new >a/.mcp.json; git config core.pager evil || :";

#[test]
fn changes_are_shown_and_applied_in_parts() {
    check(GUARD, |world| {
        repository(world, "");
        inside(world, THREE).assert_says("sectool changes diff held-");
        assert_eq!(
            held(world),
            [
                "modified .envrc",
                "modified .git/config",
                "added a/.mcp.json"
            ]
        );
        let diff = changes(world, "diff").stdout;
        assert!(
            diff.contains("-1\n+new\n") && diff.contains("#     +core.pager = evil\n"),
            "{diff}"
        );
        on_host(
            world,
            "sectool changes diff | git apply --check; rmdir a; git config user.name b",
        );
        changes(world, "apply --except .envrc").assert_status(0);
        assert_eq!(
            on_host(
                world,
                "git config core.pager; git config user.name; cat a/.mcp.json .envrc"
            ),
            "evil\nb\nnew\n1"
        );
        assert_eq!(held(world), ["modified .envrc"]);
        let all = world
            .direct()
            .cwd("~")
            .words("sectool changes list --all")
            .output();
        let name = all.stdout.split(' ').next().unwrap();
        world
            .direct()
            .cwd("~")
            .words("sectool changes discard")
            .words(name)
            .output()
            .assert_stdout(&format!("discarded {name}"));
        assert!(held(world).is_empty() && world.contents(".envrc") == "1\n");
    });
}

#[test]
fn what_the_user_has_changed_since_is_a_conflict() {
    for edit in [
        "echo mine >.envrc",
        "rm .envrc",
        "echo mine >a/.mcp.json",
        "git config core.pager less",
        "rmdir a; ln -s ~ a",
    ] {
        check(GUARD, |world| {
            repository(world, "");
            inside(world, THREE).assert_status(0);
            let state = || {
                on_host(
                    world,
                    "git config -l; find . ~/.mcp.json -name .git -prune -o -type f -exec cksum {} + || :",
                )
            };
            on_host(world, edit);
            let before = state();
            changes(world, "apply")
                .assert_status(1)
                .assert_says("CONFLICT");
            assert_eq!((state(), held(world).len()), (before, 3));
        });
    }
}

#[test]
fn a_change_that_was_held_after_the_diff_is_not_applied_unread() {
    check(GUARD, |world| {
        repository(world, "");
        inside(world, "echo good >.envrc").assert_status(0);
        changes(world, "diff").assert_status(0);
        inside(world, "echo evil >.envrc").assert_status(0);
        changes(world, "apply")
            .assert_status(1)
            .assert_says("since you last read the diff");
        on_host(world, "sectool changes diff; sectool changes apply");
        assert_eq!(world.contents(".envrc"), "evil\n");
    });
}

#[test]
fn hostile_names_and_contents_stay_text() {
    check(GUARD, |world| {
        repository(world, "");
        let script = r#"evil=$(printf '\033[2J\r\342\200\256'); echo "$evil" >".vscode/$evil"; echo "$evil" >.git/hooks/x
            git config "alias.$evil.a" "$evil" 2>/dev/null || :"#;
        let said = inside(world, script).stderr;
        assert_eq!(held(world).len(), 3);
        let mut terminal = world
            .direct()
            .sh("sectool changes diff; echo end")
            .on_terminal();
        let shown = String::from_iter(
            std::iter::repeat_with(|| terminal.line()).take_while(|it| it.trim() != "end"),
        );
        let reports =
            ["list", "list --json", "diff --json", "apply"].map(|it| changes(world, it).stdout);
        for text in reports.iter().chain([&said, &shown]) {
            assert!(
                text.contains("[2J") && !text.contains("\x1b[2J") && !text.contains('\u{202e}'),
                "{text}"
            );
        }
    });
}

#[test]
fn a_killed_run_loses_no_held_change_and_leaves_no_command_in_a_rebase() {
    check(GUARD, |world| {
        repository(world, "git commit -q --allow-empty -m x");
        let script = "cp plain .mcp.json || :; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi -x true HEAD~ >&2; echo ready; cat";
        let mut run = git(world.under(WORKSPACE)).sh(script).spawn();
        run.expect("ready");
        let has_command = || {
            world
                .contents(".git/rebase-merge/git-rebase-todo")
                .contains("exec true")
        };
        assert!(has_command());
        run.signal_group(Signal::SIGKILL);
        eventually("the command is gone", || !has_command());
        assert_eq!(held(world), ["added .mcp.json"]);
    });
}

#[test]
fn an_interrupted_apply_goes_on() {
    check(GUARD, |world| {
        repository(world, "");
        inside(world, THREE).assert_status(0);
        // It has made two changes without noting that, and has left the draft of the third.
        on_host(
            world,
            "echo new >.envrc; git config core.pager evil; echo n >a/.sandbox-load-release-apply",
        );
        changes(world, "apply").assert_status(0);
        assert!(held(world).is_empty() && world.tree("a") == ["a/.mcp.json"]);
    });
}

#[test]
fn past_the_size_limits_a_change_is_refused() {
    check(GUARD, |world| {
        let fill =
            |name: u8, size: u32| format!("fill {name} {size}; rename {name} .vscode/{name}");
        let script = [fill(0, 17 << 20)]
            .into_iter()
            .chain((1..6).map(|it| fill(it, 15 << 20)));
        let output = world.dir(".vscode").probe(
            "fs.write = '.'\nfs.guard = '.vscode'",
            &Vec::from_iter(script).join(";"),
        );
        let renames = Vec::from_iter(output.answers().into_iter().skip(1).step_by(2));
        assert_eq!(
            renames,
            ["EFBIG", "EACCES", "EACCES", "EACCES", "EACCES", "EDQUOT"]
        );
        output.assert_says("at most 1000 changes and 64 MiB");
        assert!(world.tree(".vscode").is_empty());
    });
}

#[test]
fn no_run_reaches_the_held_changes() {
    check(GUARD, |world| {
        repository(world, "");
        inside(world, THREE).assert_status(0);
        let files = world
            .tree(STORE)
            .into_iter()
            .filter(|it| world.path(it).is_file());
        let attempts =
            Vec::from_iter(files.map(|it| format!("read {it}; write {it}; remove {it}"))).join(";");
        world
            .probe("fs.write = '~/.local'", &attempts)
            .assert_denied_or(&["ENOENT"]);
        world.unconfined(&attempts).assert_ok();
    });
}

#[test]
fn a_damaged_change_is_named_and_can_be_discarded() {
    check(GUARD, |world| {
        repository(world, "");
        inside(world, THREE).assert_status(0);
        let file = world
            .tree(STORE)
            .into_iter()
            .find(|it| it.contains("/held/"))
            .unwrap();
        let bytes = fs::read(world.path(&file)).unwrap();
        world.file(&file, &bytes[..bytes.len() - 1]);
        changes(world, "apply")
            .assert_status(2)
            .assert_says("it is damaged");
        changes(world, "discard").assert_status(0);
        assert!(held(world).is_empty() && world.contents(".envrc") == "1\n");
    });
}

/// The files that the first release with held changes wrote for a project at `/run/project`.
#[test]
fn version_1_of_the_store_opens() {
    check(GUARD, |world| {
        repository(world, "");
        inside(world, "echo 2 >.envrc").assert_status(0);
        changes(world, "discard").assert_status(0);
        let only = |dir| world.tree(&format!("{STORE}/{dir}")).remove(0);
        let (project, repository) = (only("projects"), only("repositories"));
        world.file(&repository, include_bytes!("fixtures/v1.repository"));
        for (name, bytes) in [
            ("project", &include_bytes!("fixtures/v1.project")[..]),
            ("had", include_bytes!("fixtures/v1.had")),
            ("shown", include_bytes!("fixtures/v1.shown")),
            ("held/a", include_bytes!("fixtures/v1.file")),
            ("held/b", include_bytes!("fixtures/v1.settings")),
        ] {
            world.file(&format!("{project}/{name}"), bytes);
        }
        let diff = changes(world, "diff");
        for part in [
            "/run/project/.envrc: CONFLICT",
            "+new",
            "+core.pager = evil",
        ] {
            assert!(
                diff.assert_status(0).assert_silent().stdout.contains(part),
                "{diff}"
            );
        }
        assert!(
            !inside(world, "git branch x; git config user.name b")
                .assert_status(0)
                .stderr
                .contains("warning")
        );
        changes(world, "list --all").assert_status(0);
    });
}
