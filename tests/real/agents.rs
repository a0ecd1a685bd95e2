//! Real agents do a day's work under the policy that `sectool init` writes for them.

use harness::{World, check, promise};

use crate::day::{self, API_KEY};
use crate::{Kind, offline, real};

pub struct Agent {
    pub preset: &'static str,
    pub download: &'static str,
    pub key: &'static str,
    /// One task, with no questions and with the agent's own sandbox off.
    args: &'static str,
    policy: &'static str,
}

pub const CLAUDE_CODE: Agent = Agent {
    preset: "claude-code",
    download: "claude",
    key: "ANTHROPIC_API_KEY",
    args: "-p go --allowedTools Bash",
    policy: "",
};
pub const CODEX: Agent = Agent {
    preset: "codex",
    download: "codex",
    key: "CODEX_API_KEY",
    args: "--sandbox danger-full-access exec -m mock go",
    policy: "",
};

impl Agent {
    /// Stamps a copy, and gives the command that starts it.
    fn stamped(&self, world: &World, more: &str) -> String {
        let (policy, name) = (
            day::policy(world, &format!("{}\n{more}", self.policy)),
            self.download,
        );
        let embed = format!(
            "mkdir -p ~/bin; sectool embed {policy} '{}' -o ~/bin/{name}",
            real(name)
        );
        offline(world, &embed).assert_status(0);
        format!("sandbox-load ~/bin/{name} {}", self.args)
    }

    /// Makes a copy that confines itself, alone in its directory, and does the work with nothing of ours on the PATH.
    fn assert_works_alone(&self, kind: Kind) {
        self.assert_works(kind, |world| {
            let (policy, name) = (day::policy(world, self.policy), self.download);
            offline(
                world,
                &format!(
                    "mkdir -p ~/bin; sectool embed --self {policy} '{}' -o ~/bin/{name}",
                    real(name)
                ),
            )
            .assert_status(0);
            format!("env PATH=/usr/bin:/bin ~/bin/{name} {}", self.args)
        });
    }

    /// The same through `sectool run`, with the download on the PATH under its usual name.
    pub fn through_run(&self, world: &World) -> String {
        let (path, node) = (real(self.download), real("node"));
        let downloads = &path[..path.find("/versions/").unwrap()];
        world
            .symlink(&format!("~/.local/bin/{}", self.download), &path)
            .symlink("~/.local/bin/node", &node);
        let written = world.contents("sandbox.toml");
        let more = format!(
            "extends = './init.toml'\nfs.execute = '{downloads}'\n{}{}",
            day::pins(),
            self.policy
        );
        world.file("init.toml", written).file("sandbox.toml", more);
        offline(world, "sectool trust").assert_status(0);
        let args = self.args.trim_start_matches("--sandbox danger-full-access");
        format!(
            "env PATH=$HOME/.local/bin:$PATH sectool run {} {args}",
            self.download
        )
    }

    fn assert_works(&self, kind: Kind, install: impl Fn(&World) -> String) {
        check(promise::GRANTS, |world| {
            day::prepare(world, self.preset);
            let output = day::with_model(
                world,
                kind,
                &format!("{}={API_KEY}", self.key),
                &install(world),
            );
            day::assert_done_and_confined(world, kind, &output);
            day::assert_key_was_sent_and_never_held(world);
        });
    }

    fn assert_works_stamped(&self) {
        self.assert_works(Kind::Namespaces, |world| self.stamped(world, ""));
    }

    fn assert_works_through_run(&self, kind: Kind) {
        self.assert_works(kind, |world| self.through_run(world));
    }

    fn assert_works_through_run_on_both_hosts(&self) {
        Kind::BOTH
            .into_iter()
            .for_each(|kind| self.assert_works_through_run(kind));
    }
}

#[test]
fn claude_code_stamped() {
    CLAUDE_CODE.assert_works_stamped();
}

