//! Large files and deep trees.

use super::*;

/// In KiB, as `ulimit -v` takes it.
const MEMORY: u32 = 300_000_000 / 1024;

#[test]
fn diff_needs_little_memory_for_many_lines_or_one_long_one() {
    check(REVIEW, |world| {
        let lines = "head -c 8000000 /dev/zero | tr '\\0' '\\n' >lines";
        review(
            world,
            &format!("{lines}; head -c 20000000 /dev/zero | tr '\\0' '\\1' >long"),
        );
        let script = format!(
            "ulimit -v {MEMORY}; sectool changes diff -- lines | grep -cx +
            sectool changes diff --json -- long | tail -c 13"
        );
        assert_eq!(on_host(world, &script), "8000000\nf file\\n\"}]}\n");
    });
}

#[test]
fn a_patch_of_a_long_file_applies() {
    check(REVIEW, |world| {
        let edit =
            "sed -i -e '2d;5i x' -e '99998,100003d;100010s/$/y/;229999i z' file; printf end >>file";
        on_host(world.require("git"), "seq 230000 >file; cp file ~/file");
        review(world, edit);
        let script = format!(
            "sectool changes diff | git apply; cd; {edit}; cmp file project/file; echo same"
        );
        assert_eq!(on_host(world, &script), "same\n");
    });
}

#[test]
fn every_level_of_a_deep_tree_is_listed_and_applied() {
    check(REVIEW, |world| {
        let deep = "d/".repeat(1800);
        world.file(".gitignore", "*.o\n");
        review(
            world,
            &format!("mkdir -p {deep}; : >{deep}.envrc; : >{deep}a.o"),
        );
        let list = changes(world, "list").stdout;
        assert_eq!(list.matches("  added ").count(), 1801);
        assert!(list.contains("d/.envrc  [RUNS OUTSIDE") && list.contains("d/a.o (ignored"));
        changes(world, "apply").assert_status(0);
        on_host(world, &format!("test -f {deep}a.o; rm -r d"));
    });
}
