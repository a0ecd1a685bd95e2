//! `[secrets]`: the server gets the value, and the sandbox never does.

use super::web::{Exchange, ROOTS, Site, hello};
use super::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use harness::*;
use std::io::{self, BufRead, Write};
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};

/// Agents store it, so it never changes.
const STAND_IN: &str = "API_KEY=sandbox-stand-in-ccae6d912a41bfefd569a77b5cd86603";

/// A run whose `$API_KEY` is for `site`, at `$URL`.
pub fn run<'w>(world: &'w World, site: &Site, more: &str) -> Run<'w> {
    let at = site.at("api.test");
    let policy = allowing(&[&site.at("other.test")]);
    let policy = format!(
        "{policy}secrets.API_KEY.hosts = '{at}'\nenv.set = {{ URL = 'https://{at}' }}\n{more}"
    );
    let run = world.require("curl").under(&policy);
    run.env("SSL_CERT_FILE", &world.absolute(ROOTS))
}

fn basic() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("me:{SECRET}")))
}

#[test]
fn headers_get_the_value_on_one_kept_connection() {
    check(SECRETS, |world| {
        let site = Site::https(world, hello);
        let script = r#"curl -sS -H "Authorization: Bearer $API_KEY" $URL \
            --next -H "x-api-key: $API_KEY" $URL/?$API_KEY --next -u me:$API_KEY $URL"#;
        let output = run(world, &site, "").sh(script).output();
        output.assert_stdout("hello\nhello\nhello");
        let sent = [
            format!("Bearer {SECRET}"),
            format!("key: {SECRET}"),
            basic(),
        ];
        for (head, value) in site.heads().iter().zip(sent) {
            assert!(head.contains(&value), "{head}");
        }
        assert!(site.heads()[1].starts_with("GET /?sandbox-stand-in-"));
        assert_eq!(site.connections(), 1);
    });
}

#[test]
fn the_value_is_nowhere_in_the_sandbox() {
    check(SECRETS, |world| {
        let site = Site::https(world, |exchange| {
            let (head, key) = (exchange.head.clone(), exchange.header("key").unwrap());
            exchange.reply(&format!("200 OK\r\nEcho: {key}"), head)
        });
        // The suite's other processes are none of this run's business.
        let script = r#"read supervisor; env; curl -sSi -H key:$API_KEY -u me:$API_KEY $URL
            for pid in $$ $PPID $supervisor; do cat /proc/$pid/environ /proc/$pid/cmdline || :; done
            grep -r --exclude=bundle.pem '' $TMPDIR || :; cat $SSL_CERT_FILE"#;
        let key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n";
        world.file(ROOTS, world.contents(ROOTS) + key);
        let run = run(world, &site, "env.keep = ['API_KEY', 'COPY']");
        let run = run.env("COPY", &format!("token={SECRET}"));
        let mut run = run.args(&["--log", "../log"]).sh(script).spawn();
        run.send(&run.pid().to_string());
        let output = run.finish();
        assert!(site.heads()[0].contains(SECRET));
        let seen = format!("{}{}", output.assert_status(0), world.contents("~/log"));
        for hidden in [SECRET, &basic()[6..26], "PRIVATE KEY"] {
            assert!(!seen.contains(hidden), "{hidden} shows in {seen}");
        }
        for shown in [STAND_IN, "token=sandbox-", "Echo: sandbox-"] {
            assert!(seen.contains(shown), "no {shown} in {seen}");
        }
        assert_eq!(seen.matches("BEGIN CERTIFICATE").count(), 2);
        let left = world.tree("~/../tmp");
        assert!(!left.iter().any(|path| path.contains(".pem")), "{left:?}");
    });
}

#[test]
fn the_value_goes_only_to_its_host_and_its_requests() {
    check(SECRETS, |world| {
        let site = Site::https(world, hello);
        let each = "-sk -o /dev/null -w '%{http_code} ' -H key:$API_KEY";
        let other = format!("https://{}", site.at("other.test"));
        let tries = ["$URL/ok", "$URL/no", "--path-as-is $URL/ok/../no", &other];
        let tries = tries.map(|url| format!("{each} {url}")).join(" --next ");
        run(world, &site, "secrets.API_KEY.requests = 'GET /ok'")
            .sh(&format!("curl {tries}"))
            .output()
            .assert_stdout("200 403 403 200");
        let has_value = site.heads().into_iter().map(|head| head.contains(SECRET));
        assert!(has_value.eq([true, false]));
    });
}

