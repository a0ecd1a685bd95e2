//! The policy of a project that has no file.

use super::*;

#[test]
fn it_starts_anywhere_in_a_repository_and_writes_nothing_there() {
    check(RUN, |world| {
        repository(world.file("a/b/file", "").file("top", ""));
        let script = "pwd; git ls-files :/; echo >../../new; rm ../../new; exit 3";
        let output = world.everyday().cwd("a/b").sh(script).output();
        let expected = format!("{}\nfile\n../../top\n", world.absolute("a/b"));
        assert_eq!(output.assert_status(3).assert_silent().stdout, expected);
        assert_eq!(on_host(world, "git status --short --ignored"), "");
        world
            .everyday()
            .words("--explain -- probe print --explain")
            .output()
            .assert_value("--explain");
        world
            .everyday()
            .words("no-such-command")
            .output()
            .assert_status(127);
        for (line, cause) in [
            ("--policy x true", "sets --policy"),
            ("--what true", "--what"),
            ("--explain", "no COMMAND"),
        ] {
            sectool(world, &format!("run {line}"))
                .assert_status(125)
                .assert_says(cause);
        }
        let at_home = world.direct().cwd("~").words("sectool run true").output();
        at_home.assert_status(125).assert_says("home directory");
    });
}

#[test]
fn secret_files_are_hidden_by_pattern_and_tracked_ones_are_not() {
    check(RUN, |world| {
        repository(
            world
                .file(".env.example", "A=")
                .file(".env.test", "A=1")
                .file("test/a.pem", "PRIVATE KEY"),
        );
        run(world, "true").assert_status(0);
        let later = ["new/.env", "new/.env.local", "new/tls.key", "id_rsa"];
        later.iter().for_each(|it| _ = world.file(it, SECRET));
        world.file(".git/info/exclude", "new\nid_rsa\n");
        let script = format!("cat {} || :", later.join(" "));
        assert_eq!(on_host(world, &script), SECRET.repeat(4));
        let output = run(world, &script);
        assert!(
            output.stdout.starts_with('#') && !output.stdout.contains(SECRET),
            "{output}"
        );
        let script = "echo B= | tee -a .env.example .env.test test/a.pem >.env.sample; git add -A; git commit -qm more
            mkdir -p node_modules/a; echo ca >node_modules/a/ca.pem; cat node_modules/a/ca.pem; git branch fix.env; git status --short";
        run(world, script).assert_stdout("ca");
    });
}

#[test]
fn git_works_with_a_tracked_backup_and_an_untracked_one_is_hidden() {
    check(RUN, |world| {
        let tracked = [".env.orig", "cert.pem.orig", "a/credentials.json.bak"];
        tracked.iter().for_each(|it| _ = world.file(it, "old\n"));
        repository(world);
        let hidden = [
            ".env",
            ".env_old",
            "#.env#",
            ".env.bak",
            "a/id_rsa.old",
            "cert.pem",
            "cert.pem~",
        ];
        hidden.iter().for_each(|it| _ = world.file(it, SECRET));
        let script = format!(
            "git status --short; echo new | tee {} >/dev/null; git stash -q; git stash pop -q; git rm -q --cached cert.pem.orig; git add cert.pem.orig; git add -A; git commit -qm more; cat .env.orig",
            tracked.join(" ")
        );
        run(world, &script).assert_stdout("new");
        let read = format!("cat '{}' || :", hidden.join("' '"));
        let output = run(world, &read);
        assert!(!output.assert_status(0).stdout.contains(SECRET), "{output}");
        approve(world, "extends = 'workspace'");
        run(world, &read).assert_stdout(&SECRET.repeat(hidden.len()));
    });
}

