//! Each toolchain builds and tests a small project, with its preset and the project alone granted.

use std::path::Path;
use std::process::Command;

use harness::{World, cannot_run, check, promise};

use crate::{Kind, offline, real};

/// `script` prints `expected` last, on both kinds of host. `setup` runs before each, unconfined.
fn assert_builds(world: &World, preset: &str, setup: &str, script: &str, expected: &str) {
    let policy = world.policy(&format!(
        "extends = '{preset}'\nfs.write = '.'\nfs.execute = '.'"
    ));
    world.file("build.sh", script);
    for kind in Kind::BOTH {
        let on = kind.prefix();
        let output = offline(
            world,
            &format!("{setup}\n{on} sandbox-load --policy {policy} sh -e build.sh"),
        );
        assert!(
            output
                .assert_status(0)
                .stdout
                .trim_end()
                .ends_with(expected),
            "{output}"
        );
    }
}

/// The directory `levels` above a download's executable.
fn above(name: &str, levels: usize) -> String {
    Path::new(&real(name))
        .ancestors()
        .nth(levels)
        .unwrap()
        .display()
        .to_string()
}

/// Links this machine's Rust into the scratch home, and gives the line that puts it on the PATH.
pub fn rustup(world: &World) -> String {
    let home = Command::new("rustup").args(["show", "home"]).output();
    let Ok(home) = home else {
        cannot_run("rustup is not installed")
    };
    let home = String::from_utf8(home.stdout).unwrap();
    let path = std::env::var_os("PATH").unwrap();
    let bin = std::env::split_paths(&path).find(|dir| dir.join("rustup").exists());
    world.symlink("~/.rustup", home.trim_end());
    world.symlink("~/.cargo/bin", bin.unwrap().to_str().unwrap());
    "PATH=~/.cargo/bin:$PATH".into()
}

#[test]
fn c() {
    check(promise::BASE, |world| {
        world
            .require("make")
            .require("c++")
            .file("add.c", "int add(int a, int b) { return a + b; }")
            .file(
                "test.cc",
                "#include <cstdio>\nextern \"C\" int add(int, int);\nint main() { std::printf(\"%d\", add(1, 2)); }",
            )
            .file(
                "Makefile",
                "check: test; @./test\ntest: test.o add.o; c++ -o $@ $^\n",
            );
        assert_builds(world, "c", "", "make -sBj2", "3");
    });
}

#[test]
fn rust_from_rustup() {
    check(promise::BASE, |world| {
        let dependency = world.absolute("two");
        world
            .file("~/.cargo/credentials.toml", "[registry]\ntoken = 'dummy'")
            .file("~/.cargo/config.toml", "term.quiet = true")
            .file(
                "two/Cargo.toml",
                "package.name = 'two'\nlib.path = 'lib.rs'",
            )
            .file("two/lib.rs", "pub const TWO: u8 = 2;")
            .file(
                "Cargo.toml",
                format!("package.name = 'a'\ndependencies.two.git = 'file://{dependency}'"),
            )
            .file("build.rs", "fn main() {}")
            .file(
                "src/lib.rs",
                "extern crate two;\n#[test] fn t() { assert_eq!(two::TWO, 2) }",
            );
        let commit =
            "git init -q; git add -A; git -c user.name=A -c user.email=a@a commit -qm first";
        offline(world, &format!("cd {dependency}; {commit}")).assert_status(0);
        let setup = format!(
            "{}; rm -rf target ~/.cargo/git/db ~/.cargo/git/checkouts",
            rustup(world)
        );
        assert_builds(
            world,
            "rust",
            &setup,
            "cargo test --lib > log; grep -o '1 passed' log",
            "1 passed",
        );
    });
}

#[test]
fn node_from_nvm_with_esbuild_and_bun() {
    check(promise::BASE, |world| {
        let test = "require('node:test')('t', () => require('assert').equal(require('two'), 2))
            require('os').networkInterfaces()";
        world
            .require("npm")
            .file("~/.npmrc", "//a.test/:_authToken=dummy")
            .file(
                "package.json",
                r#"{"scripts": {"test": "node --test a.test.js"}}"#,
            )
            .file(
                "source/package.json",
                r#"{"name": "two", "version": "1.0.0"}"#,
            )
            .file("source/index.js", "module.exports = 2")
            .file("a.test.js", test)
            .file("main.js", "console.log(require('two'))");
        let (node, esbuild, bun) = (real("node"), real("esbuild"), real("bun"));
        let setup = format!(
            "bin=~/.nvm/versions/node/v22/bin; mkdir -p $bin; PATH=$bin:$PATH; rm -rf node_modules
            cp -u '{node}' '{esbuild}' '{bun}' $bin"
        );
        // Both bundlers look into every directory above the project.
        let script = "npm install --offline ./$(npm pack --silent ./source); npm test
            esbuild --bundle main.js | node; bun build main.js | node; bun main.js";
        assert_builds(world, "node", &setup, script, "2\n2\n2");
    });
}

