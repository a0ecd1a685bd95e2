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
            (
                "fs.write = '.'\nfs.deny = '.env'",
                "fs.deny",
                host().namespaces,
            ),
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
        world
            .file(".env", SECRET)
            .stamp("~/app/agent", "fs.write = '.'\nfs.deny = '.env'");
        let report = world.sectool(&["doctor", "../app/agent", "--json"]);
        report.assert_status(i32::from(!host().namespaces || host().landlock == 0));
        assert!(
            serde_json::from_str::<serde_json::Value>(&report.stdout).is_ok(),
            "{report}"
        );
    });
}

#[test]
fn it_tries_a_namespace_rather_than_trusting_unshare() {
    check(DOCTOR, |world| {
        let file = world
            .file(".env", SECRET)
            .policy("fs.write = '.'\nfs.deny = '.env'");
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
