//! Each executable prints the same before and after stamping, also with `--self`, and `remove` gives its bytes back.

use harness::{World, check, promise};

use crate::{offline, real};

/// `./app`, given `args`, prints `expected` whether it is stamped or not.
fn assert_survives(world: &World, args: &str, expected: &str) {
    let run = || offline(world, &format!("./app {args}"));
    let before = run();
    assert!(
        before.status.success() && before.stdout.contains(expected),
        "{before}"
    );

    let (first, second) = (
        world.policy("name = 'first'"),
        world.policy("name = 'other'"),
    );
    let size = || world.path("app").metadata().unwrap().len();
    offline(world, "ln app original").assert_status(0);
    world.sectool(&["embed", &first, "app"]).assert_status(0);
    let once = size();
    world.sectool(&["embed", &second, "app"]).assert_status(0);
    assert_eq!(size(), once);
    assert!(
        offline(world, "readelf -SW app")
            .stdout
            .contains(" .sandbox ")
    );
    assert_eq!(run().assert_status(0).stdout, before.stdout);

    let reading = world.policy("fs.read = '$CWD'\nfs.home = 'private'");
    world
        .sectool(&["embed", "--self", &reading, "app"])
        .assert_status(0);
    assert_eq!(run().assert_status(0).stdout, before.stdout);

    world.sectool(&["remove", "app"]).assert_status(0);
    offline(world, "cmp app original").assert_status(0);
}

/// As [`assert_survives`], for the `./app` that `script` makes. There, `@NAME` is a download.
fn built(script: &str, args: &str, expected: &str) {
    check(promise::STAMP, |world| {
        world.file("hello.js", "console.log('hello from', 'the bundle')");
        world.file(
            "hello.c",
            "#include <stdio.h>\nint main(void) { puts(\"hello from C\"); }",
        );
        let tools = script.split(' ').map(|word| {
            word.strip_prefix('@')
                .map_or(word.into(), |name| format!("'{}'", real(name)))
        });
        offline(world, &tools.collect::<Vec<String>>().join(" ")).assert_status(0);
        assert_survives(world, args, expected);
    });
}

fn downloaded(name: &str, args: &str, expected: &str) {
    built(&format!("cp @{name} app"), args, expected);
}

#[test]
fn claude_code() {
    downloaded("claude", "--version", "(Claude Code)");
}

#[test]
fn codex() {
    downloaded("codex", "--version", "codex-cli");
}

#[test]
fn opencode() {
    // Bare Bun would print its own version.
    downloaded("opencode", "--version", "1.19.6");
}

#[test]
fn a_bun_bundle_in_a_section() {
    built(
        "@bun build --compile hello.js --outfile app",
        "",
        "hello from the bundle",
    );
}

#[test]
fn a_bun_bundle_in_a_trailer() {
    built(
        "@old-bun build --compile hello.js --outfile app",
        "",
        "hello from the bundle",
    );
}

#[test]
fn a_program_packed_by_upx() {
    built(
        "cc -static hello.c -o app; @upx -q -1 app",
        "",
        "hello from C",
    );
}

#[test]
fn a_program_without_a_section_table() {
    // As sstrip does: cut the file after its last segment, and zero the header's section fields.
    let script = "cc -static hello.c -o app
        truncate -s $(($(readelf -lW app | awk '$1 == \"LOAD\" { end = $2 \"+\" $5 } END { print end }'))) app
        dd if=/dev/zero of=app bs=1 seek=40 count=8 conv=notrunc
        dd if=/dev/zero of=app bs=1 seek=58 count=6 conv=notrunc";
    built(script, "", "hello from C");
}

#[test]
fn go_with_a_corrupt_section_table() {
    downloaded("yq", "-n '6 * 7'", "42");
}

#[test]
fn go() {
    downloaded(
        "esbuild",
        "--minify hello.js",
        "console.log(\"hello from\",",
    );
}

#[test]
fn node() {
    downloaded("node", "hello.js", "hello from the bundle");
}

#[test]
fn deno() {
    downloaded("deno", "run hello.js", "hello from the bundle");
}

#[test]
fn uv() {
    downloaded("uv", "--version", "uv 0.");
}

#[test]
fn a_pyinstaller_one_file_program() {
    downloaded("pyinstaller", "", "hello from PyInstaller");
}

#[test]
fn static_c() {
    built("cc -static hello.c -o app", "", "hello from C");
}
