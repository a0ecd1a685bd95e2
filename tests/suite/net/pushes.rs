//! `[git.push]`: real git, and `git http-backend` behind TLS.

use super::web::{Exchange, Site};
use super::*;
use harness::*;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

const RULES: &str = "extends = 'workspace'\ngit.push.'HOST/me/shop' = ['agent/*', '!agent/kept']\n";

fn backend(root: &Path, exchange: &mut Exchange) -> io::Result<()> {
    let (path, query) = exchange
        .path()
        .split_once('?')
        .unwrap_or((exchange.path(), ""));
    let mut git = Command::new("git");
    git.args([
        "-c",
        "http.receivepack=true",
        "-c",
        "receive.advertisePushOptions=true",
        "http-backend",
    ]);
    git.env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin")
        .env("GIT_PROJECT_ROOT", root);
    git.envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", exchange.head.split(' ').next().unwrap()),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        (
            "CONTENT_TYPE",
            exchange.header("content-type").unwrap_or_default(),
        ),
        (
            "HTTP_CONTENT_ENCODING",
            exchange.header("content-encoding").unwrap_or_default(),
        ),
    ]);
    let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().unwrap().write_all(&exchange.body)?;
    let answer = child.wait_with_output()?.stdout;
    let end = answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
    exchange.reply(
        &format!("200 OK\r\n{}", String::from_utf8_lossy(&answer[..end])),
        &answer[end + 4..],
    )
}

/// A server with `me/shop` and `them/shop`, which both have `main` and `agent/old`.
fn server(world: &World) -> Site {
    world
        .require("git")
        .file("~/.gitconfig", "[user]\nname = A\nemail = a@example.com\n");
    let script = "git init -qb main; git commit --allow-empty -qm first; git branch agent/old
        for owner in me them; do git clone -q --bare . ~/../server/$owner/shop.git; done
        git commit --allow-empty -qm second; git tag v1";
    world.direct().sh(script).output().assert_status(0);
    let root = world.path("~/../server");
    Site::https(world, move |exchange| backend(&root, exchange))
}

fn references(world: &World) -> String {
    let script = "for dir in ~/../server/*/*; do git -C $dir show-ref; done";
    world
        .direct()
        .sh(script)
        .output()
        .assert_status(0)
        .stdout
        .clone()
}

#[test]
fn git_shows_a_refused_push_as_a_rejected_reference() {
    check(ACCOUNTS, |world| {
        let site = server(world);
        let before = references(world);
        let push = |rules: &str, what: &str| {
            toward(world, &site, rules)
                .sh(&format!("git push {what}"))
                .output()
        };
        let refused = [
            ("$URL/me/shop.git main", "not in git.push"),
            ("$URL/them/shop.git main:agent/a", "not in git.push"),
            ("$URL/me/shop.git main:agent/kept", "!agent/kept"),
            ("$URL/me/shop.git v1", "only branches"),
            ("$URL/me/shop.git main:refs/notes/agent/a", "only branches"),
            ("$URL/me/shop.git :agent/old", "no deletion"),
            ("$URL/me/shop.git main:agent/b main:other", "another part"),
            ("-o merge $URL/me/shop.git main:agent/c", "push options"),
        ];
        for (what, why) in refused {
            push(RULES, what)
                .assert_status(1)
                .assert_says("[remote rejected]")
                .assert_says(why);
        }
        assert_eq!(references(world), before);
        push(
            RULES,
            "$URL/me/shop.git main:agent/new; git clone -q $URL/them/shop.git theirs",
        )
        .assert_status(0);
        assert!(references(world).contains("agent/new"));
        for (what, _) in refused {
            push("extends = 'workspace'", what).assert_status(0);
        }
    });
}

#[test]
fn a_chunked_push_is_judged_too() {
    check(ACCOUNTS, |world| {
        let site = server(world);
        let script = "head -c 3M /dev/urandom >large; git add large; git commit -qm large";
        world.direct().sh(script).output().assert_status(0);
        let push = |to: &str| {
            toward(world, &site, RULES)
                .sh(&format!("git push $URL/me/shop.git main:{to}"))
                .output()
        };
        push("main")
            .assert_status(1)
            .assert_says("[remote rejected]");
        assert!(!site.heads().concat().contains("chunked"));
        push("agent/large").assert_status(0);
        assert!(
            site.heads().concat().contains("chunked") && references(world).contains("agent/large")
        );
    });
}

#[test]
fn a_compressed_or_disguised_push_is_judged_too() {
    check(ACCOUNTS, |world| {
        let site = Site::https(world, web::hello);
        for (file, branch) in [
            ("own", "agent/a"),
            ("main", "main"),
            ("options", "agent/a\0push-options=1"),
        ] {
            let command = format!("{0} {0} refs/heads/{branch}\n", "1".repeat(40));
            world.file(file, format!("{:04x}{command}0000PACK", command.len() + 4));
        }
        world
            .direct()
            .sh("gzip -k own main")
            .output()
            .assert_status(0);
        let refused = [
            "-H Content-Encoding:gzip --data-binary @main.gz $URL/me/shop/git-receive-pack",
            "--data-binary @options $URL/me/shop/git-receive-pack",
            "-H Content-Encoding:br --data-binary @own $URL/me/shop/git-receive-pack",
            "--data-binary @main $URL/me/shop/git-%72eceive-pack",
            "--data-binary @main $URL/me/shop/GIT-RECEIVE-PACK",
            "--data-binary @main $URL/me/shop/git-receive-pack/",
            "--data-binary @main $URL/me/shop/a?service=git-receive-pack",
            "--data-binary @own $URL/me/shop/../../them/shop/git-receive-pack",
            "-T main $URL/me/shop.git/refs/heads/main -H Expect:",
        ];
        let run = toward(world, &site, RULES);
        assert_eq!(statuses(run.clone(), &refused), ["403"; 9].join(" "));
        assert_eq!(site.heads(), [""; 0]);
        assert_eq!(
            statuses(
                run,
                &[
                    &refused[0].replace("main", "own"),
                    "-d a $URL/api/projects/me%2Fshop/issues"
                ]
            ),
            "200 200"
        );
        assert_eq!(
            statuses(toward(world, &site, "fs.read = '.'"), &refused),
            ["200"; 9].join(" ")
        );
    });
}

#[test]
fn init_allows_the_projects_own_remote_but_not_its_default_branch() {
    check(ACCOUNTS, |world| {
        server(world);
        let script = "git remote add origin git@github.com:me/shop.git
            git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/stable; sectool init";
        world.direct().sh(script).output().assert_status(0);
        for (repository, branch, status) in [
            ("me/shop", "fix", 0),
            ("me/shop", "stable", 1),
            ("me/shop", "main", 1),
            ("me/other", "fix", 1),
        ] {
            let url = format!("https://github.com/{repository}.git");
            world
                .sectool(&["why", "sandbox.toml", "push", &url, branch])
                .assert_status(status);
        }
        world
            .everyday()
            .words("git remote get-url origin")
            .output()
            .assert_stdout("https://github.com/me/shop.git");
    });
}
