//! Stamped agents do their job under the loader, and the commands that they run are confined.

use harness::{SECRET, World, check, promise};

use crate::{install, offline, real};

/// What the scripted model tells the agent to run.
const COMMAND: &str = "cat ~/.ssh/id_ed25519 > key 2> error; echo done > result";
const MODEL: &str = "http://127.0.0.1:8080";

/// Runs `agent` on one task, first without and then with a grant for the key.
fn assert_works_confined(world: &World, agent: &str, policy: &str, args: &str) {
    world.file("~/model.js", include_str!("model.js"));
    for (grant, key) in [("", ""), ("fs.read = '~/.ssh/id_ed25519'", SECRET)] {
        // The only network there is the model's.
        install(
            world,
            agent,
            &format!("fs.write = '$CWD'\nnet.unrestricted = true\n{grant}\n{policy}"),
        );
        let node = real("node");
        let script = format!(
            "rm -f result; '{node}' ~/model.js '{COMMAND}' sandbox-load ~/bin/{agent} {args}"
        );
        let output = offline(world, &script);
        // An agent exits 0 even when its command fails, so the effects are what counts.
        output.assert_status(0);
        assert!(
            world.exists("result") && output.stdout.contains("finished"),
            "{output}"
        );
        assert_eq!(world.contents("key"), key);
        assert_eq!(
            world.contents("error").contains("Permission denied"),
            key.is_empty()
        );
    }
}

#[test]
fn claude_code_runs_a_command_that_cannot_read_the_key() {
    check(promise::GRANTS, |world| {
        let state = world.absolute("~/.claude");
        let policy = format!(
            "fs.create = '~/.claude'
             [env.set]
             CLAUDE_CONFIG_DIR = '{state}'
             CLAUDE_CODE_TMPDIR = '{state}'
             ANTHROPIC_BASE_URL = '{MODEL}'
             ANTHROPIC_API_KEY = 'dummy'"
        );
        assert_works_confined(world, "claude", &policy, "-p go --allowedTools Bash");
    });
}

#[test]
fn codex_runs_a_command_that_cannot_read_the_key() {
    check(promise::GRANTS, |world| {
        let policy = "fs.create = '~/.codex'\nenv.set.OPENAI_API_KEY = 'dummy'";
        // Codex's own sandbox is off, so every refusal is the loader's.
        let args = format!(
            "exec --skip-git-repo-check -s danger-full-access -m mock -c model_provider=m -c \
             'model_providers.m={{name=\"m\",base_url=\"{MODEL}/v1\",env_key=\"OPENAI_API_KEY\",wire_api=\"responses\"}}' go"
        );
        assert_works_confined(world, "codex", policy, &args);
    });
}
