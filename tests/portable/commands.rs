//! Stamps, launchers, `doctor`, `why` and `prove`, on this host's own kind of executable.

use crate::binaries::binary;
use crate::world::{World, output};

#[test]
fn a_stamped_executable_runs_under_its_stamp() {
    let world = World::new().file("open.toml", "").file("closed.toml", "");
    let (policy, program) = (world.policy("fs.read = 'open.toml'"), binary("sectool"));
    let embed = ["embed", &policy, program.to_str().unwrap(), "-o", "stamped"];
    world.sectool(&embed).assert_status(0);
    let show = |file| {
        output(
            world
                .command(binary("sandbox-load"))
                .args(["./stamped", "show", file]),
        )
    };
    show("open.toml").assert_status(0);
    assert!(
        show("closed.toml")
            .assert_status(2)
            .stderr
            .contains("cannot read")
    );
    if cfg!(target_os = "macos") {
        output(
            world
                .command("codesign")
                .args(["--verify", "--strict", "stamped"]),
        )
        .assert_status(0);
        output(
            world
                .command("codesign")
                .args(["--force", "--sign", "-", "stamped"]),
        )
        .assert_status(0);
        show("open.toml").assert_status(0);
    }
    world
        .sectool(&["verify", "stamped", "--policy", &policy])
        .assert_status(0);
    world.sectool(&["remove", "stamped"]).assert_status(0);
    show("open.toml").assert_status(125);
}

#[test]
fn a_launcher_confines_its_command_and_may_call_itself() {
    let world = World::new().file("open", "a").file("closed", "b");
    let wrap = [
        "wrap",
        &world.policy("fs.read = 'open'"),
        "-o",
        "launcher",
        "--",
        "sh",
        "-c",
    ];
    world.sectool(&wrap).assert_status(0);
    let script = "./launcher 'cat open closed'";
    output(world.command(world.path("launcher")).arg(script)).assert_stdout("a");
}

#[test]
fn doctor_why_and_prove_agree_that_a_workspace_holds() {
    let world = World::new().file(".env", "");
    let policy = world.policy("extends = 'workspace'\nfs.deny = '**/.env*'\nnet.allow = 'a.test'");
    world.sectool(&["doctor", &policy]).assert_status(0);
    world
        .sectool(&["why", &policy, "read", "other"])
        .assert_status(0);
    world
        .sectool(&["why", &policy, "read", ".env"])
        .assert_status(1);
    let proof = world.sectool(&["prove", &policy]);
    assert!(
        !proof
            .assert_status(0)
            .stdout
            .contains("although it is granted"),
        "{proof:?}"
    );
}

#[test]
fn only_the_loader_for_macos_holds_the_code_for_seatbelt() {
    let bytes = std::fs::read(binary("sandbox-load")).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    for words in ["(deny default)", "a Seatbelt profile cannot name"] {
        assert_eq!(text.contains(words), cfg!(target_os = "macos"), "{words}");
    }
}
