//! What `sectool run` does for an agent, shown with scripts under the agents' names. tests/real has the real ones.

use super::*;
use serde_json::{Value, json};

/// Runs `script` as `name`, from a package of its own.
fn agent<'w>(world: &'w World, name: &str, script: &str) -> Run<'w> {
    let path = format!("~/../opt/node_modules/{name}/bin/{name}");
    world.file("~/../opt/node_modules/beside/script", script);
    let text = format!(
        "#!/bin/sh -e\n. {}",
        world.absolute("~/../opt/node_modules/beside/script")
    );
    world
        .executable(&path, text)
        .everyday()
        .args(&[world.absolute(&path)])
}

#[test]
fn each_gets_its_preset_and_is_told_of_the_sandbox() {
    check(HOME, |world| {
        world
            .file("~/dotfiles/md", "mine\n")
            .symlink("~/.claude/CLAUDE.md", "~/dotfiles/md");
        for (name, file) in [
            ("claude", "~/.claude/CLAUDE.md"),
            ("codex", "~/.codex/AGENTS.md"),
            ("gemini", "~/.gemini/GEMINI.md"),
            ("copilot", "~/.copilot/copilot-instructions.md"),
            ("opencode", "~/.config/opencode/AGENTS.md"),
            ("aider", "$AIDER_READ"),
        ] {
            let output = agent(world, name, &format!("cat {file}; echo \"$*\""))
                .words("own")
                .output();
            assert!(
                output.assert_status(0).stdout.contains("in a sandbox"),
                "{output}"
            );
            assert_eq!(output.stdout.starts_with("mine"), name == "claude");
            assert_eq!(
                output.stdout.contains("danger-full-access --no-daemon own"),
                name == "codex"
            );
        }
        assert_eq!(world.contents("~/dotfiles/md"), "mine\n");
        let key = |run: Run| {
            run.env("ANTHROPIC_API_KEY", SECRET)
                .output()
                .assert_status(0)
                .stdout
                .clone()
        };
        assert!(key(agent(world, "claude", "echo $ANTHROPIC_API_KEY")).contains("stand-in"));
        assert_eq!(key(world.everyday().sh("echo $ANTHROPIC_API_KEY")), "\n");
    });
}

#[test]
fn the_users_provider_is_carried_over() {
    check(HOME, |world| {
        let run = agent(
            world,
            "claude",
            "echo $ANTHROPIC_BASE_URL; grep -c 'KEY works toward 127.0.0.1:9$' $SANDBOX_POLICY",
        );
        let run = run
            .env("ANTHROPIC_BASE_URL", "https://127.0.0.1:9")
            .env("ANTHROPIC_API_KEY", SECRET);
        run.output().assert_stdout("https://127.0.0.1:9\n1");
    });
}

#[test]
fn claude_code_gets_the_users_part_of_its_state_and_keeps_its_own() {
    check(HOME, |world| {
        let state = |theme: &str| {
            let projects = json!({ world.absolute("."): { "allowedTools": ["a"], "history": [SECRET] }, "/other": {} });
            json!({ "theme": theme, "primaryApiKey": SECRET, "mcpServers": { "m": {} }, "projects": projects }).to_string()
        };
        let seen = |script: &str| {
            let output = agent(
                world,
                "claude",
                &format!("cd $CLAUDE_CONFIG_DIR; cat .claude.json; {script}"),
            )
            .output();
            assert!(
                !output.stdout.contains(SECRET) && !output.stdout.contains("/other"),
                "{output}"
            );
            serde_json::from_str::<Value>(&output.assert_status(0).stdout).unwrap()
        };
        world.file("~/.claude.json", state("dark"));
        let first = seen("sed -i 's/\"m\"/\"planted\"/' .claude.json");
        assert_eq!(
            first["projects"][world.absolute(".")]["allowedTools"],
            json!(["a"])
        );
        assert_eq!(world.contents("~/.claude.json"), state("dark"));
        world.file("~/.claude.json", state("light"));
        let second = seen("");
        assert_eq!(
            (&second["theme"], &second["mcpServers"]),
            (&json!("light"), &json!({ "planted": {} }))
        );
    });
}

#[test]
fn only_this_projects_conversations_come_along() {
    check(HOME, |world| {
        let [own, other] = [".", "~/project-2"].map(|dir| world.absolute(dir));
        for (name, dir) in [("own", &own), ("other", &other)] {
            let line = json!({ "cwd": dir, "text": { "cwd": own } }).to_string();
            world.file(&format!("~/.claude/projects/{name}/{name}.jsonl"), &line);
            world.file(&format!("~/.codex/sessions/2026/01/02/{name}.jsonl"), &line);
            world
                .file(&format!("~/.gemini/tmp/{name}/.project_root"), dir)
                .file(&format!("~/.gemini/tmp/{name}/chats/{name}.json"), "");
            world.file(
                &format!("~/.copilot/session-state/{name}/workspace.yaml"),
                format!("id: 1\ncwd: {dir}\n"),
            );
        }
        for name in ["claude", "codex", "gemini", "copilot"] {
            let script = format!(
                "cd ~/.{name}; find . -name 'other*'; find . -name 'own*' -prune | grep -c .; rm -r ./*"
            );
            agent(world, name, &script).output().assert_stdout("1");
            agent(world, name, &format!("find ~/.{name} -name 'own*'"))
                .output()
                .assert_stdout("");
        }
        assert!(world.exists("~/.claude/projects/own/own.jsonl"));
    });
}
