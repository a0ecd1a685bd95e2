//! `fs.unguard`, and the advice that leads to it.

use super::*;

const HUSKY: &str = "extends = 'workspace'\nfs.unguard = '$CWD/.husky'";

#[test]
fn it_takes_off_one_guard_and_no_other_restriction() {
    check(GUARD, |world| {
        world.dir(".husky").dir("a/.husky");
        world
            .probe(HUSKY, "write .husky/pre-commit")
            .assert_ok()
            .assert_silent();
        world
            .probe(HUSKY, "write a/.husky/pre-commit; write .envrc")
            .assert_denied();
        for key in ["deny", "read_only"] {
            world
                .probe(
                    &format!("{HUSKY}\nfs.{key} = '$CWD/.husky'"),
                    "write .husky/pre-commit",
                )
                .assert_denied();
        }
    });
}

#[test]
fn why_and_explain_give_a_line_that_works() {
    check(GUARD, |world| {
        repository(
            world,
            "mkdir -p a/.husky tools; git config core.hooksPath tools",
        );
        for (path, top) in [
            ("a/.husky/pre-commit", "a/.husky"),
            ("tools/pre-commit", "tools"),
        ] {
            let (line, write) = (
                format!("fs.unguard = \"$CWD/{top}\""),
                format!("write {path}"),
            );
            let why = world.sectool(&["why", &world.policy(WORKSPACE), "write", path]);
            assert!(
                why.assert_status(1).stdout.contains(&line) && why.stdout.contains("held"),
                "{why}"
            );
            let explained = world
                .under(WORKSPACE)
                .words("--explain")
                .probe(&write)
                .output();
            explained
                .assert_denied()
                .assert_says("fs.unguard")
                .assert_says(&format!("\"$CWD/{top}\""));
            world
                .probe(&format!("{WORKSPACE}\n{line}"), &write)
                .assert_ok();
        }
    });
}

#[test]
fn it_widens_a_policy_and_a_ceiling_refuses_it() {
    check(GUARD, |world| {
        let (narrow, wide) = (world.policy("extends = 'workspace'"), world.policy(HUSKY));
        assert!(
            world
                .sectool(&["diff", &narrow, &wide])
                .assert_status(1)
                .stdout
                .contains(".husky")
        );
        world.sectool(&["diff", &wide, &narrow]).assert_status(0);
        let ceiling = world.policy("extends = 'workspace'\nfs.execute = '$BIN'");
        world.file(
            "~/.config/sandbox-load/config.toml",
            format!("ceiling = '{ceiling}'"),
        );
        world.probe("extends = 'workspace'", "pid").assert_ok();
        world.probe(HUSKY, "pid").assert_refused(".husky");
    });
}
