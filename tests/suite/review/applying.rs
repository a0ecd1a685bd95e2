//! `sectool changes apply` and `discard`.

use super::*;

#[test]
fn chosen_paths_are_applied_and_the_rest_stays_pending() {
    check(REVIEW, |world| {
        world.file("a", "old").file("dir/b", "").file("dir/c", "");
        review(
            world,
            "echo new >a; rm -r dir; mkdir -p made/deep; : >made/deep/x; : >made/y",
        );
        changes(world, "apply one typo")
            .assert_status(2)
            .assert_says("no change at typo");
        changes(world, "apply -- a dir/b made/deep/x").assert_status(0);
        // What is applied belongs to the user again.
        world.file("a", "mine").file("made/mine", "");
        assert_eq!(
            listed(world, ""),
            ["deleted dir", "deleted dir/c", "added made/y"]
        );
        changes(world, "apply").assert_status(0);
        let all = [
            "./a",
            "./made",
            "./made/deep",
            "./made/deep/x",
            "./made/mine",
            "./made/y",
        ];
        assert_eq!(world.tree("."), all);
        assert!(world.contents("a") == "mine" && world.tree(STORE).is_empty());
    });
}

#[test]
fn what_the_policy_guards_is_marked_even_if_it_did_not_exist() {
    check(REVIEW, |world| {
        let policy = "fs.write = '.'\nfs.guard = ['**/*.run', 'tool/hooks']";
        let script = "mkdir -p sub evil/hooks; touch sub/a.run sub/ok; ln -s evil tool";
        named(world, policy, "one")
            .sh(script)
            .output()
            .assert_status(0);
        let list = changes(world, "list").stdout;
        let marked = list.lines().filter(|it| it.contains("[RUNS OUTSIDE"));
        let marked = Vec::from_iter(marked.filter_map(|it| it.split_whitespace().nth(1)));
        assert_eq!(marked, ["sub/a.run", "tool"], "{list}");
        assert!(world.tree(".").is_empty());
    });
}

#[test]
fn no_symlink_is_followed_out_of_the_project() {
    check(REVIEW, |world| {
        world.file("~/outside/file", "safe").file("dir/file", "");
        world
            .symlink("to-dir", "~/outside")
            .symlink("to-file", "~/outside/file");
        review(
            world,
            "rm to-dir to-file; mkdir to-dir; echo x | tee to-dir/file to-file dir/file",
        );
        on_host(world, "rm -r dir; ln -s ~/outside dir");
        changes(world, "apply").assert_status(1).assert_says("dir");
        changes(world, "apply --except dir").assert_status(0);
        assert_eq!(world.contents("to-dir/file"), "x\n");
        assert_eq!(world.contents("~/outside/file"), "safe");
    });
}

#[test]
fn odd_modes_are_applied_but_set_id_bits_and_fifos_are_not() {
    check(REVIEW, |world| {
        let script = "mkdir shut; echo x >shut/file; chmod 0 shut/file shut; mkfifo pipe";
        review(world, &format!("{script}; : >suid; chmod 6755 suid")).assert_says("3 added");
        assert!(
            changes(world, "diff")
                .assert_status(0)
                .stdout
                .contains("+x")
        );
        changes(world, "apply").assert_status(0);
        let modes = "stat -c %a suid shut; chmod 700 shut; stat -c %a shut/file";
        assert_eq!(on_host(world, modes), "755\n0\n0\n");
        assert!(!world.exists("pipe"));
        changes(world, "discard").assert_status(0);
        assert!(world.tree(STORE).is_empty());
    });
}

#[test]
fn a_full_disk_loses_nothing_and_apply_goes_on_once_there_is_room() {
    check(REVIEW, |world| {
        review(world.require("unshare").require("mount"), ":");
        let script = format!(
            "mount -t tmpfs -o size=256k tmpfs .; cd \"$PWD\"
            echo old | tee a b >/dev/null; head -c 128k /dev/zero >filler
            sandbox-load --review --policy {} probe 'fill a 100000; fill b 100000' >/dev/null
            sectool changes apply || echo $?
            ls -A; wc -c <a; cat b
            rm filler; sectool changes apply >/dev/null; wc -c <b",
            world.policy(WRITE)
        );
        let output = world.direct().words("unshare -rm").sh(&script).output();
        output.assert_stdout("2\na\nb\nfiller\n100000\nold\n100000");
        output
            .assert_says("No space left")
            .assert_says("nothing is lost");
    });
}

#[test]
fn a_replaced_file_keeps_its_acl() {
    check(REVIEW, |world| {
        // The owner may read and write, the group nothing, and the mask would allow both.
        let acl = "0200000001000600ffffffff04000000ffffffff10000600ffffffff20000000ffffffff";
        let python = |code: &str| {
            format!("python3 -Ic \"import os; name = 'system.posix_acl_access'; {code}\"")
        };
        world.require("python3").file("file", "old");
        on_host(
            world,
            &python(&format!(
                "os.setxattr('file', name, bytes.fromhex('{acl}'))"
            )),
        );
        review(world, "echo new >file");
        changes(world, "apply").assert_status(0);
        assert_eq!(
            on_host(world, &python("print(os.getxattr('file', name).hex())")).trim(),
            acl
        );
    });
}

#[test]
fn a_replaced_file_gets_no_acl_from_its_directory() {
    check(REVIEW, |world| {
        review(
            world.require("python3").file("dir/file", "old"),
            "echo new >>dir/file",
        );
        let acl = "0200000001000600ffffffff04000000ffffffff10000600ffffffff20000000ffffffff";
        let python = |code: String| on_host(world, &format!("python3 -Ic \"import os; {code}\""));
        python(format!(
            "os.setxattr('dir', 'system.posix_acl_default', bytes.fromhex('{acl}'))"
        ));
        changes(world.file("dir/sibling", ""), "apply").assert_status(0);
        let has_acl = |file| {
            python(format!(
                "print('system.posix_acl_access' in os.listxattr('{file}'))"
            ))
        };
        assert_eq!(
            ["dir/sibling", "dir/file"].map(has_acl),
            ["True\n", "False\n"]
        );
    });
}

#[test]
fn what_an_interrupted_apply_leaves_is_removed_by_the_next_command() {
    for next in ["discard", "apply --except dir"] {
        check(REVIEW, |world| {
            review(world.dir("dir"), "head -c 100000 /dev/zero >dir/big");
            // The limit kills it in the middle of that file.
            on_host(
                world,
                "ulimit -c 0; ulimit -f 64; sectool changes apply || :",
            );
            assert_eq!(world.tree("."), ["./dir", "./dir/.sectool-applying"]);
            changes(world, next).assert_status(0);
            assert_eq!(world.tree("."), ["./dir"]);
        });
    }
}
