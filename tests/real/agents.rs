//! Real agents do a day's work under the policy that `sectool init` writes for them.

use harness::{World, check, promise};

use crate::day::{self, API_KEY};
use crate::{Kind, offline, real};

struct Agent {
    preset: &'static str,
    download: &'static str,
    key: &'static str,
    /// One task, with no questions and with the agent's own sandbox off.
    args: &'static str,
    policy: &'static str,
}

const CLAUDE_CODE: Agent = Agent {
    preset: "claude-code",
    download: "claude",
    key: "ANTHROPIC_API_KEY",
    args: "-p go --allowedTools Bash",
    policy: "",
};
const CODEX: Agent = Agent {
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

    /// The same through a launcher. The download lies where no preset looks, so it is granted.
    fn wrapped(&self, world: &World) -> String {
        let (path, node) = (real(self.download), real("node"));
        let downloads = &path[..path.find("/versions/").unwrap()];
        let policy = day::policy(
            world,
            &format!("fs.execute = '{downloads}'\n{}", self.policy),
        );
        let wrap = format!("mkdir -p ~/bin; sectool wrap {policy} -o ~/bin/safe -- '{path}'");
        offline(world, &wrap).assert_status(0);
        format!(
            "env PATH={}:$PATH ~/bin/safe {}",
            node.trim_end_matches("/node"),
            self.args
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

    fn assert_works_wrapped(&self, kind: Kind) {
        self.assert_works(kind, |world| self.wrapped(world));
    }

    fn assert_works_wrapped_on_both_hosts(&self) {
        Kind::BOTH
            .into_iter()
            .for_each(|kind| self.assert_works_wrapped(kind));
    }
}

#[test]
fn claude_code_stamped() {
    CLAUDE_CODE.assert_works_stamped();
}

#[test]
fn claude_code_wrapped_without_namespaces() {
    CLAUDE_CODE.assert_works_wrapped(Kind::NoNamespaces);
}

#[test]
fn codex_stamped() {
    CODEX.assert_works_stamped();
}

#[test]
fn codex_wrapped_without_namespaces() {
    CODEX.assert_works_wrapped(Kind::NoNamespaces);
}

#[test]
fn claude_code_uses_a_subscription_and_keeps_its_settings() {
    check(promise::GRANTS, |world| {
        let kind = Kind::Namespaces;
        day::prepare(world, "claude-code");
        let login = r#"{"claudeAiOauth": {"accessToken": "dummy-login", "refreshToken": "r",
            "expiresAt": 99999999999999, "scopes": ["user:inference"], "subscriptionType": "pro"}}"#;
        world.file("~/.claude/.credentials.json", login);
        // With no secret the gateway passes TLS through, so the agent itself must trust the model.
        let command = CLAUDE_CODE.stamped(world, "env.expand.NODE_EXTRA_CA_CERTS = '$CWD/ca.crt'");
        day::assert_done_and_confined(world, kind, &day::with_model(world, kind, "", &command));
        assert!(day::requests(world).contains("Bearer dummy-login"));

        let script = "sandbox-load ~/bin/claude mcp add --scope user saved true > /dev/null
            sandbox-load ~/bin/claude mcp get saved | head -n 1";
        offline(world, script).assert_stdout("saved:");
    });
}

#[test]
fn codex_keeps_a_login_that_was_made_inside() {
    check(promise::GRANTS, |world| {
        let kind = Kind::Namespaces;
        day::prepare(world, "codex");
        let command = CODEX.stamped(world, "env.expand.SSL_CERT_FILE = '$CWD/ca.crt'");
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
    agent.assert_works_wrapped_on_both_hosts();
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
            agent.wrapped(world)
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
    agent.assert_works_wrapped_on_both_hosts();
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
    AIDER.assert_works_wrapped_on_both_hosts();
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
    agent.assert_works_wrapped(Kind::Namespaces);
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
    agent.assert_works_wrapped(Kind::Namespaces);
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
        let output = day::with_model(world, kind, &variable, &agent.wrapped(world));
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
        let output = day::with_model(world, kind, &variables, &CLAUDE_CODE.wrapped(world));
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
        day::with_model(world, kind, &variables, &agent.wrapped(world));
        let requests = day::requests(world);
        let is_for_the_model = |line: &str| {
            line.starts_with("bedrock-runtime.eu-west-1.amazonaws.com /model/")
                && line.ends_with(API_KEY)
        };
        assert!(requests.lines().any(is_for_the_model), "{requests}");
    });
}
