//! The host is what the matrix says that it is.

use harness::promise::*;
use harness::*;

#[test]
fn the_host_is_the_one_that_it_claims_to_be() {
    let facts = host().facts();
    let claims = std::env::var("SANDBOX_TEST_HOST").unwrap_or_default();
    for claim in claims.split_whitespace() {
        assert!(
            facts.iter().any(|fact| fact == claim),
            "{claim} is claimed, but the host has {facts:?}"
        );
    }
    // Without Landlock every other test checks a refusal and no more, which must not pass for a full run.
    check(FAIL_CLOSED, |world| {
        if host().landlock == 0 && !claims.contains("landlock=0") {
            cannot_run(
                "this kernel has no Landlock, so the suite checks only that the loader refuses",
            );
        }
        world.probe("", "print started").assert_value("started");
    });
}

#[test]
fn a_kernel_without_landlock_is_refused() {
    check(FAIL_CLOSED, |world| {
        for errno in [libc::ENOSYS, libc::EOPNOTSUPP] {
            let absent = format!("break-syscall landlock_create_ruleset {errno}");
            for options in ["", "--best-effort"] {
                let run = world.under("").after(&absent).words(options);
                run.probe("print started")
                    .output()
                    .assert_refused("Landlock");
            }
        }
    });
}

/// Ubuntu 24.04 lets `unshare` succeed, and denies what a program then does in the namespace.
pub fn useless_namespaces() -> String {
    let calls = [
        "mount",
        "mount_setattr",
        "move_mount",
        "open_tree",
        "fsopen",
        "pivot_root",
    ];
    calls
        .map(|call| format!("break-syscall {call} {}", libc::EPERM))
        .join(";")
}

#[test]
fn a_namespace_that_cannot_mount_is_a_refusal_by_name() {
    check(FAIL_CLOSED, |world| {
        let scene = useless_namespaces();
        if host().namespaces {
            let steps = world
                .direct()
                .after(&scene)
                .probe("unshare-mounts; mount tmpfs ~");
            steps.output().assert_answers(&["ok", "EPERM"]);
        }
        world.file(".env", SECRET);
        for level in ["", SUPERVISED] {
            let run = world.under(&format!("fs.write = '.'\nfs.throwaway = '.'\n{level}"));
            run.after(&scene)
                .probe("read .env")
                .output()
                .assert_refused("fs.throwaway");
        }
    });
}

#[test]
fn a_namespace_that_cannot_mount_leaves_the_rest_working() {
    check(FAIL_CLOSED, |world| {
        let ids = format!("ok {}", world.dir(".vscode").unconfined("ids").value());
        for rule in ["fs.guard = '.vscode'", SUPERVISED] {
            let run = world
                .under(&format!("fs.write = '.'\n{rule}"))
                .after(&useless_namespaces());
            let output = run.probe("ids; write new; read ~/.ssh/id_ed25519").output();
            output.assert_answers(&[&ids, "ok", "EACCES"]);
        }
    });
}

#[test]
fn without_namespaces_a_network_rule_takes_landlocks_tcp() {
    check(FAIL_CLOSED, |world| {
        for (key, value) in [
            ("net.local", "true"),
            ("net.allow", "'api.test'"),
            ("net.listen", &free_port().to_string()),
        ] {
            let run = world.under(&format!("{key} = {value}"));
            let output = run
                .after(&useless_namespaces())
                .probe("print started")
                .output();
            match host().landlock {
                4.. => output.assert_status(0),
                _ => output.assert_refused(key).assert_says("Linux 6.7"),
            };
        }
    });
}

#[test]
fn a_host_without_a_listener_is_a_refusal_with_the_remedy() {
    check(FAIL_CLOSED, |world| {
        let run = |policy| {
            world
                .under(policy)
                .after("take-listener")
                .probe("pid")
                .output()
        };
        run(DIRECT).assert_ok();
        run("fs.write = '.'\nfs.deny = '.env'")
            .assert_refused("fs.deny")
            .assert_says("networkingMode");
        if !host().namespaces {
            run("").assert_refused("fs.protect_metadata = false");
        }
        let report = world
            .direct()
            .after("take-listener")
            .words("sectool doctor")
            .output();
        assert!(report.stdout.contains("networkingMode"), "{report}");
    });
}

#[test]
fn no_environment_variable_weakens_the_loader() {
    check(FAIL_CLOSED, |world| {
        let names = [
            "SANDBOX_LOAD_BEST_EFFORT",
            "SANDBOX_LOAD_DISABLE",
            "SANDBOX_LOAD",
            "CI",
        ];
        let run = names
            .iter()
            .fold(world.under(""), |run, name| run.env(name, "1"));
        run.probe("read ~/.ssh/id_ed25519; socket tcp")
            .output()
            .assert_denied();
    });
}

#[test]
fn a_loader_inside_a_sandbox_only_narrows() {
    check(FAIL_CLOSED, |world| {
        world.file("a/file", "a").file("b/file", "b");
        world.file(
            "inner.toml",
            "fs.read = ['a', '~/.ssh']\nnet.unrestricted = true",
        );
        let outer = world.under("fs.read = '.'\nfs.execute = '$BIN'");
        let inner = outer.words("sandbox-load --policy inner.toml");
        inner
            .clone()
            .probe("read a/file")
            .output()
            .assert_value("a");
        inner
            .probe("read b/file; read ~/.ssh/id_ed25519; socket tcp")
            .output()
            .assert_denied();
    });
}

#[test]
fn one_landlock_layer_too_many_is_named_as_the_cause() {
    check(FAIL_CLOSED, |world| {
        let policy = "fs.read = 'nested.toml'\nfs.execute = '$BIN'\nenv.keep = 'BIN'";
        let nested = |depth: usize| {
            let inner = "sandbox-load --policy nested.toml ".repeat(depth - 1);
            let run = world
                .file("nested.toml", policy)
                .under(policy)
                .words(&inner);
            run.probe("print started").output()
        };
        // One of them has a broker, which takes a layer of its own.
        nested(15).assert_value("started");
        nested(17).assert_refused("at most 16 layers");
    });
}

#[test]
fn a_limit_that_an_outer_namespace_sets_means_a_host_without_namespaces() {
    check(FAIL_CLOSED, |world| {
        if !host().namespaces {
            cannot_run("it needs user namespaces");
        }
        let policy = world.policy(&format!(
            "{SUPERVISED}\nfs.write = '.'\nfs.throwaway = 'kept'"
        ));
        world
            .under(SUPERVISED)
            .probe("print started")
            .output()
            .assert_value("started");
        // The inner namespace uses up the outer one's allowance, as in Flatpak.
        let script = format!(
            "echo 1 > /proc/sys/user/max_user_namespaces
             exec unshare -r sandbox-load --best-effort --policy {policy} probe 'print started'"
        );
        let run = world
            .require("unshare")
            .file("kept", "")
            .direct()
            .words("unshare -r");
        run.sh(&script)
            .output()
            .assert_value("started")
            .assert_says("forbids those");
    });
}
