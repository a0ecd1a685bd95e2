//! What holds on a Mac alone. Elsewhere these are compiled, and listed as ignored.

use crate::binaries::binary;
use crate::world::{World, output, serve};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

const WRITE: &str = "fs.write = '.'";

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "takes a Mac")]
fn each_presets_profile_compiles() {
    let world = World::new();
    for line in world.sectool(&["presets"]).stdout.lines() {
        let policy = format!("extends = '{}'", line.split(' ').next().unwrap());
        world.sh(&policy, "echo up").assert_stdout("up");
    }
}

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "takes a Mac")]
fn a_restriction_covers_what_does_not_exist_yet() {
    let closed = "fs = { write = '.', deny = '**/.env*', guard = '.vscode' }";
    for script in ["mkdir -p a/b && echo > a/b/.env", "mkdir .vscode"] {
        World::new().assert_takes(closed, WRITE, script);
    }
}

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "takes a Mac")]
fn another_spelling_does_not_get_around_a_restriction() {
    let closed = "fs = { write = '.', deny = 'SECRET', guard = '.vscode' }";
    for script in [
        "cat secret",
        "cat Secret",
        "cat /System/Volumes/Data$(pwd -P)/secret",
        "cp -c secret clone",
        "mkdir .VSCODE",
    ] {
        (World::new().file("secret", "")).assert_takes(closed, WRITE, script);
    }
}

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "takes a Mac")]
fn the_gateway_serves_no_process_of_the_host() {
    let (world, port) = (World::new(), serve());
    let policy = format!("net.allow = 'a.test:{port}'\nnet.resolve.'a.test' = '127.0.0.1'");
    let get = format!("curl -fsS --max-time 20 http://a.test:{port}/");
    let mut command = world.confined(&policy, &format!("echo $({get}) $http_proxy; cat"));
    let mut run = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines();
    let said = lines.next().unwrap().unwrap();
    let proxy = said.strip_prefix("hello ").expect("the run is served");
    output(
        world
            .command("sh")
            .args(["-c", &get])
            .env("http_proxy", proxy),
    )
    .assert_stdout("");
    drop(run.stdin.take());
    assert!(run.wait().unwrap().success());
}

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "takes a Mac")]
fn what_takes_linux_is_refused_by_name() {
    let world = World::new();
    for option in ["--explain", "--review"] {
        let mut loader = world.command(binary("sandbox-load"));
        let refused = output(loader.args(["--policy", &world.policy(""), option, "true"]));
        assert!(refused.assert_status(125).stderr.contains(option));
    }
    for command in ["changes", "learn", "ps", "stop", "watch"] {
        assert!(
            world
                .sectool(&[command])
                .assert_status(2)
                .stderr
                .contains("Linux")
        );
    }
}
