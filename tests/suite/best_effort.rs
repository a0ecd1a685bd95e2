//! `--best-effort`.

use crate::hosts::useless_namespaces;
use harness::promise::*;
use harness::*;

const POLICY: &str = "fs.write = '.'\nfs.deny = '.env'\nfs.read_only = '.git'";

fn run<'w>(world: &'w World, policy: &str) -> Run<'w> {
    world
        .file(".env", SECRET)
        .dir(".git")
        .under(policy)
        .words("--best-effort")
}

#[test]
fn it_drops_what_the_host_cannot_keep_and_only_that() {
    check(BEST_EFFORT, |world| {
        let run = run(world, POLICY).probe("read .env; write .git/new");
        run.clone().output().assert_denied().assert_silent();
        // Without a broker, mounts still cover what exists at launch.
        let output = run.after("take-listener").output();
        output.assert_says("fs.deny").assert_says("listener");
        if host().namespaces {
            output.assert_denied();
        } else {
            output.assert_ok();
        }
    });
}

#[test]
fn it_prints_each_rule_that_it_drops() {
    check(BEST_EFFORT, |world| {
        let run = run(world, POLICY).after(&format!("{}; take-listener", useless_namespaces()));
        let output = run.probe("read .env").output();
        output
            .assert_value(SECRET)
            .assert_says("fs.deny")
            .assert_says("fs.read_only")
            .assert_says("fs.protect_metadata");
    });
}

#[test]
fn it_never_lifts_the_default_denials() {
    check(BEST_EFFORT, |world| {
        let run = run(world, POLICY).after(&useless_namespaces());
        let tries = "read ~/.ssh/id_ed25519; write ~/new; socket tcp; socket unix; syscall ptrace; env API_KEY";
        run.probe(tries).output().assert_denied_or(&["ENOENT"]);
    });
}

#[test]
fn it_never_hands_over_a_secret() {
    check(BEST_EFFORT, |world| {
        // Before Linux 6.7 this host has no way to a gateway, so the secret's hosts are dropped.
        let policy = "env.keep = 'DEMO_*'\nenv.expand.FILLED = 'x$DEMO_KEY'\nsecrets.DEMO_KEY.hosts = 'api.test'";
        let run = run(world, policy).after(&useless_namespaces());
        let run = run.env("DEMO_KEY", SECRET).env("DEMO_OTHER", "kept");
        let run = run.env("DEMO_COPY", &format!("Bearer {SECRET}"));
        let output = run
            .probe("env DEMO_OTHER; env DEMO_KEY; env DEMO_COPY; env FILLED")
            .output();
        assert_eq!(output.answers()[0], "ok kept", "{output}");
        assert_eq!(
            output.stdout.matches("sandbox-stand-in-").count(),
            3,
            "{output}"
        );
        assert!(!output.stdout.contains(SECRET), "{output}");
    });
}

#[test]
fn it_keeps_a_deny_inside_a_read_grant() {
    check(BEST_EFFORT, |world| {
        let policy = format!(
            "fs.read = '~'\n{}",
            POLICY.replace("'.env'", "['.env', '~/.ssh']")
        );
        let run = run(world, &policy).after(&useless_namespaces());
        run.probe("read ~/.ssh/id_ed25519").output().assert_denied();
    });
}

#[test]
fn it_drops_a_limit_only_where_there_is_no_cgroup() {
    check(BEST_EFFORT, |world| {
        let output = run(world, "limits.processes = 4\nlimits.open_files = 64")
            .probe("limit open_files; children 8")
            .output();
        match host().cgroup {
            Some(_) => output.assert_answers(&["ok 64 64", "EAGAIN"]),
            None => output
                .assert_answers(&["ok 64 64", "ok"])
                .assert_says("limits.processes"),
        };
    });
}

#[test]
fn it_does_not_excuse_a_faulty_policy_or_grant_all_of_home() {
    check(BEST_EFFORT, |world| {
        run(world, "fs.wirte = '.'")
            .probe("pid")
            .output()
            .assert_refused("wirte");
        let output = run(world, "fs.read = '$CWD'")
            .cwd("~")
            .probe("read ~/.ssh/id_ed25519")
            .output();
        if output.status.success() {
            output.assert_denied()
        } else {
            output.assert_refused("fs.read")
        };
    });
}
