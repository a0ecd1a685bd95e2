//! Only what a listed key has signed runs.

use super::*;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};

/// Makes the keys `~/key` and `~/other`, and lets the first sign.
fn trust_a_key(world: &World) {
    let script = "for k in key other; do ssh-keygen -q -t ed25519 -N '' -f ~/$k; done
                  echo \"me $(cat ~/key.pub)\" > ~/signers";
    world
        .require("ssh-keygen")
        .direct()
        .sh(script)
        .output()
        .assert_status(0);
    world.file(CONFIG, "signers = '../../signers'");
}

/// Makes `agent` a copy of the probe, stamped and signed.
fn sign(world: &World, policy: &str, key: &str) {
    let (policy, key) = (world.policy(policy), world.absolute(key));
    world.probe_at("agent");
    world
        .sectool(&["embed", &policy, "agent", "--sign", &key])
        .assert_status(0);
}

fn run_agent(world: &World) -> Output {
    world.loader().words("./agent pid").output()
}

#[test]
fn a_signed_program_runs_confined_at_every_level() {
    check(SIGNERS, |world| {
        trust_a_key(world.file("notes", "text"));
        for policy in at_every_level("fs.read = 'notes'") {
            sign(world, &policy, "~/key");
            let output = world
                .loader()
                .words("./agent read notes ; read ~/key")
                .output();
            output
                .assert_answers(&["ok text", "EACCES"])
                .assert_silent();
        }
    });
}

#[test]
fn nothing_else_runs() {
    check(SIGNERS, |world| {
        trust_a_key(world);
        run_agent(world.stamp("agent", "")).assert_refused("not signed");
        sign(world, "", "~/other");
        run_agent(world).assert_refused("not an allowed signer");
        sign(world, "", "~/key");
        run_agent(world).assert_ok();
        world
            .under("")
            .words("./agent pid")
            .output()
            .assert_refused("--policy");
        let output = world.loader().words("--best-effort ./agent pid").output();
        output.assert_refused("--best-effort");
        world.unconfined("write agent").assert_ok();
        run_agent(world).assert_refused("has changed since it was signed");
    });
}

#[test]
fn the_key_must_be_on_every_list() {
    check(SIGNERS, |world| {
        trust_a_key(world);
        let own_etc = world.own_etc("~");
        let both = format!(
            "a {}b {}",
            world.contents("~/key.pub"),
            world.contents("~/other.pub")
        );
        world.file("~/../etc/sandbox-load/keys", both);
        world.file("~/../etc/sandbox-load/config.toml", "signers = 'keys'");
        let run = world.loader().after(&own_etc).words("./agent pid");
        sign(world, "", "~/key");
        run.clone().output().assert_ok();
        sign(world, "", "~/other");
        run.output()
            .assert_refused("home/.config/sandbox-load/config.toml");
    });
}

#[test]
fn a_program_that_confines_itself_must_be_signed_too() {
    check(SIGNERS, |world| {
        world.unconfined("copy $BIN/self-confined own").assert_ok();
        let (policy, key) = (world.policy(""), world.absolute("~/key"));
        let run = || world.direct().sh("./own").output();
        world.sectool(&["embed", &policy, "own"]).assert_status(0);
        world.probe("", "pid").assert_ok();
        run().assert_status(0);
        trust_a_key(world);
        run().assert_refused("only signed executables");
        world
            .sectool(&["embed", &policy, "own", "--sign", &key])
            .assert_status(0);
        run().assert_status(0);
    });
}

#[test]
fn a_launcher_must_be_signed_too() {
    check(SIGNERS, |world| {
        // A host without Landlock ends the test here.
        world.probe("", "pid").assert_ok();
        trust_a_key(world);
        let (policy, key) = (world.policy(""), world.absolute("~/key"));
        let launch = |sign: &[&str]| {
            let args = [&["wrap", &policy, "-o", "go"], sign, &["--", "probe"]].concat();
            world.sectool(&args).assert_status(0);
            world.direct().words("./go read ~/key").output()
        };
        launch(&[]).assert_refused("not signed");
        launch(&["--sign", &key]).assert_denied();
        let policy = world.policy("fs.read = '~/key'");
        world
            .sectool(&["embed", &policy, "go", "--sign", &key])
            .assert_status(0);
        world.direct().words("./go open ~/key").output().assert_ok();
    });
}

#[test]
fn a_file_that_is_open_for_writing_is_refused() {
    check(SIGNERS, |world| {
        trust_a_key(world);
        sign(world, "", "~/key");
        let script = "exec 3>>agent; sandbox-load ./agent pid";
        world
            .direct()
            .sh(script)
            .output()
            .assert_refused("open for writing");
        run_agent(world).assert_ok();
    });
}

#[test]
fn a_writer_between_the_check_and_the_start_is_kept_out_and_ends_the_run() {
    check(SIGNERS, |world| {
        trust_a_key(world);
        sign(world, "", "~/key");
        run_agent(world).assert_ok();
        // The loader opens its log after the check, and waits there until the FIFO has a reader.
        world.unconfined("mkfifo log").assert_ok();
        let script = "exec 9<>log 8>log 9>&-; exec sandbox-load --log /dev/fd/8 ./agent pid";
        let run = world.direct().sh(script).spawn();
        let (agent, log) = (world.path("agent"), world.path("log"));
        let inode = format!(":{} ", agent.metadata().unwrap().ino());
        eventually("the loader holds the file and waits", || {
            let locks = fs::read_to_string("/proc/locks").unwrap();
            let lease = locks.lines().find(|line| line.contains(&inode));
            let pid = lease.and_then(|line| line.split_whitespace().nth(4));
            let stat = pid.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/stat")).ok());
            stat.is_some_and(|stat| stat.contains(") S "))
        });
        let open = |write: bool, path| {
            File::options()
                .read(!write)
                .write(write)
                .custom_flags(libc::O_NONBLOCK)
                .open(path)
        };
        let writer = open(true, &agent).map_err(|error| error.raw_os_error());
        assert_eq!(writer.err(), Some(Some(libc::EWOULDBLOCK)));
        let _reader = open(false, &log).unwrap();
        run.finish().assert_refused("opened for writing");
    });
}

#[test]
fn a_file_that_another_user_could_change_is_refused() {
    check(SIGNERS, |world| {
        trust_a_key(world);
        sign(world, "", "~/key");
        run_agent(world).assert_ok();
        // Only root can give a file away. In a user namespace it then has no lease on that file.
        let agent = world.path("agent");
        fs::set_permissions(&agent, Permissions::from_mode(0o755)).unwrap();
        if !host().namespaces || std::os::unix::fs::chown(&agent, Some(4242), None).is_err() {
            cannot_run("it needs root and user namespaces");
        }
        let run = world.loader().after("own-mounts").words("./agent pid");
        run.output().assert_refused("could be changed");
    });
}

#[test]
fn doctor_says_whether_a_file_is_admitted() {
    check(SIGNERS, |world| {
        trust_a_key(world);
        sign(world, "", "~/key");
        run_agent(world).assert_ok();
        world.sectool(&["doctor", "agent"]).assert_status(0);
        let output = world.stamp("agent", "").sectool(&["doctor", "agent"]);
        assert!(
            output.assert_status(1).stdout.contains("not signed"),
            "{output}"
        );
    });
}