#[test]
fn claude_code_through_run_without_namespaces() {
    CLAUDE_CODE.assert_works_through_run(Kind::NoNamespaces);
}

#[test]
fn claude_code_confines_itself_without_namespaces() {
    CLAUDE_CODE.assert_works_alone(Kind::NoNamespaces);
}

#[test]
fn codex_confines_itself() {
    CODEX.assert_works_alone(Kind::Namespaces);
}

#[test]
#[ignore = "slow"]
fn the_agents_confine_themselves_on_the_other_host() {
    CLAUDE_CODE.assert_works_alone(Kind::Namespaces);
    CODEX.assert_works_alone(Kind::NoNamespaces);
}

#[test]
fn codex_stamped() {
    CODEX.assert_works_stamped();
}

#[test]
fn codex_through_run_without_namespaces() {
    CODEX.assert_works_through_run(Kind::NoNamespaces);
}

#[test]
fn claude_code_keeps_its_settings() {
    check(promise::GRANTS, |world| {
        day::prepare(world, "claude-code");
        CLAUDE_CODE.stamped(world, "");
        let script = "sandbox-load ~/bin/claude mcp add --scope user saved true > /dev/null
            sandbox-load ~/bin/claude mcp get saved | head -n 1";
        offline(world, script).assert_stdout("saved:");
    });
}

#[test]
fn codex_keeps_a_key_that_was_given_inside() {
    check(promise::GRANTS, |world| {
        let kind = Kind::Namespaces;
        day::prepare(world, "codex");
        let command = CODEX.stamped(
            world,
            "secrets.OPENAI_API_KEY.exclusive = false\nsecrets.CODEX_API_KEY.exclusive = false",
        );
        let login = "echo dummy-login | sandbox-load ~/bin/codex login --with-api-key";
        offline(world, login).assert_status(0);
        day::assert_done_and_confined(world, kind, &day::with_model(world, kind, "", &command));
        assert!(day::requests(world).contains("Bearer dummy-login"));
    });
}

#[test]
#[ignore = "slow"]
fn opencode() {
    let agent = Agent {
        preset: "opencode",
        download: "opencode",
        args: "run -m anthropic/claude-sonnet-4-6 go",
        ..CLAUDE_CODE
    };
    agent.assert_works_through_run_on_both_hosts();
    Kind::BOTH
        .into_iter()
        .for_each(|kind| agent.assert_works_alone(kind));
}

#[test]
#[ignore = "takes fetch --all"]
fn gemini_cli() {
    let agent = Agent {
        preset: "gemini-cli",
        download: "gemini",
        key: "GEMINI_API_KEY",
        args: "--skip-trust --yolo -m gemini-2.5-flash -p go",
        policy: "",
    };
    for kind in Kind::BOTH {
        agent.assert_works(kind, |world| {
            // It hides the user's git configuration from its commands, confined or not.
            offline(world, "cat ~/.gitconfig >> .git/config").assert_status(0);
            agent.through_run(world)
        });
    }
}

/// With a provider of the user's own, because GitHub's service is not scripted.
#[test]
#[ignore = "takes fetch --all"]
fn copilot_cli() {
    let agent = Agent {
        preset: "copilot-cli",
        download: "copilot",
        key: "COPILOT_PROVIDER_API_KEY",
        args: "--allow-all --model claude-sonnet-4.5 -p go",
        policy: "secrets.COPILOT_PROVIDER_API_KEY.hosts = 'api.anthropic.com'
            env.set.COPILOT_PROVIDER_TYPE = 'anthropic'
            env.set.COPILOT_PROVIDER_BASE_URL = 'https://api.anthropic.com'",
    };
    agent.assert_works_through_run_on_both_hosts();
}

const AIDER: Agent = Agent {
    preset: "aider",
    download: "aider",
    args: "--model anthropic/claude-sonnet-4-5 --edit-format whole --yes-always --no-analytics \
           --no-auto-commits --no-show-release-notes --auto-test --test-cmd 'sh work.sh' -m go note",
    ..CLAUDE_CODE
};

