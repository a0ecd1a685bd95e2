//! `sectool doctor`.

use crate::hosts::useless_namespaces;
use harness::promise::*;
use harness::*;

#[test]
fn it_reports_on_the_host_as_text_and_as_json() {
    check(DOCTOR, |world| {
        let text = world.sectool(&["doctor"]);
        assert!(
            matches!(text.status.code(), Some(0 | 1)) && text.stdout.contains("Landlock"),
            "{text}"
        );
        let json = world.sectool(&["doctor", "--json"]);
        assert!(
            serde_json::from_str::<serde_json::Value>(&json.stdout)
                .is_ok_and(|json| json.is_object()),
            "{json}"
        );
        assert_eq!(json.status, text.status);
    });
}

#[test]
fn it_says_that_a_policy_runs_exactly_where_it_does() {
    check(DOCTOR, |world| {
        world.file(".env", SECRET);
        for (policy, key, kept) in [
            ("fs.write = '.'", "", true),
            ("fs.write = '.'\nfs.guard = '.env'", "", true),
            ("fs.read = '.'\nfs.deny = '.env'", "", true),
            (SUPERVISED, "", true),
            ("fs.write = '.'\nfs.deny = '.env'", "", true),
            ("fs.throwaway = '.'", "fs.throwaway", host().namespaces),
            (
                "limits.memory = '1GiB'",
                "limits.memory",
                host().cgroup.is_some(),
            ),
            ("fs.deny = '$VAULT'", "fs.deny", false),
        ] {
            let (file, runs) = (world.policy(policy), kept && host().landlock > 0);
            let report = world.sectool(&["doctor", &file]);
            report.assert_status(i32::from(!runs));
            assert!(
                runs || report
                    .stdout
                    .contains(if host().landlock > 0 { key } else { "Landlock" }),
                "{report}"
            );
            let run = world
                .direct()
                .args(&["sandbox-load", "--policy", &file, "true"]);
            run.output().assert_status(if runs { 0 } else { 125 });
        }
    });
}

#[test]
fn it_takes_a_stamped_executable() {
    check(DOCTOR, |world| {
        world.stamp("~/app/agent", "fs.throwaway = '.'");
        let report = world.sectool(&["doctor", "../app/agent", "--json"]);
        report.assert_status(i32::from(!host().namespaces || host().landlock == 0));
        assert!(
            serde_json::from_str::<serde_json::Value>(&report.stdout).is_ok(),
            "{report}"
        );
    });
}

#[test]
fn a_program_that_cannot_start_does_not_run_here() {
    check(DOCTOR, |world| {
        let (policy, launcher) = (world.policy(""), world.absolute("~/safe"));
        let assert_fails = |file: &str, cause: &str| {
            let report = world.sectool(&["doctor", file]);
            let text = &report.assert_status(1).stdout;
            assert!(
                text.contains("does not run here") && text.contains(cause),
                "{report}"
            );
            let run = world.direct().args(&["sandbox-load", file]).output();
            assert!(matches!(run.status.code(), Some(125..=127)), "{run}");
        };
        for command in ["no-such-agent", "./agent"] {
            let wrap = ["wrap", &policy, "-o", &launcher, "--", command];
            world.sectool(&wrap).assert_status(0);
            assert_fails(&launcher, "cannot run its command");
        }
        world.file("agent", "#!/bin/sh\n");
        assert_fails(&launcher, "Permission denied");
        for (line, cause) in [
            ("#!/no/such/sh", "it needs /no/such/sh"),
            ("#!/usr/bin/env no-such-node", "it needs no-such-node"),
            ("#!/bin/sh\r", "it needs /bin/sh\\"),
        ] {
            world.executable("agent", format!("{line}\n"));
            assert_fails(&launcher, cause);
        }
        world.executable("agent", "#!/usr/bin/env sh\n");
        let report = world.sectool(&["doctor", &launcher]);
        report.assert_status(i32::from(host().landlock == 0));
        world.file("download", std::fs::read(&launcher).unwrap());
        assert_fails("./download", "Permission denied");
    });
}

#[test]
fn it_notices_a_broken_configuration_without_a_file() {
    check(DOCTOR, |world| {
        let config = "~/.config/sandbox-load/config.toml";
        world.file("~/.config/sandbox-load/bad", "fs.wirte = 1");
        for (text, cause) in [
            ("signer = 'x'", "unknown key"),
            ("signers = 'missing'", "No such file"),
            ("signers = 'bad'", "bad:1"),
            ("ceiling = 'bad'", "wirte"),
        ] {
            for args in [&["doctor"][..], &["doctor", "--json"]] {
                let report = world.file(config, text).sectool(args);
                assert!(report.assert_status(1).stdout.contains(cause), "{report}");
            }
        }
        world.file("~/.config/sandbox-load/empty", "");
        world.file(config, "signers = 'empty'\nceiling = 'empty'");
        let report = world.sectool(&["doctor"]);
        report.assert_status(i32::from(host().landlock == 0));
    });
}

#[test]
fn it_tries_a_namespace_rather_than_trusting_unshare() {
    check(DOCTOR, |world| {
        let file = world.policy("fs.throwaway = '.'");
        let run = world
            .direct()
            .after(&useless_namespaces())
            .args(&["sectool", "doctor", &file]);
        run.output().assert_status(1);
    });
}

#[test]
fn it_names_the_signals_that_an_old_kernel_leaves_open() {
    check(DOCTOR, |world| {
        let report = world.sectool(&["doctor"]);
        let topic = if (1..6).contains(&host().landlock) {
            "signal"
        } else {
            "landlock"
        };
        assert!(report.stdout.to_lowercase().contains(topic), "{report}");
    });
}

#[test]
fn it_leaves_nothing_behind() {
    check(DOCTOR, |world| {
        let (file, before) = (
            world.policy("fs.create = '~/.cache/agent'"),
            world.tree("~"),
        );
        world
            .sectool(&["doctor", &file])
            .assert_status(i32::from(host().landlock == 0));
        assert_eq!(world.tree("~"), before);
    });
}

#[test]
fn a_file_that_cannot_be_read_is_an_error() {
    check(DOCTOR, |world| {
        world
            .sectool(&["doctor", "absent.toml"])
            .assert_status(2)
            .assert_says("absent.toml");
    });
}
