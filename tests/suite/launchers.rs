//! Executables that confine themselves: `sectool wrap`, and `confine_self()`.

use harness::promise::*;
use harness::*;

const LAUNCHER: Promise = always("Command line: launchers and `confine_self()`");
const READ: &str = "read notes; read ~/.ssh/id_ed25519";

fn wrap(world: &World, policy: &str, output: &str, command: &[&str]) -> Output {
    let (policy, output) = (world.policy(policy), world.absolute(output));
    world.sectool(&[&["wrap", &policy, "-o", &output, "--"], command].concat())
}

/// On a host without Landlock, this checks the refusal and ends the test.
fn launch<'w>(world: &'w World, path: &str) -> Run<'w> {
    let run = world.direct().args(&[world.path(path)]);
    if host().landlock == 0 {
        run.output().assert_refused("Landlock");
        world.probe("", "pid");
        unreachable!();
    }
    run
}

#[test]
fn a_launcher_confines_its_command_at_every_level() {
    check(LAUNCHER, |world| {
        world.file("notes", "text").unconfined(READ).assert_ok();
        for policy in at_every_level("fs.read = '$CWD'") {
            wrap(world, &policy, "~/safe", &["probe"]).assert_status(0);
            for run in [
                launch(world, "~/safe"),
                world.loader().args(&[world.path("~/safe")]),
            ] {
                let output = run.args(&[READ]).output();
                output
                    .assert_answers(&["ok text", "EACCES"])
                    .assert_silent();
            }
        }
    });
}

#[test]
fn every_argument_of_a_launcher_is_its_commands() {
    check(LAUNCHER, |world| {
        world.executable("script", "#!/bin/sh\nprintf '[%s]' \"$@\"");
        wrap(world, "", "~/safe", &["./script", "first one", "$HOME"]).assert_status(0);
        let output = launch(world, "~/safe")
            .cwd("/")
            .words("--policy x --help")
            .output();
        output.assert_stdout("[first one][$HOME][--policy][x][--help]");
    });
}

#[test]
fn a_launcher_with_its_commands_name_may_come_first_on_the_path() {
    check(LAUNCHER, |world| {
        let agent = "#!/bin/sh\n[ \"$1\" ] && exec cat notes ~/.ssh/id_ed25519; exec agent again";
        world
            .file("notes", "text")
            .executable("~/real/agent", agent)
            .dir("~/bin")
            .dir("~/too");
        let dirs = ["~/bin", "~/too", "~/real"].map(|dir| world.absolute(dir));
        let path = format!("{}:/usr/bin:/bin", dirs.join(":"));
        for policy in at_every_level("fs.read = '$CWD'") {
            wrap(world, &policy, "~/bin/agent", &["agent"]).assert_status(0);
            wrap(world, &policy, "~/too/agent", &["agent"]).assert_status(0);
            let output = launch(world, "~/bin/agent").env("PATH", &path).output();
            output.assert_status(1).assert_says("Permission denied");
            assert_eq!(output.stdout, "text");
        }
    });
}

#[test]
fn a_launcher_follows_an_update_of_its_command() {
    check(LAUNCHER, |world| {
        world
            .executable("~/v1", "#!/bin/sh\necho one")
            .symlink("~/current", "~/v1");
        wrap(world, "", "~/safe", &[&world.absolute("~/current")]).assert_status(0);
        launch(world, "~/safe").output().assert_stdout("one");
        world.unconfined("remove ~/current").assert_ok();
        launch(world, "~/safe").output().assert_status(127);
        world
            .executable("~/v2", "#!/bin/sh\necho two")
            .symlink("~/current", "~/v2");
        launch(world, "~/safe").output().assert_stdout("two");
    });
}

