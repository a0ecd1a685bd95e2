//! How the paths of a policy resolve at launch.

use harness::promise::*;
use harness::*;

#[test]
fn every_spelling_of_the_working_directory_grants_it() {
    check(GRANTS, |world| {
        world.file("docs/file", "");
        for spelling in ["$CWD", ".", "docs", "./docs/", "$CWD/docs", "~/project"] {
            world
                .probe(&format!("fs.read = '{spelling}'"), "read docs/file")
                .assert_ok();
        }
    });
}

#[test]
fn the_working_directory_is_not_taken_from_the_environment() {
    check(GRANTS, |world| {
        let keys = world.file("file", "").absolute("~/.ssh");
        let run = world
            .under("fs.read = '$CWD'")
            .env("PWD", &keys)
            .env("CWD", &keys)
            .env("EXE_DIR", &keys);
        run.probe("read file; read ~/.ssh/id_ed25519")
            .output()
            .assert_answers(&["ok", "EACCES"]);
    });
}

#[test]
fn a_missing_path_or_an_unset_or_empty_variable_grants_nothing() {
    check(GRANTS, |world| {
        let data = world
            .file("file", "")
            .file("~/data/a", "")
            .absolute("~/data");
        let policy = format!("fs.read = ['absent', '$DATA', '$DATA/', '$DATA{data}']");
        let reads = "read file; read ~/data/a; read ~/.ssh/id_ed25519";
        world.probe(&policy, reads).assert_denied().assert_silent();
        world
            .under(&policy)
            .env("DATA", "")
            .probe(reads)
            .output()
            .assert_denied();
        world
            .under(&policy)
            .env("DATA", &data)
            .probe("read ~/data/a")
            .output()
            .assert_ok();
    });
}

#[test]
fn an_unset_variable_in_a_restriction_is_refused() {
    check(FAIL_CLOSED, |world| {
        for key in ["deny", "read_only"] {
            world
                .probe(&format!("fs.{key} = '$VAULT/keys'"), "pid")
                .assert_refused("VAULT");
        }
    });
}

#[test]
fn a_variables_value_is_never_a_pattern() {
    check(GRANTS, |world| {
        world.file("*/file", "").file("other/file", "");
        let run = world
            .under("fs.read = '$DATA'")
            .env("DATA", &world.absolute("*"));
        run.probe("read */file; read other/file")
            .output()
            .assert_answers(&["ok", "EACCES"]);
    });
}

#[test]
fn a_grant_that_comes_out_as_home_or_above_is_refused() {
    check(GRANTS, |world| {
        world
            .under("fs.write = '$CWD'")
            .cwd("~")
            .probe("pid")
            .output()
            .assert_refused("fs.write");
        world
            .under("fs.read = '.'")
            .cwd("/")
            .probe("pid")
            .output()
            .assert_refused("fs.read");
        let alias = world.symlink("~/../alias", "~").absolute("~/../alias");
        for home in [world.absolute("~"), world.absolute(".") + "/..", alias] {
            world
                .under("fs.read = '$DATA'")
                .env("DATA", &home)
                .probe("pid")
                .output()
                .assert_refused("fs.read");
        }
        world
            .probe_at("~/agent")
            .under("fs.read = '$EXE_DIR'")
            .words("../agent pid")
            .output()
            .assert_refused("fs.read");
        world
            .probe("fs.read = '~'", "read ~/.ssh/id_ed25519")
            .assert_value(SECRET);
    });
}

#[test]
fn a_home_that_holds_no_credentials_is_refused_too() {
    check(GRANTS, |world| {
        let home = world.dir("users/new/project").absolute("users/new");
        let start_in = |dir: &str| {
            let run = world.under("fs.write = '$CWD'").env("HOME", &home);
            run.cwd(dir).probe("write file").output()
        };
        start_in("users/new/project").assert_ok();
        for dir in ["users/new", "users"] {
            start_in(dir).assert_refused("is or holds the home directory");
        }
    });
}

#[test]
fn a_star_matches_dotfiles_and_stays_in_its_directory() {
    check(GRANTS, |world| {
        world
            .file("a.md", "")
            .file(".b.md", "")
            .file("sub/c.md", "")
            .file("d.rs", "")
            .file("dd.rs", "");
        let policy = "fs.read = ['*.md', '?.rs']";
        world
            .probe(policy, "read a.md; read .b.md; read d.rs")
            .assert_ok();
        world
            .probe(policy, "read sub/c.md; read dd.rs")
            .assert_denied();
    });
}

#[test]
fn two_stars_match_any_depth_and_follow_no_symlink() {
    check(GRANTS, |world| {
        world
            .file("a.md", "")
            .file("x/.y/b.md", "")
            .file("~/private/c.md", "");
        world.symlink("out", "~/private").symlink("x/loop", ".");
        let output = world.probe(
            "fs.read = '**/*.md'",
            "read a.md; read x/.y/b.md; read out/c.md",
        );
        output.assert_answers(&["ok", "ok", "EACCES"]);
    });
}

#[test]
fn a_symlinked_dotfile_is_granted_where_it_leads() {
    check(GRANTS, |world| {
        world
            .file("~/dotfiles/gitconfig", "text")
            .file("~/dotfiles/netrc", SECRET);
        world.symlink("~/.gitconfig", "~/dotfiles/gitconfig");
        for policy in at_every_level("fs.read = '~/.gitconfig'") {
            let output = world.probe(&policy, "read ~/.gitconfig; read ~/dotfiles/netrc");
            output.assert_answers(&["ok text", "EACCES"]);
        }
    });
}

#[test]
fn a_symlink_planted_by_one_run_does_not_widen_the_next() {
    check(GRANTS, |world| {
        world
            .probe("fs.write = '.'", "symlink ~/.ssh docs; symlink ~ cache")
            .assert_ok();
        for grant in [
            "fs.read = 'docs'",
            "fs.read = 'cache/.ssh'",
            "fs.read = 'd*'",
            "fs.create = 'cache/made'",
        ] {
            let output = world.probe(
                &format!("fs.write = '.'\n{grant}"),
                "read ~/.ssh/id_ed25519",
            );
            // The grant is withheld or the run is refused: either keeps the promise.
            if output.status.success() {
                output.assert_denied()
            } else {
                output.assert_refused("fs.")
            };
        }
        assert!(!world.exists("~/made"));
    });
}

#[test]
fn a_symlink_in_a_writable_place_may_lead_to_what_is_granted_anyway() {
    check(GRANTS, |world| {
        world.file("real/file", "text").symlink("docs", "real");
        world
            .probe("fs.write = '.'\nfs.read = 'docs'", "read docs/file")
            .assert_value("text");
    });
}

#[test]
fn a_policy_file_may_have_a_byte_order_mark_and_crlf() {
    check(GRANTS, |world| {
        world
            .file("file", "text")
            .probe("\u{feff}[fs]\r\nread = ['file']\r\n", "read file")
            .assert_value("text");
    });
}
