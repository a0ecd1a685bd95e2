//! A variable in a grant does not lead to credentials by accident.

use harness::promise::GRANTS;
use harness::*;

const WORKSPACE: &str = "extends = 'workspace'\n";
const INSIDE: &str = "is or lies in a directory of credentials";

fn started_in(world: &World, policy: &str, dir: &str, operations: &str) -> Output {
    world.under(policy).cwd(dir).probe(operations).output()
}

#[test]
fn a_run_that_starts_among_keys_is_refused() {
    check(GRANTS, |world| {
        world.symlink("~/shortcut", "~/.ssh");
        world.symlink("~/.aws", "~/dotfiles/aws");
        for dir in
            "~/.ssh ~/.ssh/old ~/shortcut ~/dotfiles/aws ~/.config/gh ~/../backup/.ssh".split(' ')
        {
            started_in(world.dir(dir), WORKSPACE, dir, "pid").assert_refused(INSIDE);
        }
        for path in ["*", "id_ed25519", "**/id_*", "old/.."] {
            let policy = format!("fs.read = '{path}'");
            started_in(world, &policy, "~/.ssh", "pid").assert_refused(INSIDE);
        }
        let run = world.under(WORKSPACE).cwd("~/.ssh").words("--best-effort");
        run.probe("pid").output().assert_refused(INSIDE);

        let meant = format!("{WORKSPACE}fs.write = '~/.ssh'");
        started_in(world, &meant, "~/.ssh", "read id_ed25519").assert_value(SECRET);
        let only_read = format!("{WORKSPACE}fs.read = '~/.ssh'");
        started_in(world, &only_read, "~/.ssh", "pid").assert_refused("fs.write");
    });
}

#[test]
fn any_variable_counts_and_so_does_a_directory_that_a_variable_has_moved() {
    check(GRANTS, |world| {
        let data = |value| {
            let run = world.under("fs.read = '$DATA'").probe("pid");
            run.env("DATA", value).output()
        };
        data("../.ssh").assert_refused(INSIDE);
        data(".").assert_ok();

        let keys = world.dir("~/keys").absolute("~/keys");
        let run = world.under(WORKSPACE).cwd("~/keys").probe("pid");
        run.clone().output().assert_ok();
        run.env("GNUPGHOME", &keys).output().assert_refused(INSIDE);
    });
}

#[test]
fn a_run_that_starts_above_credentials_is_refused_unless_they_are_denied() {
    check(GRANTS, |world| {
        for (dir, file, held) in [
            ("~/.config", "gh/hosts.yml", "gh"),
            ("~/.cargo", "credentials.toml", "credentials.toml"),
            ("~/.codex", "auth.json", "auth.json"),
        ] {
            let read = |policy: &str| started_in(world, policy, dir, &format!("read {file}"));
            started_in(world.dir(dir), "fs.read = '.'", dir, "pid").assert_ok();
            world.file(&format!("{dir}/{file}"), SECRET);
            let held = world.absolute(&format!("{dir}/{held}"));
            read("fs.read = '.'").assert_refused(&format!("holds the credentials in {held}"));
            read(&format!("fs.read = '.'\nfs.deny = '{held}'")).assert_denied();
            read(&format!("fs.read = ['.', '{held}']")).assert_value(SECRET);
        }
        started_in(world, "fs.read = '*'", "~", "pid").assert_refused("credentials");
    });
}

#[test]
fn a_grant_that_means_a_credential_is_kept() {
    check(GRANTS, |world| {
        let (key, ssh) = (
            world.absolute("~/.ssh/id_ed25519"),
            world.absolute("~/.ssh"),
        );
        world.file("~/.gnupg/key", SECRET);
        let gnupg = world.absolute("~/.gnupg");
        for (grant, file) in [
            ("~/.ssh", &*key),
            ("$HOME/.ssh", &key),
            ("$HOME/.ssh/id_*", &key),
            ("${UNSET:-~/.ssh}", &key),
            ("$DEPLOY_KEY", &key),
            ("$GNUPGHOME", "~/.gnupg/key"),
        ] {
            let run = world.under(&format!("fs.read = '{grant}'"));
            let run = run.env("DEPLOY_KEY", &key).env("GNUPGHOME", &gnupg);
            let output = run.probe(&format!("read {file}")).output();
            output.assert_value(SECRET);
        }
        let agent = Server::unix(world, "~/.ssh/agent");
        let run = world.under("extends = 'ssh-agent'");
        let run = run.env("SSH_AUTH_SOCK", &format!("{ssh}/agent"));
        let output = run.probe(&format!("unix {}", agent.address)).output();
        output.assert_ok();
    });
}

#[test]
fn a_project_beside_credentials_runs() {
    check(GRANTS, |world| {
        world.file("~/.codex/auth.json", SECRET).dir("~/.config/gh");
        for dir in [
            "~/.codex/worktrees/a",
            "~/.config/nvim",
            "~/.ssh-notes",
            ".docker",
        ] {
            started_in(world.dir(dir), WORKSPACE, dir, "write new").assert_ok();
        }
        // With the host's home, the agent's preset grants its own state, login included.
        let codex = "extends = 'codex'\nfs.write = '.'\nfs.home = 'host'";
        started_in(world, codex, "~/.codex", "write notes").assert_ok();
        let run = world
            .under(codex)
            .env("CODEX_HOME", &world.absolute("~/.codex"));
        run.probe("read ~/.codex/auth.json")
            .output()
            .assert_value(SECRET);
    });
}
