//! `fs.home`, `copy`, `cache` and `state`.

use super::*;

const PRIVATE: &str = "fs.home = 'private'\nfs.write = '.'\n";

fn inside(world: &World, more: &str, script: &str) -> Output {
    world.sh(&format!("{PRIVATE}{more}"), script)
}

#[test]
fn it_is_kept_for_each_project_and_name_and_the_hosts_stays_as_it_was() {
    check(HOME, |world| {
        let first = "mkdir -p ~/.cache/tool ~/.tool; echo saved >~/.tool/state; echo >~/.bashrc; test ! -e ~/.ssh";
        inside(world, "", first).assert_status(0).assert_silent();
        assert!(
            !world.exists("~/.tool") && !world.exists("~/.bashrc") && !world.exists("~/.cache")
        );
        inside(world, "", "cat ~/.tool/state").assert_stdout("saved");
        let read = "read ~/.tool/state";
        world
            .probe(&format!("{PRIVATE}name = 'other'"), read)
            .assert_errno(&["ENOENT"]);
        let other = world.dir("~/other").under(PRIVATE).cwd("~/other");
        other.clone().probe(read).output().assert_errno(&["ENOENT"]);
        other
            .probe(&format!("read {}/.tool/state", private_home(world)))
            .output()
            .assert_denied();
        inside(world, "", "echo >~/report.txt").assert_says("has left report.txt");
    });
}

#[test]
fn links_lead_to_what_is_granted_for_as_long_as_it_is() {
    check(HOME, |world| {
        world.file("~/docs/a", "a").file("~/docs/b", "b");
        inside(
            world,
            "fs.read = '~/docs/a'",
            "cat ~/docs/a; test ! -e ~/docs/b",
        )
        .assert_stdout("a");
        inside(world, "fs.create = '~/docs'", "echo new >~/docs/b").assert_status(0);
        assert_eq!(world.contents("~/docs/b"), "new\n");
        inside(world, "", "test ! -e ~/docs/a").assert_status(0);
    });
}

#[test]
fn a_copy_follows_the_hosts_file_and_keeps_what_a_run_saved() {
    check(HOME, |world| {
        let copy = |script| {
            inside(
                world,
                "fs.copy = '~/.tool'\nfs.deny = '~/.tool/token'",
                script,
            )
        };
        world
            .file("~/dotfiles/rc", "one")
            .symlink("~/.tool/rc", "~/dotfiles/rc")
            .file("~/.tool/token", SECRET);
        world
            .symlink("~/.tool/key", "~/.ssh/id_ed25519")
            .symlink("~/.tool/loop", "~/.tool");
        copy("ls ~/.tool; cat ~/.tool/rc; echo own >~/.tool/rc").assert_stdout("rc\none");
        copy("cat ~/.tool/rc").assert_stdout("own").assert_silent();
        assert_eq!(world.contents("~/dotfiles/rc"), "one");
        world.file("~/dotfiles/rc", "second\n");
        copy("cat ~/.tool/rc ~/.tool/rc.kept-1")
            .assert_stdout("second\nown")
            .assert_says("rc.kept-1");
    });
}

#[test]
fn the_loader_follows_no_link_that_a_run_left() {
    check(HOME, |world| {
        let policy = "fs.copy = ['~/.tool/rc', '~/.rc']\nfs.read = '~/a/b'\nfs.state = '~/.state/x'\nfs.cache = '~/.cache/x'";
        world
            .file("~/.tool/rc", "1")
            .file("~/.rc", "1")
            .file("~/a/b", "")
            .dir("~/.cache/x")
            .file("~/victim/file", "mine");
        let plant = world.on_host(
            "cd; for name in .tool a .state .cache .sandbox-load; do rm -rf $name; ln -s ~/victim $name; done
            for name in .rc .profile .sandbox-load-draft; do ln -sf ~/victim/file $name; done",
        );
        inside(world, "", &plant).assert_status(0);
        inside(
            world,
            policy,
            "cat ~/.tool/rc ~/.rc; touch ~/.state/x/new ~/.cache/x/new",
        )
        .assert_stdout("11");
        assert_eq!(world.tree("~/victim"), ["~/victim/file"]);
        assert_eq!(world.contents("~/victim/file"), "mine");
    });
}

