//! `[logins]`, against an OAuth server that spends each refresh token on its first use.

use super::web::{Exchange, Site};
use super::*;
use harness::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

const LOGIN: &str =
    "logins.example = { token_url = 'https://HOST/token', hosts = 'HOST' }\nfs.write = '.'\n";
const STORED: &str = "~/.local/state/sandbox-load/review/_logins/example";
const COMMANDS: &str = r#"
field() { sed "s/.*\"$1\":\"\([^\"]*\)\".*/\1/" tokens; }
log_in() { curl -sS -d grant_type=authorization_code -d code=c $URL/token; }
refresh() { curl -sSf -o /dev/null -d grant_type=refresh_token -d refresh_token=$(field refresh_token) $URL/token; }
call() { curl -sS -H "Authorization: Bearer $(field access_token)" ${1:-$URL}/me; echo; }
"#;

#[derive(Default)]
struct Service {
    generation: AtomicU32,
    /// While this is set, an answer with new tokens waits.
    is_slow: AtomicBool,
}

impl Service {
    fn start(world: &World) -> (Arc<Service>, Site) {
        let service = Arc::new(Service::default());
        let own = service.clone();
        (
            service,
            Site::https(world, move |exchange| own.answer(exchange)),
        )
    }

    fn answer(&self, exchange: &mut Exchange) -> io::Result<()> {
        let (now, body) = (
            self.generation.load(SeqCst),
            String::from_utf8_lossy(&exchange.body),
        );
        if exchange.path() != "/token" {
            let given = exchange
                .header("authorization")
                .unwrap_or_default()
                .to_owned();
            return match given == format!("Bearer real-access-{now}") {
                true => exchange.reply(&format!("200 OK\r\nEcho: {given}"), format!("known {now}")),
                false => exchange.reply("401 Unauthorized", "unknown"),
            };
        }
        if !body.contains("authorization_code") && !body.contains(&format!("real-refresh-{now}")) {
            return exchange.reply("400 Bad Request", r#"{"error": "invalid_grant"}"#);
        }
        let next = self.generation.fetch_add(1, SeqCst) + 1;
        eventually("the answer may go", || !self.is_slow.load(SeqCst));
        let answer = json!({
            "access_token": format!("real-access-{next}"), "refresh_token": format!("real-refresh-{next}"),
            "expires_in": if next == 1 { 1 } else { 86400 }, "more": [{ "user_token": "real-nested" }], "account": { "email_address": "me@example.com" },
        });
        exchange.reply("200 OK", answer.to_string())
    }
}

fn run<'w>(world: &'w World, site: &Site, script: &str) -> Run<'w> {
    toward(world, site, LOGIN).sh(&format!("{COMMANDS}{script}"))
}

#[test]
fn the_tokens_stay_out_of_every_runs_reach() {
    check(LOGINS, |world| {
        let (_, site) = Service::start(world);
        let output = run(world, &site, "log_in >tokens; call").output();
        output
            .assert_stdout("known 1")
            .assert_says("example")
            .assert_says("me@example.com");
        let script = format!(
            "{COMMANDS}refresh; call; curl -si -H \"Authorization: Bearer $(field access_token)\" $URL/me
            env; cat tokens /proc/$PPID/environ {STORED} || :; grep -r real- ~ $TMPDIR || :"
        );
        let output = toward(world, &site, &format!("{LOGIN}fs.read = '~'"))
            .sh(&script)
            .output();
        assert!(
            output.assert_status(0).stdout.starts_with("known 2")
                && output.stdout.contains("Echo: Bearer"),
            "{output}"
        );
        assert!(!output.stdout.contains("real-"), "{output}");
        world
            .direct()
            .sh(&format!(
                "grep -q real-access-2 {STORED}; stat -c %a {STORED}"
            ))
            .output()
            .assert_stdout("600");
    });
}

#[test]
fn runs_that_refresh_at_once_spend_one_token() {
    check(LOGINS, |world| {
        let (service, site) = Service::start(world);
        run(world, &site, "log_in >tokens")
            .output()
            .assert_status(0);
        let mut runs = [(); 3].map(|()| {
            run(
                world,
                &site,
                "echo ready; read go; refresh & refresh; wait $!; call",
            )
            .spawn()
        });
        runs.iter_mut().for_each(|it| it.expect("ready"));
        runs.iter_mut().for_each(|it| it.send("go"));
        runs.map(Session::finish)
            .iter()
            .for_each(|it| _ = it.assert_stdout("known 2"));
        assert_eq!(service.generation.load(SeqCst), 2);
    });
}

#[test]
fn a_kill_during_a_refresh_loses_no_login() {
    for whole_group in [false, true] {
        check(LOGINS, |world| {
            let (service, site) = Service::start(world);
            run(world, &site, "log_in >tokens")
                .output()
                .assert_status(0);
            service.is_slow.store(true, SeqCst);
            let refreshing = run(world, &site, "refresh").spawn();
            eventually("the old token is spent", || {
                service.generation.load(SeqCst) == 2
            });
            match whole_group {
                true => refreshing.signal_group(Signal::SIGKILL),
                false => refreshing.signal(Signal::SIGKILL),
            }
            let mut next = run(world, &site, "echo ready; refresh; call").spawn();
            next.expect("ready");
            service.is_slow.store(false, SeqCst);
            next.finish().assert_stdout("known 2");
        });
    }
}

