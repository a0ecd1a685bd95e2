//! Reading policy files: `sectool show` and `sectool check`. None of this depends on the host.

use harness::promise::*;
use harness::*;

const POLICIES: Promise = always("Command line: policy files are read strictly");

const EVERY_KEY: &str = r#"name = "reviewer \u001b\"é"
extends = "workspace"

[fs]
read = ["~/notes", '/odd/\*\$\[name', "${XDG_DATA_HOME:-~/.local/share}/x"]
execute = ["$EXE_DIR", "./bin/"]
write = "$CWD"
create = "~/.cache/reviewer"
throwaway = "~/.npm"
read_only = "$CWD/.git"
deny = "$CWD/**/.env*"
guard = "$CWD/.vscode"
protect_metadata = true

[net]
unlisted = "ask"
allow = ["API.example.com", "*.example.org", "git.example.com:22", "[2001:db8::1]:5432", "192.0.2.0/24"]
resolve = { "api.example.com" = "192.0.2.7" }
local = true
listen = [3000]
unix = "$SSH_AUTH_SOCK"

[env]
keep = ["EDITOR", "MYAPP_*"]
set = { CI = "1", NOTE = """two
lines""" }

[secrets.API_KEY]
hosts = "api.example.com"
requests = "POST /v1/messages"

[syscalls]
profile = "strict"
allow = "ptrace"
deny = "socket"
on_violation = "kill"

[limits]
memory = "1.5GiB"
processes = 512
open_files = 4096
file_size = "1GB"
cpu_time = "1h30m"
wall_time = "2h"
"#;

fn show(world: &World, text: impl AsRef<[u8]>) -> Output {
    world.file("p.toml", text).sectool(&["show", "p.toml"])
}

fn shown(world: &World, text: impl AsRef<[u8]>) -> String {
    show(world, text).assert_status(0).stdout.clone()
}

#[test]
fn what_show_prints_stamps_to_the_same_bytes() {
    check(POLICIES, |world| {
        for policy in [EVERY_KEY, "", "base = false", "net.unrestricted = true"] {
            let printed = world.stamp("one", policy).sectool(&["show", "one"]);
            assert!(!printed.assert_status(0).stdout.contains('\u{1b}'));
            world.stamp("two", &printed.stdout);
            let [one, two] = ["one", "two"].map(|name| std::fs::read(world.path(name)).unwrap());
            assert!(one == two, "{}", printed.stdout);
        }
    });
}

#[test]
fn a_file_means_the_same_however_it_is_saved() {
    check(POLICIES, |world| {
        let expected = shown(world, EVERY_KEY);
        let windows = format!("\u{feff}{}", EVERY_KEY.replace('\n', "\r\n"));
        assert_eq!(shown(world, windows), expected);
        assert_eq!(shown(world, EVERY_KEY.trim_end()), expected);
        assert_eq!(
            shown(world, "fs.read = ['/b', '/a/', '/b']"),
            shown(world, "[fs]\nread = ['/a', '/b']")
        );
        let utf16: Vec<_> = "\u{feff}base = true"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        show(world, utf16).assert_status(2).assert_says("UTF-16");
        show(world, b"\n# caf\xe9")
            .assert_status(2)
            .assert_says("line 2 is not UTF-8");
    });
}

#[test]
fn a_mistake_is_shown_with_its_place_and_the_way_out() {
    check(POLICIES, |world| {
        for (line, hint) in [
            ("fs.reed = '/a'", "did you mean `read`"),
            (
                "net = { fs.read = '/a' }",
                "put it under [fs] without `fs.`",
            ),
            ("extends = 'workspce'", "did you mean `workspace`"),
            ("syscalls.deny = 'ptrase'", "did you mean `ptrace`"),
            ("syscalls.profile = 'stric'", "strict"),
            ("limits.memory = '4'", "a number and a unit"),
            ("net.listen = 70000", "1 to 65535"),
            ("net.allow = 'https://example.com/'", "example.com"),
            ("fs.deny = '“.env”'", "quotation marks"),
            ("fs.guard = ['a', '\"~/b\"']", "quotation marks"),
            ("fs.deny = “.env”", "use straight quotes"),
            ("```toml", "Markdown fence"),
            ("fs.deny = '*.{pem,key}'", "one entry for each choice"),
            (
                "net = { unrestricted = true, allow = 'example.com' }",
                "opens all of it",
            ),
            ("secrets.KEY.requests = 'GET /'", "needs `hosts`"),
        ] {
            let output = world
                .file("p.toml", format!("\n{line}\n"))
                .sectool(&["check", "p.toml"]);
            output
                .assert_status(1)
                .assert_says("p.toml:2")
                .assert_says("^")
                .assert_says(hint);
            let loader = world
                .direct()
                .words("sandbox-load --policy p.toml probe pid");
            loader.output().assert_refused(hint);
        }
    });
}

#[test]
fn lists_add_up_tables_merge_and_the_last_scalar_wins() {
    check(POLICIES, |world| {
        world.file(
            "team/a.toml",
            "extends = './b.toml'\nfs.read = '/a'\nenv.set.A = 'a'",
        );
        let b = "fs.read = '/b'\nenv.set = { A = 'b', B = 'b' }\nnet.local = true\nname = 'b'";
        world.file("team/b.toml", b);
        assert_eq!(
            shown(
                world,
                "extends = 'team/a.toml'\nname = 'own'\nnet.local = false"
            ),
            shown(
                world,
                "name = 'own'\nfs.read = ['/a', '/b']\nenv.set = { A = 'a', B = 'b' }"
            )
        );
    });
}

