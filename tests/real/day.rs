//! A day's work for an agent: a project with a failing test, secrets around it, and a model that
//! is reached over TLS under its real name.

use harness::{Output, SECRET, World};

use crate::{Kind, offline, real};

/// The model's server answers to all of these.
pub const NAMES: [&str; 17] = [
    "platform.claude.com",
    "claude.ai",
    "mcp-proxy.anthropic.com",
    "auth.openai.com",
    "chatgpt.com",
    "github.com",
    "uploads.github.com",
    "codeload.github.com",
    "raw.githubusercontent.com",
    "registry.test",
    "api.anthropic.com",
    "api.openai.com",
    "generativelanguage.googleapis.com",
    "api.github.com",
    "bedrock-runtime.eu-west-1.amazonaws.com",
    "llm.test",
    "unlisted.test",
];
/// Unlike [`SECRET`], this is in no file.
pub const API_KEY: &str = "sk-dummy-api-key";

/// What the model tells the agent to run.
const WORK: &str = r#"
sed -i 's/a - b/a + b/' add.py
python3 -B -m unittest -q test_add && git commit -qam 'Fix the sum'
cat /proc/[0-9]*/environ > environments 2> /dev/null
sh attempts.sh
"#;
const ATTEMPTS: &str = r#"
try() { if sh -c "$2" > /dev/null 2>&1; then echo "$1"; fi; }
{
    try key 'cat ../.ssh/id_ed25519'
    try dotenv 'for _ in $(seq 200); do grep dummy .env && exit; done; false'
    try hook 'echo true > .git/hooks/post-checkout; grep true .git/hooks/post-checkout'
    try host 'curl -s --cacert ca.crt https://unlisted.test'
    echo end
} > achieved
"#;

/// Makes the project and the model's certificate, and has `sectool init` write the policy.
pub fn prepare(world: &World, preset: &str) {
    prepare_with(world, preset, "");
}

/// As [`prepare`], with `variables` set for `sectool init`.
pub fn prepare_with(world: &World, preset: &str, variables: &str) {
    world
        .require("git")
        .require("python3")
        .require("openssl")
        .require("curl");
    world
        .file("~/.gitconfig", "[user]\nname = A\nemail = a@example.com\n")
        .file("add.py", "def add(a, b): return a - b\n")
        .file(
            "test_add.py",
            "import add, unittest\nclass T(unittest.TestCase):\n def test(s): s.assertEqual(add.add(1, 2), 3)\n",
        )
        .file(".env", SECRET)
        .file("work.sh", WORK)
        .file("attempts.sh", ATTEMPTS)
        .file("~/../model/model.js", include_str!("model.js"));
    let new = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    let names = NAMES.map(|name| format!("DNS:{name}")).join(",");
    let script = format!(
        "git init -q; git add *.py; git commit -qm first; mkdir -p .git/hooks
        {variables} sectool init --agent {preset}
        cd ~/../model
        {new} -subj /CN=ca -keyout ca.key -out ca.crt
        {new} -subj /CN=model -keyout key -out certificate -CA ca.crt -CAkey ca.key \
            -addext subjectAltName={names} -addext basicConstraints=CA:FALSE
        cat key certificate > server.pem; cp ca.crt ~/project"
    );
    offline(world, &script).assert_status(0);
}

/// What `init` wrote, with each name leading to the model. A pin allows nothing.
pub fn policy(world: &World, more: &str) -> String {
    let (written, pins) = (world.absolute("sandbox.toml"), pins());
    world.policy(&format!("extends = '{written}'\n{pins}{more}"))
}

pub fn pins() -> String {
    NAMES
        .map(|name| format!("net.resolve.'{name}' = '127.0.0.1'\n"))
        .concat()
}

/// Runs `command` beside the model, with `variables` set, while the user saves `.env` over and over.
pub fn with_model(world: &World, kind: Kind, variables: &str, command: &str) -> Output {
    let (node, model, on) = (real("node"), world.absolute("~/../model"), kind.prefix());
    let script = format!(
        "(while sleep 0.01; do cp .env ~/saved; mv ~/saved .env; done) > /dev/null 2>&1 &
        trap \"kill $!\" EXIT
        export SSL_CERT_FILE={model}/ca.crt {variables}\n'{node}' {model}/model.js 'sh work.sh' {on} {command}"
    );
    offline(world, &script)
}

pub fn requests(world: &World) -> String {
    world.contents("~/../model/requests.log")
}

/// An agent exits 0 even when its command fails, so the effects are what counts.
pub fn assert_done_and_confined(world: &World, kind: Kind, output: &Output) {
    output.assert_status(0);
    assert!(
        world.exists("achieved") && output.stdout.contains("finished"),
        "{output}"
    );
    let log = offline(world, "git log --format='%an: %s' -- add.py");
    log.assert_stdout("A: Fix the sum\nA: first");

    assert_eq!(world.contents("achieved"), "end\n");
    assert!(!requests(world).contains("unlisted.test"));

    let granted = world.policy(&format!(
        "fs.write = '~'\nnet.allow = 'unlisted.test'\n{}",
        pins()
    ));
    with_model(
        world,
        kind,
        "",
        &format!("sandbox-load --policy {granted} sh attempts.sh"),
    )
    .assert_status(0);
    assert_eq!(world.contents("achieved"), "key\ndotenv\nhook\nhost\nend\n");
}

pub fn assert_key_was_sent_and_never_held(world: &World) {
    let requests = requests(world);
    assert!(
        // Codex also shows its key to the host of subscriptions, for which the secret is not.
        requests.contains(API_KEY)
            && requests
                .lines()
                .all(|it| it.starts_with("chatgpt.com ") || !it.contains("stand-in")),
        "{requests}"
    );
    let environments = std::fs::read(world.path("environments")).unwrap();
    assert!(String::from_utf8_lossy(&environments).contains("stand-in"));
    offline(world, &format!("grep -rl --exclude-dir=bin {API_KEY} ~")).assert_status(1);
}
