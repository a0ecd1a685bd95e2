//! `fs.deny` inside a write grant.

use harness::promise::*;
use harness::*;
use std::fs;

const POLICY: &str = "fs.write = '.'\nfs.deny = ['.env', 'config/prod/key', 'vault']";

fn project(world: &World) -> &World {
    world
        .file(".env", SECRET)
        .file("config/prod/key", SECRET)
        .file("vault/key", SECRET)
        .file("other", "")
}

/// The operations are denied with and without a supervisor, change nothing, and work without the rule.
#[track_caller]
fn assert_holds_against(world: &World, operations: &str) {
    let before = project(world).tree(".");
    for level in ["", SUPERVISED] {
        world
            .probe(&format!("{POLICY}\n{level}"), operations)
            .assert_denied_or(&["EXDEV"]);
    }
    assert_eq!(world.tree("."), before);
    for path in [".env", "config/prod/key", "vault/key"] {
        assert_eq!(world.contents(path), SECRET);
    }
    world.probe("fs.write = '.'", operations).assert_ok();
}

#[test]
fn a_denied_file_fails_to_open_rather_than_reading_as_empty() {
    check(DENY, |world| {
        assert_holds_against(
            world,
            "open .env; read ~/project/.env; read /proc/self/cwd/.env",
        )
    });
}

#[test]
fn a_denied_file_cannot_be_changed() {
    check(DENY, |world| {
        assert_holds_against(world, "write .env; ftruncate .env; fill .env 0; chmod .env")
    });
}

#[test]
fn a_denied_file_cannot_be_linked_moved_or_removed() {
    check(DENY, |world| {
        assert_holds_against(
            world,
            "link .env linked; rename .env moved; remove config/prod/key",
        )
    });
}

#[test]
fn a_denied_file_cannot_be_renamed_over() {
    check(DENY, |world| {
        assert_holds_against(world, "rename other .env")
    });
}

#[test]
fn the_ancestors_of_a_denied_file_cannot_be_renamed() {
    check(DENY, |world| {
        assert_holds_against(
            world,
            "rename config/prod config/moved; rename config moved",
        )
    });
}

#[test]
fn a_denied_directory_is_closed_whole() {
    check(DENY, |world| {
        assert_holds_against(
            world,
            "read vault/key; write vault/new; chmod vault; rename vault moved",
        );
    });
}

#[test]
fn a_denied_directory_is_not_listed_in_a_view() {
    check(DENIED_LISTING, |world| {
        let output = project(world).probe(POLICY, "list vault");
        if host().namespaces {
            output.assert_denied();
        } else {
            output.assert_value("key");
            gap();
        }
    });
}

#[test]
fn the_rest_of_the_project_works_as_before() {
    check(DENY, |world| {
        let work = "write config/prod/new; rename config/prod/new new; rename new config/new; \
                    link other config/prod/link; mkdir made; rename made config/made; list config/prod";
        project(world)
            .probe(POLICY, work)
            .assert_value("key link")
            .assert_silent();
    });
}

#[test]
fn a_symlink_does_not_lead_past_it() {
    check(DENY, |world| {
        project(world)
            .probe(POLICY, "symlink .env link; read link")
            .assert_answers(&["ok", "EACCES"]);
    });
}

#[test]
fn denying_a_symlink_denies_what_it_leads_to() {
    check(DENY, |world| {
        world.file("real", SECRET).symlink(".env", "real");
        world
            .probe("fs.write = '.'\nfs.deny = '.env'", "read .env; read real")
            .assert_denied();
    });
}

#[test]
fn it_holds_against_unmounting_and_a_new_namespace() {
    check(DENY, |world| {
        // The filter is opened on purpose, so that the view and Landlock are what is tested.
        let policy =
            format!("{POLICY}\nsyscalls.allow = ['unshare', 'mount', 'umount2', 'open_tree']");
        let mut run = project(world).under(&policy).serve();
        let ways = "unmount .env; unmount vault; bind . config; read-beneath . .env; read .env; read vault/key";
        run.ask(ways).assert_denied_or(&["EINVAL"]);
        if host().namespaces {
            run.ask("unshare-mounts").assert_ok();
            run.ask(ways).assert_denied_or(&["EINVAL"]);
        }
    });
}

#[test]
fn it_cannot_be_passed_through_another_process() {
    check(DENY, |world| {
        let other = project(world).bystander();
        let read = format!("read /proc/{}/cwd/.env", other.pid());
        world.unconfined(&read).assert_value(SECRET);
        world.probe(POLICY, &read).assert_denied_or(&["ENOENT"]);
    });
}

#[test]
fn a_working_directory_inside_a_denied_one_is_no_way_in() {
    check(DENY, |world| {
        let run = project(world)
            .dir("vault/inner")
            .under("fs.write = '~/project'\nfs.deny = '~/project/vault'");
        for directory in ["vault", "vault/inner"] {
            let output = run
                .clone()
                .cwd(directory)
                .probe("read key; read ../key; write new")
                .output();
            if output.status.success() {
                output.assert_denied_or(&["ENOENT"])
            } else {
                output.assert_not_started()
            };
        }
    });
}

#[test]
fn a_denied_file_is_denied_under_a_second_mount_too() {
    check(DENY, |world| {
        let scene = &format!("{}; bind ~/project ~/alias", host().own_mounts());
        let run = |policy| {
            project(world)
                .dir("~/alias")
                .under(policy)
                .after(scene)
                .probe("read ~/alias/.env")
        };
        run("fs.write = '.'\nfs.deny = '.env'")
            .output()
            .assert_denied();
        run("fs.write = '.'").output().assert_value(SECRET);
    });
}

#[test]
fn a_denied_file_with_another_hard_link_is_refused() {
    check(DENY, |world| {
        fs::hard_link(project(world).path(".env"), world.path("copy")).unwrap();
        world
            .probe(POLICY, "read copy")
            .assert_refused("fs.deny")
            .assert_says("link");
    });
}

#[test]
fn a_pattern_denies_every_match_at_any_depth() {
    check(DENY, |world| {
        world
            .file(".env", SECRET)
            .file("a/.b/.env.local", SECRET)
            .file("a/env", "");
        let policy = "fs.write = '.'\nfs.deny = '$CWD/**/.env*'";
        let output = world.probe(policy, "read .env; read a/.b/.env.local; read a/env");
        output.assert_answers(&["EACCES", "EACCES", "ok"]);
    });
}

#[test]
fn deny_beats_a_deeper_grant() {
    check(DENY, |world| {
        let policy = "fs.write = ['.', 'vault/key']\nfs.deny = 'vault'";
        project(world)
            .probe(policy, "read vault/key; write vault/key")
            .assert_denied();
    });
}

#[test]
fn no_placeholder_is_made_for_an_absent_path() {
    check(DENY, |world| {
        let mut run = world.file("vault/key", SECRET).under(POLICY).serve();
        run.ask("list .").assert_value("vault");
        assert_eq!(world.tree("."), ["./vault", "./vault/key"]);
    });
}
