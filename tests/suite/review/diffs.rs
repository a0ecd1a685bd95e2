//! What `sectool changes diff` and `list` show.

use super::*;

#[track_caller]
fn diff(world: &World) -> String {
    changes(world, "diff").assert_status(0).stdout.clone()
}

#[test]
fn what_will_run_outside_is_marked_even_if_it_is_new() {
    check(REVIEW, |world| {
        let marked = ".git/hooks/pre-commit .git/commondir .envrc sub/.vscode/tasks.json .mcp.json";
        let plain = ".git/hooks/pre-push.sample .git/refs/heads/config src/hooks";
        let dirs = ".git/hooks .git/refs/heads sub/.vscode src";
        review(
            world,
            &format!("mkdir -p {dirs}; echo text | tee {marked} {plain}"),
        );
        let diff = diff(world);
        let is_marked = |path: &str| diff.contains(&format!("# {path}: RUNS OUTSIDE"));
        assert!(marked.split(' ').all(is_marked), "{diff}");
        assert!(!plain.split(' ').any(is_marked), "{diff}");
        // Git refuses a patch for its own directory, so the hook's text is in a comment.
        assert!(diff.contains("#     +++ b/.git/hooks/pre-commit"), "{diff}");
    });
}

#[test]
fn ignored_output_is_summarised_but_a_run_cannot_ignore_its_own_changes() {
    check(REVIEW, |world| {
        world.file(".gitignore", "/target\n");
        let script = "mkdir target; touch target/a target/b; echo text >new; echo new >>.gitignore";
        review(world, script);
        let diff = diff(world);
        let summary = "target (ignored by git): 2 added";
        assert!(
            diff.contains(summary) && !diff.contains("target/a"),
            "{diff}"
        );
        assert!(diff.contains("+++ b/new"), "{diff}");
        assert!(changes(world, "list").stdout.contains(summary));
        changes(world, "apply").assert_status(0);
        assert!(world.exists("target/a"));
    });
}

#[test]
fn a_terminal_gets_colour_and_none_of_the_runs_control_characters() {
    check(REVIEW, |world| {
        review(world, r"printf 'a\033[2Jb\n' >file");
        assert!(diff(world).ends_with("\n+a\x1b[2Jb\n"));
        let mut terminal = world.direct().words("sectool changes diff").on_terminal();
        let mut lines = std::iter::repeat_with(|| terminal.line());
        let added = lines.find(|line| line.contains("+a")).unwrap();
        assert!(added.starts_with("\x1b[32m+a") && !added.contains("\x1b[2J"));
    });
}

#[test]
fn the_preset_changes_why_and_init_agree_on_what_runs_outside() {
    check(REVIEW, |world| {
        let preset = world.sectool(&["presets", "workspace"]).stdout;
        let guards = preset
            .split_once("guard = [")
            .unwrap()
            .1
            .split_once(']')
            .unwrap()
            .0;
        let guards = guards
            .replace("$GIT_REPO_DIR", ".git")
            .replace("$CWD/**/", "")
            .replace('*', "x");
        let mut paths: Vec<_> = guards.split('"').skip(1).step_by(2).collect();
        assert!(paths.len() > 60);
        paths.push(".gitlab-ci.yml");
        let script = format!(
            "for path in {}; do mkdir -p $(dirname $path); : >$path; done",
            paths.join(" ")
        );
        review(world, &script);
        let (list, policy) = (changes(world, "list").stdout, world.policy(WRITE));
        let why = |path| world.sectool(&["why", &policy, "write", path]).stdout;
        changes(world, "apply").assert_status(0);
        for path in paths {
            assert!(
                list.contains(&format!(" {path}  [RUNS OUTSIDE")),
                "{path}\n{list}"
            );
            assert!(
                why(path).contains("runs outside the sandbox later"),
                "{path}"
            );
        }
        assert!(!why("main.c").contains("runs outside"));
        on_host(world, "rm sandbox.toml");
        world
            .sectool(&["init"])
            .assert_says(".gitlab-ci.yml can run outside");
    });
}
