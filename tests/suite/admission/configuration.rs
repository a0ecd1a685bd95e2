//! Which configuration applies, and what happens when it cannot.

use super::*;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

#[test]
fn a_wrong_configuration_is_a_refusal() {
    check(CONFIGURATION, |world| {
        world.file(&format!("{DIR}/bad"), "fs.wirte = 1");
        for (text, cause) in [
            ("\nsigner = 'x'", "line 2: signer: unknown key"),
            ("signers = ", "line 1"),
            ("ceiling = ['a']", "expected a file's name"),
            ("ceiling = ''", "expected a file's name"),
            ("ceiling = “a”", "use straight quotes"),
            ("```toml\n```", "Markdown fence"),
            ("# Host\rceiling = 'a'\r", "LF or CRLF"),
            ("#\0\n\0", "UTF-16"),
            ("signers = 'missing'", "No such file"),
            ("ceiling = '/dev/null'", "not a regular file"),
            ("signers = 'bad'", "bad:1"),
            ("ceiling = 'bad'", "wirte"),
        ] {
            let output = world.file(CONFIG, text).probe("", "pid");
            output.assert_refused(cause).assert_says("config.toml");
        }
        world
            .file(CONFIG, "# Nothing yet.")
            .probe("", "pid")
            .assert_ok();
    });
}

#[test]
fn a_configuration_that_is_no_file_is_a_refusal() {
    check(CONFIGURATION, |world| {
        world.symlink(DIR, "~/dotfiles");
        world.probe("", "pid").assert_refused("No such file");
        world.dir("~/dotfiles").probe("", "pid").assert_ok();
        world.symlink("~/dotfiles/config.toml", "~/fifo");
        world.probe("", "pid").assert_refused("No such file");
        world.unconfined("mkfifo ~/fifo").assert_ok();
        world.probe("", "pid").assert_refused("not a regular file");
    });
}

#[test]
fn closing_a_directory_does_not_hide_the_configuration() {
    check(CONFIGURATION, |world| {
        set_ceiling(world, "");
        for path in [CONFIG, DIR, "~/.config"] {
            let mode = |mode| fs::set_permissions(world.path(path), Permissions::from_mode(mode));
            mode(0).unwrap();
            let output = world.probe("net.unrestricted = true", "pid");
            mode(0o700).unwrap();
            output.assert_refused("config.toml");
        }
    });
}

#[test]
fn a_nested_loader_must_be_able_to_read_the_configuration() {
    check(CONFIGURATION, |world| {
        world.file(CONFIG, "").stamp("inner", "");
        let nested = |grant: &str| {
            let policy = format!("fs.execute = ['$BIN', '.']\n{grant}");
            world
                .under(&policy)
                .words("sandbox-load ./inner pid")
                .output()
        };
        nested("").assert_refused("config.toml: cannot read it");
        nested(&format!("fs.read = '{DIR}'")).assert_ok();
    });
}

#[test]
fn the_system_the_account_and_home_each_have_a_say() {
    check(CONFIGURATION, |world| {
        let own_etc = world.own_etc("~/../account");
        let wide = "env.keep = 'API_KEY'";
        let run = world.under(wide).after(&own_etc).probe("pid");
        let set = |place: &str, ceiling: &str| {
            world.file(
                &format!("~/../{place}/sandbox-load/config.toml"),
                "ceiling = 'top'",
            );
            world.file(&format!("~/../{place}/sandbox-load/top"), ceiling);
        };
        for place in ["etc", "home/.config", "account/.config"] {
            set(place, "");
            let config = format!("/{place}/sandbox-load/config.toml");
            run.clone().output().assert_refused(&config);
            set(place, wide);
            run.clone().output().assert_ok();
        }
        set("account/.config", "");
        for home in ["", "/nowhere"] {
            run.clone()
                .env("HOME", home)
                .output()
                .assert_refused("account/.config");
        }
    });
}

#[test]
fn the_files_that_a_configuration_names_are_guarded() {
    check(CONFIGURATION, |world| {
        world
            .file("top.toml", "extends = './team.toml'")
            .file("team.toml", "fs.write = '.'")
            .file("config.toml", "ceiling = '../../project/top.toml'")
            .symlink(CONFIG, "config.toml");
        world.probe("fs.write = '.'", "write other").assert_ok();
        let changes = "write top.toml; remove team.toml; write config.toml";
        let output = world.probe("fs.write = '.'", changes);
        output.assert_denied().assert_silent();
    });
}
