//! Real tools work under `--review` on what they made before it, and go on after it is applied.

use harness::{World, check, promise};

use crate::offline;
use crate::toolchains::rustup;

/// Runs `before` on the project and `work` under review, and gives what `after` prints once that is applied.
fn applied(world: &World, presets: &str, [before, work, after]: [&str; 3]) -> String {
    let policy = world.policy(&format!("extends = ['workspace', {presets}]"));
    world.file("~/.gitconfig", "[user]\nname = A\nemail = a@example.com\n");
    world.file("~/work", work);
    let state = "find . -printf '%p %C@\n'";
    let script = format!(
        "{{ {before}
        {state} > ~/state
        sandbox-load --review --policy {policy} sh -ec \"$(cat ~/work)\"
        {state} | cmp - ~/state
        sectool changes diff > ~/patch; git apply --check --allow-empty ~/patch
        sectool changes apply; }} >&2
        {after}"
    );
    offline(world, &script).assert_status(0).stdout.clone()
}

#[test]
fn git() {
    check(promise::GRANTS, |world| {
        world.require("git").file("dir/a", "1\n").file("b", "1\n");
        let before = "git init -qb main; git add -A; git commit -qm first; git branch old/branch";
        let work = "git switch -qc topic; echo 2 >> b; git commit -qam second
            git switch -q main; git mv b c; git commit -qm third
            git rebase -q main topic; echo 3 >> c; git stash -q; git gc -q --prune=now; git stash pop -q
            git mv dir moved 2>&1 | grep 'Invalid cross-device link'
            mv dir moved; git add -A; git commit -qm fourth; git branch -qD old/branch";
        let after =
            "git fsck --no-dangling; git status --short; git log --format=%s; cat c moved/a";
        let shown = applied(world, "", [before, work, after]);
        assert_eq!(shown, "fourth\nsecond\nthird\nfirst\n1\n2\n3\n1\n");
    });
}

#[test]
fn cargo() {
    check(promise::GRANTS, |world| {
        world
            .file("Cargo.toml", "package = { name = 'a', edition = '2024' }")
            .file("src/main.rs", "fn main() { println!(\"1\") }");
        let before = format!("{}; cargo build -q", rustup(world));
        let work = "sed -i s/1/2/ src/main.rs; cargo build -q 2> log; target/debug/a >> log";
        let after = "cat log; target/debug/a; cargo run -q";
        assert_eq!(
            applied(world, "'rust'", [&before, work, after]),
            "2\n2\n2\n"
        );
    });
}

/// To replace a package, npm renames its directory.
#[test]
fn npm() {
    check(promise::GRANTS, |world| {
        world.require("npm").file("package.json", "{}");
        for version in ["1", "2"] {
            let manifest = format!(r#"{{"name": "a", "version": "{version}.0.0"}}"#);
            world.file(&format!("{version}/package/package.json"), manifest);
            world.file(&format!("{version}/package/lib/{version}.js"), "");
        }
        let install =
            |n| format!("tar -czf {n}.tgz -C {n} package; npm install --offline ./{n}.tgz");
        let after = "ls node_modules/a/lib; ls -A node_modules";
        let shown = applied(world, "'node'", [&install(1), &install(2), after]);
        assert_eq!(shown, "2.js\n.package-lock.json\na\n");
    });
}

/// So does pip.
#[test]
fn pip() {
    check(promise::GRANTS, |world| {
        for n in [1, 2] {
            let info = format!("a-{n}.dist-info");
            let files = [
                ("a/__init__.py".to_owned(), format!("print({n})")),
                (
                    format!("{info}/METADATA"),
                    format!("Metadata-Version: 2.1\nName: a\nVersion: {n}\n"),
                ),
                (
                    format!("{info}/WHEEL"),
                    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n".into(),
                ),
                (
                    format!("{info}/RECORD"),
                    format!(
                        "a/__init__.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n"
                    ),
                ),
            ];
            for (path, text) in files {
                world.file(&format!("{n}/{path}"), text);
            }
        }
        let install = |n| {
            let wheel = format!("a-{n}-py3-none-any.whl");
            format!("python3 -m zipfile -c {wheel} {n}/*; env/bin/pip install --no-index {wheel}")
        };
        let before = format!("python3 -m venv env; {}", install(1));
        let after = "env/bin/python -c 'import a'; cd env/lib/*/site-packages; echo a* ~*";
        let shown = applied(world, "'python'", [&before, &install(2), after]);
        assert_eq!(shown, "2\na a-2.dist-info ~*\n");
    });
}

#[test]
fn a_commit_in_a_linked_worktree_is_applied_with_its_files() {
    check(promise::GRANTS, |world| {
        world.require("git").file("~/main/a", "1\n");
        let before = "(cd ~/main; git init -q; git add -A; git commit -qm first; git worktree add -q ../project)";
        let work = "echo 2 >> a; git commit -qam second; git log -1 --format=%s > last; git gc -q";
        let after = "cat last; git fsck --no-dangling; git log --format=%s; git status --short";
        let shown = applied(world, "", [before, work, after]);
        assert_eq!(shown, "second\nsecond\nfirst\n?? last\n");
    });
}

#[test]
fn npm_installs_from_a_throwaway_cache_and_cannot_empty_it() {
    check(promise::GRANTS, |world| {
        let manifest = r#"{"name": "a", "version": "1.0.0"}"#;
        world
            .require("npm")
            .file("package.json", "{}")
            .file("~/package/package.json", manifest);
        let policy = world.policy("extends = ['workspace', 'node']\nfs.throwaway = '~/.npm'");
        // The lock file has the archive's digest, by which npm finds it in the cache.
        let script = format!(
            "tar -czf a.tgz -C ~ package; npm install --offline ./a.tgz >&2; rm -r a.tgz node_modules
            for run in first second; do
                sandbox-load --policy {policy} sh -ec 'npm ci --offline >&2; npm cache clean --force >&2'
                ls node_modules
            done"
        );
        offline(world, &script).assert_stdout("a\na");
    });
}
