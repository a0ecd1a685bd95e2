//! `sectool init`, with stand-ins for the package managers. tests/real has the real ones.

use harness::promise::{Promise, always};
use harness::*;
use serde_json::{Value, json};

const INIT: Promise =
    always("Presets: `sectool init` writes a policy, and says what this host cannot keep");

/// With git, and what the test puts in `~/bin`.
fn init<'w>(world: &'w World, args: &str) -> Run<'w> {
    if !world.exists("~/bin/git") {
        world.require("git").symlink("~/bin/git", "/usr/bin/git");
    }
    let path = format!(
        "{}:{}",
        world.absolute(".venv/bin"),
        world.absolute("~/bin")
    );
    let run = world.direct().env("PATH", &path).args(&[binary("sectool")]);
    run.words("init").words(args)
}

/// What sandbox.toml adds to its presets.
fn written(world: &World) -> Value {
    let text = world.contents("sandbox.toml");
    let own = text.lines().filter(|line| !line.starts_with("extends"));
    let own = format!("base = false\n{}", own.collect::<Vec<_>>().join("\n"));
    let shown = world.sectool(&["show", "--json", &world.policy(&own)]);
    serde_json::from_str(&shown.assert_status(0).stdout).unwrap()
}

#[test]
fn it_names_the_projects_toolchains_and_the_agent() {
    check(INIT, |world| {
        world.file("Cargo.toml", "").file("web/package.json", "");
        world
            .file("web/node_modules/x/go.mod", "")
            .file("tests/data/deep/pom.xml", "");
        let output = init(world, "--agent aider --agent codex").output();
        output
            .assert_status(0)
            .assert_says("cargo named no registry");
        assert!(output.stdout.contains("sectool run codex"), "{output}");
        let line = r#"extends = ["workspace", "node", "rust", "codex", "aider"]"#;
        assert!(world.contents("sandbox.toml").contains(line));
        let run = world.loader().words("--policy sandbox.toml");
        run.probe("write new").output().assert_ok();
    });
}

#[test]
fn it_denies_secret_files_but_not_examples_or_tracked_ones() {
    check(INIT, |world| {
        let secrets = [".env", "a/tls.pem", "odd [$x]*\n.env"];
        for file in secrets
            .iter()
            .chain(&[".env.example", ".env.test", "node_modules/.env"])
        {
            world.file(file, "PRIVATE KEY");
        }
        world
            .file("a/ca.pem", "-----BEGIN CERTIFICATE")
            .file("b/.env/pyvenv.cfg", "");
        world
            .require("git")
            .direct()
            .sh("git init -q; git add .env.test")
            .output()
            .assert_status(0);

        let output = init(world, "--json").output();
        let report: Value = serde_json::from_str(&output.assert_status(0).stdout).unwrap();
        assert!(
            report["notes"][0]
                .as_str()
                .unwrap()
                .starts_with(".env.test is not hidden")
        );

        let mut unkept = report["unkept"].as_array().unwrap().iter();
        let is_refused = unkept.any(|unkept| unkept["refused"] == true);
        let run = world.loader().words("--policy sandbox.toml");
        assert!(!is_refused);
        let hidden = run.clone().sh("cat .env a/tls.pem odd* || :").output();
        assert!(
            !hidden.assert_status(0).stdout.contains("PRIVATE"),
            "{hidden}"
        );
        run.probe("read .env.example; read .env.test; read node_modules/.env; read a/ca.pem; read b/.env/pyvenv.cfg")
            .output()
            .assert_ok();
    });
}