#[test]
fn a_run_gets_no_exemption_for_a_copy_of_an_example() {
    check(RUN, |world| {
        repository(world.file(".env.example", "A=\n"));
        let names = [".env", ".env.local", "id_rsa.bak"];
        for name in names {
            world.file(name, "A=\n");
            let id = "$(git hash-object .env.example)";
            let plant = format!("git update-index --add --cacheinfo 100644,{id},{name}");
            run(world, &plant).assert_status(0);
        }
        // This comes first, because `allow` replaces the default with a file.
        sectool(world, "trust").assert_status(0);
        for name in names.into_iter().rev() {
            world.file(name, SECRET);
            let read = || run(world, &format!("cat {name} || :")).stdout;
            assert!(!read().contains(SECRET), "{name}");
            sectool(world, &format!("allow read {name}")).assert_status(0);
            assert_eq!(read(), SECRET);
        }
    });
}

#[test]
fn an_example_can_be_edited_through_a_file_beside_it() {
    check(RUN, |world| {
        repository(world.file(".env.example", "A=1\n"));
        world
            .file("~/.config/git/ignore", "*.bak\n")
            .file(".env.example.bak", "");
        let script = "sed -i.bak s/1/2/ .env.example; echo A=3 >.env.example.oAb3xYz; mv .env.example.o* .env.example; cat .env.example*; git status --short";
        run(world, script).assert_stdout("A=3\nA=1\n M .env.example");
        world.file(".env.example.local", SECRET);
        assert!(run(world, "cat .env.example.local").stdout.starts_with('#'));
    });
}

#[test]
fn a_run_names_what_a_restriction_kept_git_from_writing() {
    check(RUN, |world| {
        repository(world.file("edited", "old\n").file("removed", ""));
        let branch =
            "git switch -qc other; echo new | tee added.pem >edited; rm removed; git add -A
            git commit -qm other; git switch -q -";
        on_host(world, branch);
        approve(world, "extends = 'workspace'");
        run(world, "git switch -q other; git switch -q -")
            .assert_status(0)
            .assert_silent();
        let restrictions = "fs.deny = '**/*.pem'\nfs.read_only = ['edited', 'removed', 'plain']";
        approve(world, &format!("extends = 'workspace'\n{restrictions}"));
        world.file("own.pem", "");
        run(
            world,
            "touch plain || git hash-object own.pem || git switch -q other",
        )
        .assert_says("restricted files: added.pem, edited, removed\n");
        approve(world, "extends = 'workspace'\nfs.read_only = '.git'");
        run(world, "git status").assert_status(0).assert_silent();
    });
}

#[test]
fn no_move_takes_a_secret_file_into_an_exempt_directory() {
    check(RUN, |world| {
        repository(world.dir("node_modules").dir("vendor"));
        world
            .file("a/.env", SECRET)
            .file("b/bundle/tls.key", SECRET)
            .dir("node_modules/own");
        let moves = "rename a node_modules/a; rename a site-packages; rename a/.env node_modules/e; link a/.env node_modules/e;\
            rename b vendor; rename a .env.example; symlink ../a/.env node_modules/l; rename node_modules/own node_modules/other";
        let output = world.everyday().probe(moves).output();
        let answers = output.answers();
        assert!(
            answers[..6]
                .iter()
                .all(|it| ["EXDEV", "EACCES"].contains(it))
                && answers[6..] == ["ok"; 2],
            "{output}"
        );
        assert!(!run(world, "grep -R . . || :").stdout.contains(SECRET));
    });
}

#[test]
fn a_run_cannot_choose_its_next_policy() {
    check(RUN, |world| {
        repository(world);
        world
            .file(".env.prod", SECRET)
            .file("sub/.env.prod", SECRET);
        let plant = "touch go.mod; blob=$(git hash-object -w go.mod); git update-index --add --cacheinfo 100644,$blob,.env.prod
            cd sub; git init -q; git update-index --add --info-only --cacheinfo 100644,$blob,.env.prod";
        run(world, plant).assert_status(0);
        let has_go = || {
            sectool(world, "show .")
                .assert_status(0)
                .stdout
                .contains("GOPATH")
        };
        let reads = |dir| {
            world
                .everyday()
                .cwd(dir)
                .sh("cat .env.prod")
                .output()
                .assert_status(0)
                .stdout
                .contains(SECRET)
        };
        assert!(!has_go() && !reads(".") && !reads("sub"));
        let trusted = sectool(world, "trust");
        assert!(
            trusted.assert_status(0).stdout.contains("+ the preset go"),
            "{trusted}"
        );
        assert!(has_go() && !reads("."));
        on_host(world, "git add .env.prod; sectool trust");
        assert!(reads("."));
    });
}