#[test]
fn a_cache_starts_as_the_hosts_in_a_view_and_never_changes_it() {
    check(HOME, |world| {
        world.file("~/.cargo/registry/build.rs", "host\n");
        let cargo = |script| world.sh("extends = ['workspace', 'rust']", script);
        let start = if host().namespaces { "host" } else { "" };
        cargo("cd ~/.cargo/registry; cat build.rs || :; echo planted >build.rs")
            .assert_stdout(start);
        cargo("cat ~/.cargo/registry/build.rs").assert_stdout("planted");
        let write = world.on_host("write ~/.cargo/registry/build.rs");
        world
            .probe("extends = ['workspace', 'rust']", &write)
            .assert_denied();
        assert_eq!(world.contents("~/.cargo/registry/build.rs"), "host\n");
        world
            .probe("extends = ['workspace', 'rust']\nfs.home = 'host'", &write)
            .assert_ok();
    });
}

#[test]
fn a_variable_that_names_a_directory_moves_with_it() {
    check(HOME, |world| {
        world
            .file("~/../elsewhere/git/config", "[user]\nname = Moved\n")
            .require("git");
        let run = world
            .under("extends = 'workspace'")
            .env("XDG_CONFIG_HOME", &world.absolute("~/../elsewhere"));
        run.sh("git config user.name; mkdir $XDG_CONFIG_HOME/tool")
            .output()
            .assert_stdout("Moved");
        assert!(!world.exists("~/../elsewhere/tool"));
    });
}

#[test]
fn git_takes_a_tilde_for_the_real_home() {
    check(HOME, |world| {
        repository(world);
        world.file("~/work.inc", "[user]\nemail = work@example.com\n");
        on_host(
            world,
            "git config --global 'includeIf.gitdir:~/project/.path' '~/work.inc'",
        );
        run(world, "git config user.email").assert_stdout("work@example.com");
    });
}

#[test]
fn reset_clears_it_unless_a_run_uses_it() {
    check(HOME, |world| {
        run(
            world,
            "mkdir -p ~/.a/b; touch ~/.a/b/c; chmod 0 ~/.a/b; echo $HOME",
        )
        .assert_stdout(&private_home(world));
        let going = world.everyday().serve();
        sectool(world, "home reset")
            .assert_status(2)
            .assert_says("a run is using it");
        going.finish().assert_status(0);
        sectool(world, "home reset").assert_status(0);
        run(world, "test ! -e ~/.a").assert_status(0);
    });
}

#[test]
fn a_copy_follows_no_link_that_a_run_has_planted() {
    check(HOME, |world| {
        world
            .file("~/other/.env", SECRET)
            .file("dotfiles/rc", "own")
            .file("dotfiles/skills/a", "own");
        world
            .symlink("~/.rc", "dotfiles/rc")
            .symlink("~/.skills", "dotfiles/skills");
        let copying = |script| inside(world, "fs.copy = ['~/.rc', '~/.skills']", script);
        copying("cat ~/.rc ~/.skills/a").assert_stdout("ownown");
        let plant =
            world.on_host("ln -sf ~/other/.env dotfiles/rc; ln -s ~/other/.env dotfiles/skills/b");
        copying(&plant).assert_status(0);
        assert_eq!(world.contents("~/.rc"), SECRET);
        let output = copying("cat ~/.rc ~/.skills/b || :");
        assert!(!output.stdout.contains(SECRET), "{output}");
    });
}

#[test]
fn a_deny_holds_for_a_cache_an_earlier_copy_and_another_home() {
    check(HOME, |world| {
        world
            .file("~/.cache/tool/a.pem", SECRET)
            .file("~/note", SECRET);
        inside(
            world,
            "fs.copy = '~/note'",
            "cat ~/note; cp ~/note ~/.saved",
        )
        .assert_stdout(SECRET);
        let policy = "fs.cache = '~/.cache/tool'\nfs.deny = ['~/note', '~/.cache/**/*.pem']";
        inside(world, policy, "cat ~/note ~/.cache/tool/a.pem || :").assert_stdout("");
        let read = format!("read {}/.saved", private_home(world));
        world.unconfined(&read).assert_value(SECRET);
        let other = world.dir("~/other").under("fs.read = '~'").cwd("~/other");
        other.probe(&read).output().assert_denied_or(&["ENOENT"]);
    });
}