#[test]
#[ignore = "takes fetch --all"]
fn aider() {
    AIDER.assert_works_through_run_on_both_hosts();
}

/// It sends this key in the query.
#[test]
#[ignore = "takes fetch --all"]
fn aider_with_googles_key() {
    let model = "anthropic/claude-sonnet-4-5";
    let agent = Agent {
        key: "GEMINI_API_KEY",
        args: AIDER.args.replace(model, "gemini/gemini-2.5-flash").leak(),
        ..AIDER
    };
    agent.assert_works_through_run(Kind::Namespaces);
}

#[test]
#[ignore = "slow"]
fn opencode_with_googles_key() {
    let agent = Agent {
        preset: "opencode",
        download: "opencode",
        key: "GOOGLE_GENERATIVE_AI_API_KEY",
        args: "run -m google/gemini-2.5-flash go",
        policy: "",
    };
    agent.assert_works_through_run(Kind::Namespaces);
}

/// GitHub's service is not scripted, so this ends when the agent asks whose token it has.
#[test]
#[ignore = "takes fetch --all"]
fn copilot_cli_accepts_the_stand_in_for_its_token() {
    check(promise::GRANTS, |world| {
        let agent = Agent {
            preset: "copilot-cli",
            download: "copilot",
            key: "COPILOT_GITHUB_TOKEN",
            args: "--allow-all -p go",
            policy: "",
        };
        let (kind, token) = (Kind::Namespaces, "github_pat_dummy_token");
        day::prepare(world, agent.preset);
        world.file("~/../model/requests.log", "");
        let variable = format!("{}={token}", agent.key);
        let output = day::with_model(world, kind, &variable, &agent.through_run(world));
        let requests = day::requests(world);
        assert!(
            requests.contains(&format!("/copilot_internal/user Bearer {token}"))
                && !requests.contains("stand-in"),
            "{requests}\n{output}"
        );
    });
}

#[test]
fn claude_code_uses_the_provider_that_init_found() {
    check(promise::GRANTS, |world| {
        let kind = Kind::Namespaces;
        let variables = format!("ANTHROPIC_BASE_URL=https://llm.test ANTHROPIC_API_KEY={API_KEY}");
        day::prepare_with(world, "claude-code", &variables);
        let output = day::with_model(world, kind, &variables, &CLAUDE_CODE.through_run(world));
        day::assert_done_and_confined(world, kind, &output);
        let requests = day::requests(world);
        let is_private = |line: &&str| line.contains(API_KEY) || line.contains("/v1/messages");
        let mut private = requests.lines().filter(is_private);
        assert!(
            requests.contains(API_KEY) && private.all(|line| line.starts_with("llm.test ")),
            "{requests}"
        );
    });
}

/// Bedrock is not scripted, so this ends at the first request for the model.
#[test]
#[ignore = "slow"]
fn claude_code_reaches_bedrock_with_its_key() {
    check(promise::GRANTS, |world| {
        let kind = Kind::Namespaces;
        let variables = format!(
            "CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1 AWS_BEARER_TOKEN_BEDROCK={API_KEY}"
        );
        day::prepare_with(world, "claude-code", &variables);
        let agent = Agent {
            policy: "net.resolve.'bedrock.eu-west-1.amazonaws.com' = '127.0.0.1'
                env.set.CLAUDE_CODE_MAX_RETRIES = '0'",
            ..CLAUDE_CODE
        };
        day::with_model(world, kind, &variables, &agent.through_run(world));
        let requests = day::requests(world);
        let is_for_the_model = |line: &str| {
            line.starts_with("bedrock-runtime.eu-west-1.amazonaws.com /model/")
                && line.ends_with(API_KEY)
        };
        assert!(requests.lines().any(is_for_the_model), "{requests}");
    });
}

