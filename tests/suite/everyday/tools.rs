//! Everyday tools that need more than files in the project.

use super::*;

#[test]
fn a_run_traces_its_own_processes_and_no_other() {
    check(TOOLS, |world| {
        let other = world.require("strace").bystander();
        run(world, "strace -e trace=exit_group true")
            .assert_status(0)
            .assert_says("exit_group");
        for pid in [other.pid().to_string(), "$PPID".into()] {
            run(world, &format!("strace -p {pid}"))
                .assert_status(1)
                .assert_says("attach");
        }
    });
}

#[test]
fn a_login_shell_keeps_the_path() {
    check(TOOLS, |world| {
        run(world, "test \"$(bash -lc 'echo $PATH')\" = \"$PATH\"").assert_status(0);
    });
}

#[test]
fn zsh_and_tmux_use_the_runs_own_temporary_directory() {
    check(TOOLS, |world| {
        world.require("zsh").require("tmux");
        let script = "zsh -c 'cat <<END\ntext\nEND'; SHELL=/bin/sh tmux new -d -s own cat; tmux ls -F '#S'; tmux kill-server";
        run(world, script).assert_stdout("text\nown");
    });
}

#[test]
fn ssh_does_without_its_control_socket() {
    check(TOOLS, |world| {
        world.require("ssh").file(
            "~/.ssh/config",
            "ControlMaster auto\nControlPath ~/.ssh/%C\n",
        );
        let script = "ssh -F ~/.ssh/config -G a.test | grep -c controlpath || :";
        assert_eq!(on_host(world, script), "1");
        world
            .sh("extends = ['workspace', 'ssh-agent']", script)
            .assert_stdout("0");
    });
}

#[test]
fn the_directories_above_can_be_opened_but_not_their_files() {
    check(TOOLS, |world| {
        world.require("python3").file("~/notes", "");
        let open = |path, flags| {
            run(
                world,
                &format!("python3 -c 'import os; os.open(\"{path}\", {flags})'"),
            )
        };
        open("..", "os.O_DIRECTORY").assert_status(0);
        open("../.ssh", "os.O_DIRECTORY").assert_says("Permission denied");
        for (options, flags) in [
            ("", "0"),
            ("--explain", "0"),
            ("--explain", "os.O_DIRECTORY"),
        ] {
            let script = world.on_host(&format!(
                "python3 -c 'import os; os.open(\"~/.ssh\", {flags})'"
            ));
            world
                .everyday()
                .words(options)
                .sh(&script)
                .output()
                .assert_says("Permission denied");
        }
        open("../notes", "0").assert_says("Permission denied");
    });
}

#[test]
fn system_v_objects_are_the_runs_own_or_denied() {
    check(TOOLS, |world| {
        let output = run(world.require("ipcmk"), "ipcmk -Q && ipcs -q | grep -c ^0x");
        match host().namespaces {
            true => assert!(output.stdout.ends_with("\n1\n"), "{output}"),
            false => _ = output.assert_says("not permitted"),
        }
    });
}

#[test]
fn a_virtual_environment_elsewhere_is_granted_without_the_project_around_it() {
    check(TOOLS, |world| {
        world.require("python3").file("~/other/notes", SECRET);
        on_host(world, "python3 -m venv --without-pip ~/other");
        let script =
            "import os, sys; print(sys.prefix[-5:], flush=True); open(sys.prefix + '/notes')";
        let python = world.absolute("~/other/bin/python");
        let output = world
            .everyday()
            .args(&[python.as_str(), "-c", script])
            .output();
        assert_eq!(output.assert_says("PermissionError").stdout, "other\n");
    });
}
