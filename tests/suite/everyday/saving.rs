//! What a run saves for `undo`, within which limits, and for how long.

use super::*;

const CONFIG: &str = "~/.config/sandbox-load/config.toml";

fn saved(world: &World) -> String {
    on_host(
        world,
        &format!("find {STORE}/_runs -name 'file-*' -o -name 'output-*' | wc -l"),
    )
}

#[test]
fn a_removed_file_is_linked_and_nothing_is_saved_of_the_runs_own() {
    check(UNDO, |world| {
        let inode = on_host(world.file("a", "a"), "stat -c %i a");
        run(
            world,
            "rm a; mkdir d; echo >d/b; echo >>d/b; mv d e; mv e/b c; rm -r c e; echo >a; rm a",
        )
        .assert_status(0);
        assert_eq!(
            on_host(
                world,
                &format!("stat -c %i {STORE}/_runs/*/*/file-*; stat -c %a {STORE}/_runs/*/*")
            ),
            format!("{inode}\n700")
        );
    });
}

#[test]
fn a_run_cannot_write_to_what_is_saved() {
    check(UNDO, |world| {
        ["held", "moved", "linked", "twin", "dir/kept"]
            .iter()
            .for_each(|it| _ = world.file(it, "old"));
        on_host(world, "ln twin other-twin");
        let before = snapshot(world);
        let script = "exec 3<held; rm held; (echo new >/proc/self/fd/3) || :; ln -L /proc/self/fd/3 again && echo new >again
            mv moved a; echo new >a; ln linked b; echo new >b; rm twin; echo new >other-twin
            chmod 555 dir; rm -f dir/kept || :; echo new >dir/kept; chmod 755 dir";
        run(world, script).assert_status(0);
        sectool(world, "undo").assert_status(0);
        assert_eq!(snapshot(world), before);
    });
}

#[test]
fn past_the_limit_build_output_goes_first_and_earlier_saves_stay() {
    check(UNDO, |world| {
        world
            .file(CONFIG, "undo_limit = '100kB'")
            .file(".gitignore", "/target\n");
        for name in [
            "target/a",
            "node_modules/a",
            "build/first",
            "second",
            "third",
        ] {
            world.file(name, [1; 40_000]);
        }
        let script = "echo '*' >.gitignore; rm -r target node_modules build; echo >second; rm third; head -c 1M /dev/zero >more";
        run(world, script)
            .assert_status(0)
            .assert_says("cannot restore 1 of your files, 2 files of build output");
        let output = sectool(world, "undo");
        let (_, lost) = output.assert_status(1).stdout.split_once("lost").unwrap();
        assert!(
            ["target/a", "node_modules/a", "third"]
                .iter()
                .all(|it| lost.contains(it)),
            "{output}"
        );
        assert_eq!(on_host(world, "cat build/first second | wc -c"), "80000");
        run(world.file(CONFIG, "undo_limit = 5"), "true").assert_refused("undo_limit");
    });
}

#[test]
fn later_runs_prune_old_saves_and_old_records() {
    check(UNDO, |world| {
        world.file(CONFIG, "undo_limit = '100kB'");
        for name in ["a", "b", "c"] {
            run(world.file(name, [1; 40_000]), &format!("rm {name}")).assert_status(0);
        }
        assert_eq!(saved(world), "3");
        on_host(
            world,
            &format!("touch -cd '2 hours ago' {STORE}/_runs/pruned"),
        );
        run(world, "true").assert_status(0);
        let runs = log(world, "--list")["runs"].clone();
        let undo = |at: usize| {
            sectool(
                world,
                &format!("undo --dry-run {}", runs[at]["run"].as_str().unwrap()),
            )
            .status
            .code()
        };
        assert_eq!(
            (saved(world), undo(3), undo(2)),
            ("2".into(), Some(1), Some(0))
        );

        let mut going = world.everyday().serve();
        run(world.file(CONFIG, "keep_runs = '1ms'"), "true").assert_status(0);
        assert_eq!(
            (
                saved(world),
                log(world, "--list")["runs"].as_array().unwrap().len()
            ),
            ("0".into(), 2)
        );
        going.ask("mkdir a").assert_ok();
    });
}

#[test]
fn a_store_on_another_file_system_gets_copies() {
    check(UNDO, |world| {
        let state = on_host(world, "mktemp -d /dev/shm/state.XXXXXX");
        let before = snapshot(world.file("dir/a", "a"));
        let output = world
            .direct()
            .env("XDG_STATE_HOME", &state)
            .sh("trap 'chmod -R u+rwX $XDG_STATE_HOME; rm -r $XDG_STATE_HOME' EXIT; sectool run rm -r dir; test ! -e dir; sectool undo")
            .output();
        output.assert_status(0);
        assert_eq!(snapshot(world), before);
    });
}

#[test]
fn a_moved_file_that_was_too_large_to_save_stays() {
    check(UNDO, |world| {
        world
            .file(CONFIG, "undo_limit = '10kB'")
            .file("data", [1; 40_000]);
        run(world, "mv data moved").assert_status(0);
        sectool(world, "undo").assert_status(1);
        assert_eq!(world.contents("moved").len(), 40_000);
    });
}