#[test]
fn it_carries_mirrors_over_without_their_logins() {
    check(INIT, |world| {
        world
            .file("package.json", "")
            .file("setup.py", "")
            .file("go.mod", "");
        let says = |program: &str, text: &str| {
            world.executable(
                &format!("~/bin/{program}"),
                format!("#!/bin/sh\necho '{text}'"),
            );
        };
        says(
            "npm",
            &format!("; registry = \"x\"\nregistry = \"http://me:{SECRET}@localhost:1/n/\""),
        );
        says(
            "python3",
            "global.index-url=http://127.0.0.1:9/\n:env:.index-url=http://127.0.0.1:2/p",
        );
        says("go", "http://127.0.0.1:3,direct\noff");
        let run = init(world, "").env("UV_DEFAULT_INDEX", "http://127.0.0.1:4/u");
        run.output()
            .assert_status(0)
            .assert_says("login for 127.0.0.1:1");

        let policy = written(world);
        let reading = ["GET /**", "HEAD /**"];
        let requests = json!({
            "127.0.0.1:1": ["GET /**", "HEAD /**", "POST /n/-/npm/v1/security/**"],
            "127.0.0.1:2": reading, "127.0.0.1:3": reading, "127.0.0.1:4": reading,
        });
        assert_eq!(policy["net"], json!({ "requests": requests }));
        let mirrors = json!({
            "npm_config_registry": "http://localhost:1/n/",
            "PIP_INDEX_URL": "http://127.0.0.1:2/p",
            "UV_DEFAULT_INDEX": "http://127.0.0.1:4/u",
        });
        assert_eq!(policy["env"]["set"], mirrors);
        assert!(!world.contents("sandbox.toml").contains(SECRET));
    });
}

#[test]
fn it_runs_nothing_that_the_project_supplies() {
    check(INIT, |world| {
        world
            .file("package.json", "")
            .file("setup.py", "")
            .file(".env", "");
        let trap = format!("#!/bin/sh\n: > {}", world.absolute("~/ran"));
        world
            .executable(".venv/bin/npm", &trap)
            .symlink("~/bin/python3", ".venv/bin/npm");
        world.executable(
            "~/bin/npm",
            "#!/bin/sh\necho \"$(pwd) ${NODE_OPTIONS-unset}\" > ~/asked",
        );
        let setup = "git init -q; git add setup.py; git config core.fsmonitor $PWD/.venv/bin/npm";
        world
            .require("git")
            .direct()
            .sh(setup)
            .output()
            .assert_status(0);

        let options = format!("--require {}", world.absolute("hook.js"));
        init(world, "")
            .env("NODE_OPTIONS", &options)
            .output()
            .assert_status(0);
        assert!(!world.exists("~/ran"));
        assert_eq!(world.contents("~/asked"), "/ unset\n");
        world
            .direct()
            .words("git ls-files")
            .output()
            .assert_status(0);
        assert!(world.exists("~/ran"));
    });
}

#[test]
fn it_grants_the_files_that_the_users_git_configuration_names() {
    check(INIT, |world| {
        world.file(
            "~/.gitconfig",
            "[include]\npath = dots/work\n[core]\nexcludesFile = ~/ignored\n",
        );
        world
            .file("~/dots/work", "[commit]\ngpgSign = true\n")
            .file("~/ignored", "");
        init(world, "")
            .output()
            .assert_status(0)
            .assert_says("You sign commits");
        assert_eq!(
            written(world)["fs"]["read"],
            json!(["~/dots/work", "~/ignored"])
        );
    });
}

#[test]
fn it_never_overwrites_and_leaves_nothing_when_it_refuses() {
    check(INIT, |world| {
        init(world, "--agent claud")
            .output()
            .assert_status(2)
            .assert_says("claude-code");
        init(world, "")
            .cwd("~")
            .output()
            .assert_status(2)
            .assert_says("home directory");
        assert!(world.tree(".").is_empty() && !world.exists("~/sandbox.toml"));

        world.symlink("sandbox.toml", "~/target");
        init(world, "")
            .output()
            .assert_status(2)
            .assert_says("exists");
        world.file("~/target", "mine");
        init(world, "")
            .output()
            .assert_status(2)
            .assert_says("exists");
        assert_eq!(world.contents("~/target"), "mine");
    });
}

#[test]
fn a_suggested_line_can_go_at_the_end_of_what_it_writes() {
    check(INIT, |world| {
        init(world.file(".env", "A=1"), "")
            .output()
            .assert_status(0);
        let text = world.contents("sandbox.toml") + "net.allow = ['api.test']\n";
        let policy = written(world.file("sandbox.toml", text)).to_string();
        assert!(
            policy.contains(".env") && policy.contains("api.test"),
            "{policy}"
        );
    });
}
