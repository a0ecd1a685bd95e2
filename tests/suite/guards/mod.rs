//! `fs.guard` and the `workspace` preset's guards: what is held, what is released, and `sectool changes`.

mod checkouts;
mod everyday;
mod held;
mod installers;
mod planting;
mod random;
mod routes;
mod unguard;

use harness::promise::{GUARD, GUARDED_GIT};
use harness::*;

/// `~/remote.git` stands for a server.
const WORKSPACE: &str = "extends = 'workspace'\nfs.write = '~/remote.git'";
const GITCONFIG: &str = "[user]\nname = a\nemail = a@example.com\n[init]\ndefaultBranch = main\n\
    [protocol \"file\"]\nallow = always\n[advice]\ndetachedHead = false\n[maintenance]\nauto = false\n";

/// The same commands give the same commits.
fn git(run: Run<'_>) -> Run<'_> {
    let date = "2020-01-01T00:00:00Z";
    run.env("GIT_AUTHOR_DATE", date)
        .env("GIT_COMMITTER_DATE", date)
        .env("EDITOR", "true")
}

#[track_caller]
fn on_host(world: &World, script: &str) -> String {
    let output = git(world.direct()).sh(script).output();
    output.assert_status(0).stdout.trim_end().into()
}

fn inside(world: &World, script: &str) -> Output {
    git(world.under(WORKSPACE)).sh(script).output()
}

/// Makes the project a repository with one commit, which `origin` has too, and then runs `script`.
#[track_caller]
fn repository(world: &World, script: &str) {
    world.require("git").file("~/.gitconfig", GITCONFIG);
    let start = "git init -q; git init -q --bare ~/remote.git; git remote add origin ~/remote.git
        mkdir .vscode; echo 1 >.envrc; echo 1 >.vscode/tasks.json; echo 1 >plain
        git add .; git commit -qm first; git push -qu origin main";
    on_host(world, &format!("{start}\n{script}"));
}

fn changes(world: &World, line: &str) -> Output {
    world.direct().words("sectool changes").words(line).output()
}

/// Each held change, as `added PATH`.
#[track_caller]
fn held(world: &World) -> Vec<String> {
    let output = changes(world, "list --json");
    let report: serde_json::Value = serde_json::from_str(&output.assert_status(0).stdout).unwrap();
    let text = |change: &serde_json::Value, key| change[key].as_str().unwrap().to_owned();
    let all = report["changes"].as_array().unwrap().iter();
    all.map(|it| text(it, "change") + " " + &text(it, "path"))
        .collect()
}

/// Runs `script` on the host, and then inside from the same start. Both must print and leave the same.
#[track_caller]
fn assert_as_unconfined(world: &World, script: &str) {
    const STATE: &str =
        "git status --porcelain; git ls-files -v --stage; git for-each-ref; git stash list
        git -C ~/remote.git for-each-ref; git config --local --list
        find . -name .git -prune -o -printf '%p %y %m %l\n' | sort
        find . -name .git -prune -o -type f -exec cksum {} + | sort";
    on_host(world, "mkdir ~/start; cp -a ~/project ~/remote.git ~/start");
    let outcomes = [world.direct(), world.under(WORKSPACE)].map(|run| {
        let restore = "rm -rf project remote.git; cp -a start/* .; git -C project status";
        world
            .direct()
            .cwd("~")
            .sh(restore)
            .output()
            .assert_status(0);
        let output = git(run).sh(script).output();
        (
            format!(
                "{}\n{}",
                output.assert_status(0).stdout,
                on_host(world, STATE)
            ),
            output,
        )
    });
    let [(expected, _), (found, output)] = outcomes;
    assert!(
        found == expected,
        "{output}\nexpected:\n{expected}\nfound:\n{found}"
    );
    assert!(held(world).is_empty(), "{output}");
}
