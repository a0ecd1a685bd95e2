//! `sectool log`.

use super::*;
use crate::net::web::{Site, hello};
use nix::sys::signal::Signal;
use serde_json::json;

#[test]
fn one_screen_has_programs_files_commits_hosts_held_changes_and_refusals() {
    check(LOG, |world| {
        let (site, other) = (
            Site::http(hello).at("127.0.0.1"),
            Site::http(hello).at("other.test"),
        );
        repository(
            world
                .require("curl")
                .file("src/a", "a")
                .file("old", "")
                .file("same", "")
                .file("~/notes/a b", "note"),
        );
        approve(
            world,
            "extends = 'workspace'\nfs.redact = '**/.env'\nnet.resolve.'other.test' = '127.0.0.1'",
        );
        sectool(world, &format!("allow connect {site}")).assert_status(0);
        let script = world.on_host(&format!(
            "echo b >>src/a; rm old; touch new gone; rm gone; git commit -qm 'Fix it' src/a; : <>same
            mkdir -p node_modules/a; for n in $(seq 200); do : >node_modules/a/$n; done; echo run >.envrc || :
            curl -s {site} --next -H Connection:close {site} --next --noproxy '' {other} || :; cat ~/notes/'a b' || exit 3"
        ));
        run(world, &script).assert_status(3);
        let screen = sectool(world, "log").assert_status(0).stdout.clone();
        for part in [
            "sh -ec …",
            "sandbox.toml",
            "exit 3 after",
            "node_modules/ (200 files)",
            " Fix it",
            "not seen",
        ] {
            assert!(screen.contains(part), "no {part} in\n{screen}");
        }
        assert!(screen.lines().count() <= 20, "{screen}");
        let all = log(world, "");
        assert_eq!(
            (&all["removed"], &all["held"], &all["status"]),
            (&json!(["old"]), &json!([".envrc"]), &json!(3))
        );
        let has = |key: &str, name: &str| all[key].as_array().unwrap().contains(&json!(name));
        assert!(
            has("changed", "src/a")
                && !has("changed", "same")
                && has("created", "new")
                && !has("created", "gone"),
            "{all}"
        );
        assert!(
            has("programs", "curl") && has("programs", "git") && all["hosts"][0]["host"] == site,
            "{all}"
        );

        let advice = Vec::from_iter(
            screen
                .lines()
                .map(str::trim)
                .filter(|it| it.starts_with("sectool allow")),
        );
        assert_eq!(advice.len(), 2, "{screen}");
        on_host(world, &advice.join("\n"));
        run(
            world,
            &world.on_host(&format!("curl -s --noproxy '' {other}; cat ~/notes/'a b'")),
        )
        .assert_stdout("hello\nnote");
    });
}

#[test]
fn a_run_can_be_read_while_it_goes_and_after_a_kill() {
    check(LOG, |world| {
        sectool(world, "log")
            .assert_status(2)
            .assert_says("no `sectool run`");
        run(world, "true").assert_status(0);
        let mut going = world.everyday().serve();
        going
            .ask("mkdir made; mkdir made")
            .assert_answers(&["ok", "EEXIST"]);
        assert_eq!(
            (&log(world, "")["state"], &log(world, "")["created"]),
            (&json!("running"), &json!(["made/"]))
        );
        sectool(world, "undo")
            .assert_status(2)
            .assert_says("still going");
        going.signal_group(Signal::SIGKILL);
        going.finish();
        eventually("the run has gone", || log(world, "")["state"] == "killed");
        sectool(world, "undo").assert_status(0);
        assert!(!world.exists("made"));
        let runs = log(world, "--list")["runs"].clone();
        assert_eq!(
            (&runs[0]["undoes"], &runs[2]["command"]),
            (&runs[1]["run"], &json!(["sh", "-ec", "true"]))
        );
        assert_eq!(log(world, runs[2]["run"].as_str().unwrap())["status"], 0);
    });
}

#[test]
fn the_record_has_no_secret_header_query_or_content() {
    check(LOG, |world| {
        let site = Site::http(hello).at("127.0.0.1");
        approve(
            world.require("curl"),
            &format!("fs.write = '.'\nnet.requests.'{site}' = 'GET /**'"),
        );
        let url = format!("{site}/a?private");
        let words = [
            "curl",
            "-so",
            "file",
            "-H",
            "a: private",
            "-u",
            "private",
            "-A",
            SECRET,
            &url,
            "--next",
            "-sd",
            "a=private",
            &url,
        ];
        world.everyday().args(&words).output().assert_status(0);
        assert!(sectool(world, "log").stdout.contains("POST /a"));
        on_host(
            world,
            &format!(
                "grep -rq curl {STORE}/_runs; ! grep -rE 'private|{SECRET}|hello' {STORE}/_runs"
            ),
        );
    });
}

