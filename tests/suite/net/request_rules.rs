//! `[net.requests]`: a host that takes some requests, and no others.

use super::web::{Site, hello};
use super::*;
use harness::*;

const RULES: &str = "net.requests.'HOST' = ['GET /**', 'POST /own/*/ask']\n";

#[test]
fn only_the_listed_requests_reach_the_host() {
    check(ACCOUNTS, |world| {
        let site = Site::https(world, hello);
        let refused = [
            "-d x $URL/upload",
            "-X PUT $URL/own/a/ask",
            "-d x $URL/own/a/b/ask",
            "-d x $URL/own/a/ask/../../../upload",
            "-d x $URL/own/..%2f..%2fupload%3f/ask",
            "-d x $URL/own/%2e%2e/ask",
            "-d x \"$URL/own/..;/ask\"",
            "-H 'X-HTTP-Method-Override: PUT' $URL/upload",
            "$URL/upload?_method=PUT",
        ];
        let run = toward(world, &site, RULES);
        assert_eq!(statuses(run.clone(), &refused), ["403"; 9].join(" "));
        assert_eq!(site.heads(), [""; 0]);
        let allowed = [
            "$URL/@scope%2fname",
            "-d x $URL/own/a/ask?b=1",
            "-u me:own $URL",
        ];
        assert_eq!(statuses(run.clone(), &allowed), "200 200 200");
        assert!(site.heads()[0].starts_with("GET /@scope%2fname "));
        assert_eq!(
            statuses(toward(world, &site, ""), &refused),
            ["200"; 9].join(" ")
        );

        let output = run.sh("curl -s -d x $URL/upload").output();
        let advice = output.stdout.lines().last().unwrap();
        let widened = format!(
            "extends = '{}'\n{advice}",
            world.policy(&RULES.replace("HOST", &site.at("api.test")))
        );
        assert_eq!(
            statuses(toward(world, &site, &widened), &refused[..2]),
            "200 403"
        );
    });
}

#[test]
fn no_route_and_no_other_protocol_gets_round_them() {
    check(ACCOUNTS, |world| {
        let site = Site::http(hello);
        let at = site.at("127.0.0.1");
        let requests =
            ["", "--noproxy '*'", "--proxytunnel"].map(|how| format!("{how} http://{at}"));
        let ask = |policy: &str, more: &str| {
            let requests = requests.each_ref().map(|it| format!("{more} {it}"));
            statuses(
                world.require("curl").under(policy),
                &requests.each_ref().map(String::as_str),
            )
        };
        let (open, limited) = (
            format!("net.allow = '{at}'\n"),
            format!("net.requests.'{at}' = 'GET /**'"),
        );
        assert_eq!(ask(&limited, ""), "200 200 200");
        assert_eq!(ask(&limited, "-d x"), "403 403 403");
        assert_eq!(ask(&format!("{open}{limited}"), "-d x"), "403 403 403");
        assert_eq!(site.heads().len(), 3);
        assert_eq!(ask(&open, "-d x"), "200 200 200");

        let echo = format!("127.0.0.1:{}", web::echo("127.0.0.1"));
        let script = format!(
            "exec 3<>/dev/tcp/{}; printf '\\1raw\\n' >&3; head -n 1 <&3",
            echo.replace(':', "/")
        );
        let echoes = |policy: String| {
            world
                .require("bash")
                .under(&policy)
                .args(&["bash", "-c", &script])
                .output()
                .stdout
                .contains("raw")
        };
        assert!(echoes(format!("net.allow = '{echo}'")));
        assert!(!echoes(format!("net.requests.'{echo}' = 'GET /**'")));
    });
}

#[test]
fn why_prove_and_the_log_know_them() {
    check(ACCOUNTS, |world| {
        let site = Site::https(world, hello);
        let at = site.at("api.test");
        let policy = world.policy(
            &format!("{RULES}git.push.'git.test/me/shop' = ['*', '!main']\nnet.allow = 'git.test'")
                .replace("HOST", &at),
        );
        for (question, status, part) in [
            (format!("request https://{at}/a"), 0, "GET /**"),
            (format!("request https://{at}/a post"), 1, "\"POST /a\""),
            (format!("connect {at}"), 0, "only some requests"),
            (
                "push https://git.test/me/shop.git agent/a".into(),
                0,
                "git.push",
            ),
            ("push https://git.test/me/shop.git main".into(), 1, "!main"),
            (
                "push https://git.test/them/shop a".into(),
                1,
                "git.test/them/shop",
            ),
        ] {
            let output = world
                .direct()
                .args(&["sectool", "why", &policy])
                .words(&question)
                .output();
            assert!(
                output.assert_status(status).stdout.contains(part),
                "{output}"
            );
        }
        world
            .sh("net.requests.'localhost:1' = 'GET /**'", ":")
            .assert_refused("write 127.0.0.1");
        let proof = world.sectool(&["prove", &policy]);
        for row in ["a request outside net.requests", "a push outside git.push"] {
            assert!(
                proof
                    .assert_status(0)
                    .stdout
                    .lines()
                    .any(|it| it.contains(row) && it.contains("held")),
                "{proof}"
            );
        }
        let run = toward(world, &site, RULES).words("--log ../log");
        assert_eq!(statuses(run, &["-d private $URL/upload?private"]), "403");
        let log = world.contents("~/log");
        assert!(
            log.contains("POST /upload is not in net.requests") && !log.contains("private"),
            "{log}"
        );
    });
}
