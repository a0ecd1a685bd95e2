//! Names that are absent, added, replaced or removed during the run.

use super::*;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

#[test]
fn a_file_that_the_user_adds_replaces_or_removes_stays_closed() {
    check(BY_NAME, |world| {
        let (mut run, mut open) = (world.under(DENIED).serve(), world.under(WRITE).serve());
        run.ask("read .env; write .env")
            .assert_answers(&["ENOENT", "EACCES"]);
        for path in [".env", "new/deep/.env", ".env"] {
            save(world.dir("new/deep"), path, SECRET);
            let tries =
                format!("read {path}; write {path}; chmod {path}; link {path} copy; remove {path}");
            run.ask(&tries).assert_errno(&["EACCES"]);
            open.ask(&format!("read {path}")).assert_value(SECRET);
        }
        fs::remove_file(world.path(".env")).unwrap();
        let tries = "write .env; mkdir .env; mkfifo .env; symlink new .env; rename new .env";
        run.ask(tries).assert_errno(&["EACCES"]);
        open.ask("write .env").assert_ok();
    });
}

#[test]
fn there_is_no_window_while_the_user_saves() {
    check(BY_NAME, |world| {
        let is_done = AtomicBool::new(false);
        let [draft, saved] = ["~/draft", ".env"].map(|it| world.path(it));
        let mut run = world.under(DENIED).serve();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // It ends by itself if the other thread fails.
                for _ in (0..1_000_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                    fs::write(&draft, SECRET).unwrap();
                    fs::rename(&draft, &saved).unwrap();
                }
            });
            eventually("the file is there", || saved.exists());
            let output = run.ask(&["read .env"; 500].join(";"));
            is_done.store(true, Ordering::Relaxed);
            output.assert_errno(&["EACCES"]);
        });
    });
}

#[test]
fn a_read_only_name_cannot_be_planted() {
    check(BY_NAME, |world| {
        let plants = "symlink evil ci; rename evil ci; rename link ci; link link ci";
        let policy = "fs.write = '.'\nfs.read_only = 'ci/run'";
        world.file("evil/run", "").symlink("link", "evil");
        world.probe(policy, plants).assert_denied_or(&["EXDEV"]);
        let output = world.probe(
            policy,
            "mkdir ci; write ci/other; write ci/run; rename evil/run ci/run",
        );
        output.assert_answers(&["ok", "ok", "EACCES", "EACCES"]);
        world.probe(WRITE, "rename evil/run ci/run").assert_ok();
    });
}

#[test]
fn a_directory_moves_only_if_the_same_names_stay_restricted() {
    check(BY_NAME, |world| {
        world.file("a/.env", SECRET).dir("b");
        let output = world.probe(DENIED, "rename a b/a; read b/a/.env; rename b/a a");
        output.assert_answers(&["ok", "EACCES", "ok"]);
        let policy = "fs.write = '.'\nfs.deny = '*/.env'";
        let output = world.probe(
            policy,
            "rename a b/a; rename a c; read c/.env; rename c $TMPDIR/c",
        );
        output.assert_answers(&["EXDEV", "ok", "EACCES", "EXDEV"]);
    });
}

#[test]
fn a_name_that_the_user_makes_a_symlink_stays_closed() {
    check(BY_NAME, |world| {
        let policy = "fs.write = '.'\nfs.deny = 'conf/key'";
        let mut run = world.under(policy).serve();
        world.file("real/key", SECRET).symlink("conf", "real");
        run.ask("read conf/key; write conf/key; remove conf")
            .assert_errno(&["EACCES"]);
        // A later run also knows the file by its own name, and the name after the link has gone.
        let mut run = world.under(policy).serve();
        run.ask("read real/key").assert_errno(&["EACCES"]);
        fs::remove_file(world.path("conf")).unwrap();
        world.file("conf/key", SECRET);
        run.ask("read conf/key").assert_errno(&["EACCES"]);
        world.probe(WRITE, "read conf/key").assert_value(SECRET);
    });
}

#[test]
fn what_a_match_leads_to_is_closed_under_its_own_name() {
    check(BY_NAME, |world| {
        world
            .file("conf/local", SECRET)
            .symlink("app/.env", "conf/local");
        world
            .probe(DENIED, "read app/.env; read conf/local")
            .assert_errno(&["EACCES"]);
        world.probe(WRITE, "read conf/local").assert_value(SECRET);
    });
}

#[test]
fn one_run_cannot_hide_that_link_from_the_next() {
    check(BY_NAME, |world| {
        world
            .file("conf/local", SECRET)
            .symlink("app/.env", "conf/local")
            .dir("other");
        for policy in [DENIED, "fs.write = '.'\nfs.deny = '*/.env'"] {
            world
                .probe(
                    policy,
                    "rename app other/app; rename app moved; rename conf moved",
                )
                .assert_errno(&["EXDEV"]);
            let script =
                "for dir in app conf other; do chmod 0 $dir && echo $dir; chmod 755 $dir; done";
            world
                .sh(policy, &script.replace("&& echo $dir", "&& echo $dir || :"))
                .assert_stdout("other");
        }
    });
}

