//! `--preset`, the grant options, and policies in JSON and from descriptors.

use super::*;
use crate::net::web::{Site, hello};

#[test]
fn a_path_is_taken_literally() {
    check(OPTIONS, |world| {
        let names = [
            "app/[slug] $x",
            "*",
            "~",
            "-a",
            " b ",
            "{c}\\",
            "line\nbreak",
            "${HOME}",
        ];
        names
            .iter()
            .for_each(|it| _ = world.file(&format!("./{it}/file"), "text"));
        for name in names {
            let script = "for dir in \"$@\"; do cat \"./$dir/file\" || :; done 2>/dev/null; cat \"./$0/file\"";
            for path in [name.to_owned(), world.absolute(&format!("./{name}/"))] {
                let run = world
                    .loader()
                    .args(&["--read", &path, "sh", "-c", script, name]);
                run.args(&names)
                    .output()
                    .assert_stdout("texttext")
                    .assert_silent();
            }
        }
    });
}

#[test]
fn options_repeat_and_add_to_the_policy() {
    check(OPTIONS, |world| {
        world
            .file("a", "a")
            .file("b", "b")
            .file("c", "c")
            .dir("out")
            .executable("tool", "#!/bin/sh\necho tool");
        let script = "cat a b; ! cat c; echo >out/new; ./tool";
        let options = "--read b --write out --execute tool";
        world
            .under("fs.read = 'a'")
            .words(options)
            .sh(script)
            .output()
            .assert_stdout("abtool");
        world
            .loader()
            .words("--read a")
            .words(options)
            .sh(script)
            .output()
            .assert_stdout("abtool");
        world
            .under("fs.deny = 'c'")
            .words("--preset workspace")
            .sh(script)
            .output()
            .assert_stdout("abtool");
        world
            .loader()
            .words("--preset base")
            .probe("read a")
            .output()
            .assert_denied();
        world.stamp("~/stamped", "fs.read = 'c'");
        world
            .loader()
            .words("--read a ../stamped")
            .args(&["read a; read c"])
            .output()
            .assert_answers(&["ok a", "EACCES"]);
    });
}

#[test]
fn connect_allows_one_host() {
    check(OPTIONS, |world| {
        let site = Site::http(hello);
        let run = world
            .require("curl")
            .under("net.resolve = { 'a.test' = '127.0.0.1', 'b.test' = '127.0.0.1' }\nnet.allow = 'c.test'");
        let script = format!(
            "curl -fsS {}; ! curl -fsS {}",
            site.at("a.test"),
            site.at("b.test")
        );
        run.args(&["--connect", &site.at("a.test")])
            .sh(&script)
            .output()
            .assert_status(0);
        assert_eq!(site.heads().len(), 1);
    });
}

#[test]
fn a_wrong_option_is_refused_by_name() {
    check(OPTIONS, |world| {
        for (options, cause) in [
            (["--preset", "workspce"], "did you mean `workspace`"),
            (["--preset", "./a.toml"], "unknown preset"),
            (["--connect", "*.example.com"], "one host"),
            (["--connect", "a b"], "--connect"),
            (["--read", ""], "--read"),
            (["--policy", "/dev/fd/9"], "not open"),
            (["--report-fd", "9"], "not open"),
        ] {
            world
                .loader()
                .args(&options)
                .probe("pid")
                .output()
                .assert_refused(cause);
        }
        world
            .loader()
            .cwd("~")
            .words("--write .")
            .probe("pid")
            .output()
            .assert_refused("home directory");
        world
            .loader()
            .words("--write typo")
            .probe("pid")
            .output()
            .assert_ok()
            .assert_says("grants nothing");
        world.file("~/signers", "").file(
            "~/.config/sandbox-load/config.toml",
            format!("ceiling = '{}'", world.policy("")),
        );
        world
            .loader()
            .words("--read .")
            .probe("pid")
            .output()
            .assert_refused("not within");
    });
}

#[test]
fn signers_refuse_them() {
    check(OPTIONS, |world| {
        world
            .loader()
            .words("--read .")
            .probe("pid")
            .output()
            .assert_ok();
        let script =
            "ssh-keygen -qt ed25519 -N '' -f ~/key; echo \"me $(cat ~/key.pub)\" >~/signers";
        world
            .require("ssh-keygen")
            .direct()
            .sh(script)
            .output()
            .assert_status(0);
        world.file(
            "~/.config/sandbox-load/config.toml",
            world.on_host("signers = '~/signers'"),
        );
        for option in [
            "--preset base",
            "--read .",
            "--write .",
            "--execute .",
            "--connect a.test",
        ] {
            world
                .loader()
                .words(option)
                .probe("pid")
                .output()
                .assert_refused("only signed");
        }
    });
}