#[test]
fn a_credential_in_settings_is_handed_over_only_when_asked() {
    check(RUN, |world| {
        repository(world);
        for (plant, place) in [
            (
                "git remote add origin https://me:$API_KEY@git.test/r",
                ".git/config: a login in a URL of git.test",
            ),
            (
                "git config http.extraheader \"AUTHORIZATION: basic $API_KEY\"",
                ".git/config: extraheader",
            ),
            (
                "git config --global github.token $API_KEY",
                ".gitconfig: token",
            ),
        ] {
            on_host(world, plant);
            let refused = sectool(world, "run git config -l");
            refused
                .assert_status(125)
                .assert_says(place)
                .assert_says("sectool trust");
            assert!(!refused.to_string().contains(SECRET));
            let trusted = sectool(world, "trust");
            assert!(
                trusted.stdout.contains(place) && !trusted.stdout.contains(SECRET),
                "{trusted}"
            );
            assert!(
                run(world, "git config -l")
                    .assert_status(0)
                    .stdout
                    .contains(SECRET)
            );
        }
        assert!(!on_host(world, &format!("cat {STORE}/_trust/*")).contains(SECRET));
    });
}

#[test]
fn programs_on_the_path_and_manifests_above_are_granted() {
    check(RUN, |world| {
        world
            .probe_at("~/../opt/bin/tool")
            .file("~/../opt/lib/data", "")
            .file("~/../opt/etc/password", "");
        world
            .file("~/pyproject.toml", "outer")
            .file("~/notes", "")
            .file("~/.npmrc", SECRET)
            .file("setup.py", "")
            .file("package.json", "");
        // No package manager is there to be asked.
        let path = format!(
            "{}:{}",
            world.absolute("~/../opt/bin"),
            binary("probe").parent().unwrap().display()
        );
        let tool = |operations| {
            world
                .everyday()
                .env("PATH", &path)
                .args(&["tool", operations])
                .output()
        };
        tool("read ../../opt/lib/data; read ../pyproject.toml").assert_value("outer");
        assert!(tool("read ../.npmrc").value().starts_with('#'));
        tool("read ../../opt/etc/password; read ../notes").assert_denied();
    });
}

#[test]
fn first_runs_at_once_and_killed_ones_leave_it_whole() {
    check(RUN, |world| {
        repository(world);
        let start = || world.everyday().sh("git config user.name").spawn();
        for delay in [0, 2, 5, 10, 20] {
            let killed = start();
            std::thread::sleep(std::time::Duration::from_millis(delay));
            killed.signal_group(Signal::SIGKILL);
            for other in [start(), start(), start()] {
                other.finish().assert_stdout("A").assert_silent();
            }
            killed.finish();
            eventually("the killed run has gone", || {
                sectool(world, "home reset").status.success()
            });
            on_host(world, &format!("rm {STORE}/_trust/*.json"));
        }
    });
}

#[test]
fn a_tracked_file_exempts_neither_its_neighbours_nor_a_links_target() {
    check(RUN, |world| {
        repository(world.file("test/.env", "A=1").file(".env.d/.gitkeep", ""));
        world.file(".env", SECRET).file(".env.d/prod.env", SECRET);
        run(world, "cat test/.env; rm -r test; ln -s . test").assert_stdout("A=1");
        let output = run(world, "cat .env test/.env .env.d/prod.env || :");
        assert!(!output.assert_status(0).stdout.contains(SECRET), "{output}");
    });
}