#[test]
fn the_value_goes_only_over_verified_tls() {
    check(SECRETS, |world| {
        let (plain, untrusted) = (Site::http(hello), Site::https(world, hello));
        // Its root takes the place of the other's.
        Site::https(world, hello);
        let output = run(world, &untrusted, "")
            .sh("curl -sS -H key:$API_KEY $URL")
            .output();
        assert!(
            output.stdout.contains("invalid peer certificate"),
            "{output}"
        );
        assert!(untrusted.heads().is_empty());
        run(world, &plain, "")
            .sh("curl -sS -H key:$API_KEY http${URL#https}")
            .output()
            .assert_stdout("hello");
        assert!(plain.heads()[0].contains("key: sandbox-stand-in-"));
    });
}

#[test]
fn the_bundle_holds_the_systems_roots() {
    check(SECRETS, |world| {
        let Ok(system) = std::fs::read_to_string("/etc/ssl/certs/ca-certificates.crt") else {
            cannot_run("this test knows only Debian's place for root certificates")
        };
        let output = world.sh("secrets.API_KEY.hosts = 'api.test'", "cat $SSL_CERT_FILE");
        let lines: std::collections::HashSet<_> = output.stdout.lines().collect();
        assert!(
            system
                .lines()
                .all(|line| line.is_empty() || lines.contains(line))
        );
    });
}

#[test]
fn the_program_can_read_the_bundle_and_not_change_it() {
    check(SECRETS, |world| {
        let script = r#"rm -rf "$TMPDIR"/* "$TMPDIR"/.[!.]* 2>&-; echo >"$TMPDIR/own" && echo own
            (: >$SSL_CERT_FILE) 2>&- || echo kept; head -1 $SSL_CERT_FILE"#;
        let output = world.sh(
            "secrets.API_KEY.hosts = 'api.test'",
            &format!("set +e; {script}"),
        );
        output.assert_stdout("own\nkept\n-----BEGIN CERTIFICATE-----");
    });
}

#[test]
fn a_secret_that_cannot_be_sent_is_a_refusal() {
    check(SECRETS, |world| {
        let run = |name: &str| world.under(&format!("secrets.{name}.hosts = 'api.test'"));
        let refused = |run: Run, cause| {
            run.probe("print started").output().assert_refused(cause);
        };
        refused(run("UNSET"), "$UNSET is not set");
        refused(run("KEY").env("KEY", "a\nb"), "line break");
        refused(
            run("API_KEY").env("SSL_CERT_FILE", "absent"),
            "$SSL_CERT_FILE",
        );
        refused(
            run("API_KEY").env("SSL_CERT_FILE", "/dev/null"),
            "no trusted certificates",
        );
    });
}

#[test]
fn an_event_arrives_before_its_response_ends() {
    check(SECRETS, |world| {
        let (go_on, told) = mpsc::channel();
        let told = Mutex::new(told);
        let site = Site::https(world, move |exchange| {
            exchange.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n")?;
            told.lock().unwrap().recv().map_err(io::Error::other)?;
            exchange.send("4\r\ntwo\n\r\n0\r\n\r\n")
        });
        let run = run(world, &site, "");
        let mut run = run.sh("curl -sSN -H key:$API_KEY $URL").spawn();
        run.expect("one");
        go_on.send(()).unwrap();
        run.finish().assert_stdout("two");
    });
}

