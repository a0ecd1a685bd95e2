//! Random trees, policies and operations: `why` must foretell what the kernel does.
//!
//! `SANDBOX_TEST_SEEDS=0..500` runs other seeds.

use super::{WHY, end_without_landlock, json};
use harness::{Server, World, check, check_in, seeds};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

const QUESTIONS: usize = 14;
const NAMES: [&str; 4] = ["a", "b", "c", ".env"];
const DENIALS: [&str; 6] = ["EACCES", "EPERM", "EROFS", "EBUSY", "EXDEV", "ECONNREFUSED"];

struct Random(fastrand::Rng);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0.usize(..bound)
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }
}

/// Paths as the world takes them.
#[derive(Default)]
struct Tree {
    directories: Vec<String>,
    /// Each is a script that can run.
    files: Vec<String>,
    links: Vec<String>,
    sockets: Vec<(String, Server)>,
}

impl Tree {
    fn grow(world: &World, random: &mut Random) -> Tree {
        let mut tree = Tree {
            directories: vec![".".into(), "~/other".into()],
            ..Tree::default()
        };
        world.dir("~/other");
        for round in 0..24 {
            let path = format!("{}/{}", random.pick(&tree.directories), random.pick(&NAMES));
            match random.below(12) {
                _ if world.exists(&path) => {}
                0..=2 if round > 8 => {
                    world.symlink(&path, &tree.any(random));
                    tree.links.push(path);
                }
                3 if !tree.files.is_empty() && round > 20 => {
                    fs::hard_link(world.path(&random.pick(&tree.files)), world.path(&path))
                        .unwrap();
                    tree.files.push(path);
                }
                4 => tree
                    .sockets
                    .push((path.clone(), Server::unix(world, &path))),
                0..=7 => {
                    world.dir(&path);
                    tree.directories.push(path);
                }
                _ => {
                    world.file(&path, "#!/bin/sh\n#");
                    let runnable = fs::Permissions::from_mode(0o755);
                    fs::set_permissions(world.path(&path), runnable).unwrap();
                    tree.files.push(path);
                }
            }
        }
        tree
    }

    fn any(&self, random: &mut Random) -> String {
        let sockets: Vec<_> = self.sockets.iter().map(|s| s.0.clone()).collect();
        random.pick(&[&self.directories[..], &self.files, &self.links, &sockets].concat())
    }

    /// A path that may be absent, or lead through a symlink or `..`.
    fn target(&self, random: &mut Random) -> String {
        let dir = random.pick(&[&self.directories[..], &self.links].concat());
        match random.below(8) {
            0 | 1 => format!("{dir}/{}", random.pick(&NAMES)),
            2 => format!("{dir}/../{}", random.pick(&NAMES)),
            _ => self.any(random),
        }
    }

    fn pattern(&self, random: &mut Random) -> String {
        let dir = random.pick(&self.directories);
        match random.below(10) {
            0 => format!("{dir}/**/{}", random.pick(&NAMES)),
            1 => format!("{dir}/{}", random.pick(&["*", "?", ".e*", "*/a"])),
            2 => self.target(random),
            3 | 4 => dir,
            _ => self.any(random),
        }
    }

    fn policy(&self, random: &mut Random) -> String {
        let mut policy = String::new();
        let grants = ["fs.read", "fs.execute", "fs.write", "net.unix"].map(|key| (key, true));
        let restrictions = ["fs.deny", "fs.read_only", "fs.guard"].map(|key| (key, false));
        for (key, is_grant) in grants.into_iter().chain(restrictions) {
            let count = random.below(3);
            let mut paths: Vec<_> = (0..count).map(|_| self.pattern(random)).collect();
            if is_grant && random.below(2) == 0 {
                paths.push(random.pick(&[".", ".", "~/other", "~"]).into());
            }
            policy += &format!("{key} = {paths:?}\n");
        }
        let extra = [
            "",
            "",
            "fs.protect_metadata = true",
            "net.local = true",
            "fs.create = '~/other/new/dir'",
            harness::SUPERVISED,
        ];
        if random.below(2) == 0 {
            policy += &format!("fs.throwaway = {:?}\n", random.pick(&self.directories));
        }
        policy + random.pick(&extra)
    }
}