#[test]
fn hostile_names_stay_text() {
    check(LOG, |world| {
        repository(
            world
                .file("~/$(touch owned)\x1b[2J'", "")
                .file("old\n\x1b[2J", ""),
        );
        let script = format!(
            r#"name=$(printf 'a\033[2J\n\351\342\200\256'); cp /bin/true "$name"; "./$name"; rm old*
            git add -A; git commit -qm "$name"; cat {}/\$* || :"#,
            world.absolute("~")
        );
        world.file("~/$(touch owned)\x1b[2J'", "read");
        let script = script.replace(r"/\$*", r#"/"$(printf '$(touch owned)\033[2J\047')""#);
        run(world, &script).assert_status(0);
        for command in ["log", "log --json", "undo --dry-run"] {
            let shown = sectool(world, command).assert_status(0).stdout.clone();
            assert!(
                shown.contains("[2J") && !shown.contains(['\x1b', '\u{202e}', '\u{fffd}']),
                "{shown}"
            );
        }
        let advice = log(world, "")["refusals"][0]["allow"]
            .as_str()
            .unwrap()
            .to_owned();
        world
            .require("bash")
            .direct()
            .args(&["bash", "-c", &advice])
            .output()
            .assert_status(0);
        assert!(!world.exists("owned") && world.contents("sandbox.toml").contains("touch owned"));
    });
}

#[test]
fn no_run_reaches_a_record() {
    check(LOG, |world| {
        world.file("a", SECRET).file("b", "");
        for policy in [
            "extends = 'workspace'",
            "fs.write = '.'",
            "fs.write = ['.', '~/.local']",
        ] {
            approve(world.file("a", SECRET).dir("~/.local"), policy);
            let mut going = world.everyday().serve();
            going.ask("remove a").assert_ok();
            let dir = on_host(
                world,
                &format!("ls -d {STORE}/_runs/*/* | grep -e - | tail -n 1"),
            );
            world
                .unconfined(&format!("read {dir}/file-0"))
                .assert_value(SECRET);
            let attempts = "read DIR/file-0; write DIR/file-0; write DIR/files; write DIR/events; remove DIR/file-0; rename b DIR/file-0; rename DIR/file-0 c; link DIR/file-0 c; write DIR/new";
            going
                .ask(&attempts.replace("DIR", &dir))
                .assert_denied_or(&["ENOENT", "EXDEV"]);
        }
    });
}

#[test]
fn a_record_of_format_1_opens() {
    check(UNDO, |world| {
        world.file(
            "~/record.tar.gz",
            include_bytes!("../fixtures/record-1.tar.gz"),
        );
        run(world, "true").assert_status(0);
        on_host(
            world,
            &format!("tar -xozf ~/record.tar.gz -C {STORE}/_runs/*/"),
        );
        let runs = log(world, "--list")["runs"].clone();
        let name = runs
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["command"][0] == "rm")
            .unwrap()["run"]
            .as_str()
            .unwrap();
        assert_eq!(
            log(world, name)["removed"],
            json!(["docs/", "docs/a", "docs/link"])
        );
        sectool(world, &format!("undo {name}")).assert_status(0);
        assert_eq!(world.contents("docs/link"), "saved\n");
    });
}

#[test]
fn a_refused_mkdir_or_removal_is_listed() {
    check(LOG, |world| {
        world.file("~/notes/old", "").dir("~/notes/empty");
        let script =
            world.on_host("! mkdir ~/notes/new; ! unlink ~/notes/old; ! rmdir ~/notes/empty");
        run(world, &script).assert_status(0);
        let refusals = log(world, "")["refusals"].to_string();
        for name in ["notes/new", "notes/old", "notes/empty"] {
            assert!(refusals.contains(name), "{name}: {refusals}");
        }
        on_host(world, &script.replace("! ", ""));
    });
}

#[test]
fn its_advice_makes_a_file_and_follows_no_link_that_the_run_left() {
    check(LOG, |world| {
        let write = world
            .dir("~/notes")
            .dir("~/private")
            .on_host("echo x >~/notes/new");
        let script = world.on_host("touch a; chmod 0 a; ! echo x >a; rm -f a; ln -s ~/private a");
        run(world, &format!("{script}; ! {write}")).assert_status(0);
        let all = log(world, "");
        let advice = Vec::from_iter(
            all["refusals"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|it| it["allow"].as_str()),
        );
        assert_eq!(advice.len(), 1, "{all}");
        on_host(world, advice[0]);
        run(world, &write).assert_status(0);
    });
}

#[test]
fn it_and_why_name_the_cause_for_a_backup_and_a_draft() {
    check(LOG, |world| {
        repository(world);
        let script = "echo ready; read go; cat sedAb3xYz id_rsa.bak || echo >id_rsa.orig";
        let mut run = world.everyday().sh(script).spawn();
        run.expect("ready");
        // The draft's ten seconds count from here.
        world.file("id_rsa.bak", SECRET).file("sedAb3xYz", SECRET);
        run.send("go");
        run.finish().assert_says("id_rsa.orig");
        let log = sectool(world, "log").stdout;
        assert!(
            log.contains("editor's temporary file")
                && log.contains("EXPOSES A CREDENTIAL")
                && !log.contains("allow write"),
            "{log}"
        );
        for (name, cause) in [
            ("id_rsa.bak", "like a backup"),
            (
                "id_rsa.bak",
                "add fs.exempt = \"$CWD/id_rsa.bak\"\n  !! EXPOSES",
            ),
            ("sedAb3xYz", "for ten seconds"),
        ] {
            let why = sectool(world, &format!("why . read {name}")).stdout;
            assert!(why.contains(cause), "{why}");
        }
    });
}
