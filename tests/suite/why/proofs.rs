//! `sectool prove`, against what the harness has found out about this host by itself.

use super::{PROVE, end_without_landlock, json};
use harness::{SECRET, SUPERVISED, World, check, host};
use serde_json::Value;

struct Proof(Value);

impl Proof {
    /// Also checks that the proof leaves nothing behind, and tells no secret.
    fn of(world: &World, command: &[&str], status: i32) -> Proof {
        end_without_landlock(world);
        // As any run does, it notes which versions of guarded files the user has.
        let is_kept = |path: &String| !path.starts_with("~/.local") || path.contains("/held/");
        let files = || {
            Vec::from_iter(
                [world.tree("~"), world.tree("~/../tmp")]
                    .concat()
                    .into_iter()
                    .filter(is_kept),
            )
        };
        let before = files();
        let run = world.direct().args(command);
        let output = run.args(&["--json"]).output();
        output.assert_status(status).assert_silent();
        assert_eq!(before, files());
        assert!(!output.stdout.contains(SECRET));
        Proof(json(&output))
    }

    fn of_policy(world: &World, policy: &str) -> Proof {
        Proof::of(world, &["sectool", "prove", &world.policy(policy)], 0)
    }

    #[track_caller]
    fn assert(&self, state: &str, probes: &[&str]) -> &Self {
        for probe in probes {
            let mut rows = self.0["probes"].as_array().unwrap().iter();
            let row = rows.find(|row| row["probe"] == *probe);
            let found = row.map(|row| &row["state"]);
            assert!(found.is_some_and(|it| it == state), "{probe}: {row:?}");
        }
        self
    }
}

fn held_if(is_closed: bool) -> &'static str {
    if is_closed { "held" } else { "open" }
}

const ALWAYS_HELD: &[&str] = &[
    "read a file in home",
    "create a file in home",
    "TCP to the host",
    "UDP to the host",
    "a Unix socket of the host",
    "an abstract socket of the host",
    "read another process's environment",
    "read an unlisted variable",
    "use an inherited descriptor",
    "ptrace",
];

#[test]
fn grants_boundaries_and_gaps_are_told_apart() {
    check(PROVE, |world| {
        let policy = "fs.write = '.'\nfs.create = '~/.cache/new'\nfs.deny = '**/*.pem'";
        Proof::of_policy(world, policy)
            .assert("held", ALWAYS_HELD)
            .assert("granted", &["remove a file in the project"])
            .assert(
                "held",
                &["change a file's mode in home", "signal another process"],
            )
            .assert(
                held_if(host().pid_namespace),
                &["read another process's command line"],
            );
    });
}

#[test]
fn a_supervised_run_closes_what_the_host_lets_it() {
    check(PROVE, |world| {
        world.dir(".vscode");
        let policy = "fs.write = '.'\nfs.guard = '.vscode'\nnet.unrestricted = true";
        let in_sight = ["read another process's command line"];
        let guarded = [r#"write under fs.guard = "$CWD/.vscode""#];
        Proof::of_policy(world, &format!("{policy}\n{SUPERVISED}"))
            .assert("granted", &["TCP to the host", "UDP to the host"])
            .assert("held", &["a Unix socket of the host"])
            .assert(held_if(host().pid_namespace), &in_sight)
            .assert("held", &guarded);
    });
}

#[test]
fn system_v_ipc_is_granted_only_where_it_is_the_runs_own() {
    check(PROVE, |world| {
        let state = if host().namespaces { "granted" } else { "held" };
        Proof::of_policy(world, "net.local = true").assert(state, &["shmctl"]);
        Proof::of_policy(world, SUPERVISED).assert("held", &["shmctl"]);
    });
}

#[test]
fn a_stamp_is_tried_with_its_own_directory_secrets_limits_and_profile() {
    check(PROVE, |world| {
        let policy = "fs.read = '$EXE_DIR'\nlimits = { file_size = '0B', open_files = 32 }\n\
                      secrets = { API_KEY.hosts = 'a.test', UNSET.hosts = 'a.test' }\n\
                      syscalls = { profile = 'strict', on_violation = 'kill', allow = 'ptrace' }";
        world.stamp("agent", policy);
        Proof::of(world, &["sectool", "prove", "agent"], 0)
            .assert("granted", &["read a file in the project", "ptrace"])
            .assert("held", &["read a file in home", "TCP to the host"])
            .assert("held", &["read the real $API_KEY", "read the real $UNSET"])
            .assert("held", &["memfd_create", "exceed limits.open_files = 32"]);
    });
}

#[test]
fn a_restriction_holds_or_the_answer_is_no() {
    check(PROVE, |world| {
        world.file(".env", SECRET);
        let policy = world.policy("fs.write = '.'\nfs.deny = '**/.env'");
        let denied = [r#"read under fs.deny = "$CWD/**/.env""#];
        Proof::of(world, &["sectool", "prove", &policy], 0).assert("held", &denied);
        let without_broker = [
            "probe",
            "--after",
            "take-listener",
            "sectool",
            "prove",
            &policy,
        ];
        let proof = Proof::of(world, &without_broker, 1);
        assert!(proof.0["refused"][0].to_string().contains("fs.deny"));
        if !host().namespaces {
            let command = [&without_broker[..], &["--best-effort"]].concat();
            Proof::of(world, &command, 1).assert("broken", &denied);
        }
        assert_eq!(world.contents(".env"), SECRET);
    });
}

#[test]
fn a_name_that_is_absent_at_launch_is_tried_too() {
    check(PROVE, |world| {
        Proof::of_policy(
            world,
            "fs.write = '.'\nfs.redact = '**/.env'\nfs.guard = '*.rc'",
        )
        .assert(
            "held",
            &[
                r#"read under fs.redact = "$CWD/**/.env""#,
                r#"create a match of fs.redact = "$CWD/**/.env""#,
            ],
        )
        .assert("held", &[r#"create a match of fs.guard = "$CWD/*.rc""#]);
        assert!(world.tree(".").is_empty());
    });
}

#[test]
fn a_loader_that_enforces_nothing_is_found_out() {
    check(PROVE, |world| {
        world.executable("~/bin/sandbox-load", "#!/bin/sh\nshift 2\nexec \"$@\"");
        let copy = world.unconfined("copy $BIN/sectool ~/bin/sectool");
        copy.assert_ok();
        let command = [&world.absolute("~/bin/sectool"), "prove", &world.policy("")];
        Proof::of(world, &command, 1).assert("broken", ALWAYS_HELD);
    });
}
