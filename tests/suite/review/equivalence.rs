//! Random operations under `--review`, once applied, equal the same operations done directly.
//!
//! `SANDBOX_TEST_SEEDS=0..500` runs other seeds.

use super::*;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const OPERATIONS: &str = include_str!("operations.py");

/// The type and mode of each path, with its contents or target.
type Snapshot = BTreeMap<PathBuf, (u32, Vec<u8>)>;

fn snapshot(top: &Path) -> Snapshot {
    let (mut found, mut pending) = (Snapshot::new(), vec![top.to_owned()]);
    while let Some(dir) = pending.pop() {
        for path in fs::read_dir(dir).unwrap().map(|it| it.unwrap().path()) {
            let node = path.symlink_metadata().unwrap();
            let bytes = if node.is_symlink() {
                path.read_link().unwrap().into_os_string().into_vec()
            } else if node.is_file() {
                fs::read(&path).unwrap()
            } else {
                pending.push(path.clone());
                Vec::new()
            };
            found.insert(path.strip_prefix(top).unwrap().into(), (node.mode(), bytes));
        }
    }
    found
}

/// A patch has no directories, and of a mode only whether the file runs.
fn as_git_sees(mut snapshot: Snapshot) -> Snapshot {
    snapshot.retain(|_, (mode, _)| *mode & libc::S_IFMT != libc::S_IFDIR);
    (snapshot.values_mut()).for_each(|(mode, _)| *mode &= libc::S_IFMT | 0o100);
    snapshot
}

#[track_caller]
fn assert_same(seed: u64, what: &str, found: &Snapshot, expected: &Snapshot) {
    let paths = found.keys().chain(expected.keys());
    let odd: Vec<_> = paths
        .filter(|path| found.get(*path) != expected.get(*path))
        .collect();
    assert!(odd.is_empty(), "seed {seed}: {what} differs at {odd:?}");
}

fn compare(world: &World, seed: u64) {
    let of = |dir: &str| snapshot(&world.path(dir));
    let operate = |run: Run, round: &str, count: &str| {
        let seed = format!("{seed} {round}");
        let run = run.args(&["python3", "-Sc", OPERATIONS, &seed, count]);
        run.output().assert_status(0);
    };
    // Confined too, so that root meets the same permissions in both.
    let directly = |dir: &str| world.under(WRITE).cwd(dir);
    let reviewed = named(world.require("python3").require("git"), WRITE, "one");
    operate(directly("."), "before", "60");
    // Git puts no file in the place of a directory that holds an empty one.
    let checkout = "chmod -R u+w ~/patched; find ~/patched -mindepth 1 -type d -empty -delete";
    on_host(
        world,
        &format!("cp -a . ~/direct; cp -a . ~/patched; {checkout}"),
    );
    let before = of(".");

    for round in ["first", "resumed"] {
        operate(directly("~/direct"), round, "25");
        operate(reviewed.clone(), round, "25");
    }
    let expected = of("~/direct");
    assert!(expected != before, "seed {seed} changes nothing");
    assert_same(seed, "the project", &of("."), &before);

    let patch = "sectool changes diff >~/patch; cd ~/patched; git apply --allow-empty ~/patch";
    on_host(world, patch);
    let patched = as_git_sees(of("~/patched"));
    assert_same(seed, "the patch", &patched, &as_git_sees(expected.clone()));

    changes(world, "apply").assert_status(0);
    assert_same(seed, "what is applied", &of("."), &expected);
    assert!(world.tree(STORE).is_empty(), "seed {seed}");
    on_host(world, "chmod -R u+w ~");
}

#[test]
fn an_applied_review_and_its_patch_equal_the_same_work_done_directly() {
    let seeds = std::env::var("SANDBOX_TEST_SEEDS").unwrap_or("0..2".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        check(REVIEW, |world| compare(world, seed));
    }
}
