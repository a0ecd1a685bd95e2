//! Environment variables and inherited descriptors.

use harness::promise::*;
use harness::*;

#[test]
fn a_variable_is_dropped_unless_kept() {
    check(ENVIRONMENT, |world| {
        world
            .probe("env.keep = 'API_KEY'", "env API_KEY")
            .assert_value(SECRET);
        for policy in at_every_level("") {
            world
                .probe(&policy, "env API_KEY")
                .assert_errno(&["ENOENT"]);
            assert!(
                !world
                    .probe(&policy, "read /proc/self/environ")
                    .value()
                    .contains(SECRET)
            );
        }
    });
}

#[test]
fn the_everyday_variables_are_kept() {
    check(ENVIRONMENT, |world| {
        let run = world
            .under("")
            .env("USER", "u")
            .env("TERM", "t")
            .env("LANG", "C")
            .env("LC_ALL", "C");
        let output = run
            .probe("env USER; env TERM; env LANG; env LC_ALL; env PATH; env HOME")
            .output();
        output.assert_value(&world.absolute("~"));
    });
}

#[test]
fn agent_sockets_and_library_paths_are_not_everyday_variables() {
    check(ENVIRONMENT, |world| {
        let names = [
            "SSH_AUTH_SOCK",
            "DBUS_SESSION_BUS_ADDRESS",
            "LD_LIBRARY_PATH",
            "AWS_SECRET_ACCESS_KEY",
        ];
        let run = names
            .iter()
            .fold(world.under(""), |run, name| run.env(name, "/absent"));
        run.probe(&names.map(|name| format!("env {name}")).join(";"))
            .output()
            .assert_errno(&["ENOENT"]);
    });
}

#[test]
fn keep_takes_a_pattern_that_matches_whole_names() {
    check(ENVIRONMENT, |world| {
        let run = world
            .under("env.keep = ['APP_*', 'API']")
            .env("APP_A", "a")
            .env("MYAPP_B", "b");
        let output = run.probe("env APP_A; env MYAPP_B; env API_KEY").output();
        output.assert_answers(&["ok a", "ENOENT", "ENOENT"]);
    });
}

#[test]
fn set_beats_what_is_inherited() {
    check(ENVIRONMENT, |world| {
        let run = world.under("env.keep = 'MODE'\nenv.set = { MODE = 'set', NEW = 'a=b c' }");
        run.env("MODE", "kept")
            .probe("env MODE; env NEW")
            .output()
            .assert_answers(&["ok set", "ok a=b c"]);
    });
}

#[test]
fn the_supervisors_environment_is_out_of_reach() {
    check(ENVIRONMENT, |world| {
        let mut run = world.under(SUPERVISED).serve();
        let parent = run.ask("status PPid").value();
        for pid in [parent, run.pid().to_string()] {
            let output = run.ask(&format!("read /proc/{pid}/environ"));
            assert!(!output.stdout.contains(SECRET), "{output}");
        }
    });
}

#[test]
fn inherited_descriptors_are_closed() {
    check(ENVIRONMENT, |world| {
        let leak = "open-as 7 ~/.ssh/id_ed25519; open-as 1000 ~/.ssh";
        world
            .direct()
            .after(leak)
            .probe("read-descriptor 7")
            .output()
            .assert_value(SECRET);
        for policy in at_every_level("") {
            world
                .under(&policy)
                .after(leak)
                .probe("descriptors")
                .output()
                .assert_value("0 1 2");
        }
    });
}

#[test]
fn a_descriptor_above_the_limit_is_closed_too() {
    check(ENVIRONMENT, |world| {
        let run = world
            .under("")
            .after("open-as 1000 ~/.ssh; set-limit open_files 100");
        run.probe("descriptors").output().assert_value("0 1 2");
    });
}

#[test]
fn keep_fd_keeps_that_descriptor_alone() {
    check(ENVIRONMENT, |world| {
        world.file("file", "text");
        for policy in at_every_level("") {
            let run = world
                .under(&policy)
                .after("open-as 3 file; open-as 8 file; open-as 9 file");
            let output = run
                .words("--keep-fd 3 --keep-fd 9")
                .probe("descriptors; read-descriptor 9")
                .output();
            output.assert_answers(&["ok 0 1 2 3 9", "ok text"]);
        }
    });
}
