//! The examples in the README and the manual do what they say, and what those pages name exists.
#![cfg(target_os = "linux")]

use harness::promise::COMMAND;
use harness::*;
use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| match path.is_dir() {
        true if path.ends_with("target") || path.ends_with(".git") => Vec::new(),
        true => files(&path, extension),
        false => Vec::from_iter((path.extension() == Some(extension.as_ref())).then_some(path)),
    };
    entries.flat_map(below).collect()
}

fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(page)).unwrap()
}

fn blocks(page: impl AsRef<Path>, language: &str) -> Vec<String> {
    let text = read(page);
    let fenced = text.split("```").skip(1).step_by(2);
    let bodies = fenced.filter_map(|block| block.strip_prefix(&format!("{language}\n")));
    bodies.map(str::to_owned).collect()
}

/// Runs each `$ command` of a console block, and compares what it prints with what the page shows.
fn replay(world: &World, block: &str) {
    for example in format!("\n{block}").split("\n$ ").skip(1) {
        let (command, shown) = example.split_once('\n').unwrap();
        let output = world.direct().sh(&format!("exec 2>&1; {command}")).output();
        let printed = output.stdout.replace(&world.absolute("~"), "/home/me");
        let lines = printed
            .lines()
            .filter(|line| !line.contains("harmless probe"));
        assert_eq!(
            Vec::from_iter(lines),
            Vec::from_iter(shown.lines()),
            "{command}"
        );
    }
}

#[test]
fn the_demo_shows_an_agent_at_work_and_refused() {
    check(COMMAND, |world| {
        let (demo, bin) = (root().join("examples/demo"), binary("probe"));
        let run = world
            .direct()
            .env("SANDBOX_TEST_BIN", bin.parent().unwrap().to_str().unwrap());
        let output = run.args(&[demo]).output();
        let (free, confined) = output
            .assert_status(0)
            .stdout
            .split_once("$ sandbox-load")
            .unwrap();
        assert!(
            !free.contains("denied") && confined.matches("denied").count() == 2,
            "{output}"
        );
    });
}

#[test]
fn the_readmes_commands_run() {
    check(COMMAND, |world| {
        if !host().namespaces {
            cannot_run("--review takes user namespaces");
        }
        world.executable(
            "~/bin/claude",
            "#!/bin/sh\n! cat ~/.ssh/id_ed25519 && touch edited",
        );
        world.executable("agent", fs::read("/bin/true").unwrap());
        world.file("policy.toml", &blocks("README.md", "toml")[0]);
        let script = format!(
            "PATH=~/.local/bin:~/bin:$PATH\n{}",
            blocks("README.md", "sh").concat()
        );
        world.direct().sh(&script).output().assert_status(0);
        assert!(world.exists("edited"));
        world.file(".env", SECRET).file("~/notes/todo", "ship it\n");
        replay(world, &blocks("README.md", "console")[0]);
    });
}

#[test]
fn every_policy_that_a_page_shows_is_valid() {
    check(COMMAND, |world| {
        let all = files(root(), "md")
            .into_iter()
            .flat_map(|page| blocks(page, "toml"));
        let is_policy =
            |block: &String| !block.contains("[dependencies]") && !block.contains("signers =");
        let policies: Vec<_> = all.filter(is_policy).collect();
        assert!(policies.len() > 3);
        for policy in policies {
            world
                .sectool(&["check", &world.policy(&policy)])
                .assert_status(0);
        }
    });
}

#[test]
fn why_and_explain_print_what_their_pages_show() {
    check(COMMAND, |world| {
        world.require("curl");
        world
            .file("~/notes/todo", "")
            .file(".env", "")
            .stamp("agent", "");
        world.file("sandbox.toml", "[fs]\nread = '.'\ndeny = '**/.env*'");
        replay(world, &blocks("docs/checking.md", "console")[0]);
        replay(world, &blocks("docs/explaining.md", "console")[0]);
    });
}

#[test]
fn signing_works_as_its_page_says() {
    check(COMMAND, |world| {
        world.require("ssh-keygen").require("readelf");
        world
            .executable("agent", fs::read("/bin/true").unwrap())
            .file("sandbox.toml", "");
        let output = world
            .direct()
            .sh(&blocks("docs/signing.md", "sh").concat())
            .output();
        assert!(
            output
                .assert_status(0)
                .stdout
                .contains("Good \"sandbox-load\" signature"),
            "{output}"
        );
    });
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    for page in files(root(), "md") {
        let text = read(&page);
        let links = text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_section = || {
                read(&target)
                    .lines()
                    .any(|it| it.starts_with('#') && anchor(it) == section)
            };
            assert!(
                target.exists() && (section.is_empty() || has_section()),
                "{link} in {page:?}"
            );
        }
    }
}

#[test]
fn each_known_flaw_names_a_test_that_exists() {
    let code: String = files(root(), "rs").into_iter().map(read).collect();
    let page = read("docs/security.md");
    let quoted = page.split('`').skip(1).step_by(2);
    let tests: Vec<_> = quoted.filter(|it| it.matches('_').count() > 2).collect();
    assert!(tests.len() > 20);
    for name in tests {
        assert!(code.contains(&format!("fn {name}()")), "{name}");
    }
}
