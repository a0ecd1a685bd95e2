//! Pending changes outlast a reboot, and the release that stored them.

use super::*;
use std::os::unix::fs::MetadataExt;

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

/// A whole pending review, `old`, as the first release's binaries left it. The archive also has its
/// `project`, which lay at `/srv/project`, and in `stat` the inode and times of each file there.
///
/// ```text
/// fs.write = "$CWD"
/// fs.deny = "$CWD/**/.env*"
///
/// echo new >edited; rm gone; rm -r gone-dir refilled; mkdir refilled dir
/// echo new | tee refilled/new dir/added dir/.env; mv renamed dir/moved; chmod 755 script; ln -s edited link
/// ```
const WHOLE_VERSION_1: &[u8] = include_bytes!("fixtures/v1.tar");

/// As `postcard` writes a number.
fn varint(number: u64) -> Vec<u8> {
    match number {
        ..128 => vec![number as u8],
        _ => [vec![number as u8 | 128], varint(number >> 7)].concat(),
    }
}

/// How a record identifies a file that has one name. `times` are seconds and nanoseconds, twice.
fn identity(inode: u64, times: &[i64]) -> Vec<u8> {
    let times = times.iter().flat_map(|it| varint(it.cast_unsigned() * 2));
    varint(inode).into_iter().chain([0]).chain(times).collect()
}

/// Unpacks the review. No archive can restore an inode number or a ctime, so in the record those
/// and the project's path are replaced by the present ones.
fn unpack_version_1(world: &World) {
    review(world.require("tar").file("~/v1.tar", WHOLE_VERSION_1), ":");
    let unpack = "tar --xattrs --xattrs-include='user.*' --no-same-owner -xpf v1.tar";
    on_host(world, &format!("cd; {unpack}; mv old {STORE}"));
    let text = |path: &str| [varint(path.len() as u64), path.into()].concat();
    let mut replacements = vec![(text("/srv/project"), text(&world.absolute(".")))];
    for line in world
        .contents("~/stat")
        .lines()
        .filter(|it| !it.starts_with("./kept"))
    {
        let (path, numbers) = line.split_once(' ').unwrap();
        let old: Vec<i64> = numbers
            .split([' ', '.'])
            .map(|it| it.parse().unwrap())
            .collect();
        let now = world.path(path).metadata().unwrap();
        let times = [now.mtime(), now.mtime_nsec(), now.ctime(), now.ctime_nsec()];
        replacements.push((
            identity(old[0].cast_unsigned(), &old[1..]),
            identity(now.ino(), &times),
        ));
    }
    let path = format!("{STORE}/old/record");
    let mut record = std::fs::read(world.path(&path)).unwrap();
    for (old, new) in replacements {
        let at = record.windows(old.len()).position(|it| it == old).unwrap();
        record.splice(at..at + old.len(), new);
    }
    world.file(&path, record);
}

#[test]
fn a_whole_review_of_version_1_can_be_listed_diffed_resumed_and_applied() {
    for is_resumed in [false, true] {
        check(REVIEW, |world| {
            unpack_version_1(world);
            let expected = "added dir, added dir/.env, added dir/added, added dir/moved, \
                modified edited, deleted gone, deleted gone-dir, deleted gone-dir/file, added link, \
                added refilled/new, deleted refilled/old, deleted renamed, modified script";
            assert_eq!(listed(world, "").join(", "), expected);
            let diff = changes(world, "diff").stdout;
            for part in [
                "-old edited\n+new\n",
                "new mode 100755",
                "# dir/.env: skipped",
            ] {
                assert!(diff.contains(part), "{diff}");
            }
            if is_resumed {
                let run = named(world, WRITE, "old").sh("cat link; ls refilled; echo more >>kept");
                run.output().assert_stdout("new\nnew");
            }
            changes(world, "apply").assert_status(0);
            let all = "./dir ./dir/added ./dir/moved ./edited ./kept ./link ./refilled ./refilled/new ./script";
            assert_eq!(world.tree(".").join(" "), all);
            assert_eq!(
                on_host(world, "test -x script; cat link dir/moved"),
                "new\nold renamed\n"
            );
            assert_eq!(world.contents("kept").ends_with("more\n"), is_resumed);
        });
    }
}
