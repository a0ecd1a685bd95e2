//! A learned policy replays the run of a real program, and opens little else.

use harness::{SECRET, World, check, promise};

use crate::day::{self, API_KEY};
use crate::toolchains::rustup;
use crate::{Kind, offline, real};

const LEARNED: &str = "~/../learned.toml";
/// Beside what the runs use, and untouched by them.
const UNTOUCHED: [&str; 4] = [
    "~/.ssh/id_ed25519",
    "~/notes",
    "~/.cargo/credentials.toml",
    "~/.config/other/token",
];

fn assert_rest_is_closed(world: &World) {
    let opens = UNTOUCHED.map(|path| format!("open {path}")).join(";");
    let extending = |more: &str| format!("extends = '{}'\n{more}", world.absolute(LEARNED));
    let tries = |more: &str| {
        let policy = world.policy(&extending(more));
        offline(
            world,
            &format!("sandbox-load --policy {policy} probe '{opens}'"),
        )
    };
    println!("{}", world.contents(LEARNED));
    tries("").assert_denied_or(&["ENOENT"]);
    tries("fs.read = '~'").assert_ok();
}

#[test]
fn cargo() {
    check(promise::GRANTS, |world| {
        for path in UNTOUCHED {
            world.file(path, format!("# {SECRET}"));
        }
        world
            .file(
                "Cargo.toml",
                "package = { name = 'a', edition = '2024' }\ndependencies.two.path = '../two'",
            )
            .file("build.rs", "fn main() {}")
            .file("src/lib.rs", "#[test] fn t() { assert_eq!(two::TWO, 2) }")
            .file(
                "~/two/Cargo.toml",
                "package = { name = 'two', edition = '2024' }",
            )
            .file("~/two/src/lib.rs", "pub const TWO: u8 = 2;");
        let (path, learned) = (rustup(world), world.absolute(LEARNED));
        let test = |through: &str| {
            let script = format!(
                "{path}; rm -rf target Cargo.lock; {through} cargo test -q --offline --lib"
            );
            let output = offline(world, &script);
            assert!(
                output.assert_status(0).stdout.contains("1 passed"),
                "{output}"
            );
            output
        };
        test(&format!("sectool learn -o {learned} --"));
        for kind in Kind::BOTH {
            test(&format!(
                "{} sandbox-load --policy {learned}",
                kind.prefix()
            ));
        }
        test(&format!("sectool learn -o {learned} --")).assert_says("allows all of this run");

        assert_rest_is_closed(world);
        let only_read = "open ~/two/src/lib.rs; write ~/two/src/lib.rs";
        let tries = offline(
            world,
            &format!("sandbox-load --policy {learned} probe '{only_read}'"),
        );
        assert!(
            matches!(tries.answers()[..], ["ok", "EACCES" | "EROFS"]),
            "{tries}"
        );
    });
}

#[test]
fn claude_code() {
    check(promise::GRANTS, |world| {
        let kind = Kind::Namespaces;
        day::prepare(world, "claude-code");
        for path in UNTOUCHED {
            world.file(path, format!("# {SECRET}"));
        }
        let work = "sed -i 's/a - b/a + b/' add.py; python3 -B -m unittest -q test_add && git commit -qam 'Fix the sum'";
        world
            .file("work.sh", work)
            .symlink("~/.local/bin/claude", &real("claude"));
        let learned = world.absolute(LEARNED);
        let variables = format!("ANTHROPIC_API_KEY={API_KEY} NODE_EXTRA_CA_CERTS=$PWD/ca.crt");
        let work_through = |through: &str| {
            let command = format!("{through} ~/.local/bin/claude -p go --allowedTools Bash");
            let output = day::with_model(world, kind, &variables, &command);
            assert!(
                output.assert_status(0).stdout.contains("finished"),
                "{output}"
            );
            offline(world, "git log --format=%s; git reset -q --hard HEAD~")
                .assert_stdout("Fix the sum\nfirst");
        };
        // The model's name leads to loopback, here and in the policy.
        world.file("~/../hosts", "127.0.0.1 localhost api.anthropic.com\n");
        world.file(LEARNED, "net.resolve.'api.anthropic.com' = '127.0.0.1'\n");
        let named = "probe --after 'own-mounts; bind ~/../hosts /etc/hosts'";
        work_through(&format!("{named} sectool learn -o {learned} --"));
        world.file("~/../model/requests.log", "");
        work_through(&format!("sandbox-load --policy {learned}"));
        assert!(day::requests(world).contains(API_KEY));
        assert_rest_is_closed(world);
    });
}
