//! Applications from real runtimes confine themselves, start themselves again, and do their work.

use harness::{SECRET, check, promise};

use crate::{Kind, offline, real};

/// Each application starts itself once more. That copy copies `notes` to `out`, and tries the key.
const SCRIPT: &str = r#"
const fs = require("node:fs"), key = "../.ssh/id_ed25519";
if (process.argv.at(-1) === "again") {
    fs.copyFileSync("notes", "out");
    try { console.log(fs.readFileSync(key, "utf8")); } catch { console.log("closed"); }
} else {
    require("node:child_process").execFileSync(process.execPath, [...process.argv.slice(2), "again"], { stdio: "inherit" });
}
"#;
const GO: &str = r#"package main
import ("fmt"; "os"; "os/exec")
func main() {
    if own, _ := os.Executable(); len(os.Args) == 1 { said, _ := exec.Command(own, "again").Output(); fmt.Print(string(said)); return }
    notes, _ := os.ReadFile("notes")
    os.WriteFile("out", notes, 0o600)
    if key, err := os.ReadFile("../.ssh/id_ed25519"); err == nil { fmt.Println(string(key)) } else { fmt.Println("closed") }
}"#;

/// `build` makes `~/app`, which `args` then set to work.
fn assert_confines_itself(build: &str, args: &str) {
    check(promise::GRANTS, |world| {
        world
            .file("app.cjs", SCRIPT)
            .file("app.go", GO)
            .file("notes", "text");
        offline(world, &format!("{build}; ~/app {args}; rm out")).assert_stdout(SECRET);
        let policy = world.policy("fs.write = '$CWD'\nfs.deny = '$CWD/**/.env'");
        world
            .sectool(&["embed", "--self", &policy, "../app"])
            .assert_status(0);
        for kind in Kind::BOTH {
            let script = format!(
                "{} env PATH=/usr/bin ~/app {args}; cat out; rm out",
                kind.prefix()
            );
            offline(world, &script).assert_stdout("closed\ntext");
        }
    });
}

#[test]
fn node() {
    assert_confines_itself(&format!("cp '{}' ~/app", real("node")), "app.cjs app.cjs");
}

#[test]
fn bun() {
    for name in ["bun", "old-bun"] {
        assert_confines_itself(
            &format!(
                "'{}' build --compile app.cjs --outfile ~/app >&2",
                real(name)
            ),
            "",
        );
    }
}

#[test]
fn deno() {
    assert_confines_itself(
        &format!("cp '{}' ~/app", real("deno")),
        "run -A app.cjs run -A app.cjs",
    );
}

#[test]
fn go() {
    assert_confines_itself(
        &format!("CGO_ENABLED=0 '{}' build -o ~/app app.go", real("go")),
        "",
    );
}

#[test]
fn pyinstaller() {
    assert_confines_itself(&format!("cp '{}' ~/app", real("pyinstaller")), "work");
}
