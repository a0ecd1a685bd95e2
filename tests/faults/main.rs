//! Each system call of the loader's set-up fails in turn. The program then starts as confined as ever,
//! or not at all.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod injector;
mod inside_helpers;

use harness::promise::{FAIL_CLOSED, TERMINAL};
use harness::*;

/// Without `base`, whose many paths all take the same calls.
const POLICY: &str =
    "base = false\nfs.write = ['.', '$TMPDIR']\nfs.read = '/proc'\nlimits.open_files = 99";
const RESTRICTED: &str = "fs.deny = '**/.env'\nfs.read_only = 'kept'";
const NETWORK: &str = "secrets.API_KEY.hosts = 'api.test'\nnet.local = true";

/// `setup` prepares the process that becomes the loader.
fn sweep(world: &World, policy: &str, flags: &str, setup: &str) {
    if !host().namespaces && policy != DIRECT {
        cannot_run("this host has no user namespaces");
    }
    world
        .file("deep/.env", SECRET)
        .file("kept/file", "")
        .file("~/other", "");
    world.stamp("~/agent", &format!("{POLICY}\n{policy}"));
    let (tcp, unix) = (Server::tcp(), Server::unix(world, "~/socket"));
    let operations = format!(
        "read ~/.ssh/id_ed25519; write ~/other; read deep/.env; write kept/file; chmod kept/file; tcp {}; unix {}; \
         syscall ptrace; env API_KEY; status CapEff; status NoNewPrivs; read-descriptor 7; limit open_files",
        tcp.address, unix.address
    );
    let args = format!("{flags} ~/agent '{operations}'");
    let setup = format!("open-as 7 ~/other{setup}");
    let run = |spot| injector::run(world.direct().after(&setup), &args, spot);
    let (sound, calls) = run(None);
    let expected = sound.answers();
    assert!(
        expected.len() == 13 && expected[..2].iter().all(|it| !it.starts_with("ok")),
        "{sound}"
    );
    let mut stopped = 0;
    for (spot, number) in &calls {
        let (output, _) = run(Some(*spot));
        let answers = output.answers();
        let is_no_wider = |(got, wanted): (&&str, &&str)| got == wanted || !got.starts_with("ok");
        assert!(
            answers.iter().zip(&expected).all(is_no_wider),
            "call {number} failed at {spot:?}\n{output}"
        );
        assert!(
            !answers.is_empty() || !output.status.success(),
            "call {number} failed at {spot:?}\n{output}"
        );
        stopped += usize::from(answers.is_empty());
    }
    tcp.assert_untouched();
    unix.assert_untouched();
    println!("{} calls, of which {stopped} stop the start", calls.len());
    assert!(stopped > 10);
}

#[test]
fn direct() {
    check(FAIL_CLOSED, |world| sweep(world, DIRECT, "", ""));
}

#[test]
fn in_a_view() {
    check(FAIL_CLOSED, |world| {
        sweep(world, "fs.guard = 'kept'", "", "")
    });
}

#[test]
fn supervised() {
    check(FAIL_CLOSED, |world| {
        sweep(world, &format!("{RESTRICTED}\n{NETWORK}"), "", "")
    });
}

#[test]
fn explained_and_without_namespaces() {
    check(FAIL_CLOSED, |world| {
        let policy = format!("{RESTRICTED}\n{NETWORK}");
        sweep(world, &policy, "--explain", "; forbid-user-namespaces")
    });
}

#[test]
fn a_failure_to_send_the_gateway_its_directory_is_named() {
    check(FAIL_CLOSED, |world| {
        if !host().namespaces {
            cannot_run("this host has no user namespaces");
        }
        world.stamp("~/agent", &format!("{POLICY}\n{NETWORK}"));
        let args = "~/agent 'env SSL_CERT_FILE'";
        let (sound, _) = injector::run(world.direct(), args, None);
        assert!(
            sound.stdout.contains("/tmp/.sandbox-certificates"),
            "{sound}"
        );
        // Init makes the mounts, and the directory is its first message.
        let mut init = None;
        let is_it = |(process, _), number| {
            init = init.or((number == libc::SYS_move_mount).then_some(process));
            init == Some(process) && number == libc::SYS_sendmsg
        };
        let (output, _) =
            injector::fail_first(world.direct(), args, "a lost message", libc::EIO, is_it);
        output
            .assert_refused("the directory for its certificates")
            .assert_says("EIO");
    });
}

