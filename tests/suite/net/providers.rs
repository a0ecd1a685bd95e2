//! Variables that select a model provider are never dropped in silence.

use super::web::{ROOTS, Site, hello};
use super::*;
use harness::*;

/// An agent's preset, the variables of a user, and a line that the refusal must suggest.
const CASES: &str = r#"
claude-code | ANTHROPIC_BASE_URL=https://llm.test ANTHROPIC_API_KEY=dummy-key | secrets.ANTHROPIC_API_KEY.hosts = ["llm.test"]
claude-code | ANTHROPIC_BASE_URL=HTTPS://LLM.test:8443/a/ ANTHROPIC_AUTH_TOKEN=dummy-key | secrets.ANTHROPIC_AUTH_TOKEN.hosts = ["llm.test:8443"]
claude-code | ANTHROPIC_BASE_URL=http://localhost:4000 | secrets.ANTHROPIC_API_KEY.hosts = ["127.0.0.1:4000"]
claude-code | CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1 AWS_BEARER_TOKEN_BEDROCK=dummy-key | "bedrock-runtime.eu-west-1.amazonaws.com"
claude-code | CLAUDE_CODE_USE_BEDROCK=true ANTHROPIC_BEDROCK_BASE_URL=https://llm.test CLAUDE_CODE_SKIP_BEDROCK_AUTH=1 | hosts = ["llm.test"]
claude-code | CLAUDE_CODE_USE_VERTEX=1 CLOUD_ML_REGION=global ANTHROPIC_VERTEX_PROJECT_ID=shop | net.allow = ["aiplatform.googleapis.com"]
claude-code | CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=shop ANTHROPIC_FOUNDRY_API_KEY=dummy-key | ["shop.services.ai.azure.com"]
codex | OPENAI_BASE_URL=https://llm.test/v1 CODEX_API_KEY=dummy-key | secrets.CODEX_API_KEY.hosts = ["llm.test"]
codex | CODEX_OSS_PORT=1234 | net.allow = ["127.0.0.1:1234"]
gemini-cli | GOOGLE_GEMINI_BASE_URL=https://llm.test GEMINI_API_KEY=dummy-key | secrets.GEMINI_API_KEY.hosts = ["llm.test"]
gemini-cli | GOOGLE_GENAI_USE_VERTEXAI=true GOOGLE_API_KEY=dummy-key | secrets.GOOGLE_API_KEY.hosts = ["aiplatform.googleapis.com"]
copilot-cli | COPILOT_PROVIDER_BASE_URL=https://llm.test COPILOT_PROVIDER_TYPE=azure COPILOT_PROVIDER_API_KEY=dummy-key | env.set.COPILOT_PROVIDER_TYPE = "azure"
copilot-cli | GH_HOST=shop.test COPILOT_GITHUB_TOKEN=dummy-key | "api.shop.test"
opencode | AZURE_RESOURCE_NAME=shop AZURE_API_KEY=dummy-key | "shop.openai.azure.com"
opencode | AWS_BEARER_TOKEN_BEDROCK=dummy-key | ["bedrock-runtime.us-east-1.amazonaws.com"]
opencode | OPENCODE_CONFIG_CONTENT={"model":"a/b"} | env.expand.OPENCODE_CONFIG_CONTENT = "$OPENCODE_CONFIG_CONTENT"
aider | OPENAI_API_BASE=https://llm.test OPENAI_API_KEY=dummy-key | secrets.OPENAI_API_KEY.hosts = ["llm.test"]
aider | OPENAI_API_BASE=https://[::1]:8443 OLLAMA_API_BASE=http://127.0.0.1:11434 | secrets.OPENAI_API_KEY.hosts = ["[::1]:8443"]
aider | ANTHROPIC_BASE_URL=not-a-url | env.set.ANTHROPIC_BASE_URL = "not-a-url"
"#;

fn with<'w>(run: Run<'w>, variables: &str) -> Run<'w> {
    let pairs = variables.split(' ').filter_map(|it| it.split_once('='));
    pairs.fold(run, |run, (name, value)| run.env(name, value))
}

