//! The files that a run started from.

use harness::promise::*;
use harness::*;

#[track_caller]
fn assert_kept(output: &Output) {
    output
        .assert_denied_or(&["EXDEV", "ETXTBSY"])
        .assert_silent();
}

#[test]
fn a_program_cannot_replace_its_own_stamped_file() {
    check(OWN_FILES, |world| {
        let run = world
            .stamp("bin/agent", "fs.write = '.'")
            .file("new", "")
            .loader();
        let output = run
            .words("bin/agent rename new bin/agent ; remove bin/agent ; rename bin moved")
            .output();
        assert_kept(&output);
    });
}

#[test]
fn a_program_cannot_change_its_policy_file_or_one_that_it_extends() {
    check(OWN_FILES, |world| {
        world
            .file("sandbox.toml", "extends = './team.toml'")
            .file("team.toml", "fs.write = '.'");
        let changes = "write sandbox.toml; remove sandbox.toml; write team.toml; remove team.toml";
        let mut run = world.loader().words("--policy sandbox.toml").serve();
        assert_kept(&run.ask(changes));
        // The user saves the one and removes the other.
        std::fs::rename(
            world.file("saved", "").path("saved"),
            world.path("sandbox.toml"),
        )
        .unwrap();
        std::fs::remove_file(world.path("team.toml")).unwrap();
        assert_kept(&run.ask("write sandbox.toml; write team.toml"));
        run.ask("write other.toml").assert_ok();
    });
}

#[test]
fn a_program_cannot_change_the_host_configuration() {
    check(OWN_FILES, |world| {
        let probe = |changes| world.probe("fs.write = '~/.config'", changes);
        world.dir("~/.config/planted");
        probe("mkdir ~/.config/other").assert_ok();
        assert_kept(&probe(
            "mkdir ~/.config/sandbox-load; rename ~/.config/planted ~/.config/sandbox-load",
        ));
        world.file("~/.config/sandbox-load/config.toml", "");
        assert_kept(&probe(
            "write ~/.config/sandbox-load/config.toml; rename ~/.config/sandbox-load ~/.config/moved",
        ));
    });
}

#[test]
fn a_guard_that_cannot_find_its_file_says_so() {
    check(OWN_FILES, |world| {
        let run = world.under(DIRECT).probe("pid");
        run.clone().output().assert_ok().assert_silent();
        let without_proc = run.after(&format!("{}; mount tmpfs /proc", host().own_mounts()));
        without_proc.output().assert_says("the guard on the loader");
    });
}

#[test]
fn a_policy_file_with_another_hard_link_is_warned_of() {
    check(OWN_FILES, |world| {
        world.file("~/policy.toml", "fs.write = '.'");
        let run = world.loader().words("--policy ../policy.toml").probe("pid");
        run.clone().output().assert_silent();
        world.unconfined("link ~/policy.toml other").assert_ok();
        run.output().assert_says("policy.toml has other hard links");
    });
}

#[test]
fn a_log_is_not_opened_through_what_an_earlier_run_left() {
    check(OWN_FILES, |world| {
        world
            .file("~/.profile", "")
            .file("~/dir/log", "")
            .file("sound", "");
        let plant = "symlink ~/.profile link; symlink ~/dir dir; link ~/.profile hard; mkfifo fifo";
        world.unconfined(plant).assert_ok();
        let logging = |log| world.under("").args(&["--log", log]).probe("pid").output();
        for log in ["link", "dir/log", "hard", "fifo"] {
            logging(log).assert_refused("the log");
        }
        for log in ["sound", "../dir/new", "/dev/stderr"] {
            logging(log).assert_ok();
        }
    });
}