#[test]
fn the_copies_that_an_editor_or_sed_makes_are_closed_too() {
    check(BY_NAME, |world| {
        let (mut run, mut open) = (world.under(DENIED).serve(), world.under(WRITE).serve());
        for copy in [
            ".env~",
            ".env.swp",
            ".env.bak",
            ".env.orig",
            "#.env#",
            ".env___jb_tmp___",
            "sedAb3xYz",
            ".goutputstream-AB12CD",
        ] {
            world.file(".env", SECRET).file(copy, SECRET);
            run.ask(&format!(
                "read {copy}; link {copy} copy; rename {copy} copy"
            ))
            .assert_errno(&["EACCES"]);
            open.ask(&format!("read {copy}")).assert_value(SECRET);
        }
        world
            .file("file", "old")
            .file("file~", "")
            .file("sedona.py", "");
        run.ask("read file~; read sedona.py").assert_ok();
        world
            .sh(DENIED, "sed -i s/old/new/ file; cat file")
            .assert_stdout("new");
    });
}

#[test]
fn seds_copy_is_closed_where_the_file_can_be_even_while_that_is_absent() {
    check(BY_NAME, |world| {
        world.dir("sub");
        let reads = "read sedAb3xYz; read sub/sedAb3xYz";
        let open = &*format!("ok {SECRET}");
        for (rule, answers) in [
            ("fs.deny = '**/.env'", ["EACCES", "EACCES"]),
            ("fs.redact = '.env'", ["EACCES", open]),
            ("fs.deny = 'sub/.env'", [open, "EACCES"]),
            ("fs.read_only = '**/.env'", [open, open]),
        ] {
            let mut run = world.under(&format!("{WRITE}\n{rule}")).serve();
            // The ten seconds count from here.
            world
                .file("sedAb3xYz", SECRET)
                .file("sub/sedAb3xYz", SECRET);
            run.ask(reads).assert_answers(&answers);
        }
    });
}

#[test]
fn an_old_file_with_such_a_name_stays_open_when_the_run_changes_it() {
    check(BY_NAME, |world| {
        world.file("sedscript", "old\n").file("sediments", "old");
        std::thread::sleep(std::time::Duration::from_secs(11));
        let output = world.sh(
            DENIED,
            "echo new >> sedscript; cat sedscript; sed -i s/old/new/ sediments; cat sediments",
        );
        output.assert_stdout("old\nnew\nnew");
    });
}

#[test]
fn a_file_with_such_a_name_stays_the_runs_own_when_the_run_replaces_it() {
    check(BY_NAME, |world| {
        let calls = "write .tmpAb3xYz; write next; rename next .tmpAb3xYz; read .tmpAb3xYz";
        world.probe(DENIED, calls).assert_ok();
    });
}

#[test]
fn a_handle_to_seds_copy_stays_closed_when_that_is_removed() {
    check(BY_NAME, |world| {
        for (policy, answer) in [(DENIED, "EACCES"), (WRITE, &format!("ok {SECRET}"))] {
            let mut run = world.under(policy).serve();
            world.file("sedAb3xYz", SECRET);
            run.ask("handle-as 9 sedAb3xYz").assert_ok();
            fs::remove_file(world.path("sedAb3xYz")).unwrap();
            run.ask("read /proc/self/fd/9").assert_answers(&[answer]);
        }
    });
}

#[test]
fn an_exemption_of_either_name_opens_a_backup_that_a_wide_pattern_hides() {
    check(BY_NAME, |world| {
        let names = [".env.bak", ".env.swp", "sub/.env.bak", "fixed.bak", ".env"];
        names.iter().for_each(|it| _ = world.file(it, SECRET));
        let policy =
            format!("{WRITE}\nfs.deny = ['**/.env', 'fixed']\nfs.exempt = ['*.bak', 'sub/.env']");
        let reads = names.map(|it| format!("read {it}")).join("; ");
        let open = &*format!("ok {SECRET}");
        let output = world.probe(&policy, &reads);
        output.assert_answers(&[open, "EACCES", open, "EACCES", "EACCES"]);
        world.probe(WRITE, &reads).assert_answers(&[open; 5]);
    });
}

#[test]
fn a_sibling_that_the_user_renames_over_it_in_a_read_grant_is_closed() {
    check(BY_NAME, |world| {
        world.file(".env", "old").file("next", SECRET);
        let mut run = world.under("fs.read = '.'\nfs.deny = '.env'").serve();
        run.ask("read next").assert_value(SECRET);
        fs::rename(world.path("next"), world.path(".env")).unwrap();
        run.ask("read .env").assert_errno(&["EACCES"]);
    });
}

#[test]
fn a_read_only_match_is_not_moved_with_its_directory_nor_written_by_another_link() {
    check(BY_NAME, |world| {
        world.file("a/deep/kept", "").file("b/other", "");
        world.unconfined("link a/deep/kept linked").assert_ok();
        let output = world.probe(KEPT, "rename a c; write linked; rename b d");
        output.assert_answers(&["EXDEV", "EACCES", "ok"]);
    });
}

