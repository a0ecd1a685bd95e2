//! Pending changes are out of every run's reach.

use super::*;

#[test]
fn no_grant_reaches_pending_changes() {
    check(REVIEW, |world| {
        review(world, "echo text >file");
        let file = format!("{STORE}/one/layer/file");
        world.unconfined(&format!("open {file}")).assert_ok();
        let tries = format!("read {file}; write {file}; list {STORE}");
        for policy in ["fs.read = '~'".into(), format!("fs.write = '{STORE}/one'")] {
            world.probe(&policy, &tries).assert_denied();
        }
        let tries = format!("{tries}; rename ~/.local ~/moved");
        world
            .probe("fs.write = '~'", &tries)
            .assert_denied_or(&["EXDEV"]);
        let other = named(world, "fs.write = '~'", "two");
        other.probe(&tries).output().assert_denied_or(&["EXDEV"]);
    });
}

#[test]
fn a_run_cannot_make_the_store_before_the_loader_does() {
    check(REVIEW, |world| {
        let run = named(world, WRITE, "one");
        world.probe("fs.write = '~/.ssh'", "pid").assert_ok();
        assert!(!world.exists("~/.local"));
        let forge = format!("mkdir -p {STORE}/forged");
        world.sh("fs.write = '~'", &forge).assert_status(1);
        run.probe("write file").output().assert_ok();
    });
}

#[test]
fn closing_a_directory_on_the_way_does_not_lift_the_guard() {
    check(REVIEW, |world| {
        review(world, "echo text >file");
        on_host(world, "chmod 0 ~/.local/state/sandbox-load");
        let script =
            format!("chmod 700 ~/.local/state/sandbox-load || :; cat {STORE}/one/layer/file");
        world.sh("fs.write = '~'", &script).assert_status(1);
        assert_eq!(on_host(world, &script), "text\n");
    });
}

#[test]
fn a_store_that_cannot_be_looked_at_is_a_refusal() {
    check(REVIEW, |world| {
        world.probe("", "pid").assert_ok();
        world.symlink("~/.local/state", "~/.local/state");
        world
            .probe("", "pid")
            .assert_refused("the guard on pending changes");
    });
}

#[test]
fn no_value_of_home_opens_the_accounts_pending_changes() {
    check(REVIEW, |world| {
        review(world, "echo text >file");
        let (state, file) = (world.absolute("~/.local"), world.absolute(STORE));
        let run = world.under(&format!("fs.read = '{state}'"));
        let run = run.probe(&format!("read {file}/one/layer/file"));
        for home in [String::new(), world.absolute("~/../tmp")] {
            let run = run.clone().env("HOME", &home);
            let as_account_of = |home| run.clone().after(&world.own_etc(home)).output();
            as_account_of("~/../other").assert_value("text");
            as_account_of("~").assert_denied();
        }
    });
}

#[test]
fn a_run_cannot_make_a_store_that_only_other_runs_use() {
    check(REVIEW, |world| {
        let _ = named(world, WRITE, "one");
        let run = world.dir("~/.local").under("fs.write = '~/.local'");
        let run = run.env("XDG_STATE_HOME", &world.absolute("~/../tmp"));
        let mkdir = |dir: &str| run.clone().sh(&format!("mkdir -p {dir}/new")).output();
        mkdir("~/.local/state/other").assert_status(0);
        mkdir(STORE).assert_status(1);
    });
}

#[test]
fn a_read_only_directory_on_the_way_does_not_let_a_run_make_the_store() {
    check(REVIEW, |world| {
        let _ = named(world, WRITE, "one");
        on_host(world, "mkdir -m 555 ~/.local");
        let mkdir = |dir: &str| {
            let script = format!("chmod 755 ~/.local; mkdir -p {dir}/new");
            world.sh("fs.write = '~/.local'", &script)
        };
        mkdir(STORE).assert_status(1);
        mkdir("~/.local/other").assert_status(0);
    });
}

