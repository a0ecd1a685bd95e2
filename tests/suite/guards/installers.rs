//! Programs that install git's hooks. `tests/real` has husky and pre-commit themselves.

use super::*;

const COMMIT: &str = "git commit -q --allow-empty -m x";

#[test]
fn a_new_hook_waits_and_one_command_turns_it_on() {
    let script = r"printf '#!/bin/sh\ntouch ~/ran\n'";
    let as_pre_commit =
        format!("{script} >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit || :");
    let as_husky = format!(
        "git config core.hooksPath .husky/_; mkdir -p .husky/_; {script} >x; chmod +x x; cp x .husky/_/pre-commit"
    );
    for install in [as_pre_commit, as_husky] {
        check(GUARD, |world| {
            repository(world, "");
            inside(world, &install)
                .assert_status(0)
                .assert_says("off until you apply them");
            on_host(world, COMMIT);
            assert!(!world.exists("~/ran"));
            on_host(world, &format!("sectool changes apply; {COMMIT}"));
            assert!(world.exists("~/ran"));
        });
    }
}

#[test]
fn large_files_arrive_with_a_push() {
    check(GUARDED_GIT, |world| {
        repository(world.require("git-lfs"), "git lfs install --skip-repo");
        let script = "git lfs track '*.bin'; echo large >a.bin; git add .; git commit -qm large; git push -q";
        inside(world, script).assert_status(0);
        assert_eq!(
            on_host(
                world,
                "find ~/remote.git/lfs/objects -type f -exec cat {} +"
            ),
            "large"
        );
        assert!(held(world).is_empty());
    });
}

#[test]
fn husky_can_write_its_files_again() {
    check(GUARD, |world| {
        repository(
            world,
            "git config core.hooksPath .husky/_; mkdir -p .husky/_; echo same >.husky/_/husky.sh",
        );
        let script = "git config core.hooksPath .husky/_; rm .husky/_/husky.sh; echo same >.husky/_/husky.sh";
        inside(world, script).assert_status(0).assert_silent();
        assert!(held(world).is_empty());
    });
}
