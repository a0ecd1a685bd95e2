//! `sectool allow`.

use super::*;
use crate::net::web::{Site, hello};
use std::net::{TcpListener, TcpStream};

#[test]
fn it_adds_a_path_and_keeps_comments() {
    check(RUN, |world| {
        world.file("~/notes [1]/a", "note");
        approve(world, "# mine\nextends = 'workspace'  # why\n");
        let read = || run(world, "cat ~/'notes [1]'/a");
        read().assert_status(1);
        let added = world.sectool(&["allow", "read", &world.absolute("~/notes [1]")]);
        assert!(
            added
                .assert_status(0)
                .assert_silent()
                .stdout
                .contains("next start"),
            "{added}"
        );
        read().assert_stdout("note");
        assert!(
            world
                .contents("sandbox.toml")
                .starts_with("# mine\nextends = 'workspace'  # why\n")
        );
        sectool(world, "allow read ~/.ssh")
            .assert_status(0)
            .assert_says("exposes keys");
    });
}

#[test]
fn it_starts_a_file_from_the_default_and_lifts_a_guard_or_a_pattern() {
    check(RUN, |world| {
        repository(world);
        world
            .file(".env", SECRET)
            .file("a/.env", SECRET)
            .dir(".vscode");
        world.everyday().probe("mkdir .vscode/a").output();
        sectool(world, "allow write .vscode")
            .assert_status(0)
            .assert_says("can run outside");
        sectool(world, "allow read .env").assert_status(0);
        let output = run(world, "echo 1 >.vscode/tasks.json; cat .env a/.env");
        assert!(
            output
                .assert_status(0)
                .stdout
                .starts_with(&format!("{SECRET}#")),
            "{output}"
        );
        assert_eq!(world.contents(".vscode/tasks.json"), "1\n");
    });
}

#[test]
fn it_opens_a_backup_and_leaves_the_original_hidden() {
    check(RUN, |world| {
        repository(world);
        for (original, backup) in [(".env", ".env.bak"), ("id_rsa", "id_rsa~")] {
            world.file(original, SECRET).file(backup, "old");
            let read = || run(world, &format!("cat {original} {backup} || :")).stdout;
            assert!(!read().contains("old\n") && !read().ends_with("old"));
            let added = sectool(world, &format!("allow read {backup}"));
            added.assert_status(0).assert_says("exposes a credential");
            let text = read();
            assert!(text.ends_with("old") && !text.contains(SECRET), "{text}");
        }
    });
}

#[test]
fn it_saves_no_exemption_that_leaves_the_path_closed() {
    check(RUN, |world| {
        let text = "extends = 'workspace'\nfs.deny = ['**/*.key', 'own.key.bak', 'fixed']\nfs.read_only = 'a.key~'\n";
        approve(world, text);
        for (line, cause) in [
            ("read own.key.bak", "own.key.bak"),
            ("read fixed.bak", "like a backup"),
            ("write a.key~", "fs.read_only"),
        ] {
            let output = sectool(world, &format!("allow {line}"));
            output.assert_status(2).assert_says(cause);
            assert_eq!(world.contents("sandbox.toml"), text);
        }
    });
}

#[test]
fn it_opens_a_hidden_symlink_at_once_and_hard_links_one_by_one() {
    check(RUN, |world| {
        repository(world);
        for file in ["cfg/local", "a/.env", "c/.env"] {
            world.file(file, SECRET);
        }
        on_host(
            world,
            "mkdir b d; ln -s cfg/local .env; ln -s ../a/.env b/.env; ln c/.env d/.env",
        );
        let is_open = |path| {
            let is_read = run(world, &format!("cat {path} || :")).stdout == SECRET;
            let why = sectool(world, &format!("why . read {path}"));
            assert_eq!(why.status.success(), is_read, "{why}");
            is_read
        };
        let allow = |path| sectool(world, &format!("allow read {path}"));
        allow("a/.env").assert_status(0);
        for link in [".env", "b/.env"] {
            assert!(!is_open(link));
            let why = sectool(world, &format!("why . read {link}")).stdout;
            assert!(
                why.contains(&format!("add fs.exempt = \"$CWD/{link}\"")),
                "{why}"
            );
            assert!(!allow(link).assert_status(0).stderr.contains("still hidden"));
            assert!(is_open(link));
        }
        allow("c/.env").assert_status(0).assert_says("still hidden");
        assert!(!is_open("c/.env"));
        allow("d/.env").assert_status(0);
        assert!(is_open("c/.env"));
    });
}

#[test]
fn it_approves_no_other_edit_and_does_not_work_inside() {
    check(RUN, |world| {
        let text = "extends = 'workspace'\nfs.execute = '$BIN'\n";
        approve(world, text);
        run(world, "sectool allow connect a.test")
            .assert_status(2)
            .assert_says("inside a run");
        run(
            world,
            &world.on_host("unset SANDBOX_POLICY; HOME=~/ sectool allow connect a.test"),
        )
        .assert_status(2);
        assert_eq!(world.contents("sandbox.toml"), text);
        let edited = format!("{text}fs.read = '~/.ssh'\n");
        world.file("sandbox.toml", &edited);
        sectool(world, "allow connect a.test")
            .assert_status(2)
            .assert_says("not as you approved it");
        assert_eq!(world.contents("sandbox.toml"), edited);
        run(world, "true").assert_status(125);
    });
}

#[test]
fn a_host_applies_at_once_to_this_projects_runs_alone() {
    check(ALLOW, |world| {
        let (named, numbered) = (Site::http(hello), Site::http(hello));
        let text = "extends = 'workspace'\nnet.resolve.'api.test' = '127.0.0.1'";
        approve(
            world.require("curl").file("~/other/sandbox.toml", text),
            text,
        );
        on_host(world, "cd ~/other; sectool trust");
        let script = "while read url; do curl -sf $url || echo refused; done";
        let [mut own, mut other] =
            [".", "~/other"].map(|dir| world.everyday().cwd(dir).sh(script).spawn());
        for target in [named.at("api.test"), numbered.at("127.0.0.1")] {
            let fetch = |run: &mut Session| (run.send(&target), run.line()).1;
            assert_eq!([fetch(&mut own), fetch(&mut other)], ["refused"; 2]);
            let added = sectool(world, &format!("allow connect http://{target}/path"));
            assert!(
                added.assert_status(0).stdout.contains("applies now"),
                "{added}"
            );
            assert_eq!([fetch(&mut own), fetch(&mut other)], ["hello", "refused"]);
        }
    });
}

#[test]
fn a_port_is_taken_on_the_host_only_while_a_run_serves_it() {
    check(ALLOW, |world| {
        let port = free_port();
        let address = format!("127.0.0.1:{port}");
        sectool(world, &format!("allow listen {port}")).assert_status(0);
        let [mut first, mut second] = [(); 2].map(|()| world.everyday().serve());
        drop(TcpListener::bind(&address).unwrap());
        first.ask(&format!("echo-on {address}")).assert_ok();
        eventually("the host reaches it", || {
            TcpStream::connect(&address).is_ok()
        });
        if host().namespaces {
            second
                .ask(&format!("echo-on {address}; call {address}"))
                .assert_ok();
            first.finish().assert_status(0);
            eventually("the second takes over", || {
                world.unconfined(&format!("call {address}")).succeeded()
            });
        }
    });
}
