//! What holds for every preset.

use super::{PRESETS, extends};
use harness::*;
use policy_format::credentials::{self, Kind};
use serde_json::Value;

/// What the user's shell finds on its PATH, or reads as it starts.
const PROGRAMS: &str = ".local/bin/x .cargo/bin/x .rustup/toolchains/t/bin/x go/bin/x .bun/bin/x \
    .nvm/versions/node/v/bin/x .pyenv/shims/x .local/share/mise/shims/x .local/share/pnpm/x \
    .local/share/uv/python/p/bin/x .local/share/claude/versions/x .opencode/bin/x \
    .sdkman/candidates/java/current/bin/x .cargo/config.toml";

fn names(world: &World) -> Vec<String> {
    let listing = world.sectool(&["presets", "--json"]);
    let listing: Value = serde_json::from_str(&listing.assert_status(0).stdout).unwrap();
    let presets = listing["presets"].as_array().unwrap().iter();
    presets
        .map(|preset| preset["name"].as_str().unwrap().into())
        .collect()
}

/// All but `git-read-only`, which takes namespaces beside `workspace`, and `open`, which is risky.
fn together(world: &World) -> String {
    let mut names = names(world);
    names.retain(|name| name != "git-read-only" && name != "open");
    extends(&names.join(" "))
}

/// Makes each of `files` in the home directory, and gives `operation` on each.
fn on_each(world: &World, files: &str, operation: &str) -> String {
    let operations = files.split_whitespace().map(|file| {
        world.file(&format!("~/{file}"), "");
        format!("{operation} ~/{file}")
    });
    world.on_host(&operations.collect::<Vec<_>>().join(";"))
}

#[test]
fn each_preset_starts_and_says_nothing() {
    check(PRESETS, |world| {
        for name in names(world) {
            world
                .probe(&extends(&name), "pid")
                .assert_ok()
                .assert_silent();
        }
    });
}

#[test]
fn no_preset_is_risky() {
    check(PRESETS, |world| {
        let policy = world.policy(&together(world));
        world
            .sectool(&["check", "--deny-warnings", &policy])
            .assert_status(0);
    });
}

#[test]
fn no_preset_opens_a_credential() {
    check(PRESETS, |world| {
        let mut files = String::new();
        for location in credentials::locations("~".as_ref(), |_| None) {
            let file = match location.kind {
                Kind::Directory => location.path.join("key"),
                _ => location.path,
            };
            files.extend(
                file.strip_prefix("~")
                    .map(|it| format!("{} ", it.display())),
            );
        }
        let opens = on_each(world, &files, "open");
        world.probe(&together(world), &opens).assert_denied();
        let in_private_home = opens.replace(&world.absolute("~"), "~");
        world
            .probe(&together(world), &in_private_home)
            .assert_errno(&["ENOENT"]);
        world.probe("fs.read = '~'", &opens).assert_ok();
    });
}

#[test]
fn installed_programs_can_be_read_and_not_changed() {
    check(PRESETS, |world| {
        let (policy, writes) = (together(world), on_each(world, PROGRAMS, "write"));
        world
            .probe(&policy, &writes.replace("write ", "open "))
            .assert_ok();
        world.probe(&policy, &writes).assert_denied();
        world.probe("fs.write = '~'", &writes).assert_ok();
    });
}

#[test]
fn presets_lists_each_and_prints_one_as_a_policy() {
    check(PRESETS, |world| {
        let listing = world.sectool(&["presets"]).stdout;
        assert!(
            listing.contains("\nrust           Rust: cargo"),
            "{listing}"
        );

        let shown = |policy: &str| world.sectool(&["show", &world.policy(policy)]).stdout;
        let printed = world.sectool(&["presets", "codex"]).stdout;
        assert!(shown(&printed).contains("optional = true"));
        assert_eq!(shown(&printed), shown(&extends("codex")));
        assert_eq!(shown(&shown(&extends("java"))), shown(&extends("java")));

        let typo = world.sectool(&["presets", "pyton"]);
        typo.assert_status(2).assert_says("did you mean `python`?");
    });
}

#[test]
fn git_hands_github_the_stand_in() {
    check(PRESETS, |world| {
        let script = r#"printf 'url=https://github.com\n' | git credential fill | grep -Fx "password=$GH_TOKEN""#;
        let run = world.require("git").under(&extends("github"));
        let output = run.env("GH_TOKEN", SECRET).sh(script).output();
        assert!(!output.assert_status(0).stdout.contains(SECRET));
    });
}

#[test]
fn ssh_agent_signs_with_a_key_that_cannot_be_read() {
    check(PRESETS, |world| {
        world.require("ssh-agent").file(
            "inside",
            "
            ssh-keygen -Y sign -n test -f ~/.ssh/key.pub < /dev/null | head -n 1
            cat ~/.ssh/key 2> /dev/null || echo closed",
        );
        let script = format!(
            r#"ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/key
            ssh-agent -a ~/agent sh -ec 'ssh-add -q ~/.ssh/key; sandbox-load --policy {} sh < inside'"#,
            world.policy(&extends("ssh-agent"))
        );
        let output = world.direct().sh(&script).output();
        match host().landlock {
            0 => output.assert_refused("Landlock"),
            _ => output.assert_stdout("-----BEGIN SSH SIGNATURE-----\nclosed"),
        };
    });
}

#[test]
fn a_launcher_starts_inside_and_applies_the_hosts_configuration() {
    check(PRESETS, |world| {
        let ceiling = |text: &str| world.file("~/.config/sandbox-load/ceiling.toml", text);
        world.file(
            "~/.config/sandbox-load/config.toml",
            "ceiling = 'ceiling.toml'",
        );
        let launcher = world.absolute("~/.local/bin/safe");
        let wrap = [
            "wrap",
            &world.policy("extends = 'user-tools'\nenv.keep = 'A'"),
            "-o",
            &launcher,
            "--",
            "true",
        ];
        world.sectool(&wrap).assert_status(0);
        let inside = || {
            world
                .under(&extends("user-tools"))
                .args(&["env", &launcher])
                .output()
        };
        ceiling("extends = 'user-tools'\nenv.keep = 'A'");
        inside().assert_status(0).assert_silent();
        ceiling("extends = 'user-tools'");
        inside().assert_refused("env.keep");
    });
}