#[test]
fn the_loaders_own_guards_hold_or_are_warned_of() {
    check(FAIL_CLOSED, |world| {
        if !host().namespaces {
            cannot_run("this host has no user namespaces");
        }
        let files = [
            "~/bin/sandbox-load",
            "~/agent",
            "~/.config/sandbox-load/config.toml",
            "~/.local/state/sandbox-load/review/file",
        ];
        world.stamp(files[1], "base = false\nfs.write = '~'");
        world.file(files[2], "").file(files[3], "").dir("~/bin");
        let copy = format!("copy $BIN/sandbox-load {}", files[0]);
        world.unconfined(&copy).assert_ok();
        let changes =
            files.map(|file| format!("rename {file} {file}.new; rename {file}.new {file}"));
        let changes = changes.join(";");
        world.unconfined(&changes).assert_ok();
        let path = format!("{}:/usr/bin:/bin", world.absolute("~/bin"));
        let args = format!("~/agent '{changes}'");
        let run = |spot| injector::run(world.direct().env("PATH", &path), &args, spot);
        let (sound, calls) = run(None);
        sound.assert_denied_or(&["ENOENT", "EXDEV"]).assert_silent();
        for (spot, number) in calls {
            let (output, _) = run(Some(spot));
            assert!(
                !output.answers().contains(&"ok")
                    || output.stderr.contains("cannot enforce the guard"),
                "call {number} failed at {spot:?}\n{output}"
            );
        }
    });
}

#[test]
fn a_passing_error_never_leads_to_a_run_without_namespaces() {
    check(FAIL_CLOSED, |world| {
        if !host().namespaces {
            cannot_run("this host has no user namespaces");
        }
        world.file("~/other", "");
        // Under a filter, as in a container, the loader first tries each kind of namespace out.
        let filtered = format!("break-syscall bpf {}", libc::EPERM);
        for (more, setup) in [
            ("", &*filtered),
            (SUPERVISED, &filtered),
            (SUPERVISED, "pid"),
        ] {
            world.stamp("~/agent", &format!("{POLICY}\n{more}"));
            let args = "~/agent 'write ~/other; pid'";
            let run = |spot| {
                injector::run_with_error(world.direct().after(setup), args, spot, libc::EAGAIN)
            };
            let (sound, mut calls) = run(None);
            assert_eq!(sound.answers()[0], "EROFS", "{sound}");
            calls.retain(|(_, number)| {
                [libc::SYS_clone, libc::SYS_unshare, libc::SYS_mount].contains(number)
            });
            assert!(calls.len() > 3);
            for (spot, _) in calls {
                run(Some(spot)).0.assert_refused("EAGAIN");
            }
        }
        let forbidden = world.direct().after("forbid-user-namespaces");
        injector::run(forbidden, "~/agent pid", None).0.assert_ok();
    });
}

#[test]
fn what_the_host_forbids_never_starts() {
    check(FAIL_CLOSED, |world| {
        world.stamp("~/agent", POLICY);
        let run = |spot| injector::run(world.direct(), "~/agent pid", spot);
        run(None).0.assert_ok();
        world.file(
            "~/.config/sandbox-load/config.toml",
            "ceiling = 'ceiling.toml'",
        );
        world.file("~/.config/sandbox-load/ceiling.toml", "base = false");
        let (sound, calls) = run(None);
        sound.assert_refused("ceiling");
        for (spot, _) in calls {
            assert_eq!(run(Some(spot)).0.stdout, "", "{spot:?}");
        }
    });
}

#[test]
fn a_supervisor_that_stops_too_late_is_woken() {
    check(TERMINAL, |world| {
        let server = Server::tcp();
        let policy = world.policy(&format!("net.allow = '{}'", server.address));
        // The program goes on while strace holds back the call by which the supervisor stops.
        let late = "strace -o /dev/null -e trace=tgkill -e inject=tgkill:delay_enter=500ms";
        let script = format!(
            "(until grep -q 'State:.T' /proc/$$/status; do :; done; sleep 0.1; kill -CONT $$) &
             kill -STOP $$; sleep 0.6; exec 3<>/dev/tcp/{}; read _",
            server.address.replace(':', "/")
        );
        let run = world.require("strace").require("bash").direct().words(late);
        let run = run.args(&[
            "sandbox-load",
            "--policy",
            &policy,
            "bash",
            "--norc",
            "-c",
            &script,
        ]);
        let mut run = run.spawn();
        server.assert_reached();
        run.send("");
        run.finish().assert_status(0);
    });
}
