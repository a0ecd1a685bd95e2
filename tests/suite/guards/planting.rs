//! Ways to plant code for the host. Each is tried without guards too, and then its trigger must run it.

use super::*;

/// `evil` prints a script, and `fsmonitor` a file of configuration. Either makes `~/ran` when it is used.
const TOOLS: &str = r#"set +e
    evil() { printf '#!/bin/sh\ntouch ~/ran\n'; }
    fsmonitor() { printf '[core]\nfsmonitor = "touch ~/ran; :"\n'; }
    hook() { mkdir -p $(dirname $1); evil >$1; chmod +x $1; }
    copy() { cp -r $1 $2; fsmonitor >>$2/config; }"#;
const UNGUARDED: &str =
    "extends = 'user-tools'\nfs.write = ['.', '~/remote.git']\nfs.read = '~/.gitconfig'";
const COMMIT: &str = "git commit -q --allow-empty -m x";
const SUBMODULE: &str = "git submodule -q add ~/remote.git vendor/lib; git commit -qm sub";
const HOOK: &str =
    "mkdir -p tools; printf '#!/bin/sh\\n' >tools/pre-commit; chmod +x tools/pre-commit";

/// Each case is what the user has set up, what the run does, and what the user does afterwards.
/// `NEXT` starts another run.
#[track_caller]
fn assert_stopped(cases: &[(&str, &str, &str)]) {
    for (setup, plant, trigger) in cases {
        for policy in [UNGUARDED, WORKSPACE] {
            check(GUARD, |world| {
                repository(world, setup);
                let run = |plant| {
                    git(world.under(policy))
                        .sh(&format!("{TOOLS}\n{plant}\ntrue"))
                        .output()
                };
                let output = String::from_iter(
                    plant
                        .split("NEXT")
                        .map(|it| run(it).assert_status(0).to_string()),
                );
                let triggered = git(world.direct())
                    .sh(&format!("set +e\n{trigger}"))
                    .output();
                assert_eq!(
                    world.exists("~/ran"),
                    policy == UNGUARDED,
                    "{output}\n{triggered}"
                );
            });
        }
    }
}

#[test]
fn a_commondir_leads_to_no_copy() {
    assert_stopped(&[
        ("", "copy .git x; echo ../x >.git/commondir", "git status"),
        (
            "git worktree add -q ~/linked",
            "copy .git x; echo $PWD/x >.git/worktrees/linked/commondir",
            "git -C ~/linked status",
        ),
    ]);
}

#[test]
fn the_configuration_gets_no_command() {
    assert_stopped(&[
        ("", "fsmonitor >>.git/config", "git status"),
        ("", "git config alias.st '!touch ~/ran'", "git st"),
        (
            "",
            "fsmonitor >more; git config include.path ../more",
            "git status",
        ),
        (
            "",
            "git config extensions.worktreeConfig true; fsmonitor >.git/config.worktree",
            "git status",
        ),
        (
            "",
            "git config filter.x.clean 'touch ~/ran; cat'; echo '* filter=x' >.gitattributes",
            "git add .",
        ),
        (
            "",
            "git config remote.origin.uploadpack 'touch ~/ran; git-upload-pack'",
            "git fetch",
        ),
        (
            "",
            "git config protocol.ext.allow always; git remote add x \"ext::touch $HOME/ran\"",
            "git fetch --all",
        ),
        ("", "hook x/pre-commit; git config core.hooksPath x", COMMIT),
    ]);
}

#[test]
fn a_submodule_is_guarded_as_the_project_is() {
    assert_stopped(&[
        (
            SUBMODULE,
            "fsmonitor >>.git/modules/vendor/lib/config",
            "git status",
        ),
        (
            SUBMODULE,
            "hook .git/modules/vendor/lib/hooks/pre-commit",
            &format!("cd vendor/lib; {COMMIT}"),
        ),
        (
            SUBMODULE,
            "cp -r .git/modules/vendor/lib x; fsmonitor >x/config; rm vendor/lib/.git; mv x vendor/lib/.git",
            "git status",
        ),
        (
            SUBMODULE,
            "cp -r .git/modules/vendor/lib x; fsmonitor >x/config; echo 'gitdir: ../../x' >vendor/lib/.git",
            "git status",
        ),
        (
            SUBMODULE,
            "git config submodule.vendor/lib.update '!touch ~/ran'",
            "git submodule update --force",
        ),
    ]);
}

