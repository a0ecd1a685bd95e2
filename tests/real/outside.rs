//! Work that nobody wrote for this sandbox.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use harness::{cannot_run, check, promise};

use crate::toolchains::rustup;
use crate::{Kind, offline};

#[test]
#[ignore = "slow"]
fn this_repository_builds_under_workspace_and_rust() {
    check(promise::BASE, |world| {
        let repository = Path::new(env!("CARGO_MANIFEST_DIR"))
            .parent()
            .unwrap()
            .display();
        let cargo_home =
            std::env::var("CARGO_HOME").unwrap_or(std::env::var("HOME").unwrap() + "/.cargo");
        let (path, policy) = (
            rustup(world),
            world.policy("extends = ['workspace', 'rust']"),
        );
        // The crates come packed, so cargo has to write to its cache.
        let script = format!(
            "{path}; git -C '{repository}' archive HEAD | tar -x
            mkdir ~/.cargo/registry; cp -r '{cargo_home}/registry/index' '{cargo_home}/registry/cache' ~/.cargo/registry
            sandbox-load --policy {policy} sh -ec 'cargo build --offline --quiet; target/debug/sectool presets rust'"
        );
        let output = offline(world, &script);
        assert!(
            output.assert_status(0).stdout.starts_with("# Rust"),
            "{output}"
        );
    });
}

/// Runs CPython's own test `modules`, and prints each test's outcome.
const RUNNER: &str = "
import os, sys, threading, unittest
class Result(unittest.TestResult):
    def stopTest(self, test):
        failed = {getattr(t, 'test_case', t).id(): why for t, why in self.failures + self.errors}
        skipped = any(t is test for t, _ in self.skipped)
        outcome = 'failed' if test.id() in failed else 'skipped' if skipped else 'passed'
        print(test.id(), outcome, repr(failed.get(test.id(), '')[-200:]), file=log, flush=True)
if __name__ == '__main__':
    log = open('outcomes', 'w')
    unittest.defaultTestLoader.loadTestsFromNames(sys.argv[1:]).run(Result())
    # An echo server that can bind a UDP socket, but gets no datagram, waits for ever.
    if threading.active_count() > 1:
        os._exit(0)
";

/// Some installations leave out the package that does the same.
const FORKSERVER: &str = "
from test._test_multiprocessing import install_tests_in_module_dict
install_tests_in_module_dict(globals(), 'forkserver')
";

/// Each of CPython's tests in `modules` fares the same confined, but those with a word of `known`
/// in their name.
fn assert_cpython_agrees(modules: &str, known: fn(Kind) -> &'static str) {
    check(promise::BASE, |world| {
        let find = "import sys, test.test_os; print(sys.prefix, sys.executable)";
        let found = Command::new("python3").args(["-c", find]).output().unwrap();
        let found = String::from_utf8(found.stdout).unwrap();
        let Some((prefix, python)) = found.trim_end().split_once(' ') else {
            cannot_run("this python3 lacks its `test` package")
        };
        let policy = world.policy(&format!(
            "extends = ['workspace', 'python']\nfs.execute = '{prefix}'"
        ));
        world
            .file("runner.py", RUNNER)
            .file("test_forkserver.py", FORKSERVER);
        let outcomes = |through: &str| {
            // As an ordinary user, for whom the tests expect no capabilities.
            let user = "unshare --map-user=1000 --map-group=1000";
            offline(
                world,
                &format!("{user} {through} '{python}' -B runner.py {modules}"),
            )
            .assert_status(0);
            let lines = world.contents("outcomes");
            let pairs = lines.lines().filter_map(|line| line.split_once(' '));
            pairs
                .map(|(test, outcome)| (test.into(), outcome.into()))
                .collect::<BTreeMap<String, String>>()
        };
        let direct = outcomes("");
        let passed =
            |all: &BTreeMap<_, String>| all.values().filter(|o| o.starts_with("passed")).count();
        assert!(passed(&direct) > 200);
        let mut unexplained = Vec::new();
        for kind in Kind::BOTH {
            let confined = outcomes(&format!("{} sandbox-load --policy {policy}", kind.prefix()));
            println!(
                "{modules}: {} pass unconfined, {} with {kind:?}",
                passed(&direct),
                passed(&confined)
            );
            for (test, _) in direct
                .iter()
                .filter(|(_, outcome)| outcome.starts_with("passed"))
            {
                let outcome = confined.get(test).map_or("not run", String::as_str);
                if !outcome.starts_with("passed") {
                    println!("  {test} {outcome}");
                    unexplained.extend(
                        (!known(kind)
                            .split_whitespace()
                            .any(|word| test.contains(word)))
                        .then_some(test),
                    );
                }
            }
        }
        assert!(unexplained.is_empty(), "{unexplained:#?}");
    });
}

#[test]
#[ignore = "slow"]
fn cpython_files_and_processes() {
    assert_cpython_agrees(
        "test.test_os test.test_shutil test.test_tempfile test.test_pty test.test_subprocess",
        // It lists `/`, which no preset grants.
        |_| "Pep383Tests.test_listdir",
    );
}

#[test]
#[ignore = "slow"]
fn cpython_asyncio() {
    assert_cpython_agrees("test.test_asyncio", |kind| match kind {
        Kind::Namespaces => "",
        // Each makes a UDP socket, which only a network namespace can keep inside the run.
        Kind::NoNamespaces => {
            "_datagram_endpoint _wrong_sock test_nonstream_socket test_sendfile_not_supported \
             test_recvfrom test_sendto_blocking"
        }
    });
}

#[test]
#[ignore = "slow"]
fn cpython_multiprocessing() {
    assert_cpython_agrees("test_forkserver", |_| "");
}
