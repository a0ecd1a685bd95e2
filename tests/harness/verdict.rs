//! Runs a test's body and records how its promise fared.

use crate::World;
use crate::promise::Promise;
use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::time::Instant;
use std::{env, thread};

/// Unwinds out of a test that has nothing more to check, with its verdict.
struct Early(&'static str);

thread_local! {
    static GAP: Cell<bool> = const { Cell::new(false) };
}

/// Checks `promise` in a fresh world.
#[track_caller]
pub fn check(promise: Promise, body: impl FnOnce(&World)) {
    judge(promise, World::new(), body);
}

/// As [`check`], in a world below `parent`.
#[track_caller]
pub fn check_in(parent: &str, promise: Promise, body: impl FnOnce(&World)) {
    judge(promise, World::below(Path::new(parent)), body);
}

#[track_caller]
fn judge(promise: Promise, mut world: World, body: impl FnOnce(&World)) {
    world.need = promise.need;
    GAP.set(false);
    let start = Instant::now();
    let result = panic::catch_unwind(AssertUnwindSafe(|| body(&world)));
    let verdict = match &result {
        Ok(()) if GAP.get() => "open",
        Ok(()) => "holds",
        Err(cause) => cause
            .downcast_ref::<Early>()
            .map_or("failed", |early| early.0),
    };
    if let Some(path) = env::var_os("SANDBOX_TEST_RESULTS") {
        let (test, took) = (thread::current(), start.elapsed().as_millis());
        let test = test.name().unwrap_or_default();
        let line = format!("{}\t{verdict}\t{test}\t{took}\n", promise.title);
        let mut results = File::options()
            .append(true)
            .create(true)
            .open(path)
            .unwrap();
        results.write_all(line.as_bytes()).unwrap();
    }
    if let (Err(cause), "failed") = (result, verdict) {
        panic::resume_unwind(cause);
    }
}

/// Notes that this host leaves the promise open. The test goes on to show that the gap is real.
pub fn gap() {
    GAP.set(true);
}

pub(crate) fn refused() -> ! {
    panic::resume_unwind(Box::new(Early("refused")))
}

/// Ends a test that this machine cannot run: loudly, and under `CI=true` as a failure.
pub fn cannot_run(reason: &str) -> ! {
    assert!(
        env::var("CI").as_deref() != Ok("true"),
        "cannot run: {reason}"
    );
    // Writing to the handle gets past the capture that `eprintln!` is subject to.
    let test = thread::current();
    let notice = format!("NOT RUN: {}: {reason}\n", test.name().unwrap_or("a test"));
    io::stderr().write_all(notice.as_bytes()).unwrap();
    panic::resume_unwind(Box::new(Early("not run")))
}
