//! What `why` and `--explain` say of a private home, of variables and of servers.

use super::*;

fn explain(world: &World) -> Run<'_> {
    world.everyday().words("--explain")
}

#[test]
fn a_file_that_exists_only_on_the_host_is_named() {
    check(HOME, |world| {
        world.file("~/.toolrc", "set");
        let output = explain(world).sh("cat ~/.toolrc").output();
        output
            .assert_says("only on the host")
            .assert_says("fs.read = [\"~/.toolrc\"]");
        let why = sectool(world, "why . read ~/.toolrc");
        assert!(
            why.assert_status(1).stdout.contains("only on the host"),
            "{why}"
        );
        sectool(
            world,
            &format!("allow read {}/.toolrc", private_home(world)),
        )
        .assert_status(0);
        run(world, "cat ~/.toolrc").assert_stdout("set");
    });
}

#[test]
fn a_dropped_variable_that_looks_needed_is_named() {
    check(HOME, |world| {
        world.file("test.sh", "test -n \"$DATABASE_URL\"");
        let run = explain(world)
            .env("DATABASE_URL", "a-value")
            .env("UNUSED_ONE", "1")
            .env("IN_COMMAND", "1");
        let output = run.sh("sh test.sh $IN_COMMAND").output();
        output.assert_says("env.keep = [\"DATABASE_URL\", \"IN_COMMAND\"]");
        assert!(
            !output.stderr.contains("UNUSED_ONE") && !output.stderr.contains("a-value"),
            "{output}"
        );
    });
}

#[test]
fn what_depends_on_a_namespace_is_explained() {
    check(HOME, |world| {
        let (port, name) = (free_port(), format!("/tmp/fixed-{}", std::process::id()));
        let output = explain(world)
            .probe(&format!("listen 127.0.0.1:{port}; write {name}"))
            .output();
        output.assert_says(&match host().namespaces {
            true => format!("net.listen = [{port}]"),
            false => "have the program use $TMPDIR".into(),
        });
    });
}
