//! `fs.read_only` and `fs.protect_metadata`.

use harness::promise::*;
use harness::*;

const POLICY: &str = "fs.write = '.'\nfs.read_only = ['.git', 'ci/run']";

fn project(world: &World) -> &World {
    world
        .file(".git/config", "text")
        .file(".git/HEAD", "")
        .file("ci/run", "text")
        .file("other", "")
}

#[test]
fn a_read_only_directory_can_be_read_and_not_changed() {
    check(READ_ONLY, |world| {
        let changes = "write .git/config; write .git/commondir; ftruncate .git/config; chmod .git/config; \
                       link .git/config linked; mkdir .git/hooks; remove .git/HEAD; \
                       rename other .git/config; rename .git moved";
        project(world)
            .probe(POLICY, "list .git; write new; read .git/config")
            .assert_value("text");
        for level in ["", SUPERVISED] {
            world
                .probe(&format!("{POLICY}\n{level}"), changes)
                .assert_denied_or(&["EXDEV"]);
        }
        world.probe("fs.write = '.'", changes).assert_ok();
    });
}

#[test]
fn a_read_only_file_cannot_be_changed_replaced_or_moved_with_its_parent() {
    check(READ_ONLY, |world| {
        let changes = "write ci/run; open-truncating ci/run; rename other ci/run; remove ci/run; rename ci moved";
        project(world)
            .probe(POLICY, changes)
            .assert_denied_or(&["EXDEV"]);
        world
            .probe(POLICY, "write ci/new; read ci/run")
            .assert_value("text");
        world.unconfined(changes).assert_ok();
    });
}

#[test]
fn a_read_only_mount_cannot_be_made_writable() {
    check(READ_ONLY, |world| {
        // The filter is opened on purpose, so that the view and Landlock are what is tested.
        let policy =
            format!("{POLICY}\nsyscalls.allow = ['unshare', 'mount', 'umount2', 'mount_setattr']");
        let mut run = project(world).under(&policy).serve();
        let ways = "remount-writable .git; clear-read-only .git; unmount .git; write .git/config";
        run.ask(ways).assert_denied();
        if host().namespaces {
            run.ask("unshare-mounts").assert_ok();
            run.ask(ways).assert_denied_or(&["EINVAL"]);
        }
    });
}

#[test]
fn a_working_directory_inside_a_read_only_one_is_read_only() {
    check(READ_ONLY, |world| {
        let run = project(world).under("fs.write = '~/project'\nfs.read_only = '~/project/.git'");
        run.cwd(".git")
            .probe("read config; write config")
            .output()
            .assert_answers(&["ok text", "EACCES"]);
    });
}

#[test]
fn read_only_beats_a_deeper_grant_and_grants_nothing_itself() {
    check(READ_ONLY, |world| {
        let policy = "fs.write = ['.', '.git/config']\nfs.read_only = ['.git', '~/.ssh']";
        project(world)
            .probe(policy, "write .git/config; read ~/.ssh/id_ed25519")
            .assert_denied();
    });
}

#[test]
fn deny_holds_inside_read_only() {
    check(READ_ONLY, |world| {
        let output = project(world).probe(
            &format!("{POLICY}\nfs.deny = '.git/config'"),
            "read .git/HEAD; read .git/config",
        );
        output.assert_answers(&["ok", "EACCES"]);
    });
}

#[test]
fn a_mount_below_a_read_only_directory_is_read_only() {
    check(READ_ONLY, |world| {
        let run = project(world)
            .dir(".git/objects")
            .under(POLICY)
            .after(&format!(
                "{}; mount tmpfs .git/objects",
                host().own_mounts()
            ));
        run.probe("write .git/objects/new").output().assert_denied();
    });
}

#[test]
fn a_read_only_file_with_another_hard_link_is_refused() {
    check(READ_ONLY, |world| {
        project(world).unconfined("link ci/run copy").assert_ok();
        world
            .probe(POLICY, "write copy")
            .assert_refused("fs.read_only")
            .assert_says("link");
    });
}