#[test]
fn another_hard_link_of_a_match_is_closed_too() {
    check(BY_NAME, |world| {
        world.file("a/.env", SECRET).file("a/other", "text");
        world
            .unconfined("link a/.env copy; link a/other linked")
            .assert_ok();
        world
            .probe(DENIED, "read copy; write copy; read linked")
            .assert_answers(&["EACCES", "EACCES", "ok text"]);
        world.probe(WRITE, "read copy").assert_value(SECRET);
    });
}

#[test]
fn a_new_match_in_a_read_grant_is_closed_and_a_new_sibling_is_not() {
    check(BY_NAME, |world| {
        let mut run = world
            .dir("a")
            .under("fs.read = '.'\nfs.deny = '**/.env'")
            .serve();
        world.file("a/.env", SECRET).file("a/new", "text");
        run.ask("read a/.env; read a/new")
            .assert_answers(&["EACCES", "ok text"]);
    });
}

#[test]
fn a_part_that_is_mounted_again_is_closed_there_too() {
    check(BY_NAME, |world| {
        let scene = format!("{}; bind a ~/alias", host().own_mounts());
        let run = |more| {
            let policy = format!("fs.write = ['.', '~/alias']\n{more}");
            world
                .dir("a/b")
                .dir("~/alias")
                .under(&policy)
                .after(&scene)
                .serve()
        };
        let (mut denied, mut open) = (run("fs.deny = 'a/*/key'"), run(""));
        world.file("a/b/key", SECRET);
        let output = denied.ask("read ~/alias/b/key; write ~/alias/b/other");
        output.assert_answers(&["EACCES", "ok"]);
        open.ask("read ~/alias/b/key").assert_value(SECRET);
    });
}

#[test]
fn a_redacted_file_reads_as_a_comment_and_cannot_be_changed() {
    check(REDACT, |world| {
        let policy = "fs.write = '.'\nfs.redact = ['**/.env', '~/.ssh/*']";
        let mut run = world.under(policy).serve();
        run.ask("read .env").assert_errno(&["ENOENT"]);
        world.file(".env", SECRET).symlink("link", ".env");
        for path in [".env", "link"] {
            let text = run.ask(&format!("read {path}")).value();
            assert!(
                text.starts_with("# ") && text.contains("sandbox") && !text.contains("\\n"),
                "{text}"
            );
        }
        let tries =
            "write .env; remove .env; rename .env moved; link .env copy; read ~/.ssh/id_ed25519";
        run.ask(tries).assert_denied();
        let both = format!("{policy}\nfs.deny = '.env'");
        world.probe(&both, "read .env").assert_errno(&["EACCES"]);
        world.probe(WRITE, "read .env").assert_value(SECRET);
    });
}

#[test]
fn git_does_not_commit_the_comment_over_a_tracked_file() {
    check(REDACT, |world| {
        let git = "git -c user.name=A -c user.email=a@example.com";
        let run = world.require("git").file(".env", SECRET).direct();
        run.sh(&format!(
            "git init -q; git add .env; {git} commit -qm first; touch -d 2001-01-01 .env"
        ))
        .output()
        .assert_status(0);
        let script =
            format!("git add -A || :; {git} commit -qam second >&2 || :; git show HEAD:.env");
        world
            .sh("fs.write = '.'\nfs.redact = '.env'", &script)
            .assert_stdout(SECRET);
    });
}

#[test]
fn symlinks_to_the_project_itself_do_not_blow_a_pattern_up() {
    check(BY_NAME, |world| {
        (0..10).for_each(|it| _ = world.symlink(&format!("link{it}"), "."));
        let policy = "fs.write = '.'\nfs.deny = '*/*/*/*/*/*/*/*/*/.env'";
        let output = world
            .file(".env", SECRET)
            .probe(policy, "read .env; write new");
        output.assert_answers(&["EACCES", "ok"]);
    });
}

#[test]
fn one_run_cannot_hide_a_match_that_has_another_link_from_the_next() {
    check(BY_NAME, |world| {
        world.file("a/.env", SECRET).dir("b");
        world.unconfined("link a/.env copy").assert_ok();
        world
            .sh(DENIED, "! chmod 0 a; chmod 0 b; chmod 700 b")
            .assert_status(0);
        world.probe(DENIED, "read copy").assert_errno(&["EACCES"]);
    });
}

#[test]
fn a_draft_is_the_runs_own_only_if_the_run_has_made_it() {
    check(BY_NAME, |world| {
        let mut run = world.file("a/.env", SECRET).under(DENIED).serve();
        run.ask("read a/sedAb3xYz").assert_errno(&["ENOENT"]);
        world.file("a/sedAb3xYz", SECRET);
        run.ask("read a/sedAb3xYz").assert_errno(&["EACCES"]);
        run.ask("write a/sed000000; rename a b; read b/sed000000")
            .assert_ok();
    });
}
