//! The loader's command line, and a run that looks like a direct one.

use harness::promise::*;
use harness::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

#[test]
fn arguments_arrive_untouched() {
    check(COMMAND, |world| {
        let args: [&[u8]; 8] = [
            b"probe",
            b"--args",
            b"",
            b"a b",
            b"--policy",
            b"--help",
            b"--",
            b"\xff\n",
        ];
        let args = args.map(OsStr::from_bytes);
        let direct = world.direct().args(&args).output();
        for policy in at_every_level("") {
            world
                .under(&policy)
                .args(&args)
                .output()
                .assert_stdout(direct.stdout.trim_end());
        }
    });
}

#[test]
fn two_dashes_end_the_loaders_options() {
    check(COMMAND, |world| {
        world.probe_at("bin/--odd");
        let run = world.under("").env("PATH", &world.absolute("bin"));
        run.words("-- --odd print hello")
            .output()
            .assert_value("hello");
    });
}

#[test]
fn an_ordinary_run_prints_nothing_and_leaves_nothing() {
    check(COMMAND, |world| {
        let before = world.file("file", "").tree("~");
        for policy in at_every_level("fs.write = '.'") {
            world
                .under(&policy)
                .words("true")
                .output()
                .assert_stdout("")
                .assert_silent();
        }
        assert_eq!(world.tree("~"), before);
    });
}

#[test]
fn the_exit_status_is_the_programs() {
    check(COMMAND, |world| {
        for policy in at_every_level("") {
            for status in [1, 125, 255] {
                world
                    .probe(&policy, &format!("exit {status}"))
                    .assert_status(status)
                    .assert_silent();
            }
        }
    });
}

#[test]
fn ids_and_working_directory_are_those_of_a_direct_run() {
    check(COMMAND, |world| {
        let operations = "ids; cwd; status Umask";
        let direct = world.unconfined(operations);
        for policy in at_every_level("fs.write = '.'") {
            world
                .probe(&policy, operations)
                .assert_ok()
                .assert_answers(&direct.answers());
        }
    });
}

#[test]
fn without_a_supervisor_the_program_keeps_the_loaders_pid() {
    check(COMMAND, |world| {
        for (policy, needs_no_broker) in [(DIRECT, true), ("", host().namespaces)] {
            let mut run = world.under(policy).serve();
            let is_kept = run.ask("pid").value() == run.pid().to_string();
            assert_eq!(is_kept, needs_no_broker && host().has_unsupervised_runs());
        }
    });
}

#[test]
fn a_missing_program_is_127() {
    check(COMMAND, |world| {
        for program in ["no-such-program", "./no-such-program"] {
            let output = world.under("").words(program).output();
            output
                .assert_not_started()
                .assert_status(127)
                .assert_says("no-such-program");
        }
        let misnamed = world.under("").words("--review name true").output();
        misnamed.assert_status(127).assert_says("--review=NAME");
    });
}

#[test]
fn a_file_that_cannot_be_executed_is_126() {
    check(COMMAND, |world| {
        world
            .file("plain", "#!/bin/sh\necho started\n")
            .dir("directory");
        for program in ["./plain", "./directory"] {
            world
                .under("")
                .words(program)
                .output()
                .assert_not_started()
                .assert_status(126);
        }
    });
}

#[test]
fn the_program_is_found_as_a_shell_finds_it() {
    check(COMMAND, |world| {
        world.file("a/tool", "not executable").dir("b/tool");
        world
            .executable("c/tool", "#!/bin/sh\necho c")
            .executable("d/tool", "#!/bin/sh\necho d");
        let path = ["a", "b", "missing", "c", "d"]
            .map(|name| world.absolute(name))
            .join(":");
        world
            .under("")
            .env("PATH", &path)
            .words("tool")
            .output()
            .assert_stdout("c");
        world
            .under("")
            .cwd("c")
            .words("tool")
            .output()
            .assert_status(127);
    });
}

#[test]
fn a_script_runs_with_no_grant_for_itself() {
    check(COMMAND, |world| {
        world.executable("plain", "#!/bin/sh\necho \"$0 $1\"");
        world.executable("by-env", "#!/usr/bin/env sh\necho \"$0 $1\"");
        for policy in at_every_level("") {
            world
                .under(&policy)
                .words("./plain x")
                .output()
                .assert_stdout("./plain x");
            world
                .under(&policy)
                .words("./by-env x")
                .output()
                .assert_stdout("./by-env x");
        }
    });
}

#[test]
fn an_interpreter_outside_the_system_needs_no_grant() {
    check(COMMAND, |world| {
        world
            .probe_at("~/tools/interpreter")
            .file("~/tools/neighbour", SECRET);
        let line = format!("#!{} print\n", world.absolute("~/tools/interpreter"));
        let run = world.executable("script", line).under("");
        let output = run.words("./script ; read ~/tools/neighbour").output();
        output.assert_answers(&["ok ./script", "EACCES"]);
    });
}

#[test]
fn a_symlink_into_a_versions_directory_runs_under_its_own_name() {
    check(COMMAND, |world| {
        world
            .probe_at("~/versions/1.2")
            .symlink("~/bin/agent", "~/versions/1.2");
        let run = world.under("").env("PATH", &world.absolute("~/bin"));
        run.words("agent --args")
            .output()
            .assert_stdout(r#"["agent", "--args"]"#);
    });
}

#[test]
fn a_program_can_start_itself_again() {
    check(COMMAND, |world| {
        for policy in at_every_level("") {
            let mut run = world.under(&policy).serve();
            run.ask("readlink /proc/self/exe")
                .assert_value(binary("probe").to_str().unwrap());
            run.ask("run /proc/self/exe print again")
                .assert_value("print again => ok again");
        }
    });
}

#[test]
fn misuse_is_125() {
    check(COMMAND, |world| {
        world
            .loader()
            .output()
            .assert_not_started()
            .assert_status(125);
        world
            .loader()
            .words("--policy")
            .output()
            .assert_refused("--policy");
        world
            .under("")
            .words("--polciy probe pid")
            .output()
            .assert_refused("--polciy");
        world
            .under("")
            .words("--keep-fd x probe pid")
            .output()
            .assert_refused("--keep-fd");
        world
            .loader()
            .words("--policy absent.toml probe pid")
            .output()
            .assert_refused("absent.toml");
    });
}

#[test]
fn a_faulty_policy_is_refused_with_its_place_and_a_suggestion() {
    check(FAIL_CLOSED, |world| {
        let output = world.probe("[fs]\nwirte = '.'", "pid");
        output
            .assert_refused("wirte")
            .assert_says(".toml:2")
            .assert_says("write")
            .assert_says("^");
        world
            .probe("syscalls.allow = 'ptarce'", "pid")
            .assert_refused("ptarce");
        world
            .probe("extends = 'no-such-preset'", "pid")
            .assert_refused("no-such-preset");
        world
            .probe("net.unrestricted = true\nnet.allow = 'a.test'", "pid")
            .assert_refused("unrestricted");
    });
}

#[test]
fn a_message_carries_no_control_characters_from_a_path() {
    check(COMMAND, |world| {
        let output = world.under("").args(&["./no\x1b[2Jsuch"]).output();
        assert!(
            !output.assert_status(127).stderr.contains('\x1b'),
            "{output}"
        );
    });
}