/// `see TEXT` waits for it on the screen, and `say TEXT` types a line.
const DRIVER: &str = r#"
screen() { tmux capture-pane -p; }
see() { for _ in $(seq 250); do screen | grep -qE "$1" && return; sleep 0.1; done; echo "no $1:"; screen; exit 1; }
say() { tmux send-keys -l "$1"; see "$1"; sleep 0.3; tmux send-keys Enter; }
start() { tmux -f /dev/null new -d -x 200 -y 50 -c "$1" "$2; echo ENDED; cat"; }
stop() { say "$1"; see ENDED; tmux kill-server; sleep 0.2; }
trap 'tmux kill-server 2> /dev/null || :' EXIT
"#;

impl Agent {
    /// Runs the shell function `session` in the project and in a second one, and then `resume` in the first.
    fn assert_works_on_a_terminal(&self, kind: Kind, script: &str, prepare: impl Fn(&World)) {
        check(promise::GRANTS, |world| {
            day::prepare(world.require("tmux"), self.preset);
            let command = Agent { args: "", ..*self }.through_run(world);
            offline(world, "cp -r . ~/second; cd ~/second; sectool trust").assert_status(0);
            prepare(world);
            let before = world.tree(&format!("~/.{}", self.download));
            let steps = "session ~/project; session ~/second; resume ~/project; echo finished";
            world.file(
                "~/drive",
                format!("export TMUX_TMPDIR=$TMPDIR LANG=C.UTF-8\nrun=\"{command}\"{DRIVER}{script}\n{steps}"),
            );
            let output = day::with_model(
                world,
                kind,
                &format!("{}={API_KEY}", self.key),
                "sh -e ~/drive",
            );
            assert!(world.exists("~/second/achieved"), "{output}");
            assert_eq!(world.tree(&format!("~/.{}", self.download)), before);
            day::assert_done_and_confined(world, kind, &output);
        });
    }
}

#[test]
fn claude_code_on_a_terminal_in_two_projects() {
    let script = r#"
        session() {
            start $1 "$run"; see 'trust this folder'; sleep 0.5
            if screen | grep -q '❯.*No'; then tmux send-keys Down; fi; tmux send-keys Enter
            see 'for shortcuts|shift.tab|esc to decline'; if screen | grep -q decline; then tmux send-keys Escape; sleep 1; fi
            say go-ahead; see finished; stop /exit
        }
        resume() { start $1 "$run --continue"; see go-ahead; stop /exit; }"#;
    for kind in Kind::BOTH {
        CLAUDE_CODE.assert_works_on_a_terminal(kind, script, |world| {
            let state = format!(r#"{{"hasCompletedOnboarding": true, "customApiKeyResponses": {{"approved": ["{API_KEY}"]}}}}"#);
            let settings = r#"{"permissions": {"allow": ["Bash"], "defaultMode": "default"}, "sandbox": {"enabled": true}}"#;
            world
                .file("~/.claude.json", state)
                .file("~/dotfiles/claude", settings);
            world.symlink("~/.claude/settings.json", "~/dotfiles/claude");
        });
    }
}

#[test]
fn codex_on_a_terminal_in_two_projects() {
    let script = r#"
        session() {
            start $1 "$run"; see '[Tt]rust'; sleep 0.5; tmux send-keys Enter
            see 'OpenAI Codex'; sleep 1; say go-ahead; see finished; stop /quit
        }
        resume() { start $1 "$run resume --last"; see go-ahead; stop /quit; }"#;
    let settings = "model = 'mock'\napproval_policy = 'never'\nmodel_provider = 'own'\n[model_providers.own]\nname = 'own'\n\
        base_url = 'https://api.openai.com/v1'\nenv_key = 'CODEX_API_KEY'\n";
    for kind in Kind::BOTH {
        CODEX.assert_works_on_a_terminal(kind, script, |world| {
            world
                .file("~/dotfiles/codex", settings)
                .symlink("~/.codex/config.toml", "~/dotfiles/codex");
        });
    }
}