#[test]
fn a_policy_past_a_limit_is_refused() {
    check(POLICIES, |world| {
        let refused = |text: &str, cause| {
            show(world, text).assert_status(2).assert_says(cause);
        };
        world.file("q.toml", "extends = './p.toml'");
        refused("extends = './q.toml'", "cycle");
        refused(&"#".repeat((1 << 20) + 1), "at most 1 MiB");
        refused("extends = './0.toml'", "0.toml: cannot read it");
        world.file("0.toml", "");
        refused(
            &format!("extends = [{}]", "'./0.toml',".repeat(300)),
            "at most 256 files",
        );
        for depth in 1..=16 {
            world.file(
                &format!("{depth}.toml"),
                format!("extends = './{}.toml'", depth - 1),
            );
        }
        shown(world, "extends = './15.toml'");
        refused("extends = './16.toml'", "more than 16 deep");
        let ports: Vec<_> = (1..=20_001).collect();
        refused(&format!("net.listen = {ports:?}"), "at most 20000 rules");
    });
}

#[test]
fn check_warns_of_risky_grants() {
    check(POLICIES, |world| {
        let check = |policy| {
            world
                .file("p.toml", policy)
                .sectool(&["check", "p.toml"])
                .assert_status(0);
            world.sectool(&["check", "--deny-warnings", "p.toml"])
        };
        check("fs.write = '$CWD'").assert_status(0).assert_silent();
        for (policy, risk) in [
            ("fs.read = '~'", "all of the home directory"),
            ("fs.read = '~/.aws/credentials'", "keys or credentials"),
            ("fs.write = '~/.local/bin'", "a PATH directory"),
            ("net.unix = '/var/run/docker.sock'", "Docker"),
            ("syscalls.allow = 'bpf'", "dangerous system call"),
        ] {
            check(policy)
                .assert_status(1)
                .assert_says("p.toml:1")
                .assert_says(risk);
        }
    });
}

#[test]
fn check_warns_of_a_path_that_was_meant_as_another() {
    check(POLICIES, |world| {
        for file in [".env", "usr/keys", "api/key.pem", "a, b", "it's/‘c’"] {
            world.file(file, "");
        }
        let check = |line: &str| {
            world.file("p.toml", format!("fs.write = '.'\n{line}"));
            world.sectool(&["check", "--deny-warnings", "p.toml"])
        };
        for (line, hint) in [
            ("fs.deny = '/.env'", r#"write "$CWD/.env""#),
            ("fs.deny = '/.env.later'", r#"write "$CWD/.env.later""#),
            ("fs.read_only = '/*.pem'", r#"write "$CWD/*.pem""#),
            ("fs.guard = '/usr/keys'", r#"write "$CWD/usr/keys""#),
            (
                "fs.deny = '*.pem'",
                r#"api/key.pem; for any depth, write "$CWD/**/*.pem""#,
            ),
            ("fs.deny = '$CWD/“.env”'", "quotation marks"),
            ("fs.read = '“notes”'", "quotation marks"),
            ("fs.deny = '～/.ssh'", "U+FF5E"),
            ("fs.deny = 'my\u{a0}keys'", "U+00A0"),
            ("fs.deny = '!.env.example'", "does not negate"),
            ("fs.deny = '.env # keys'", "no comment"),
            ("fs.deny = '.env, .env.local'", "as a list"),
            ("fs.deny = '.env *.pem'", "as a list"),
            ("fs.deny = '~/.ssh:~/.aws'", "as a list"),
            ("fs.deny = 'file:///srv'", "URL"),
            ("fs.deny = '%USERPROFILE%/.ssh'", "$NAME"),
            ("fs.deny = 'HOME/.ssh'", "written $HOME"),
            ("fs.deny = '$cwd/.env'", "written $CWD"),
            ("fs.deny = './~/.ssh'", "only at the start"),
        ] {
            check(line)
                .assert_status(1)
                .assert_says("p.toml:2")
                .assert_says(hint);
        }
        for line in [
            "fs.deny = ['.env', '.env.later', '**/*.pem', '*.pem', '~/My Keys', 'é']",
            "fs.deny = ['/etc/no-such-file', '/Users/me/.ssh', '/run/secrets']",
            "fs.read = '/no-such-volume'\nfs.deny = '/no-such-volume/keys'",
            "fs.deny = ['a, b', \"it's/‘c’\"]",
        ] {
            check(line).assert_status(0).assert_silent();
        }
        check("extends = ['workspace', 'git-read-only', 'rust', 'node']").assert_status(0);
    });
}

#[test]
fn a_pasted_suggestion_that_clashes_says_where_it_belongs() {
    check(POLICIES, |world| {
        for (pasted, advice) in [
            (
                "[fs]\nwrite = '.'\nfs.read = 'a'",
                "under [fs] without `fs.`",
            ),
            ("fs.read = 'a'\n[fs]\nwrite = '.'", "keys under its heading"),
            ("fs.read = 'a'\nfs.read = 'b'", "items in one list"),
        ] {
            show(world, pasted).assert_status(2).assert_says(advice);
        }
        shown(world, "[fs]\nwrite = '.'\nread = ['a', 'b']");
    });
}
