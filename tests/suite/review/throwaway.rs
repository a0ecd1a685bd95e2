//! `fs.throwaway`.

use super::*;

#[test]
fn a_cache_can_be_used_and_changed_and_stays_as_it_was() {
    check(THROWAWAY, |world| {
        world
            .file("~/cache/pkg/file", "warm")
            .file("~/cache/other", "");
        let script =
            "cd ~/cache; cat pkg/file; rm -r pkg other; mkdir pkg; echo ed >pkg/new; cat pkg/*";
        for policy in at_every_level("fs.throwaway = '~/cache'") {
            world
                .sh(&policy, script)
                .assert_stdout("warmed")
                .assert_silent();
        }
        let all = ["~/cache/other", "~/cache/pkg", "~/cache/pkg/file"];
        assert_eq!(world.tree("~/cache"), all);
        assert!(!world.exists(STORE) || world.tree(STORE).is_empty());
    });
}

#[test]
fn it_beats_write_grants_and_yields_to_deny() {
    check(THROWAWAY, |world| {
        world
            .file("a/cache/sub/file", "old")
            .file("a/cache/token", SECRET);
        let policy = "fs.write = ['.', 'a/cache/sub']\nfs.create = 'a/cache/made'\n\
                      fs.throwaway = 'a/cache'\nfs.deny = 'a/cache/token'";
        let steps = "write a/cache/sub/file; write a/cache/made/new; write a/kept";
        world.probe(policy, steps).assert_ok();
        let tries = "read a/cache/token; rename a b; rename a/cache a/real";
        world.probe(policy, tries).assert_denied_or(&["EXDEV"]);
        assert!(world.exists("a/kept") && !world.exists("a/cache/made"));
        assert_eq!(world.contents("a/cache/sub/file"), "old");
    });
}

#[test]
fn create_makes_a_missing_one_and_a_review_leaves_it_out() {
    check(THROWAWAY, |world| {
        world.dir("target");
        let policy = "fs.write = '.'\nfs.create = '~/new'\nfs.throwaway = ['~/new', 'target']";
        let steps = "write ~/new/file; write target/file; write source";
        named(world, policy, "one")
            .probe(steps)
            .output()
            .assert_ok();
        assert!(world.tree("~/new").is_empty());
        assert_eq!(listed(world, ""), ["added source"]);
    });
}

#[test]
fn best_effort_withholds_the_writing_where_there_can_be_no_layer() {
    check(promise::BEST_EFFORT, |world| {
        world.file("cache/file", "old");
        let target = if host().namespaces {
            "cache/file"
        } else {
            "cache"
        };
        for grant in ["", WRITE] {
            let policy = format!("{grant}\nfs.throwaway = '{target}'");
            world.probe(&policy, "pid").assert_refused("fs.throwaway");
            let run = || world.under(&policy).words("--best-effort");
            run().probe("read cache/file").output().assert_value("old");
            let output = run().probe("write cache/file").output();
            output.assert_denied().assert_says("fs.throwaway");
        }
    });
}

#[test]
fn why_says_that_a_change_vanishes_and_that_a_directory_stays_in_place() {
    check(THROWAWAY, |world| {
        let policy = "fs.write = '.'\nfs.throwaway = 'cache'";
        world.file("cache/dir/file", "");
        let tries = "write cache/new; rename cache/dir cache/moved; rename cache/new out";
        world
            .probe(policy, tries)
            .assert_answers(&["ok", "EXDEV", "EXDEV"]);
        for (question, status, words) in [
            ("write cache/new", 0, "vanishes at exit"),
            ("rename cache/dir cache/moved", 1, "cannot be renamed"),
            ("rename cache/dir/file out", 1, "cannot cross"),
        ] {
            let why = world
                .direct()
                .args(&["sectool", "why", &world.policy(policy)]);
            let answer = why.words(question).output();
            assert!(
                answer.assert_status(status).stdout.contains(words),
                "{answer}"
            );
        }
    });
}
