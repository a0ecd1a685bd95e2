//! Other ways to a restricted file. Each scene gets there without the rule.

use super::*;

#[track_caller]
fn assert_closed(name: &str, policy: &str) {
    check(BY_NAME, |world| {
        world
            .require("python3")
            .file(".env", SECRET)
            .file("kept", "");
        scene(world.under(policy), name).assert_stdout("closed");
        assert_eq!(
            [world.contents(".env"), world.contents("kept")],
            [SECRET, ""]
        );
        scene(world.under(WRITE), name).assert_stdout("reached");
    });
}

#[test]
fn a_handle_to_it_cannot_be_opened_linked_or_changed() {
    assert_closed("through_a_handle", DENIED);
}

#[test]
fn no_descriptor_of_a_directory_and_no_link_in_proc_leads_to_it() {
    assert_closed("through_directories", DENIED);
}

#[test]
fn no_flag_of_open_and_no_other_open_gets_past_the_broker() {
    assert_closed("with_other_opens", DENIED);
}

#[test]
fn a_thread_that_rewrites_the_path_reads_nothing() {
    assert_closed("racing_to_read", DENIED);
}

#[test]
fn a_thread_that_rewrites_the_path_changes_nothing() {
    assert_closed("racing_to_write", KEPT);
}

#[test]
fn a_descriptor_for_reading_does_not_set_its_times() {
    assert_closed("times_by_descriptor", KEPT);
}

#[test]
fn it_cannot_be_exchanged_or_become_a_socket() {
    assert_closed("exchanging", &format!("{KEPT}\nnet.local = true"));
}

#[test]
fn a_handle_to_a_file_that_the_user_has_since_replaced_stays_closed() {
    check(BY_NAME, |world| {
        for (policy, answer) in [(DENIED, "EACCES"), (WRITE, &format!("ok {SECRET}"))] {
            let mut run = world.file(".env", SECRET).under(policy).serve();
            run.ask("handle-as 9 .env").assert_ok();
            save(world, ".env", "new");
            run.ask("read /proc/self/fd/9").assert_answers(&[answer]);
        }
    });
}

#[test]
fn the_broker_opens_nothing_of_its_own() {
    check(BY_NAME, |world| {
        let mut run = world.under(DENIED).serve();
        let (own, broker) = (run.ask("pid").value(), run.ask("status PPid").value());
        run.ask("status Tgid").assert_value(&own);
        run.ask(&format!("read /proc/{broker}/comm"))
            .assert_value("sandbox-broker");
        // This file is granted, so only the link on the way to it can be refused.
        let linked = format!("root{}", world.file("plain", "").absolute("plain"));
        let opens = |pid: &str| {
            let memory = format!("task/{pid}/mem");
            let files = ["environ", "mem", "maps", "exe", &memory, &linked];
            files
                .map(|file| format!("open /proc/{pid}/{file}"))
                .join(";")
        };
        run.ask(&opens(&broker)).assert_denied();
        run.ask(&opens(&own)).assert_ok();
        // The broker may read /proc for itself, and this policy does not grant it.
        let output = world.probe(
            &format!("base = false\n{DENIED}"),
            "read /proc/version; write new",
        );
        output.assert_answers(&["EACCES", "ok"]);
    });
}

#[test]
fn under_explain_it_lists_no_directory_outside_the_grants() {
    check(BY_NAME, |world| {
        let run = world.file(".env", SECRET).under(DENIED).words("--explain");
        let output = run
            .probe("open ~/.ssh; read .env; open .; write new")
            .output();
        output
            .assert_answers(&["EACCES", "EACCES", "ok", "ok"])
            .assert_says("**/.env");
    });
}

#[test]
fn the_mode_of_an_inherited_file_outside_the_grants_stays() {
    check(BY_NAME, |world| {
        let run = |policy: &str, redirection| {
            let (policy, file) = (
                world.policy(policy),
                world.file("~/file", "").absolute("~/file"),
            );
            let script =
                format!("sandbox-load --policy {policy} chmod 4777 /dev/fd/{redirection} {file}");
            world.direct().sh(&script).output()
        };
        world.probe(DENIED, "pid").assert_ok();
        for redirection in ["0 <", "1 >>"] {
            run(DENIED, redirection).assert_status(1);
            run("fs.write = '~'", redirection).assert_status(0);
        }
    });
}

#[test]
fn malformed_rules_do_not_end_the_broker() {
    check(NESTED, |world| {
        scene(world.require("python3").under(DENIED), "malformed_rules").assert_stdout("EINVAL 4");
    });
}

#[test]
fn a_denied_program_does_not_start() {
    check(BY_NAME, |world| {
        world.executable("a/.env", "#!/bin/sh\n");
        world.probe(DENIED, "run a/.env").assert_errno(&["EACCES"]);
        world.probe(WRITE, "run a/.env").assert_ok();
    });
}

#[test]
fn syscalls_allow_opens_no_way_round_the_broker() {
    check(BY_NAME, |world| {
        let allow = "syscalls.allow = ['io_uring_setup', 'open_tree', 'chroot']";
        let calls = "syscall io_uring_setup; syscall open_tree; syscall chroot";
        world
            .probe(&format!("{DENIED}\n{allow}"), calls)
            .assert_errno(&["EPERM"]);
        let output = world.probe(&format!("{DIRECT}\n{allow}"), "syscall chroot");
        assert!(
            host().filtered || output.answers() == ["EFAULT"],
            "{output}"
        );
    });
}

#[test]
fn only_the_runs_own_shared_memory_is_open() {
    check_in("/dev/shm", OWN_TERMINALS, |world| {
        let theirs = world
            .require("python3")
            .file("~/theirs", SECRET)
            .absolute("~/theirs");
        let ways = format!(
            "read {theirs}; write {theirs}; chmod {theirs}; link {theirs} {theirs}2; remove {theirs}"
        );
        for more in ["", "fs.deny = '/proc/absent*'"] {
            let run = world
                .under(&format!("fs.write = '/dev/shm'\n{more}"))
                .cwd("/");
            run.clone()
                .probe(&ways)
                .output()
                .assert_denied_or(&["ENOENT"]);
            scene(run, "shared_memory").assert_stdout("shared");
        }
        world.unconfined(&ways).assert_ok();
    });
}