#[test]
fn python_with_pip_and_uv() {
    check(promise::BASE, |world| {
        let test = "import multiprocessing, unittest, two
class T(unittest.TestCase):
    def test(self):
        with multiprocessing.get_context('forkserver').Pool(1) as pool:
            self.assertEqual(pool.map(abs, [-2]), [two.TWO])";
        world
            .file("~/.config/pip/pip.conf", "")
            .file("~/.config/uv/uv.toml", "")
            .file("~/.netrc", "")
            .file("wheel/two.py", "TWO = 2")
            .file(
                "wheel/two-1.dist-info/METADATA",
                "Metadata-Version: 2.1\nName: two\nVersion: 1\n",
            )
            .file(
                "wheel/two-1.dist-info/WHEEL",
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            )
            .file("wheel/two-1.dist-info/RECORD", "")
            .file("test_a.py", test);
        let setup = format!(
            "mkdir -p ~/.local/bin; cp -u '{}' ~/.local/bin; PATH=~/.local/bin:$PATH; rm -rf a b",
            real("uv")
        );
        let script = "wheel=./two-1-py3-none-any.whl; python3 -m zipfile -c $wheel wheel/*
            python3 -m venv a; a/bin/pip install --no-index $wheel; a/bin/python -m unittest test_a
            uv venv b; uv pip install --offline --python b $wheel; b/bin/python -m unittest test_a; echo passed";
        assert_builds(world, "python", &setup, script, "passed");
    });
}

#[test]
#[ignore = "slow"]
fn go_from_mise() {
    check(promise::BASE, |world| {
        world.file("go.mod", "module a\ngo 1.21\n").file(
            "a_test.go",
            "package a\nimport \"testing\"\nfunc TestA(t *testing.T) { t.TempDir() }",
        );
        let setup = format!(
            "export MISE_DATA_DIR='{}' PATH='{}':$PATH CGO_ENABLED=0",
            above("go", 4),
            above("go", 1)
        );
        assert_builds(
            world,
            "go",
            &setup,
            "go test -vet=off -gcflags='all=-N -l' -count=1 > log; grep PASS log",
            "PASS",
        );
    });
}

#[test]
fn java_and_maven() {
    check(promise::BASE, |world| {
        let test = r#"public class Test { public static void main(String[] args) throws Exception {
            java.nio.file.Files.createTempFile("a", "b");
            javax.net.ssl.SSLContext.getDefault();
            System.out.println("passed"); } }"#;
        let pom = "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId>\
            <artifactId>a</artifactId><version>1</version></project>";
        world
            .require("javac")
            .require("mvn")
            .file("Test.java", test)
            .file("pom.xml", pom);
        // Maven's later phases would download their plugins.
        let script = "mvn -o -q -B validate; javac Test.java; jar cfe a.jar Test Test.class; java -jar a.jar";
        assert_builds(world, "java", "", script, "passed");
    });
}

#[test]
fn chromium_screenshots_a_local_page() {
    check(promise::BASE, |world| {
        let server = r#"
            const flags = "--headless --no-sandbox --disable-gpu --window-size=200,200 --screenshot=shot.png";
            const server = require("http").createServer((request, response) => {
              if (request.url == "/") console.log("served");
              response.end("<html><body style='background: red'>text");
            });
            server.listen(0, "127.0.0.1", () => {
              const args = [...flags.split(" "), `http://127.0.0.1:${server.address().port}/`];
              const stdio = ["ignore", "ignore", "inherit"];
              require("child_process").spawn("chromium", args, { stdio }).on("exit", process.exit);
            });"#;
        world
            .require("chromium")
            .require("node")
            .file("server.js", server);
        let script = "node server.js; head -c 4 shot.png | tail -c 3";
        assert_builds(world, "chromium", "rm -f shot.png", script, "served\nPNG");
    });
}

#[test]
fn init_asks_the_real_package_managers_for_their_mirrors() {
    check(promise::BASE, |world| {
        let mirror = |port: u16| format!("http://127.0.0.1:{port}/");
        for file in [
            "Cargo.toml",
            "package.json",
            "setup.py",
            "go.mod",
            "pom.xml",
        ] {
            world.file(file, "");
        }
        let init = format!(
            "{}:'{}'; rm -f sandbox.toml; sectool init",
            rustup(world),
            above("go", 1)
        );
        let allowed = |manager: &str| {
            let policy = world.contents("sandbox.toml");
            let lines = policy.lines().filter(|line| {
                line.starts_with("net.requests") && line.ends_with(&format!("  # {manager}"))
            });
            lines
                .map(|line| line.split('"').nth(1).unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        let managers = ["cargo", "npm", "pip", "go", "mvn"];
        offline(world, &init).assert_status(0).assert_silent();
        assert_eq!(
            managers.map(|manager| allowed(manager).len()),
            [2, 1, 2, 1, 1]
        );

        let replacement = format!(
            "source.m.registry = 'sparse+{}'\nsource.crates-io.replace-with = 'm'",
            mirror(1)
        );
        let settings = format!(
            "<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>{}</url></mirror></mirrors></settings>",
            mirror(5)
        );
        world
            .file("~/.cargo/config.toml", replacement)
            .file("~/.npmrc", format!("registry={}", mirror(2)))
            .file(
                "~/.config/pip/pip.conf",
                format!("[global]\nindex-url = {}", mirror(3)),
            )
            .file("~/.config/go/env", format!("GOPROXY={}", mirror(4)))
            .file("~/.m2/settings.xml", settings)
            .file(".npmrc", format!("registry={}", mirror(9)));
        offline(
            world,
            &format!("export MAVEN_OPTS=-Duser.home=$HOME; {init}"),
        )
        .assert_status(0);
        assert_eq!(
            managers.map(allowed),
            [1, 2, 3, 4, 5].map(|port| [format!("127.0.0.1:{port}")])
        );
    });
}