/// The lines of TOML in a refusal.
fn suggested(refusal: &Output) -> String {
    let stderr = &refusal.assert_refused("model provider").stderr;
    let lines = stderr.lines().filter(|line| line.starts_with("    "));
    lines.flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn a_run_is_refused_with_lines_that_work_when_pasted() {
    check(SECRETS, |world| {
        for case in CASES.trim().lines() {
            let [preset, variables, line] = case.split(" | ").collect::<Vec<_>>()[..] else {
                panic!("{case}");
            };
            let run = |policy: &str| with(world.under(policy), variables).words("env").output();
            let policy = format!("extends = '{preset}'\n");
            let refusal = run(&policy);
            let lines = suggested(&refusal);
            assert!(lines.contains(line), "{case}\n{refusal}");

            let output = run(&(policy + &lines));
            output.assert_status(0).assert_silent();
            for variable in variables.split(' ') {
                let seen = variable.replace("dummy-key", "sandbox-stand-in-");
                assert!(output.stdout.contains(&seen), "{case}\n{output}");
            }
            assert!(!(refusal.stderr + &output.stdout).contains("dummy-key"));
        }
    });
}

#[test]
fn the_key_then_reaches_the_provider_and_not_the_vendor() {
    check(SECRETS, |world| {
        let site = Site::https(world, hello);
        let variables = format!(
            "ANTHROPIC_BASE_URL=https://{} ANTHROPIC_API_KEY={SECRET} SSL_CERT_FILE={}",
            site.at("api.test"),
            world.absolute(ROOTS)
        );
        let policy = format!("extends = 'claude-code'\n{}", allowing(&[]));
        let run = |policy: &str| with(world.require("curl").under(policy), &variables);
        let policy = format!("{policy}{}", suggested(&run(&policy).sh(":").output()));
        let script = "curl -sS -H x-api-key:$ANTHROPIC_API_KEY $ANTHROPIC_BASE_URL";
        run(&policy).sh(script).output().assert_stdout("hello");
        assert!(site.heads()[0].contains(SECRET));

        // The run's CA is limited to the hosts whose requests the gateway reads.
        let script = "openssl x509 -noout -ext nameConstraints -in $SSL_CERT_FILE";
        let hosts = |policy: &str, variables: &str| {
            let run = with(world.require("openssl").under(policy), variables);
            run.sh(script).output().assert_status(0).stdout.clone()
        };
        let hosts = hosts(&policy, &variables);
        assert!(
            hosts.contains("api.test") && !hosts.contains("other.test"),
            "{hosts}"
        );

        let stated = |policy: &str, variables: &str| {
            let run = with(world.under(policy), variables);
            run.sh("grep 'ANTHROPIC_API_KEY works' $SANDBOX_POLICY")
                .output()
                .assert_status(0)
                .stdout
                .clone()
        };
        let key = "ANTHROPIC_API_KEY=dummy-key";
        assert!(stated("extends = 'claude-code'", key).contains("api.anthropic.com"));
        for variables in [&variables, key] {
            let hosts = stated(&policy, variables);
            assert!(hosts.contains("api.test") && !hosts.contains("anthropic"));
        }
    });
}

#[test]
fn a_stamp_a_handwritten_policy_and_best_effort_are_refused_too() {
    check(SECRETS, |world| {
        let variables = "ANTHROPIC_BASE_URL=https://llm.test ANTHROPIC_API_KEY=dummy-key";
        world.stamp("~/agent", "extends = 'claude-code'");
        let stamped = world
            .loader()
            .args(&[world.absolute("~/agent").as_str(), "pid"]);
        stamped.clone().output().assert_ok();
        suggested(&with(stamped, variables).output());
        for policy in [
            "secrets.ANTHROPIC_API_KEY.hosts = 'api.anthropic.com'",
            "net.allow = '*.anthropic.com'",
            "net.unrestricted = true\nenv.keep = 'ANTHROPIC_API_KEY'",
            // The variable passes, but its host is closed, or gets no key.
            "extends = 'claude-code'\nenv.keep = 'ANTHROPIC_*'",
            "extends = 'claude-code'\nenv.keep = 'ANTHROPIC_*'\nnet.allow = 'llm.test'",
        ] {
            let run = |policy: &str| {
                let run = with(world.under(policy), variables).words("--best-effort");
                run.probe("env ANTHROPIC_BASE_URL").output()
            };
            let lines = suggested(&run(policy));
            let extended = format!("extends = '{}'\n{lines}", world.policy(policy));
            run(&extended).assert_value("https://llm.test");
        }
    });
}

#[test]
fn a_policy_for_one_provider_does_not_cover_another() {
    check(SECRETS, |world| {
        let policy = "extends = 'claude-code'
            env.set.ANTHROPIC_BASE_URL = 'https://old.test'
            secrets.ANTHROPIC_API_KEY.hosts = 'old.test'";
        let run = |url: &str| world.under(policy).env("ANTHROPIC_BASE_URL", url);
        run("https://old.test/").probe("pid").output().assert_ok();
        let lines = suggested(&run("https://new.test").probe("pid").output());
        let extended = format!("extends = '{}'\n{lines}", world.policy(policy));
        let run = with(
            world.under(&extended),
            "ANTHROPIC_BASE_URL=https://new.test",
        );
        let output = run.probe("env ANTHROPIC_BASE_URL").output();
        output.assert_value("https://new.test");
    });
}

#[test]
fn a_variable_that_selects_nothing_for_this_program_stops_no_run() {
    check(SECRETS, |world| {
        let (claude, url) = (
            "extends = 'claude-code'",
            "ANTHROPIC_BASE_URL=https://a.test",
        );
        for (policy, variables) in [
            ("", url),
            ("net.allow = 'other.test'", url),
            ("extends = 'codex'", url),
            ("extends = 'aider'", "CLAUDE_CODE_USE_BEDROCK=1"),
            (claude, "OPENAI_BASE_URL=https://a.test GH_HOST=a.test"),
            (claude, "ANTHROPIC_BASE_URL= CLAUDE_CODE_USE_VERTEX=0"),
            (claude, "ANTHROPIC_BASE_URL=https://api.anthropic.com/"),
            (claude, "AWS_REGION=eu-west-1 AWS_PROFILE=work"),
            ("extends = 'copilot-cli'", "GH_HOST=github.com"),
            (&format!("{claude}\nenv.set.ANTHROPIC_BASE_URL = ''"), url),
        ] {
            let output = with(world.under(policy), variables).probe("pid").output();
            output.assert_ok().assert_silent();
        }
        // Nothing says that this program uses a model, but it could reach the vendor.
        let output = with(world.under("net.unrestricted = true"), url).probe("pid");
        output
            .output()
            .assert_ok()
            .assert_says("$ANTHROPIC_BASE_URL");
    });
}

fn init(world: &World, agent: &str, variables: &str) -> Output {
    let run = with(world.direct(), variables);
    run.words("sectool init --agent").words(agent).output()
}

#[test]
fn init_carries_the_provider_and_binds_the_key_to_it() {
    check(SECRETS, |world| {
        let variables = "OPENAI_API_BASE=https://127.0.0.1:8443/v1 OPENAI_API_KEY=dummy-key";
        init(world, "aider", variables).assert_status(0);
        let written = world.contents("sandbox.toml");
        assert!(written.contains(r#"secrets.OPENAI_API_KEY.hosts = ["127.0.0.1:8443"]"#));
        assert!(!written.contains("dummy-key"));
        // Also from a shell that lacks the variable.
        for variables in [variables, "OPENAI_API_KEY=dummy-key"] {
            let run = with(world.loader(), variables).words("--policy sandbox.toml");
            let output = run.probe("env OPENAI_API_BASE").output();
            output.assert_value("https://127.0.0.1:8443/v1");
        }
    });
}

#[test]
fn no_credential_is_written_or_shown_and_none_passes_unannounced() {
    check(SECRETS, |world| {
        let variables = "CLAUDE_CODE_USE_BEDROCK=1 AWS_SECRET_ACCESS_KEY=dummy-aws \
            ANTHROPIC_BEDROCK_BASE_URL=https://me:dummy-login@127.0.0.1:8443/?key=dummy-query";
        let run = with(world.under("extends = 'claude-code'"), variables);
        let refusal = run.probe("pid").output();
        suggested(&refusal);
        let written = init(world, "claude-code", variables);
        for output in [&refusal, written.assert_status(0)] {
            output.assert_says("can read $ANTHROPIC_BEDROCK_BASE_URL");
            output.assert_says("AWS_SECRET_ACCESS_KEY");
            assert!(!output.stderr.contains("dummy-"), "{output}");
        }
        assert!(!world.contents("sandbox.toml").contains("dummy-"));
        let run = with(world.loader(), variables).words("--policy sandbox.toml");
        let seen = run.words("env").output().assert_status(0).stdout.clone();
        assert!(seen.contains("dummy-login") && !seen.contains("dummy-aws"));
    });
}

#[test]
fn opt_outs_pass_under_any_policy() {
    check(SECRETS, |world| {
        for name in [
            "DISABLE_TELEMETRY",
            "DO_NOT_TRACK",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "COPILOT_OFFLINE",
        ] {
            let run = world.under("").env(name, "1");
            run.probe(&format!("env {name}")).output().assert_value("1");
        }
    });
}
