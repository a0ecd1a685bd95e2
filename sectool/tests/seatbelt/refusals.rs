//! What Seatbelt cannot keep is refused by name.

use crate::World;

#[track_caller]
fn assert_refused(world: &World, policy: &str, words: &str) {
    let output = world.show(policy);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains(words), "{policy}\n{said}");
    assert_eq!(
        (output.status.code(), &output.stdout[..]),
        (Some(1), &[][..])
    );
}

#[test]
fn a_rule_that_takes_linux_is_named() {
    for rule in [
        r#"fs.throwaway = "$CWD""#,
        r#"limits.memory = "1GiB""#,
        "limits.processes = 9",
        r#"syscalls.profile = "strict""#,
        r#"syscalls.deny = "socket""#,
        r#"syscalls.on_violation = "kill""#,
        r#"net.unlisted = "ask""#,
    ] {
        assert_refused(&World::new(), rule, &format!("cannot enforce {rule}\n"));
    }
}

#[test]
fn the_other_limits_and_a_wider_list_of_calls_are_kept() {
    World::new().text(
        "syscalls.allow = 'ptrace'\nfs.protect_metadata = true\n\
         limits = { open_files = 9, file_size = '1MiB', cpu_time = '1s', wall_time = '1s' }",
    );
}

#[test]
fn a_path_that_a_profile_cannot_spell_is_named() {
    let world = World::new();
    world.file("a\n(allow default)/.env");
    for rule in [r#"fs.deny = "$CWD/**/.env""#, r#"fs.read = "$CWD/a*""#] {
        assert_refused(
            &world,
            rule,
            &format!("{rule}\n  a Seatbelt profile cannot name"),
        );
    }
    let long = format!("fs.deny = '{}/*'", ["x.".repeat(90).as_str(); 3].join("/"));
    assert_refused(&world, &long, "it is too long");
}

#[test]
fn a_service_is_only_a_name() {
    for name in [
        "a\") (allow default",
        "com.apple.*",
        "",
        "sandbox-load.nobody",
    ] {
        let output = World::new().show(&format!("macos.services = '{name}'"));
        assert_eq!(output.status.code(), Some(2), "{name}");
    }
}