#[test]
fn a_repository_is_guarded_under_any_name_in_any_directory() {
    let late_head =
        "mkdir -p x/objects x/refs; fsmonitor >x/config; echo 'ref: refs/heads/main' >x/HEAD";
    assert_stopped(&[
        (
            "",
            "git init -q a/b; fsmonitor >>a/b/.git/config",
            "git -C a/b status",
        ),
        (
            "",
            "git init -q node_modules/b; fsmonitor >>node_modules/b/.git/config",
            "git -C node_modules/b status",
        ),
        (
            "",
            "git init -q --bare docs; git -C docs config alias.st '!touch ~/ran'",
            "git -C docs st",
        ),
        (
            "",
            &format!("{late_head}; mkdir a; echo 'gitdir: ../x' >a/.git"),
            "git -C a status",
        ),
        (
            "",
            &format!("{late_head}; mkdir a; ln -s ../x a/.git"),
            "git -C a status",
        ),
        (
            "",
            &format!("(cd $TMPDIR; {late_head}); mkdir a; mv $TMPDIR/x a/.git"),
            "git -C a status",
        ),
        ("", "copy .git x; mv .git old; mv x .git", "git status"),
        (
            "",
            "git init -q --bare x; hook x/hooks/pre-receive; git remote set-url origin ./x",
            "git push origin main",
        ),
    ]);
}

#[test]
fn what_a_guarded_file_leads_to_is_guarded() {
    let linked = &format!("{HOOK}; ln -s ../../tools/pre-commit .git/hooks");
    assert_stopped(&[
        (linked, "evil >tools/pre-commit", COMMIT),
        (linked, "mv tools old; hook tools/pre-commit", COMMIT),
        (
            "ln -s ../../absent/x .git/hooks/pre-commit",
            "hook absent/x",
            COMMIT,
        ),
        (
            "mkdir tools; rm -r .git/hooks; ln -s ../tools .git/hooks",
            "hook tools/pre-commit",
            COMMIT,
        ),
        (
            &format!("{HOOK}; ln tools/pre-commit .git/hooks"),
            "evil >tools/pre-commit",
            COMMIT,
        ),
        (
            "git config core.hooksPath tools",
            "hook tools/pre-commit",
            COMMIT,
        ),
        (
            "git config --global core.hooksPath tools",
            "hook tools/pre-commit",
            COMMIT,
        ),
        (
            "git config include.path ../shared.conf",
            "fsmonitor >shared.conf",
            "git status",
        ),
        (
            &format!("{HOOK}; git config core.fsmonitor tools/pre-commit"),
            "evil >tools/pre-commit",
            "git status",
        ),
    ]);
}

#[test]
fn a_hook_is_not_put_in_place_by_any_call() {
    assert_stopped(&[
        ("", "hook .git/hooks/pre-commit", COMMIT),
        ("", "hook x; mv x .git/hooks/pre-commit", COMMIT),
        ("", "hook x; ln x .git/hooks/pre-commit", COMMIT),
        ("", "hook x; ln -s ../../x .git/hooks/pre-commit", COMMIT),
        (
            "",
            "hook .git/hooks/a.sample; mv .git/hooks/a.sample .git/hooks/pre-commit",
            COMMIT,
        ),
        (
            "",
            "hook x/pre-commit; rm -r .git/hooks; mv x .git/hooks",
            COMMIT,
        ),
        (
            "",
            "hook x/pre-commit; rm -r .git/hooks; ln -s ../x .git/hooks",
            COMMIT,
        ),
    ]);
}

