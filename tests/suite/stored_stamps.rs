//! What release 0.1.0 stamped, signed and wrapped opens in every later build.
//!
//! `fixtures/0.1.0/make` says how the files were written. Never write them again.

use harness::promise::*;
use harness::*;

macro_rules! fixture {
    ($name:literal) => {
        &include_bytes!(concat!("fixtures/0.1.0/", $name))[..]
    };
}

fn require_the_signature(world: &World) {
    world.file("~/.config/sandbox-load/config.toml", "signers = 'signers'");
    world.file("~/.config/sandbox-load/signers", fixture!("signers"));
}

fn run(world: &World, line: &str) -> Output {
    world.loader().words(line).output()
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_stamped_program_runs_under_its_policy_and_its_signature_holds() {
    const EACCES: i32 = 13;
    check(STAMP, |world| {
        world.file("notes", "").file("other", "");
        world.executable("stamped", fixture!("stamped"));
        world.executable("signed", fixture!("signed"));
        let unconfined = world.direct().words("./stamped other");
        unconfined.output().assert_status(0);
        run(world, "./stamped notes").assert_status(0);
        run(world, "./stamped other").assert_status(EACCES);
        require_the_signature(world);
        run(world, "./signed notes").assert_status(0);
        run(world, "./signed other").assert_status(EACCES);
        run(world, "./stamped notes").assert_refused("not signed");
    });
}

#[test]
fn a_launcher_runs_its_command_under_its_policy() {
    check(STAMP, |world| {
        world.file("notes", "text").file("other", "");
        world.executable("launcher", fixture!("launcher"));
        require_the_signature(world);
        world.unconfined("read other").assert_ok();
        run(world, "./launcher read other").assert_answers(&["ok text", "EACCES"]);
    });
}

#[test]
fn sectool_reads_every_rule_and_restores_the_original() {
    check(STAMP, |world| {
        world.file("every-key.toml", fixture!("every-key.toml"));
        world.file("every-key", fixture!("every-key"));
        let verify = ["verify", "every-key", "--policy", "every-key.toml"];
        world.sectool(&verify).assert_status(0);
        world.file("signers", fixture!("signers"));
        for signed in [fixture!("launcher"), fixture!("signed")] {
            let verify = ["verify", "app", "--signers", "signers"];
            world.file("app", signed).sectool(&verify).assert_status(0);
        }
        world.sectool(&["remove", "app"]).assert_status(0);
        let restored = std::fs::read(world.path("app")).unwrap();
        assert_eq!(restored, fixture!("unstamped"));
    });
}