#[test]
fn no_store_is_made_in_a_project_that_is_the_accounts_home() {
    check(REVIEW, |world| {
        let run = named(world, WRITE, "one");
        let run = run.after(&world.own_etc("."));
        run.probe("write file").output().assert_ok();
        assert!(!world.exists(".local"));
    });
}

#[test]
fn no_store_is_made_only_to_be_guarded() {
    check(OWN_FILES, |world| {
        world
            .dir("~/.local")
            .probe("fs.write = '~/.local'", "pid")
            .assert_ok();
        assert!(!world.exists(STORE));
    });
}

/// Checks that a run cannot put a store of its own in the place of `~/.local`, whatever that is.
fn assert_not_replaced(world: &World) {
    let replace = |name: &str| {
        let script = format!(
            "mkdir -p ~/new{name}/state/sandbox-load/review/forged; mv ~/{name} ~/{name}.old || :
             mv -T ~/new{name} ~/{name} || ln -sT new{name} ~/{name} || :
             test -e ~/{name}/state/sandbox-load/review/forged"
        );
        world.sh("fs.write = '~'", &script)
    };
    world.dir("~/.other");
    replace(".other").assert_status(0);
    replace(".local").assert_status(1);
}

#[test]
fn a_file_in_the_way_of_a_store_cannot_be_replaced_by_one() {
    check(OWN_FILES, |world| {
        assert_not_replaced(world.file("~/.local", ""))
    });
}

#[test]
fn a_symlink_in_the_way_of_a_store_cannot_be_replaced_by_one() {
    check(OWN_FILES, |world| {
        assert_not_replaced(world.file("~/file", "").symlink("~/.local", "~/file"))
    });
}

#[test]
fn another_owners_directory_cannot_be_replaced_by_a_store() {
    for mode in [0o755, 0o700] {
        check(OWN_FILES, |world| {
            let dir = world.dir("~/.local/state").path("~/.local");
            let _ = std::os::unix::fs::chown(dir.join("state"), Some(4243), Some(4243));
            std::fs::set_permissions(&dir, std::os::unix::fs::PermissionsExt::from_mode(mode))
                .unwrap();
            // Only root can give it away.
            let _ = std::os::unix::fs::chown(&dir, Some(4243), Some(4243));
            assert_not_replaced(world);
        });
    }
}

#[test]
fn a_grant_inside_an_absent_store_is_withheld() {
    check(REVIEW, |world| {
        let _ = named(world, WRITE, "one");
        let create =
            |dir: &str| world.probe(&format!("fs.create = '{dir}'"), &format!("list {dir}"));
        create("~/.local/other").assert_ok();
        create(&format!("{STORE}/forged")).assert_errno(&["ENOENT"]);
    });
}

#[test]
fn a_group_of_roots_does_not_let_a_run_make_the_store() {
    check(REVIEW, |world| {
        let _ = named(world, WRITE, "one");
        on_host(world, "mkdir -m 775 ~/.local");
        let mut run = world.under("fs.write = '~/.local'");
        if std::os::unix::fs::chown(world.path("~/.local"), Some(4242), Some(4243)).is_ok() {
            run = run.after("join-group 4243");
        }
        let mkdir = |dir: &str| run.clone().sh(&format!("mkdir -p {dir}/new")).output();
        mkdir(STORE).assert_status(1);
        mkdir("~/.local/other").assert_status(0);
    });
}

#[test]
fn doctor_and_why_know_of_the_guard_on_a_store_that_is_yet_to_be_made() {
    check(REVIEW, |world| {
        let _ = named(world, WRITE, "one");
        world.probe("", "pid").assert_ok();
        let (policy, file) = (world.policy("fs.write = '~'"), world.absolute(STORE) + "/x");
        let why = world.sectool(&["why", &policy, "write", &file]);
        assert!(
            why.assert_status(1).stdout.contains("pending changes"),
            "{why}"
        );
        let doctor = world.sectool(&["doctor", &policy]);
        assert!(
            !doctor.assert_status(0).stdout.contains("unprotected"),
            "{doctor}"
        );
    });
}