#[test]
fn what_show_prints_as_json_is_the_same_policy() {
    check(OPTIONS, |world| {
        world.probe("", "pid").assert_ok();
        let policy = world.policy(
            "extends = ['claude-code', 'workspace', 'github', 'node']\nenv.set.A = \"\\\"é😀\\n\"\nnet.listen = [8080]\n\
             git.push.'a.test/me/shop' = []\nlimits = { wall_time = '1h', open_files = 99 }",
        );
        let script = format!(
            "sectool show --json {policy} >~/p.json; sectool show {policy} >~/p.toml; sectool show ~/p.json | cmp - ~/p.toml"
        );
        world.direct().sh(&script).output().assert_status(0);
    });
}

#[test]
fn a_policy_comes_from_standard_input_or_any_descriptor() {
    check(OPTIONS, |world| {
        world
            .require("python3")
            .file("notes", "text")
            .probe("", "pid")
            .assert_ok();
        let socket = "python3 -Ic 'import os, socket, sys; a, b = socket.socketpair(); a.sendall(open(\"p\", \"rb\").read()); a.close()
os.dup2(b.fileno(), 9); os.execvp(\"sandbox-load\", sys.argv)'";
        for text in [
            "\u{feff} {\"fs\": {\"read\": [\"\\u006eotes\"]},\r\n\"env\": {}}",
            "fs.read = 'notes'",
        ] {
            world.file("p", text);
            for start in [
                "sandbox-load --policy p",
                "cat p | sandbox-load --policy -",
                "9<p sandbox-load --policy /dev/fd/9",
                &format!("{socket} --policy /dev/fd/9"),
            ] {
                world
                    .direct()
                    .sh(&format!("{start} probe '{READ}'"))
                    .output()
                    .assert_answers(&["ok text", "EACCES"]);
            }
        }
    });
}

#[test]
fn a_policy_that_never_comes_is_no_empty_one() {
    check(OPTIONS, |world| {
        world.probe("", "pid").assert_ok();
        let from = |writer| {
            world
                .direct()
                .sh(&format!("{writer} | sandbox-load --policy - --read . true"))
                .output()
        };
        from("false").assert_refused("nothing came");
        from("echo").assert_refused("nothing came");
        let fifo = "mkfifo fifo; : >fifo & sandbox-load --policy fifo true";
        for script in [fifo, ": | sandbox-load --policy /proc/self/fd/0 true"] {
            world
                .direct()
                .sh(script)
                .output()
                .assert_refused("nothing came");
        }
        from("echo {}").assert_status(0);
    });
}

#[test]
fn wrong_json_is_refused_and_drops_no_rule() {
    check(OPTIONS, |world| {
        let long = format!(
            "{{\"{}\": {{{}\"a\": 1}}}}",
            "k".repeat(400_000),
            String::from_iter((0..40_000).map(|it| format!("\"{it}\": 1,")))
        );
        for (text, cause) in [
            (
                r#"{"fs": {"read": "a"}, "fs": {"deny": "b"}}"#,
                "duplicate key",
            ),
            (r#"{"fs": {"deny": null}}"#, "null"),
            (r#"{"fs": {"raed": []}}"#, "did you mean `read`"),
            (r#"{"fs": {"read": ["a"]"#, "JSON"),
            (&"{\"a\":".repeat(10_000), "JSON"),
            (&long, "too long"),
        ] {
            world.probe(text, "pid").assert_refused(cause);
        }
    });
}

#[test]
fn nesting_grants_the_loader() {
    check(OPTIONS, |world| {
        world
            .file("notes", "text")
            .file("other", "other")
            .file("~/.config/sandbox-load/config.toml", "");
        let script = format!(
            "{} --read notes sh -ec 'cat notes; ! cat other'",
            binary("sandbox-load").display()
        );
        world
            .sh("extends = 'nesting'\nfs.read = '.'", &script)
            .assert_stdout("text");
        assert!(!world.sh("fs.read = '.'", &script).status.success());
        world
            .file(
                "sandbox.toml",
                "extends = ['workspace', 'nesting', 'github']",
            )
            .sectool(&["trust"])
            .assert_status(0);
        world.everyday().sh(&script).output().assert_stdout("text");
    });
}

#[test]
fn a_toolchains_preset_works_inside_an_everyday_run() {
    check(OPTIONS, |world| {
        let policy = "extends = ['workspace', 'node', 'nesting', 'github']";
        world
            .require("node")
            .file("sandbox.toml", policy)
            .sectool(&["trust"])
            .assert_status(0);
        let inside = |options: &str| {
            let loader = binary("sandbox-load");
            let script = format!("{} {options} node -p 1+1", loader.display());
            world.everyday().sh(&script).output()
        };
        inside("--preset node").assert_stdout("2");
        world.file(
            "open.toml",
            "net.unrestricted = true\nenv.keep = ['*_PROXY', '*_proxy']",
        );
        inside("--policy open.toml --preset python").assert_stdout("2");
        inside("--preset python")
            .assert_stdout("2")
            .assert_says("net.local");
        inside("--connect 127.0.0.1:9").assert_refused("net.allow");
    });
}
