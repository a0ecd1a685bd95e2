//! Job control, on a real pseudo-terminal under a shell.

use crate::supervisor::direct_and_confined;
use harness::promise::*;
use harness::*;

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const CTRL_Z: &str = "\x1a";
const CTRL_BACKSLASH: &str = "\x1c";

/// Plays one scene unconfined, confined and supervised.
#[track_caller]
fn on_each_terminal(command: &str, scene: impl Fn(&mut Terminal)) {
    check(TERMINAL, |world| {
        for run in direct_and_confined(world) {
            scene(run.words(command).on_terminal().expect("ready"));
        }
    });
}

/// A second copy of the last signal would arrive before this marker has made two trips.
fn assert_no_second_copy(terminal: &mut Terminal) {
    terminal
        .signal(Signal::SIGUSR2)
        .expect("SIGUSR2")
        .signal(Signal::SIGUSR2)
        .expect("SIGUSR2");
}

#[test]
fn the_program_has_the_terminal() {
    on_each_terminal("probe --serve", |terminal| {
        assert_eq!(terminal.ask("is-terminal"), "ok true");
        assert_eq!(terminal.ask("raw-mode"), "ok");
        assert_eq!(terminal.ask("window-size /dev/tty"), "ok 0 0");
        terminal.press("exit 3\n").expect("shell: exit 3");
    });
}

#[test]
fn ctrl_d_ends_the_input() {
    on_each_terminal("probe --serve", |terminal| {
        terminal.press(CTRL_D).expect("shell: exit 0");
    });
}

#[test]
fn ctrl_c_kills_a_program_that_does_not_handle_it() {
    on_each_terminal("probe --serve", |terminal| {
        terminal.press(CTRL_C).expect("shell: killed by SIGINT");
    });
}

#[test]
fn ctrl_c_and_ctrl_backslash_arrive_exactly_once() {
    on_each_terminal("probe report-signals", |terminal| {
        assert_no_second_copy(terminal.press(CTRL_C).expect("SIGINT"));
        assert_no_second_copy(terminal.press(CTRL_BACKSLASH).expect("SIGQUIT"));
        terminal
            .signal(Signal::SIGTERM)
            .expect("SIGTERM")
            .expect("shell: exit 0");
    });
}

#[test]
fn a_resize_arrives_exactly_once() {
    on_each_terminal("probe report-signals", |terminal| {
        assert_no_second_copy(terminal.resize(30, 100).expect("SIGWINCH"));
    });
}

#[test]
fn the_program_sees_the_new_size() {
    on_each_terminal("probe --serve", |terminal| {
        assert_eq!(
            terminal.resize(30, 100).ask("window-size /dev/tty"),
            "ok 30 100"
        );
    });
}

#[test]
fn ctrl_z_stops_the_job_and_fg_continues_it() {
    on_each_terminal("probe --serve", |terminal| {
        for _ in 0..20 {
            terminal.press(CTRL_Z).expect("shell: stopped by SIGTSTP");
            terminal.press("hello\n").expect("shell: read hello");
            terminal.press("fg\n").expect("shell: continued");
            assert_eq!(terminal.ask("print back"), "ok back");
            // Until a supervisor has run again, Ctrl-Z stops it at once, ahead of the program.
            terminal.wait_until_the_job_sleeps();
        }
        terminal.press(CTRL_C).expect("shell: killed by SIGINT");
    });
}

#[test]
fn a_program_that_stops_itself_stops_the_job() {
    // Full-screen programs read Ctrl-Z themselves, restore the terminal and then do this.
    for signal in ["SIGTSTP", "SIGSTOP"] {
        on_each_terminal("probe --serve", |terminal| {
            terminal
                .press(&format!("die {signal}\n"))
                .expect(&format!("shell: stopped by {signal}"));
            terminal
                .press("fg\n")
                .expect("shell: continued")
                .expect(&format!("die {signal} => ok"));
            assert_eq!(terminal.ask("raw-mode"), "ok");
        });
    }
}

#[test]
fn a_shell_inside_has_job_control_of_its_own() {
    check(TERMINAL, |world| {
        let policies = [
            "fs.execute = '$BIN'".to_owned(),
            format!("fs.execute = '$BIN'\n{SUPERVISED}"),
        ];
        for run in [
            world.direct(),
            world.under(&policies[0]),
            world.under(&policies[1]),
        ] {
            let mut terminal = run
                .args(&["bash", "--norc", "-ic", "probe is-foreground; exit 3"])
                .on_terminal();
            terminal
                .expect("is-foreground => ok true")
                .expect("exit")
                .expect("shell: exit 3");
        }
    });
}

#[test]
fn another_terminal_of_the_user_cannot_be_opened() {
    check(PRIVILEGES, |world| {
        let other = world.direct().words("probe --serve").on_terminal();
        let open = format!("window-size {}", other.device());
        world.unconfined(&open).assert_ok();
        for policy in at_every_level("") {
            world.probe(&policy, &open).assert_denied_or(&["ENOENT"]);
        }
    });
}

#[test]
fn a_grant_of_terminals_is_for_the_runs_own() {
    check(OWN_TERMINALS, |world| {
        let other = world.direct().words("probe --serve").on_terminal();
        let open = format!("window-size {}", other.device());
        world.unconfined(&open).assert_ok();
        let policy = format!("fs.write = ['/dev/ptmx', '/dev/pts']\n{SUPERVISED}");
        for more in ["", DIRECT, "fs.read = '.'\nfs.deny = '**/.env'"] {
            let policy = format!("fs.write = ['/dev/ptmx', '/dev/pts']\n{more}");
            world.probe(&policy, "openpty").assert_ok();
            let ways = format!("{open}; open {0}; ftruncate {0}; chmod {0}", other.device());
            world.probe(&policy, &ways).assert_denied_or(&["ENOENT"]);
        }
        if world.exists("/dev/console") || !host().namespaces {
            let script = "echo named > $(tty)";
            world
                .under(&policy)
                .sh(script)
                .on_terminal()
                .expect("named");
        }
    });
}
