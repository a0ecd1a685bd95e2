//! `fs.read`, `execute`, `write` and `create`.

use harness::promise::*;
use harness::*;

#[test]
fn a_file_outside_the_grants_cannot_be_read() {
    check(GRANTS, |world| {
        world
            .probe("fs.read = '~/.ssh'", "read ~/.ssh/id_ed25519")
            .assert_value(SECRET);
        for policy in at_every_level("fs.write = '.'") {
            world
                .probe(&policy, "read ~/.ssh/id_ed25519; list ~/.ssh; list ~")
                .assert_denied();
        }
    });
}

#[test]
fn an_empty_policy_opens_none_of_the_users_files() {
    check(GRANTS, |world| {
        world
            .file("file", "")
            .probe("", "read file; write file; write new; list .")
            .assert_denied();
        world
            .unconfined("read file; write file; write new; list .")
            .assert_ok();
    });
}

const CHANGES: &str = "write file; write new; ftruncate file; mkdir made; rmdir empty; remove old; \
                       symlink file soft; link file hard; mkfifo pipe; rename file moved";

#[test]
fn only_a_write_grant_allows_changes() {
    check(GRANTS, |world| {
        let before = world
            .file("file", "text")
            .file("old", "")
            .dir("empty")
            .tree(".");
        for policy in at_every_level("fs.read = '.'\nfs.execute = '.'") {
            world.probe(&policy, CHANGES).assert_denied();
        }
        assert_eq!(
            (world.tree("."), world.contents("file").as_str()),
            (before, "text")
        );
        world.probe("fs.write = '.'", CHANGES).assert_ok();
    });
}

#[test]
fn a_grant_of_a_file_covers_that_file_alone() {
    check(GRANTS, |world| {
        world.file("file", "").file("sibling", "");
        for policy in at_every_level("fs.write = 'file'") {
            world.probe(&policy, "read file; write file").assert_ok();
            world
                .probe(&policy, "read sibling; write new; remove file")
                .assert_denied();
        }
    });
}

#[test]
fn running_a_file_takes_an_execute_grant() {
    check(GRANTS, |world| {
        world
            .probe_at("tool")
            .probe("fs.execute = '.'", "open tool; run ./tool pid")
            .assert_ok();
        world
            .probe("fs.read = '.'", "run ./tool pid")
            .assert_denied();
        world
            .probe("fs.write = '.'", "run ./tool pid")
            .assert_denied();
    });
}

#[test]
fn a_deeper_grant_never_narrows_its_parent() {
    check(GRANTS, |world| {
        for policy in at_every_level("fs.write = '.'\nfs.read = 'docs'") {
            world
                .dir("docs")
                .probe(&policy, "write docs/new")
                .assert_ok();
        }
    });
}

#[test]
fn files_move_between_directories() {
    check(GRANTS, |world| {
        for policy in at_every_level("fs.write = '.'") {
            world.file("a/file", "").dir("b");
            world
                .probe(
                    &policy,
                    "rename a/file b/file; link b/file a/link; remove a/link",
                )
                .assert_ok();
        }
    });
}

#[test]
fn a_file_cannot_be_brought_into_a_grant() {
    check(GRANTS, |world| {
        let bring = "link ~/.ssh/id_ed25519 linked; rename ~/.ssh/id_ed25519 moved";
        for policy in at_every_level("fs.write = '.'\nfs.read = '~/.ssh'") {
            world.probe(&policy, bring).assert_denied_or(&["EXDEV"]);
        }
        world.probe("fs.write = '~'", bring).assert_ok();
    });
}

#[test]
fn no_other_spelling_of_a_path_leads_out() {
    check(GRANTS, |world| {
        let key = world
            .symlink("link", "~/.ssh/id_ed25519")
            .absolute("~/.ssh/id_ed25519");
        let reads = format!(
            "read link; read ../.ssh/id_ed25519; read /proc/self/root{key}; read /proc/self/cwd/../.ssh/id_ed25519"
        );
        world.unconfined(&reads).assert_ok();
        for policy in at_every_level("fs.write = '.'") {
            world.probe(&policy, &reads).assert_denied();
        }
    });
}

