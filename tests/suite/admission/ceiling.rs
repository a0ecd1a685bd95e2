//! A policy that is not provably within the ceiling is refused.

use super::*;

#[test]
fn only_a_policy_within_the_ceiling_runs() {
    check(CEILING, |world| {
        let wide = "fs.read = ['notes', '~/.ssh']";
        world.file("notes", "text").stamp("agent", wide);
        let stamped = || world.loader().words("./agent read notes").output();
        stamped().assert_value("text");
        set_ceiling(world, "fs.read = 'notes'");
        stamped().assert_refused("fs.read = \"~/.ssh\"");
        for policy in [wide, "net.unrestricted = true", "env.keep = 'API_KEY'"] {
            world.probe(policy, "pid").assert_refused("ceiling.toml");
        }
        let output = world.probe("fs.read = 'notes'", "read notes");
        output.assert_value("text").assert_silent();
        let run = world.under("fs.read = 'notes'").args(&["--best-effort"]);
        run.probe("pid").output().assert_refused("--best-effort");
    });
}

#[test]
fn another_home_does_not_move_the_ceiling() {
    check(CEILING, |world| {
        let own_etc = world.own_etc("~");
        let (home, elsewhere) = (world.absolute("~"), world.absolute("~/../elsewhere"));
        world.dir("~/../elsewhere/notes").dir("~/notes");
        for (policy, cause) in [
            (
                "fs.read = '~/notes'".into(),
                "elsewhere/notes, which is outside",
            ),
            (
                format!("fs.read = '{home}'\nfs.deny = '~/.ssh'"),
                "despite fs.deny",
            ),
        ] {
            set_ceiling(world, &policy);
            let run = world.under(&policy).after(&own_etc).probe("pid");
            run.clone().output().assert_ok();
            run.env("HOME", &elsewhere).output().assert_refused(cause);
        }
    });
}

#[test]
fn a_symlink_does_not_lead_out_of_the_ceiling() {
    check(CEILING, |world| {
        let read = || world.probe("fs.read = 'link'", "read link/id_ed25519");
        world.symlink("link", "~/.ssh");
        read().assert_value(SECRET);
        set_ceiling(world, "fs.write = '.'\nfs.read = 'link'");
        read().assert_refused("home/.ssh, which is outside");
    });
}

#[test]
fn doctor_says_whether_a_policy_is_admitted() {
    check(CEILING, |world| {
        set_ceiling(world, "fs.read = 'notes'");
        let doctor = |policy| world.sectool(&["doctor", "--json", &world.policy(policy)]);
        world.probe("fs.read = 'notes'", "pid").assert_ok();
        doctor("fs.read = 'notes'").assert_status(0);
        std::fs::hard_link(world.file("key", "").path("key"), world.path("copy")).unwrap();
        let output = doctor("fs.deny = 'key'");
        assert!(
            output
                .assert_status(1)
                .stdout
                .contains("--best-effort would drop"),
            "{output}"
        );
        let output = doctor("fs.read = '~/.ssh'");
        assert!(
            output.assert_status(1).stdout.contains("ceiling.toml"),
            "{output}"
        );
    });
}