#[test]
fn wrap_replaces_no_file_but_a_launcher() {
    check(LAUNCHER, |world| {
        world
            .executable("~/agent", "#!/bin/sh")
            .symlink("~/link", "~/agent");
        for output in ["~/agent", "~/link", "~"] {
            wrap(world, "", output, &["agent"])
                .assert_status(2)
                .assert_says("not a launcher");
        }
        assert_eq!(world.contents("~/agent"), "#!/bin/sh");
        wrap(world, "", "new", &["./new"])
            .assert_status(2)
            .assert_says("would run itself");
        assert!(!world.exists("new"));
    });
}

#[test]
fn a_launcher_without_its_stamp_runs_nothing() {
    check(LAUNCHER, |world| {
        wrap(world, "", "safe", &["probe", "print started"]).assert_status(0);
        assert!(
            world
                .sectool(&["show", "safe"])
                .stdout
                .contains(r#"["probe", "print started"]"#)
        );
        launch(world, "safe").output().assert_ok();
        world.sectool(&["remove", "safe"]).assert_status(0);
        let policy = world.policy("");
        let run = launch(world, "safe").args(&["--policy", &policy, "probe", "print started"]);
        run.output().assert_refused("has no stamp");
    });
}

#[test]
fn a_command_cannot_replace_its_launcher() {
    check(OWN_FILES, |world| {
        wrap(world, "fs.write = '$CWD'", "safe", &["probe"]).assert_status(0);
        let output = launch(world, "safe")
            .args(&["write new; rename new safe"])
            .output();
        output.assert_answers(&["ok", "EACCES"]).assert_silent();
    });
}

#[test]
fn a_program_that_confines_itself_needs_no_loader_and_refuses_to_run_unstamped() {
    check(LAUNCHER, |world| {
        let (program, key) = (binary("self-confined"), world.absolute("~/.ssh/id_ed25519"));
        world
            .direct()
            .args(&[&program])
            .output()
            .assert_refused("has no stamp");
        world.file("notes", "text");
        let strict = "fs.read = '$CWD'\nsyscalls = { profile = 'strict', on_violation = 'kill' }";
        let granted = "fs.read = ['$CWD', '~/.ssh']";
        for policy in at_every_level(strict)
            .iter()
            .map(String::as_str)
            .chain([granted])
        {
            let embed = [
                "embed",
                &world.policy(policy),
                program.to_str().unwrap(),
                "-o",
                "../agent",
            ];
            world.sectool(&embed).assert_status(0);
            let answer = if policy == granted {
                "12 bytes"
            } else {
                "permission denied"
            };
            for run in [launch(world, "~/agent"), world.loader().args(&["../agent"])] {
                let output = run.args(&["notes", &key]).output();
                output
                    .assert_stdout(&format!("notes: 4 bytes\n{key}: {answer}"))
                    .assert_silent();
            }
        }
    });
}

#[test]
fn another_sandbox_does_not_pass_for_a_programs_own() {
    check(LAUNCHER, |world| {
        let program = binary("self-confined");
        let embed = [
            "embed",
            &world.policy(""),
            program.to_str().unwrap(),
            "-o",
            "agent",
        ];
        world.file("notes", "text").sectool(&embed).assert_status(0);
        wrap(
            world,
            "fs.execute = '$CWD'",
            "~/outer",
            &["sh", "-c", "cat notes; ./agent notes"],
        )
        .assert_status(0);
        launch(world, "~/outer")
            .output()
            .assert_stdout("textnotes: permission denied");
    });
}

#[test]
fn a_launcher_is_found_on_the_path_and_guards_the_policy_that_made_it() {
    check(harness::promise::GUARD, |world| {
        world.file("sandbox.toml", "extends = 'workspace'");
        let script = "PATH=~/bin:$PATH; sectool wrap sandbox.toml -o ~/bin/safe -- sh
                      sectool why safe write file; safe -c ': >file; ! cp file sandbox.toml'";
        let output = world.direct().sh(script).output();
        world.probe("", "pid").assert_ok();
        assert!(
            output.stdout.contains("allowed: write file") && world.exists("file"),
            "{output}"
        );
        output.assert_status(0).assert_says("held: sandbox.toml");
    });
}