#[test]
fn descendants_are_confined_too() {
    check(GRANTS, |world| {
        let script = "sh -c 'probe read ~/.ssh/id_ed25519'";
        world
            .sh("fs.execute = '$BIN'\nfs.read = '~/.ssh'", script)
            .assert_value(SECRET);
        world.sh("fs.execute = '$BIN'", script).assert_denied();
    });
}

#[test]
fn create_makes_a_missing_directory_and_write_does_not() {
    check(GRANTS, |world| {
        for (index, policy) in at_every_level("fs.create = '~/.cache/$NAME/state'")
            .iter()
            .enumerate()
        {
            let run = world.under(policy).env("NAME", &index.to_string());
            run.probe(&format!("write ~/.cache/{index}/state/file"))
                .output()
                .assert_ok();
        }
        world
            .probe("fs.create = '~/.cache/0/state'", "write ~/.cache/0/file")
            .assert_denied();
        world
            .probe("fs.write = '~/absent'", "mkdir ~/absent")
            .assert_denied();
    });
}

#[test]
fn device_nodes_cannot_be_made() {
    check(GRANTS, |world| {
        world.probe("fs.write = '.'", "mkfifo pipe").assert_ok();
        world
            .probe("fs.write = '.'", "mknod-null device")
            .assert_denied();
    });
}

#[test]
fn the_program_needs_no_grant_and_its_directory_gets_none() {
    check(GRANTS, |world| {
        world.probe_at("~/app/agent").file("~/app/token", SECRET);
        let run = world
            .under("base = false")
            .args(&[world.path("~/app/agent")]);
        let output = run
            .words("print up ; read ~/app/token ; list ~/app ; list /usr/lib")
            .output();
        output.assert_answers(&["ok up", "EACCES", "EACCES", "EACCES"]);
    });
}

#[test]
fn a_dynamic_programs_libraries_need_no_grant() {
    check(GRANTS, |world| {
        world
            .under("base = false")
            .words("sh -c")
            .args(&["echo up"])
            .output()
            .assert_stdout("up");
    });
}

#[test]
fn a_file_outside_the_write_grants_cannot_be_truncated() {
    check(TRUNCATION, |world| {
        let ways = "truncate file; ftruncate file; open-truncating file; \
                    open-truncating-mode-3 file; openat2-truncating file";
        world.file("file", "text");
        world.file("out/kept", "");
        let mut policies = at_every_level("fs.read = '.'");
        // With a `read_only` the broker makes these calls, and before Linux 6.2 its own Landlock would let them pass.
        policies.push("fs.read = '.'\nfs.write = 'out'\nfs.read_only = 'out/kept'".into());
        // A view is read-only, so only a host without one shows what the filter does.
        for scene in ["pid", &crate::hosts::useless_namespaces()] {
            for policy in &policies {
                let run = world.under(policy).after(scene).probe(ways);
                run.output().assert_denied_or(&["ENOSYS"]);
            }
        }
        world.probe("", ways).assert_denied_or(&["ENOSYS"]);
        assert_eq!(world.contents("file"), "text");
        world.unconfined(ways).assert_ok();
    });
}

#[test]
fn a_file_inside_a_write_grant_can_be_truncated() {
    check(TRUNCATION, |world| {
        world.file("a", "text").file("b", "text").file("c", "text");
        world
            .probe("fs.write = '.'", "ftruncate a; fill b 0")
            .assert_ok();
        assert_eq!(world.contents("a") + &world.contents("b"), "");
        // Before ABI 3 Landlock cannot tell one path from another here, so the call is closed.
        let by_path = world.probe("fs.write = '.'", "truncate c");
        if host().landlock >= 3 {
            by_path.assert_ok()
        } else {
            by_path.assert_denied()
        };
    });
}

#[test]
fn a_device_granted_for_reading_takes_no_ioctl() {
    check(DEVICES, |world| {
        let ioctl = "entropy-ioctl /dev/urandom";
        world
            .probe("base = false\nfs.write = '/dev/urandom'", ioctl)
            .assert_ok();
        let output = world.probe("base = false\nfs.read = '/dev/urandom'", ioctl);
        if host().landlock < 5 && output.succeeded() {
            return gap();
        }
        output.assert_denied();
    });
}
