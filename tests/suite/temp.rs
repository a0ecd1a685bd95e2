//! `TMPDIR`, `/tmp` and `/dev/shm`.

use harness::promise::*;
use harness::*;

#[test]
fn tmpdir_is_writable_and_holds_no_other_programs_files() {
    check(TEMP, |world| {
        world.file("~/../tmp/theirs", SECRET);
        // The built one may lie under /tmp, and a view would then show the way to it there.
        let probe = world.probe_at("~/probe").absolute("~/probe");
        for policy in at_every_level("") {
            let tries = "list $TMPDIR; write $TMPDIR/mine; read ~/../tmp/theirs";
            let output = world.under(&policy).args(&[&*probe, tries]).output();
            output.assert_answers(&["ok .sandbox-policy", "ok", "EACCES"]);
        }
    });
}

#[test]
fn two_runs_share_no_tmpdir_and_the_second_spares_the_firsts() {
    check(TEMP, |world| {
        for policy in at_every_level("") {
            let mut first = world.under(&policy).serve();
            let directory = first.ask("write $TMPDIR/first; env TMPDIR").value();
            world
                .probe(&policy, &format!("read {directory}/first"))
                .assert_denied_or(&["ENOENT"]);
            first.ask("read $TMPDIR/first").assert_value("+");
        }
    });
}

#[test]
fn a_later_run_sweeps_the_tmpdir_of_one_that_has_ended() {
    check(TEMP, |world| {
        let directory = world
            .probe(
                DIRECT,
                "mkdir $TMPDIR/a; write $TMPDIR/a/b; symlink ~/.ssh $TMPDIR/keys; env TMPDIR",
            )
            .value();
        if !host().has_unsupervised_runs() {
            return assert!(directory == "/tmp" || !world.exists(&directory));
        }
        world.probe(DIRECT, "pid").assert_ok();
        assert!(world.exists(&directory), "a young directory is left alone");
        assert_ne!(directory, "/tmp");
        let age = format!("touch -d '1 hour ago' {directory} {directory}/../.swept");
        world.direct().sh(&age).output().assert_status(0);
        world.probe(DIRECT, "pid").assert_ok();
        assert!(!world.exists(&directory));
        assert_eq!(world.contents("~/.ssh/id_ed25519"), SECRET);
    });
}

#[test]
fn the_hosts_tmp_is_not_granted() {
    check_in("/tmp", TEMP, |world| {
        world
            .unconfined("read ~/.ssh/id_ed25519; write ~/new")
            .assert_ok();
        for policy in at_every_level("") {
            world
                .under(&policy)
                .cwd("/")
                .probe("read ~/.ssh/id_ed25519; write ~/new")
                .output()
                .assert_denied_or(&["ENOENT"]);
        }
    });
}

#[test]
fn a_project_under_tmp_works() {
    check_in("/tmp", TEMP, |world| {
        for policy in at_every_level("fs.write = '.'") {
            world
                .file("file", "")
                .probe(
                    &policy,
                    "write file; write ~/project/file; write $TMPDIR/new",
                )
                .assert_ok();
            assert_eq!(world.contents("file"), "++");
        }
    });
}

#[test]
fn a_project_under_tmp_keeps_its_restrictions() {
    check_in("/tmp", DENY, |world| {
        let policy = "fs.write = '.'\nfs.deny = '.env'";
        world
            .file(".env", SECRET)
            .probe(policy, "read .env; read ~/project/.env")
            .assert_denied();
        world
            .probe(policy, "write new; read ~/.ssh/id_ed25519")
            .assert_answers(&[
                "ok",
                if host().namespaces {
                    "ENOENT"
                } else {
                    "EACCES"
                },
            ]);
    });
}

#[test]
fn a_program_under_tmp_runs_in_a_view() {
    check_in("/tmp", PROTECT_METADATA, |world| {
        world
            .probe_at("~/agent")
            .executable("~/script", "#!/bin/sh\necho up");
        let run = world.under("fs.protect_metadata = true");
        run.clone()
            .words("../agent print up")
            .output()
            .assert_value("up");
        run.args(&[world.path("~/script")])
            .output()
            .assert_stdout("up");
    });
}

#[test]
fn a_view_has_its_own_tmp_and_shared_memory() {
    for directory in ["/tmp", "/dev/shm"] {
        check_in(directory, TEMP, |world| {
            let mine = format!("{}.mine", world.path("~").parent().unwrap().display());
            let run = world.under("fs.protect_metadata = true").cwd("/");
            let answers = match host().namespaces {
                true => ["ok", "ENOENT"],
                false => ["EACCES", "ok"],
            };
            run.probe(&format!("write {mine}; stat ~"))
                .output()
                .assert_answers(&answers);
            assert!(!world.exists(&mine));
        });
    }
}