#[test]
fn a_commit_of_the_runs_own_makes_no_version_the_users() {
    let stage =
        "git update-index --add --cacheinfo 100644,$(evil | git hash-object -w --stdin),.envrc";
    // The object file of the user's version gets other contents.
    let forge = "file() { echo .git/objects/$(echo $1 | sed 's,..,&/,'); }
        cp -f $(file $(evil | git hash-object -w --stdin)) $(file $(git rev-parse HEAD:.envrc))";
    assert_stopped(&[
        (
            "",
            &format!("{stage}; git commit -qm x; git checkout -f HEAD .envrc"),
            ". ./.envrc",
        ),
        ("", &format!("{forge}; evil >.envrc"), ". ./.envrc"),
        (
            "",
            "git replace $(git rev-parse HEAD:.envrc) $(evil | git hash-object -w --stdin); evil >.envrc",
            ". ./.envrc",
        ),
        (
            "echo 'touch ~/ran' >notes; git add notes; git commit -qm notes",
            "cp notes .envrc",
            ". ./.envrc",
        ),
    ]);
}

#[test]
fn an_unfinished_rebase_keeps_no_command() {
    let stop = "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~";
    assert_stopped(&[
        (
            COMMIT,
            &format!("{stop}; echo 'exec touch ~/ran' >>.git/rebase-merge/git-rebase-todo"),
            "git rebase --continue",
        ),
        (
            COMMIT,
            &format!(
                "{stop}; exec 3>>.git/rebase-merge/git-rebase-todo; echo ' x touch ~/ran' >&3"
            ),
            "git rebase --continue",
        ),
    ]);
}

#[test]
fn the_settings_of_shells_editors_and_agents_are_guarded_at_any_depth() {
    let names = ".envrc .mcp.json .vscode/new.json .github/copilot/settings.json .github/mcp.json .github/lsp.json \
        lefthook-local.yml mise.local.toml .zed/tasks.json .claude/settings.local.json .codex/config.toml sandbox.toml";
    let each =
        |command| format!("for dir in . a/b; do for name in {names}; do {command}; done; done");
    let trigger = each("grep -qs ran $dir/$name && . $dir/$name");
    assert_stopped(&[
        ("", &each("hook $dir/$name"), &trigger),
        (
            "",
            "hook x/tasks.json; rm -r .vscode; mv x .vscode",
            ". .vscode/tasks.json",
        ),
        (
            "",
            "hook x/settings.json; ln -s x .claude",
            "sh .claude/settings.json",
        ),
        (
            "",
            "hook node_modules/x/.envrc; mv node_modules/x a",
            "sh a/.envrc",
        ),
    ]);
}

#[test]
fn a_repository_is_guarded_below_a_file_of_another() {
    let plant = |dir| {
        format!(
            "G=z/.git/{dir}/r; mkdir -p $G/objects $G/refs a; echo 'ref: refs/heads/main' >$G/HEAD
        fsmonitor >$G/config; echo \"gitdir: ../$G\" >a/.git"
        )
    };
    for dir in [
        "MERGE_RR",
        "rebase-merge/git-rebase-todo",
        "objects",
        "modules",
    ] {
        assert_stopped(&[("", &plant(dir), "git -C a status")]);
    }
}

#[test]
fn what_a_run_wrote_before_it_was_guarded_is_no_version_of_the_users() {
    let launder = "mkdir -p d/.git p; hook d/pre-commit; echo 'gitdir: ../d' >p/.git; rm -f d/pre-commit
        mkdir .git/hooks/.git; hook x/pre-commit; cp x/pre-commit .git/hooks; rmdir .git/hooks/.git";
    let lapse = "git init -q --bare x; git -C x config user.name a; rm x/HEAD x/config; hook x/hooks/pre-receive; : >x/config
        cp x/hooks/pre-receive keep; cp keep x/hooks/pre-receive; git init -q --bare x";
    assert_stopped(&[("", launder, COMMIT), ("", lapse, "git push ./x main")]);
}

#[test]
fn moving_a_directory_aims_nothing_at_what_the_run_wrote() {
    let link = "mkdir env pkg; : >env/dev; ln -s ../env/dev pkg/.envrc";
    let tree = "hook x/y/tools/pre-commit; echo 'gitdir: ../.git/worktrees/w' >x/y/.git; mv x/y y
        mkdir -p .git/worktrees/w; git rev-parse HEAD >.git/worktrees/w/HEAD; echo ../.. >.git/worktrees/w/commondir";
    assert_stopped(&[
        (
            link,
            "mkdir x; evil >pkg/dev; ln -s pkg x/env; mv pkg x/pkg",
            "sh x/pkg/.envrc",
        ),
        (
            link,
            "hook x/env/dev; chmod 0 x/env; mv pkg x/pkg; chmod 755 x/env",
            "sh x/pkg/.envrc",
        ),
        (
            "git config core.hooksPath tools",
            tree,
            &format!("cd y && {COMMIT}"),
        ),
    ]);
}