/// The words for `why`, and the same for the probe. There are none if it would fail anyway.
fn question(world: &World, tree: &Tree, random: &mut Random) -> Option<(Vec<String>, String)> {
    let mut target = tree.target(random);
    let verb = random.pick(&["read", "write", "execute", "connect", "remove", "rename"]);
    if verb == "connect" && !tree.sockets.is_empty() {
        target = tree.sockets[random.below(tree.sockets.len())].0.clone();
    }
    let path = world.absolute(&target);
    let (found, entry) = (fs::metadata(&path).ok(), fs::symlink_metadata(&path).ok());
    let is = |kind: fn(&fs::Metadata) -> bool| found.as_ref().is_some_and(kind);
    let is_new = entry.is_none() && world.path(&target).parent()?.is_dir();
    let is_root = world.path(".").starts_with(
        world
            .path(&target)
            .canonicalize()
            .unwrap_or_else(|_| "/-".into()),
    );
    let mut words = vec![verb.to_owned(), path.clone()];
    let operation = match verb {
        "read" if is(fs::Metadata::is_dir) => format!("list {path}"),
        "read" if is(fs::Metadata::is_file) => format!("read {path}"),
        "write" if is(fs::Metadata::is_dir) => format!("mkdir {path}/{}", random.below(1 << 30)),
        "write" if is(fs::Metadata::is_file) || is_new => format!("write {path}"),
        "execute" if is(|found| found.is_file() && found.permissions().mode() & 1 != 0) => {
            format!("run {path}")
        }
        "connect" if is(|found| !found.is_file() && !found.is_dir()) => format!("unix {path}"),
        "remove" if !entry.as_ref()?.is_dir() => format!("remove {path}"),
        "remove" if fs::read_dir(&path).ok()?.count() == 0 && !is_root => format!("rmdir {path}"),
        "rename" if entry.is_some() && !is_root => {
            let dir = world.path(&random.pick(&tree.directories));
            let real = world.path(&target).canonicalize().ok();
            if !dir.is_dir() || dir.canonicalize().ok()?.starts_with(real?) {
                return None;
            }
            words.push(format!("{}/{}", dir.display(), random.below(1 << 30)));
            format!("rename {path} {}", words[2])
        }
        _ => return None,
    };
    Some((words, operation))
}

/// Each question's verb, and what the kernel said.
type Tally = BTreeMap<(String, String), usize>;

fn compare(world: &World, seed: u64, tally: &mut Tally) {
    end_without_landlock(world);
    let mut random = Random(fastrand::Rng::with_seed(seed));
    let tree = Tree::grow(world, &mut random);
    let text = tree.policy(&mut random);
    let questions = std::iter::repeat_with(|| question(world, &tree, &mut random));
    for (words, operation) in questions.take(1000).flatten().take(QUESTIONS) {
        let why = |policy: &str, words: &[String]| {
            let command = ["sectool", "why", "--json", "--best-effort", policy];
            world.direct().args(&command).args(words).output()
        };
        let policy = world.policy(&text);
        let said = why(&policy, &words);
        let before = world.tree("~");
        let describe = || format!("seed {seed}\n{text}\n{before:?}\n{said}");

        // A line that `why` offers must be enough.
        let add = (said.status.code() == Some(1)).then(|| json(&said)["add"].clone());
        if let Some(line) = add.as_ref().and_then(|line| line.as_str()) {
            let mut words = words.clone();
            if is_in_tmp(world) && words[0] != "rename" {
                words[1] = json(&said)["path"].as_str().unwrap().into();
            }
            let wider = world.policy(&format!("extends = '{policy}'\n{line}"));
            let again = why(&wider, &words);
            let is_other_cause = || json(&again)["add"] != line;
            let is_progress = again.status.success() || words[0] == "rename" && is_other_cause();
            // A new grant can put a restriction's symlink, or another grant's, into a writable place.
            let is_guarded = || {
                json(&again)["add"]
                    .as_str()
                    .is_some_and(|it| it != line && it.starts_with("fs.unguard"))
            };
            let is_excused = || !json(&again)["remove"].is_null() || is_guarded();
            assert!(is_progress || is_excused(), "{}\n{again}", describe());
        }

        let run = world.under(&text).words("--best-effort");
        let done = run.probe(&operation).output();
        let answer = done.answers().first().map_or("", |answer| *answer);
        let agrees = match said.status.code() {
            Some(0) => done.succeeded(),
            Some(1) => DENIALS.contains(&answer) || answer == "ENOENT" && is_in_tmp(world),
            _ => done.status.code() == Some(125),
        };
        // Another test's fork may hold a new script open, after the sandbox has had its say.
        let is_busy = said.status.success() && answer == "ETXTBSY";
        assert!(agrees || is_busy, "{}\n{done}", describe());
        let word = answer.split(' ').next().unwrap_or_default();
        *tally.entry((words[0].clone(), word.into())).or_default() += 1;
    }
}

/// A view hides what is not granted there.
fn is_in_tmp(world: &World) -> bool {
    world.path(".").starts_with("/tmp")
}

#[test]
fn why_foretells_the_kernel() {
    let mut tally = Tally::new();
    for seed in seeds(0..2) {
        check(WHY, |world| compare(world, seed, &mut tally));
    }
    println!("{tally:?}");
    let has = |answer: &str| tally.keys().any(|(_, seen)| seen == answer);
    assert!(has("ok") && has("EACCES") || harness::host().landlock == 0);
}

#[test]
fn why_foretells_the_kernel_for_a_project_in_tmp() {
    let mut tally = Tally::new();
    for seed in seeds(2..3) {
        check_in("/tmp", WHY, |world| compare(world, seed, &mut tally));
    }
    println!("{tally:?}");
}
