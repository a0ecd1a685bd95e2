//! `sectool changes apply` is killed, or finds the disk full, at each call that changes anything.

use std::collections::BTreeSet;

use harness::{Output, Signal, World, check, promise};

const BEFORE: &str = "chmod -R u+w .; rm -rf ./*
    mkdir -p gone/deep to-file refilled mode
    echo old | tee edited runs deleted to-dir to-link gone/deep/a to-file/a refilled/a >/dev/null
    ln -s edited link";
const WORK: &str = "echo new >edited; chmod 755 runs; chmod 700 mode; ln -sfn runs link
    rm -r deleted gone to-file to-dir to-link refilled
    mkdir -p to-dir refilled made/shut; ln -s edited to-link
    echo new | tee to-file to-dir/a refilled/b made/shut/a >/dev/null; chmod 555 made/shut";
/// A line for each path, with its type, mode and contents.
const STATE: &str = r"find . -mindepth 1 -printf '%p %y %m %l' \( -type f -exec cat {} \; -o -printf '\n' \) | sort";
const CALLS: &str = "openat,write,copy_file_range,ftruncate,fchmod,utimensat,fsync,\
                     mkdirat,symlinkat,unlinkat,?renameat,renameat2";

fn sh(world: &World, script: &str) -> String {
    let output = world.direct().sh(script).output();
    output.assert_status(0).stdout.clone()
}

fn review(world: &World) {
    sh(world, BEFORE);
    let run = world.under("fs.write = '.'").words("--review=one");
    run.sh(WORK).output().assert_status(0);
}

/// The trace goes to `~/trace`.
fn apply_traced(world: &World, option: &str) -> Output {
    let strace = ["strace", "-o", &world.absolute("~/trace"), "-e", option];
    let run = world.direct().args(&strace);
    run.words("sectool changes apply one").output()
}

/// Each call of an undisturbed `apply`, as its name and its number among those of that name.
fn points(world: &World) -> Vec<(String, usize)> {
    review(world);
    apply_traced(world, &format!("trace={CALLS}")).assert_status(0);
    let trace = world.contents("~/trace");
    let calls: Vec<_> = trace.lines().filter_map(|l| l.split_once('(')).collect();
    let mut points = Vec::new();
    for (index, (name, arguments)) in calls.iter().enumerate() {
        if *name != "openat" || arguments.contains("O_CREAT") {
            let number = calls[..=index].iter().filter(|it| it.0 == *name).count();
            points.push((name.to_string(), number));
        }
    }
    points
}

fn assert_survives(fault: &str, assert_stopped: fn(&Output)) {
    check(promise::GRANTS, |world| {
        let before = sh(world.require("strace"), &format!("{BEFORE}; {STATE}"));
        let after = sh(world, &format!("{WORK}; {STATE}"));
        let whole: BTreeSet<_> = before.lines().chain(after.lines()).collect();
        let points = points(world);
        assert!(points.len() > 50, "{points:?}");
        println!("{fault} at {} points", points.len());
        for (call, number) in points {
            let point = format!("inject={call}:{fault}:when={number}");
            review(world);
            let faulty = apply_traced(world, &point);
            assert_stopped(&faulty);

            let between = sh(
                world,
                &STATE.replace("-printf '%p", "! -name '.sec*' -printf '%p"),
            );
            assert!(
                between.lines().all(|it| whole.contains(it)),
                "{point}\n{between}"
            );
            assert!(!faulty.status.success() || between == after, "{point}");
            assert!(between.contains("./edited f"), "{point}\n{between}");
            let again = world.sectool(&["changes", "apply", "one"]);
            // The fault came after the last change, while the run was being deleted.
            if between != after || !again.stderr.contains("there is no run one") {
                assert!(again.status.success(), "{point}\n{again}");
            }
            assert_eq!(sh(world, STATE), after, "{point}");
            let store = world.tree("~/.local/state/sandbox-load/review");
            assert!(store.is_empty(), "{point}\n{store:?}");
        }
        sh(world, "chmod -R u+w .");
    });
}

#[test]
fn apply_can_be_killed_at_any_point() {
    assert_survives("signal=KILL", |output| {
        output.assert_killed_by(Signal::SIGKILL);
    });
}

#[test]
fn apply_can_run_out_of_disk_at_any_point() {
    assert_survives("error=ENOSPC", |output| {
        // A full state disk does not stop it. The caller then checks that it has done everything.
        if !output.status.success() {
            output.assert_status(2).assert_says("No space left");
        }
    });
}