#[test]
fn a_run_brings_in_no_other_account_and_sends_the_token_nowhere_else() {
    check(LOGINS, |world| {
        let (service, site) = Service::start(world);
        let with_key = toward(
            world,
            &site,
            &format!("{LOGIN}secrets.API_KEY.hosts = 'HOST'"),
        );
        assert_eq!(
            statuses(with_key, &["-d grant_type=authorization_code $URL/token"]),
            "403"
        );
        let log_in = "-d grant_type=authorization_code $URL/token";
        let beside = toward(
            world,
            &site,
            &format!("{LOGIN}secrets.API_KEY.hosts = 'keys.api.test'"),
        );
        assert_eq!(statuses(beside, &[log_in]), "403");
        let elsewhere = toward(
            world,
            &site,
            &format!("{LOGIN}secrets.API_KEY.hosts = '{}'", site.at("github.com")),
        );
        assert_eq!(
            statuses(
                elsewhere,
                &[
                    &format!("-H key:$API_KEY https://{}", site.at("github.com")),
                    log_in
                ]
            ),
            "401 403"
        );
        run(world, &site, "log_in >tokens")
            .output()
            .assert_status(0);
        let refused = [
            "-d grant_type=authorization_code --request-target '/token#' $URL",
            "-d grant_type=authorization_code \"$URL/%2574oken;x\"",
            "-d grant_type=authorization_code $URL/token.json",
            "-d grant_type=authorization_code $URL/token",
            "-d grant_type=authorization_code $URL/a/../TOKEN/",
            "-d grant_type=refresh_token -d refresh_token=theirs $URL/token",
            "-d grant_type=client_credentials $URL/token",
            "-H 'Authorization: Bearer theirs' $URL/me",
        ];
        assert_eq!(
            statuses(toward(world, &site, LOGIN), &refused),
            ["403"; 8].join(" ")
        );
        assert_eq!(service.generation.load(SeqCst), 1);

        let other = site.at("github.com");
        let wider = LOGIN.replace("hosts = 'HOST'", &format!("hosts = ['HOST', '{other}']"));
        let call_both = |first: &str| {
            toward(world, &site, &wider)
                .sh(&format!("{COMMANDS}{first}call; call https://{other}"))
                .output()
        };
        call_both("").assert_stdout("known 1\nunknown");

        let listed: Value =
            serde_json::from_str(&world.sectool(&["logins", "list", "--json"]).stdout).unwrap();
        assert_eq!(listed["logins"][0]["hosts"], json!([site.at("api.test")]));
        world
            .sectool(&["logins", "remove", "example"])
            .assert_status(0);
        world
            .sectool(&["logins", "remove", "example"])
            .assert_status(1);
        run(world, &site, "call").output().assert_stdout("unknown");
        call_both("log_in >tokens; ").assert_stdout("known 2\nknown 2");
    });
}

#[test]
fn a_write_that_was_cut_short_leaves_the_login_before_it() {
    check(LOGINS, |world| {
        let (service, site) = Service::start(world);
        run(world, &site, "log_in >tokens; refresh")
            .output()
            .assert_status(0);
        let mut bytes = std::fs::read(world.path(STORED)).unwrap();
        let at = bytes
            .windows(13)
            .position(|it| it == b"real-access-2")
            .unwrap();
        bytes[at] = 0;
        world.file(STORED, bytes);
        service.generation.store(1, SeqCst);
        run(world, &site, "call").output().assert_stdout("known 1");
    });
}

#[test]
fn stand_ins_are_put_nowhere_but_in_the_private_home() {
    check(LOGINS, |world| {
        let (_, site) = Service::start(world);
        let policy = format!("{}fs.home = 'private'\n", LOGIN.replace("example", "codex"));
        let run = |more: &str, script: &str| {
            toward(world, &site, &format!("{policy}{more}"))
                .sh(&format!("{COMMANDS}{script}"))
                .output()
        };
        run("", "log_in").assert_status(0);
        run("", "grep -c stand-in ~/.codex/auth.json").assert_stdout("1");
        world.file("~/.codex/auth.json", "own");
        run("env.expand.CODEX_HOME = '~/../../../../../.codex'", ":").assert_refused("leads out");
        assert_eq!(world.contents("~/.codex/auth.json"), "own");
    });
}

#[test]
fn a_login_of_format_1_opens() {
    check(LOGINS, |world| {
        let packed = include_bytes!("../fixtures/login-1.gz");
        world
            .file(&format!("{STORED}.gz"), packed)
            .direct()
            .sh(&format!("gunzip {STORED}"))
            .output()
            .assert_status(0);
        world
            .sectool(&["logins", "list"])
            .assert_stdout("example as me@example.com, for api.test:1");
        // The gateway reads the other record, and knows the stand-in by it: only the connection fails.
        let policy = format!("{}{}", allowing(&[]), LOGIN.replace("HOST", "api.test:1"));
        let token = include_str!("../fixtures/login-1.stand-in").trim();
        let requests = [token, "theirs"]
            .map(|it| format!("-H 'Authorization: Bearer {it}' http://api.test:1"));
        assert_eq!(
            statuses(
                world.require("curl").under(&policy),
                &requests.each_ref().map(String::as_str)
            ),
            "502 403"
        );
    });
}