#[test]
fn python_sends_a_large_body_and_upgrades_to_a_websocket() {
    check(SECRETS, |world| {
        let site = Site::https(world, |exchange| {
            if exchange.header("upgrade").is_none() {
                let body = std::mem::take(&mut exchange.body);
                return exchange.reply("200 OK", body);
            }
            exchange
                .send("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")?;
            let frame = exchange.peer.fill_buf()?.to_vec();
            exchange.send(frame)
        });
        let script = "import http.client, os
link = http.client.HTTPSConnection(os.environ['HTTPS_PROXY'][7:])
link.set_tunnel(os.environ['URL'][8:])
body, key = os.urandom(1 << 20), {'key': os.environ['API_KEY']}
link.request('POST', '/', body, key)
print(link.getresponse().read() == body)
link.request('GET', '/', None, key | {'Connection': 'Upgrade', 'Upgrade': 'websocket'})
print(link.getresponse().status)
link.sock.send(b'frame')
print(link.sock.recv(5).decode())";
        let run = run(world.require("python3"), &site, "");
        let output = run.args(&["python3", "-c", script]).output();
        output.assert_stdout("True\n101\nframe");
        assert!(site.heads().iter().all(|head| head.contains(SECRET)));
    });
}

#[test]
fn node_sends_the_value() {
    check(SECRETS, |world| {
        let site = Site::https(world, hello);
        // Node 20 ignores proxy variables, so without a namespace it asks for the tunnel itself.
        let script = match host().namespaces {
            true => "fetch(url, { headers }).then(r => r.text()).then(console.log)",
            false => {
                "http.request(process.env.HTTPS_PROXY, { method: 'CONNECT', path: url.slice(8) })
                .on('connect', (_, socket) => https.get(url, { socket, agent: false, headers },
                    r => r.pipe(process.stdout))).end()"
            }
        };
        let script = format!(
            "const url = process.env.URL, headers = {{ key: process.env.API_KEY }}; {script}"
        );
        let run = run(world.require("node"), &site, "");
        let output = run.args(&["node", "-e", &script]).output();
        output.assert_stdout("hello");
        assert!(site.heads()[0].contains(SECRET));
    });
}

/// Git's smart HTTP protocol, for pushing.
fn receive_pack(repository: &str, exchange: &mut Exchange) -> io::Result<()> {
    if exchange.header("authorization") != Some(&basic()) {
        return exchange.reply("401 No\r\nWWW-Authenticate: Basic realm=git", "");
    }
    let (kind, flags, opening) = match exchange.path().contains("/info/refs") {
        true => (
            "advertisement",
            &["--advertise-refs"][..],
            "001f# service=git-receive-pack\n0000",
        ),
        false => ("result", &[][..], ""),
    };
    let mut git = Command::new("git");
    git.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    git.args(["receive-pack", "--stateless-rpc"])
        .args(flags)
        .arg(repository);
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    git.stdin.take().unwrap().write_all(&exchange.body)?;
    let body = [opening.into(), git.wait_with_output()?.stdout].concat();
    let status = format!("200 OK\r\nContent-Type: application/x-git-receive-pack-{kind}");
    exchange.reply(&status, body)
}

#[test]
fn git_pushes_with_a_basic_secret() {
    check(SECRETS, |world| {
        let repository = world.require("git").absolute("~/remote");
        let site = Site::https(world, move |exchange| receive_pack(&repository, exchange));
        let prepare = "git init -q --bare --template= ~/remote; git init -q --template=
            git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m pushed";
        world.direct().sh(prepare).output().assert_status(0);
        run(world, &site, "fs.write = '.'")
            .sh("git push -q https://me:$API_KEY@${URL#*//}/remote HEAD:refs/heads/new")
            .output()
            .assert_status(0);
        let show = world.direct().words("git -C ../remote log --format=%s new");
        show.output().assert_stdout("pushed");
    });
}

#[test]
fn an_echo_is_redacted_across_chunks() {
    check(SECRETS, |world| {
        let site = Site::https(world, |exchange| {
            let text = format!("bad key {}, bad key", exchange.header("key").unwrap());
            let chunks: String = text.chars().map(|c| format!("1\r\n{c}\r\n")).collect();
            let head = "HTTP/1.1 401 No\r\nTransfer-Encoding: chunked\r\n\r\n";
            exchange.send(format!("{head}{chunks}0\r\n\r\n"))
        });
        let run = run(world, &site, "");
        let output = run
            .sh("curl -sS --compressed -H key:$API_KEY $URL")
            .output();
        output.assert_stdout("bad key ************, bad key");
        assert!(site.heads()[0].contains("Accept-Encoding: identity"));
    });
}