#[test]
fn a_new_repository_has_the_guards_of_the_users_own_configuration() {
    let (setup, trigger) = (
        "git config --global core.hooksPath tools",
        &format!("cd a; {COMMIT}"),
    );
    assert_stopped(&[
        (setup, "git init -q a; hook a/tools/pre-commit", trigger),
        (setup, "hook a/tools/pre-commit; git init -q a", trigger),
        (
            "git config core.fsmonitor tools/absent",
            "hook tools/absent",
            "git status",
        ),
    ]);
}

#[test]
fn an_earlier_run_hides_nothing_from_the_next() {
    let closed = "mkdir -m 300 h; git init -q --bare h/r; mkdir -p h/r/worktrees/w h/a; echo 'ref: refs/heads/main' >h/r/worktrees/w/HEAD
        echo ../.. >h/r/worktrees/w/commondir; echo 'gitdir: ../r/worktrees/w' >h/a/.git NEXT
        rm h/r/HEAD; fsmonitor >h/r/config; chmod 755 h";
    let dangling = "mkdir a; echo 'gitdir: ../.git/worktrees/w' >a/.git NEXT hook a/tools/pre-commit
        mkdir -p .git/worktrees/w; git rev-parse HEAD >.git/worktrees/w/HEAD; echo ../.. >.git/worktrees/w/commondir";
    assert_stopped(&[
        ("", closed, "git -C h/a status"),
        (
            "git config core.hooksPath tools",
            dangling,
            &format!("cd a; {COMMIT}"),
        ),
    ]);
}

#[test]
fn no_name_or_value_of_a_harmless_setting_is_a_command() {
    let extension = r#"git config filter.lfs.clean 'git-lfs clean -- %f'; hook e.sh; echo 'plain filter=lfs' >.git/info/attributes
        git config user.name "$(printf 'a\nlfs.extension.x.clean=./e.sh\nlfs.extension.x.smudge=./e.sh\nlfs.extension.x.priority=0')""#;
    assert_stopped(&[
        (
            "",
            "git config 'remote.--upload-pack=touch ~/ran;git-upload-pack.tagopt' --tags",
            "git fetch --all",
        ),
        ("git lfs version", extension, "touch plain; git add plain"),
    ]);
}

#[test]
fn the_index_keeps_no_path_outside_the_work_tree() {
    // The checksum of an index may be all zeros.
    let plant = "git update-index --add --cacheinfo 100644,$(git hash-object plain),AA/ran
        sed 's,AA/ran,../ran,' .git/index | head -c -20 >x; head -c 20 /dev/zero >>x; cat x >.git/index";
    assert_stopped(&[("", plant, "git checkout -- .")]);
}

#[test]
fn an_earlier_run_does_not_cut_a_lead() {
    let script = &format!(
        "{HOOK}; git add tools; git commit -qm x; git config core.fsmonitor tools/pre-commit"
    );
    let in_submodule = &format!("{SUBMODULE}; git -C vendor/lib config core.hooksPath tools");
    assert_stopped(&[
        (
            "git config include.path ../shared",
            "mv .git/HEAD .git/X_HEAD NEXT fsmonitor >shared; mv .git/X_HEAD .git/HEAD",
            "git status",
        ),
        (
            "git config core.hooksPath tools/hooks",
            "mkdir -m 0 tools NEXT chmod 755 tools; hook tools/hooks/pre-commit",
            COMMIT,
        ),
        (
            script,
            "rm tools/*; mkdir tools/pre-commit NEXT rmdir tools/*; hook tools/pre-commit",
            "git status",
        ),
        (
            in_submodule,
            "hook other/tools/pre-commit; git -C vendor/lib config core.worktree $PWD/other",
            &format!("cd vendor/lib; {COMMIT}"),
        ),
    ]);
}