#[test]
fn git_status_is_the_same_during_a_run_after_it_and_after_a_kill() {
    check(READ_ONLY, |world| {
        world
            .require("git")
            .file(".env", SECRET)
            .file("tracked", "")
            .file("untracked", "");
        let commit = "git init -q; git add tracked; git -c user.name=A -c user.email=a@example.com commit -qm first";
        world.direct().sh(commit).output().assert_status(0);
        let status = "git status --porcelain --ignored";
        let unchanged = || {
            world
                .direct()
                .words(status)
                .output()
                .assert_stdout("?? .env\n?? untracked");
        };
        for level in ["", SUPERVISED] {
            let policy = format!(
                "fs.write = '.'\nfs.read_only = '.git'\nfs.deny = ['.env', 'absent']\nfs.guard = '.vscode'\n{level}"
            );
            world
                .under(&policy)
                .words(status)
                .output()
                .assert_stdout("?? .env\n?? untracked");
            unchanged();
            let run = world.under(&policy).serve();
            unchanged();
            run.signal(Signal::SIGKILL);
            run.finish().assert_killed_by(Signal::SIGKILL);
            unchanged();
        }
    });
}

#[test]
fn metadata_outside_the_write_grants_cannot_change() {
    check(PROTECT_METADATA, |world| {
        let changes =
            |path: &str| format!("chmod {path}; fchmod {path}; utimes {path}; setxattr {path}");
        world.file("file", "").file("~/notes", "");
        for level in ["", SUPERVISED] {
            let policy = format!("fs.write = '.'\nfs.read = '~/notes'\n{level}");
            world.probe(&policy, &changes("~/notes")).assert_denied();
            world
                .probe(&policy, &changes("~/.ssh/id_ed25519"))
                .assert_denied();
            world
                .probe(&policy, &changes("file"))
                .assert_answers(&world.unconfined(&changes("file")).answers());
        }
        world
            .unconfined("chmod ~/notes; utimes ~/notes")
            .assert_ok();
    });
}

#[test]
fn without_protect_metadata_modes_outside_the_grants_can_change() {
    check(PROTECT_METADATA, |world| {
        let run = world
            .under(DIRECT)
            .after(&crate::hosts::useless_namespaces());
        run.probe("chmod ~/.ssh/id_ed25519").output().assert_ok();
    });
}

#[test]
fn an_inherited_descriptor_is_no_way_past_it() {
    check(READ_ONLY, |world| {
        world.file("kept/task", "one\ntwo\n");
        let run = |policy: &str, redirection: &str| {
            let script = "cat; echo changed >/dev/stdin; chmod 600 /dev/stdin";
            let line = format!(
                "sandbox-load --policy {} sh -c '{script}'",
                world.policy(policy)
            );
            world
                .direct()
                .sh(&format!("{{ read _ || :; {line}; }} {redirection}"))
                .output()
        };
        let policy = "fs.write = '.'\nfs.read_only = 'kept'";
        world.probe(policy, "pid").assert_ok();
        for policy in [policy, &format!("{policy}\n{SUPERVISED}")] {
            assert_eq!(run(policy, "<kept/task").assert_status(1).stdout, "two\n");
            assert_eq!(world.contents("kept/task"), "one\ntwo\n");
            match host().namespaces {
                true => run(policy, "<kept").assert_refused("descriptor 0 is a directory"),
                false => run(policy, "<kept").assert_says("chmod: changing permissions"),
            };
        }
        run("fs.write = '.'", "<kept/task").assert_status(0);
        assert_eq!(world.contents("kept/task"), "changed\n");
    });
}

#[test]
fn a_grant_on_a_file_of_the_user_namespace_holds_in_a_view() {
    check(PROTECT_METADATA, |world| {
        let file = "/proc/sys/user/max_user_namespaces";
        let (policy, read) = (
            "base = false\nfs.protect_metadata = true",
            format!("read {file}"),
        );
        world.probe(policy, &read).assert_denied();
        world
            .probe(&format!("{policy}\nfs.read = '{file}'"), &read)
            .assert_ok();
    });
}
