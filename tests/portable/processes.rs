//! What the program inherits, and how a run ends.

use crate::binaries::binary;
use crate::world::{World, output};
use nix::sys::signal::{SIGKILL, SIGTERM, kill};
use nix::unistd::Pid;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

const LEVELS: [&str; 2] = ["", "limits.wall_time = '1h'"];
/// Leaves the process group and the session, and holds standard output for a minute.
const STRAY: &str =
    "perl -MPOSIX -e 'fork and exit; setsid; $| = 1; print qq(up\\n); sleep 60; print qq(left)'";

#[test]
fn a_run_ends_as_its_program_does_and_says_nothing() {
    for level in LEVELS {
        let (world, policy) = (World::new(), format!("fs.read = '.'\n{level}"));
        assert_eq!(world.sh(&policy, "exit 7").assert_status(7).stderr, "");
        let killed = world.sh(&policy, "kill -TERM $$");
        assert_eq!(killed.status.signal(), Some(libc::SIGTERM), "{killed:?}");
    }
}

#[test]
fn only_listed_variables_pass() {
    for level in LEVELS {
        let (world, policy) = (
            World::new(),
            format!("env.keep = 'A'\nenv.set.C = 'c'\n{level}"),
        );
        let mut command = world.confined(&policy, "echo $A-$B-$C");
        output(command.env("A", "a").env("B", "b")).assert_stdout("a--c");
    }
}

#[test]
fn a_descriptor_passes_only_if_it_is_kept() {
    let world = World::new().file("a", "text");
    for (option, expected) in [("", ""), ("--keep-fd 7", "text")] {
        let script = format!(
            "\"$0\" --policy {} {option} sh -c 'cat <&7' 7< a",
            world.policy("")
        );
        let mut shell = world.command("sh");
        output(shell.args(["-c", &script]).arg(binary("sandbox-load"))).assert_stdout(expected);
    }
}

#[test]
fn a_limit_cannot_be_raised() {
    let world = World::new();
    world
        .sh("limits.open_files = 64", "ulimit -Hn")
        .assert_stdout("64");
    world.assert_takes("limits.open_files = 64", "", "ulimit -n 128");
}

#[test]
fn another_process_cannot_be_signalled() {
    let world = World::new();
    let script = format!(
        "kill -0 $$ && echo own; kill -0 {} && echo other",
        std::process::id()
    );
    world.sh(LEVELS[1], &script).assert_stdout("own");
    output(world.command("sh").args(["-c", &script])).assert_stdout("own\nother");
}

#[test]
fn wall_time_ends_the_whole_tree() {
    let output = World::new().sh("limits.wall_time = '2s'", &format!("{STRAY}; sleep 60"));
    output.assert_status(124).assert_stdout("up");
}

#[test]
fn no_process_outlives_a_supervisor_that_is_signalled() {
    for signal in [SIGTERM, SIGKILL] {
        let world = World::new();
        let mut command = world.confined(LEVELS[1], &format!("{STRAY}; exec sleep 60"));
        let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
        let (mut stdout, mut said) = (BufReader::new(run.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut said).unwrap();
        kill(Pid::from_raw(run.id().cast_signed()), signal).unwrap();
        stdout.read_to_string(&mut said).unwrap();
        assert_eq!(
            (&*said, run.wait().unwrap().signal()),
            ("up\n", Some(signal as i32))
        );
    }
}
