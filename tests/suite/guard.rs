//! `fs.guard`, and the files that a run started from.

use harness::promise::*;
use harness::*;

/// Either the changes were denied in silence, or the host has no namespaces and the loader said so.
#[track_caller]
fn assert_guarded(output: &Output, name: &str) {
    if host().namespaces {
        output.assert_denied_or(&["ETXTBSY"]).assert_silent();
    } else {
        output.assert_says(name).assert_ok();
        gap();
    }
}

#[track_caller]
fn assert_kept(output: &Output) {
    output
        .assert_denied_or(&["EXDEV", "ETXTBSY"])
        .assert_silent();
}

#[test]
fn a_guarded_path_is_read_only_or_warned_of() {
    check(GUARD, |world| {
        let policy = "fs.write = '.'\nfs.guard = '.vscode'";
        world
            .file(".vscode/tasks.json", "text")
            .probe(policy, "write new; read .vscode/tasks.json")
            .assert_value("text");
        assert_guarded(
            &world.probe(policy, "write .vscode/tasks.json; rename .vscode moved"),
            "fs.guard",
        );
    });
}

#[test]
fn a_supervised_run_guards_a_file_again_when_the_host_replaces_it_and_names_new_ones() {
    check(GUARD, |world| {
        let policy = format!("fs.write = '.'\nfs.guard = ['.envrc', '.new']\n{SUPERVISED}");
        let mut run = world.file(".envrc", "").under(&policy).serve();
        std::fs::rename(world.file("saved", "").path("saved"), world.path(".envrc")).unwrap();
        if host().namespaces {
            eventually("the mask is back", || !run.ask("write .envrc").succeeded());
        }
        run.ask("write .new").assert_ok();
        run.finish().assert_says(".new appeared");
        gap();
    });
}

#[test]
fn a_guard_is_not_passed_by_a_parent_a_second_mount_or_an_inherited_descriptor() {
    check(GUARD, |world| {
        let policy = "fs.write = ['.', '~/alias']\nfs.guard = 'a/kept'";
        world.file("a/kept", "").dir("~/alias");
        let scene = match host().namespaces {
            true => "own-mounts; bind ~/project ~/alias; open-as 7 a/kept",
            false => "open-as 7 a/kept",
        };
        let run = world.under(policy).after(scene).words("--keep-fd 7");
        let alias = if host().namespaces { "~/alias" } else { "." };
        let changes = format!("write {alias}/a/kept; write /dev/fd/7; rename a b");
        assert_guarded(&run.probe(&changes).output(), "fs.guard");
    });
}

#[test]
fn a_guarded_file_with_another_hard_link_is_warned_of() {
    check(GUARD, |world| {
        world
            .file(".envrc", "")
            .unconfined("link .envrc copy")
            .assert_ok();
        world
            .probe("fs.write = '.'\nfs.guard = '.envrc'", "pid")
            .assert_ok()
            .assert_says("fs.guard");
    });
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
