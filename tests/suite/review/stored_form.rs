//! Pending changes outlast a reboot, and the release that stored them.

use super::*;

/// The record that the first release wrote for a project at `/run`, which held `edited` and `gone`:
///
/// ```text
/// fs.write = "$CWD"
/// fs.deny = ["$CWD/**/.env*", "$CWD/key"]
///
/// sandbox-load --review=old --policy … sh -ec 'echo new >edited; rm gone; mkdir dir; echo new | tee dir/added dir/.env key'
/// ```
const VERSION_1: &[u8] = include_bytes!("fixtures/v1.record");
const VERSION_AT: usize = "sandbox-load review\n".len();

/// Stores the run `old` with `record`, and gives a way to run `sectool changes` on it.
fn stored<'w>(world: &'w World, record: &[u8]) -> impl Fn(&str) -> Output + 'w {
    review(world, ":");
    world.file(&format!("{STORE}/old/record"), record);
    for name in ["edited", "dir/added", "dir/.env", "key"] {
        world.file(&format!("{STORE}/old/layer/{name}"), "new\n");
    }
    on_host(world, &format!("mknod {STORE}/old/layer/gone c 0 0"));
    world.file("edited", "old\n").file("gone", "");
    |line| {
        let run = world.direct().after("own-mounts; bind . /run; cd /run");
        run.words("sectool changes").words(line).output()
    }
}

#[test]
fn version_1_can_be_listed_and_applied() {
    check(REVIEW, |world| {
        let changes = stored(world, VERSION_1);
        let list = changes("list");
        // These are other files than the two that the record describes.
        for part in [
            "old  finished",
            "in /run: sh -ec echo new",
            "edited  [CONFLICT: changed on the host]",
            "gone  [CONFLICT: changed on the host]",
            r#"dir/.env  [skipped: restricted by fs.deny = "$CWD/**/.env*"]"#,
            r#"key  [skipped: restricted by fs.deny = "$CWD/key"]"#,
        ] {
            assert!(list.assert_status(0).stdout.contains(part), "{list}");
        }
        changes("apply --except edited --except gone").assert_status(0);
        assert_eq!(
            world.tree("."),
            ["./dir", "./dir/added", "./edited", "./gone"]
        );
    });
}

#[test]
fn a_later_version_or_a_damaged_record_can_only_be_discarded() {
    let mut later = VERSION_1.to_vec();
    later[VERSION_AT] = 2;
    let cut = &VERSION_1[..VERSION_1.len() - 1];
    for (record, cause) in [(&later[..], "version 2"), (cut, "damaged")] {
        check(REVIEW, |world| {
            let changes = stored(world, record);
            changes("apply old").assert_status(2).assert_says(cause);
            let resumed = named(world, WRITE, "old").probe("pid").output();
            resumed.assert_refused(cause);
            changes("discard old").assert_stdout("discarded old");
        });
    }
}

#[test]
fn after_a_reboot_a_finished_run_applies_and_one_that_was_cut_short_must_finish_first() {
    check(REVIEW, |world| {
        review(world, "echo text >finished");
        let mut run = named(world, WRITE, "two").serve();
        run.ask("write cut").assert_ok();
        run.signal_group(Signal::SIGKILL);
        run.finish();
        eventually("the run's end", || {
            changes(world, "list two").stdout.contains("two  killed")
        });

        world.file("~/boot", "another");
        let rebooted = |line: &str| {
            let boot = "own-mounts; bind ~/boot /proc/sys/kernel/random/boot_id";
            world.direct().after(boot).words(line).output()
        };
        rebooted("sectool changes apply one").assert_status(0);
        let refused = rebooted("sectool changes apply two");
        refused.assert_status(2).assert_says("the machine stopped");
        named(world, WRITE, "two").probe("pid").output().assert_ok();
        rebooted("sectool changes apply two").assert_status(0);
        assert_eq!(world.tree("."), ["./cut", "./finished"]);
    });
}

#[test]
fn a_file_that_lost_data_after_the_run_is_not_applied() {
    check(REVIEW, |world| {
        world.file("file", "old");
        review(world, "echo new >file; mkdir dir; echo new >dir/file");
        for path in ["file", "dir/file"] {
            world.file(&format!("{STORE}/one/layer/{path}"), "");
        }
        let refused = changes(world, "apply");
        refused
            .assert_status(1)
            .assert_says(" file  [CONFLICT: damaged");
        refused.assert_says(" dir/file  [CONFLICT: damaged");
        assert_eq!(world.contents("file"), "old");
    });
}
