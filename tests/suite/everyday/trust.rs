//! A `sandbox.toml` is used only as the user has approved it.

use super::*;

const NARROW: &str = "fs.write = '.'\n";
const WIDE: &str = "fs.write = '.'\nfs.read = '~/.ssh'\n";

fn read_key(world: &World) -> Output {
    world.everyday().probe("read ~/.ssh/id_ed25519").output()
}

#[test]
fn a_file_needs_approval_with_all_that_it_extends() {
    check(RUN, |world| {
        world
            .file("sandbox.toml", "extends = './more.toml'")
            .file("more.toml", NARROW);
        sectool(world, "run true")
            .assert_status(125)
            .assert_says("is new to you")
            .assert_says("sectool trust");
        sectool(world, "trust").assert_status(0);
        read_key(world).assert_denied();
        run(world, "echo >>more.toml; echo >>sandbox.toml");
        assert_eq!(world.contents("more.toml"), NARROW);
        world.file("more.toml", WIDE);
        read_key(world)
            .assert_status(125)
            .assert_says("+ fs.read = \"~/.ssh\"");
        sectool(world, "trust").assert_status(0);
        read_key(world).assert_value(SECRET);
    });
}

#[test]
fn a_narrower_file_needs_none_unless_a_symlink_widens_it() {
    check(RUN, |world| {
        approve(world, WIDE);
        read_key(world.file("sandbox.toml", NARROW)).assert_denied();
        read_key(world.file("sandbox.toml", WIDE)).assert_value(SECRET);
        world.file("~/other/file", "").symlink("docs", "~/other");
        world.file("sandbox.toml", "fs.read = '$CWD/docs'");
        read_key(world)
            .assert_status(125)
            .assert_says("other, which is outside");
    });
}

#[test]
fn on_a_terminal_it_asks() {
    check(RUN, |world| {
        run(world, "true").assert_status(0);
        world.file("sandbox.toml", WIDE);
        for (answer, ending) in [("\n", "shell: exit 125"), ("y\n", "shell: exit 0")] {
            let mut terminal = world.everyday().words("true").on_terminal();
            assert!(terminal.line().contains("is new to you"));
            terminal.press(answer);
            let last =
                std::iter::repeat_with(|| terminal.line()).find(|it| it.contains("shell: exit"));
            assert!(last.unwrap().ends_with(ending));
        }
        read_key(world).assert_value(SECRET);
    });
}

#[test]
fn an_approved_file_that_has_gone_is_a_refusal() {
    check(RUN, |world| {
        repository(world.dir("sub"));
        sectool(world, "init").assert_status(0);
        run(world, "true").assert_status(0);
        on_host(world, "rm sandbox.toml");
        world
            .everyday()
            .cwd("sub")
            .words("true")
            .output()
            .assert_status(125)
            .assert_says("has gone");
        sectool(world, "trust").assert_status(0);
        run(world, "true").assert_status(0);
    });
}

#[test]
fn the_nearest_file_sets_the_project_and_a_worktree_shares_its_approval() {
    check(RUN, |world| {
        repository(
            world
                .file("sandbox.toml", "extends = 'workspace'")
                .file("part/sandbox.toml", NARROW)
                .file("part/src/a", ""),
        );
        on_host(
            world,
            "sectool trust; git worktree add -q ../second; cd part; sectool trust",
        );
        let inner = world.everyday().cwd("part/src");
        inner
            .probe("write ../new; write ../../new")
            .output()
            .assert_answers(&["ok", if host().namespaces { "EROFS" } else { "EACCES" }]);
        run(world, "echo shared >~/.note").assert_status(0);
        world
            .everyday()
            .cwd("~/second")
            .sh("cat ~/.note")
            .output()
            .assert_stdout("shared");
    });
}

#[test]
fn the_hosts_configuration_applies() {
    check(RUN, |world| {
        approve(world, NARROW);
        world
            .file("~/.config/sandbox-load/top.toml", NARROW)
            .file("~/.config/sandbox-load/config.toml", "ceiling = 'top.toml'");
        run(world, "true").assert_status(0);
        sectool(world, "allow connect a.test")
            .assert_status(2)
            .assert_says("not within");
        approve(world, WIDE);
        read_key(world).assert_refused("not within");
    });
}

#[test]
fn a_record_of_format_1_opens_and_a_damaged_one_is_a_refusal() {
    check(RUN, |world| {
        approve(world, NARROW);
        let record = world.tree(&format!("{STORE}/_trust")).remove(0);
        world.file(&record, include_str!("../fixtures/trust-1.json"));
        read_key(world.file("sandbox.toml", WIDE)).assert_value(SECRET);
        read_key(world.file(&record, "{"))
            .assert_status(125)
            .assert_says("sectool trust");
        sectool(world, "trust").assert_status(0);
        read_key(world).assert_value(SECRET);
    });
}

#[test]
fn a_launcher_says_that_its_policy_file_has_changed() {
    check(RUN, |world| {
        world.file("p.toml", NARROW);
        sectool(world, "wrap p.toml -o ~/safe -- true").assert_status(0);
        let start = || world.loader().args(&[world.absolute("~/safe")]).output();
        start().assert_status(0).assert_silent();
        world.file("p.toml", WIDE);
        start()
            .assert_status(0)
            .assert_says("p.toml has changed since");
    });
}

#[test]
fn a_repository_that_a_run_makes_has_the_policy_around_it() {
    check(RUN, |world| {
        repository(world);
        approve(
            world.file("src/private", SECRET),
            "extends = 'workspace'\nfs.deny = '$CWD/src/private'",
        );
        run(world, "git init -q src").assert_status(0);
        world
            .everyday()
            .cwd("src")
            .probe("read private")
            .output()
            .assert_denied();
        world
            .everyday()
            .cwd("src")
            .probe("list .")
            .output()
            .assert_ok();
    });
}

#[test]
fn the_hosts_home_needs_approval() {
    check(RUN, |world| {
        approve(world, "fs.write = '.'\nfs.home = 'private'");
        world.file("sandbox.toml", "fs.write = '.'\nfs.home = 'host'");
        sectool(world, "run true")
            .assert_status(125)
            .assert_says("fs.home");
    });
}

#[test]
fn a_worktree_without_the_file_has_its_main_checkouts_policy() {
    check(RUN, |world| {
        repository(world);
        approve(world, WIDE);
        on_host(world, "git worktree add -q ../second");
        let output = world
            .everyday()
            .cwd("~/second")
            .probe("read ~/.ssh/id_ed25519")
            .output();
        output.assert_value(SECRET);
    });
}

#[test]
fn a_line_that_widens_only_beside_an_agents_preset_needs_approval() {
    check(RUN, |world| {
        for line in [
            "net.resolve.'api.openai.com' = '127.0.0.1'",
            "fs.home = 'host'",
        ] {
            approve(world, NARROW);
            sectool(
                world.file("sandbox.toml", format!("{NARROW}{line}")),
                "run true",
            )
            .assert_status(125)
            .assert_says("sectool trust");
        }
    });
}