#[test]
fn a_secret_that_holds_another_leaves_no_rest_in_a_kept_copy() {
    check(SECRETS, |world| {
        let policy =
            "env.keep = 'COPY'\nsecrets.A.hosts = 'api.test'\nsecrets.B.hosts = 'api.test'";
        let (id, login) = ("dummy-id-123", "dummy-id-123:dummy-password");
        let run = world
            .under(policy)
            .env("A", id)
            .env("B", login)
            .env("COPY", login);
        let output = run.probe("env B; env COPY").output();
        assert!(
            output.answers()[0] == output.answers()[1] && !output.stdout.contains("dummy"),
            "{output}"
        );
    });
}

#[test]
fn a_stand_in_keeps_a_well_known_prefix_and_no_more_of_the_value() {
    check(SECRETS, |world| {
        let bare = STAND_IN.trim_start_matches("API_KEY=");
        for (value, prefix) in [
            ("github_pat_11dummy-value", "github_pat_"),
            ("gho_dummy-value", "gho_"),
            ("sk-ant-oat01-dummy-value", "sk-ant-oat01-"),
            ("sk-dummy-value", "sk-"),
            ("unknown_dummy-value", ""),
            ("sk-short", ""),
        ] {
            let site = Site::https(world, hello);
            // An agent may have stored the stand-in without a prefix.
            let script = format!(
                "echo $API_KEY; curl -sS -H new:$API_KEY -H stored:{bare} -u me:$API_KEY $URL"
            );
            let run = run(world, &site, "").env("API_KEY", value);
            let output = run.sh(&script).output();
            output.assert_stdout(&format!("{prefix}{bare}\nhello"));
            let (head, login) = (&site.heads()[0], format!("me:{value}"));
            for sent in [
                format!("new:{value}\r"),
                format!("stored:{value}\r"),
                BASE64_STANDARD.encode(login),
            ] {
                assert!(head.replace(": ", ":").contains(&sent), "{head}");
            }
        }
    });
}

#[test]
fn a_key_parameter_gets_the_value_and_no_other_parameter_does() {
    check(SECRETS, |world| {
        let site = Site::https(world, |exchange| {
            let path = exchange.path().to_owned();
            exchange.reply(&format!("302 Found\r\nLocation: {path}"), path)
        });
        let script = r#"curl -sSi "$URL/ok?alt=sse&key=$API_KEY&title=$API_KEY&token=x$API_KEY"
            curl -sS "$URL/no?key=$API_KEY""#;
        let run = run(
            world,
            &site,
            "secrets.API_KEY.requests = 'GET /ok'\nsecrets.API_KEY.exclusive = false",
        );
        let run = run.env("API_KEY", "dummy+s3cret&=");
        let output = run.words("--log ../log").sh(script).output();
        let bare = STAND_IN.trim_start_matches("API_KEY=");
        let sent = format!("GET /ok?alt=sse&key=dummy%2Bs3cret%26%3D&title={bare}&token=x{bare} ");
        assert!(
            matches!(&site.heads()[..], [head] if head.starts_with(&sent)),
            "{:?}",
            site.heads()
        );
        let seen = format!("{}{}", output.stdout, world.contents("~/log"));
        assert!(!seen.contains("s3cret"), "{seen}");
        for shown in ["key=sandbox-stand-in-", "key=****", "GET /no is not in"] {
            assert!(seen.contains(shown), "no {shown} in {seen}");
        }
    });
}

#[test]
fn a_directory_of_roots_adds_to_the_systems() {
    check(SECRETS, |world| {
        let site = Site::https(world, hello);
        world.file("~/../roots/company.pem", world.contents(ROOTS));
        let run = run(world, &site, "").env("SSL_CERT_FILE", "");
        let count = |run: Run| -> usize {
            let output = run.sh("grep -c 'BEGIN CERT' $SSL_CERT_FILE").output();
            output.assert_status(0).stdout.trim().parse().unwrap()
        };
        let with = run
            .clone()
            .env("SSL_CERT_DIR", &world.absolute("~/../roots"));
        assert_eq!(count(with.clone()), count(run) + 1);
        with.sh("curl -sS $URL").output().assert_stdout("hello");
    });
}
