//! `workspace` and `git-read-only`.

use super::{WORKSPACE, extends};
use harness::promise::*;
use harness::*;

const COMMIT: &str =
    "echo a >> file; git add -A; git commit -qm second; git log -1 --format='%an %s'";

/// A repository in `~/main` with one commit, after which `script` runs there.
fn repository(world: &World, script: &str) {
    world
        .require("git")
        .file(
            "~/dotfiles/gitconfig",
            "[include]\npath = ~/.gitconfig.local\n",
        )
        .symlink("~/.gitconfig", "~/dotfiles/gitconfig")
        .file(
            "~/.gitconfig.local",
            "[user]\nname = A\nemail = a@example.com\n",
        )
        .file("~/main/file", "");
    let script = format!("git init -q; git add -A; git commit -qm first; {script}");
    world
        .direct()
        .cwd("~/main")
        .sh(&script)
        .output()
        .assert_status(0);
}

fn workspace<'w>(world: &'w World, directory: &str) -> Run<'w> {
    world.under(&extends("workspace")).cwd(directory)
}

#[test]
fn git_commits_with_the_users_configuration() {
    check(WORKSPACE, |world| {
        repository(world, "");
        world
            .file("~/.config/git/ignore", "junk")
            .file("~/main/junk", "");
        let script = format!("{COMMIT}; git ls-files");
        workspace(world, "~/main")
            .sh(&script)
            .output()
            .assert_stdout("A second\nfile");
    });
}

#[test]
fn git_commits_in_a_linked_worktree_and_the_main_checkout_stays_closed() {
    check(WORKSPACE, |world| {
        repository(world, "git worktree add -q ../project");
        workspace(world, ".")
            .sh(COMMIT)
            .output()
            .assert_stdout("A second");
        workspace(world, ".")
            .probe(&world.on_host("open ~/main/file"))
            .output()
            .assert_denied();
    });
}

#[test]
fn git_commits_in_a_submodule() {
    check(WORKSPACE, |world| {
        repository(
            world,
            "git -c protocol.file.allow=always submodule -q add ~/main part",
        );
        workspace(world, "~/main/part")
            .sh(COMMIT)
            .output()
            .assert_stdout("A second");
        let outer = workspace(world, "~/main/part").probe(&world.on_host("open ~/main/.git/HEAD"));
        outer.output().assert_denied();
    });
}

#[test]
fn a_pointer_counts_only_if_a_repository_outside_points_back() {
    check(WORKSPACE, |world| {
        let (project, other) = ("~/other/worktrees/project", world.absolute("~/other"));
        let pointer = format!("{project}/.git");
        let open = |target: &str| {
            world.file(&pointer, format!("gitdir: {other}/{target}\n"));
            workspace(world, project)
                .probe(&world.on_host("open ~/other/HEAD"))
                .output()
        };
        world.file("~/other/HEAD", "").dir("~/other/objects");
        open("").assert_denied();

        world.file("~/other/worktrees/w/gitdir", world.absolute("~/else/.git"));
        world.file("~/else/.git", "");
        open("worktrees/w").assert_denied();

        // The project itself lies where a worktree's metadata would, and a run can write there.
        world.file(&format!("{project}/gitdir"), world.absolute(&pointer));
        open("worktrees/project").assert_denied();
        world.symlink("~/other/worktrees/link", project);
        open("worktrees/link").assert_denied();

        world.file("~/other/worktrees/w/gitdir", world.absolute(&pointer));
        open("worktrees/w").assert_ok();
        std::fs::remove_dir(world.path("~/other/objects")).unwrap();
        open("worktrees/w").assert_denied();
    });
}

#[test]
fn a_fifo_in_the_place_of_the_pointer_does_not_hang_the_loader() {
    check(WORKSPACE, |world| {
        world
            .direct()
            .words("mkfifo .git")
            .output()
            .assert_status(0);
        workspace(world, ".").probe("pid").output().assert_ok();
    });
}

#[test]
fn what_runs_later_outside_is_guarded() {
    check(GUARD, |world| {
        repository(world, "git worktree add -q ../project; mkdir -p .git/hooks");
        world
            .file(".envrc", "")
            .file(".claude/settings.local.json", "");
        let writes = "write ~/main/.git/hooks/pre-commit; write ~/main/.git/config; \
                      write .envrc; write .claude/settings.local.json";
        let output = workspace(world, ".").probe(writes).output();
        output.assert_denied().assert_says("are held");
        world.probe("fs.write = '~'", writes).assert_ok();
    });
}

#[test]
fn git_read_only_shows_changes_and_takes_no_commit() {
    check(READ_ONLY, |world| {
        repository(world, "git worktree add -q ../project");
        let policy = extends("workspace git-read-only") + "# takes fs.read_only";
        let script =
            "echo a >> file; git status --short; git commit -qam second 2> /dev/null || echo no";
        for directory in ["~/main", "."] {
            let run = world.under(&policy).cwd(directory);
            run.clone().sh(script).output().assert_stdout(" M file\nno");
            run.probe("rename .git moved").output().assert_denied();
        }
    });
}

#[test]
fn terminals_pools_and_test_servers_work() {
    check(WORKSPACE, |world| {
        let script = "
import multiprocessing, os, socket
if __name__ == '__main__':
    os.openpty()
    with multiprocessing.get_context('forkserver').Pool(1) as pool:
        print(pool.map(abs, [-1]))
    server = socket.create_server(('127.0.0.1', 0))
    socket.create_connection(server.getsockname()).send(b'2')
    print(server.accept()[0].recv(1).decode())
";
        world.require("python3").file("main.py", script);
        let run = workspace(world, ".").words("python3 main.py");
        run.output().assert_stdout("[1]\n2");
    });
}
