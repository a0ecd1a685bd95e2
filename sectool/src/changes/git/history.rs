//! What a run does to a repository's history: the references that it moves, and its commits.
//!
//! Git compares two scratch repositories, one with the host's references and one with the run's. It
//! does not check that an object has the hash that it is stored under. So each commit is hashed
//! here, and only the host's own objects decide where the run's commits end.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use sandbox_changes::{Change, Type};

use super::scratch::Scratch;
use super::{first_name, is_object, object_id, split};
use crate::changes::side::Side;
use crate::tools::Tools;

const MAX_REPOSITORIES: usize = 20;
const MAX_REFERENCES: usize = 200;
const MAX_COMMITS: usize = 10_000;
/// Of a commit's subject and author, in bytes.
const LONGEST_TEXT: usize = 200;

pub struct History {
    /// The git directory, below its side's root.
    pub dir: PathBuf,
    pub updates: io::Result<Updates>,
}

pub struct Updates {
    /// The branch that the run has switched to.
    pub head: Option<OsString>,
    pub references: Vec<Reference>,
}

pub struct Reference {
    /// In full. A detached `HEAD` counts as one.
    pub name: OsString,
    pub old: Option<String>,
    pub new: Option<String>,
    /// Those that none of the host's references leads to. The newest comes first.
    pub commits: Vec<Rc<Commit>>,
    /// How many commits it leads to on the host, and will no longer.
    pub dropped: usize,
}

pub struct Commit {
    pub id: String,
    pub author: Vec<u8>,
    pub subject: Vec<u8>,
}

/// `changes` are those that are to be applied.
pub fn read<'c>(
    tools: &Tools,
    side: &Side,
    changes: impl Iterator<Item = &'c Change>,
) -> Vec<History> {
    let mut repositories: BTreeMap<PathBuf, Vec<_>> = BTreeMap::new();
    for change in changes {
        if let Some((dir, entry)) = split(side, &change.path)
            && let Some(name) = reference_file(side, &dir, entry)
        {
            repositories.entry(dir).or_default().push((name, change));
        }
    }
    let histories = repositories
        .into_iter()
        .take(MAX_REPOSITORIES + 1)
        .enumerate()
        .map(|(number, (dir, changes))| {
            let updates = match number < MAX_REPOSITORIES {
                true => compare(tools, side, &dir, &changes),
                false => Err(too_many(MAX_REPOSITORIES, "repositories")),
            };
            History { dir, updates }
        });
    let is_empty = |it: &Updates| it.head.is_none() && it.references.is_empty();
    histories
        .filter(|it| !it.updates.as_ref().is_ok_and(is_empty))
        .collect()
}

impl History {
    /// Whether `change` is only how git stores these updates, so that a report can leave it out.
    pub fn accounts_for(&self, side: &Side, change: &Change) -> bool {
        let found = split(side, &change.path).filter(|it| it.0 == self.dir && self.updates.is_ok());
        let Some((dir, entry)) = found else {
            return false;
        };
        let own = change.path.strip_prefix(&side.own_git_dir).unwrap_or(entry);
        let own = if own.starts_with("modules") {
            entry
        } else {
            own
        };
        reference_file(side, &dir, entry).is_some()
            || match first_name(own) {
                "objects" => change.old.is_none() && !own.starts_with("objects/info"),
                "logs" | "index" | "COMMIT_EDITMSG" | "ORIG_HEAD" => change.new.is_some(),
                _ => false,
            }
    }
}

fn too_many(limit: usize, what: &str) -> io::Error {
    io::Error::other(format!("the run has changed over {limit} {what}"))
}

/// The directory with the `HEAD` that counts for the repository in `dir`: a linked worktree has its own.
fn head_dir<'p>(side: &'p Side, dir: &'p Path) -> &'p Path {
    match side.is_repository() && dir.as_os_str().is_empty() {
        true => &side.own_git_dir,
        false => dir,
    }
}

/// If `entry` of the git directory `dir` stores references, its name in a scratch repository.
fn reference_file<'e>(side: &Side, dir: &Path, entry: &'e Path) -> Option<&'e Path> {
    match first_name(entry) {
        "refs" | "packed-refs" | "reftable" => Some(entry),
        _ => (dir.join(entry) == head_dir(side, dir).join("HEAD")).then_some("HEAD".as_ref()),
    }
}

/// The host's files that store references, by their name in a scratch repository.
fn host_reference_files(side: &Side, dir: &Path) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
    let names = ["refs", "reftable", "packed-refs", "shallow"];
    let mut pending = Vec::from(names.map(|name| (PathBuf::from(name), dir.join(name))));
    pending.push(("HEAD".into(), head_dir(side, dir).join("HEAD")));
    let mut files = BTreeMap::new();
    while let Some((name, path)) = pending.pop() {
        let found = side
            .host
            .parent(&path)
            .and_then(|(parent, name)| parent.look(name));
        match found.ok().flatten().map(|node| node.kind) {
            Some(Type::File) => drop(files.insert(name, path)),
            Some(Type::Directory) => {
                let inner = side.host.directory(&path)?.names()?;
                pending.extend(inner.iter().map(|it| (name.join(it), path.join(it))));
            }
            _ => {}
        }
    }
    Ok(files)
}

/// The repository as it is on the host, and as it will be with `changes`.
fn before_and_after<'t>(
    tools: &'t Tools,
    side: &Side,
    dir: &Path,
    changes: &[(&Path, &Change)],
) -> io::Result<[Scratch<'t>; 2]> {
    let (mut before, mut after) = (
        Scratch::new(tools, side, dir)?,
        Scratch::new(tools, side, dir)?,
    );
    let changed: HashSet<_> = changes.iter().map(|(name, _)| *name).collect();
    for (name, path) in host_reference_files(side, dir)? {
        before.copy(&name, side.host.file(&path)?)?;
        if !changed.contains(&*name) {
            after.copy(&name, side.host.file(&path)?)?;
        }
    }
    for (name, change) in changes {
        match change.new.map(|node| node.kind) {
            Some(Type::File) => after.copy(name, side.upper.file(&change.path)?)?,
            _ if *name == "HEAD" => return Err(io::Error::other("the run removes HEAD")),
            Some(Type::Directory) | None => {}
            Some(_) => return Err(io::Error::other("a reference is not a regular file")),
        }
    }
    for change in &side.scan.changes {
        if change.new.is_some_and(|node| node.kind == Type::File)
            && let Ok(entry) = change.path.strip_prefix(dir)
            && is_object(entry)
        {
            after.link(entry, &side.upper_path.join(&change.path))?;
        }
    }
    Ok([before, after])
}

/// A repository's references with their objects, and the branch that `HEAD` names.
struct References {
    targets: BTreeMap<OsString, String>,
    head: Option<OsString>,
}

fn lines(answer: &[u8]) -> impl Iterator<Item = &[u8]> {
    answer
        .split(|byte| *byte == b'\n')
        .filter(|it| !it.is_empty())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn references(scratch: &Scratch) -> io::Result<References> {
    let head = scratch.git(&["symbolic-ref", "-q", "HEAD"])?.matches()?;
    let head: Option<OsString> = lines(&head).next().map(|it| OsStr::from_bytes(it).into());
    let listing = scratch.git(&["show-ref", "--head"])?.matches()?;
    let targets = lines(&listing).filter_map(|line| {
        let (id, name) = line.split_at_checked(scratch.hash.output_len() * 2)?;
        let name = OsStr::from_bytes(name.strip_prefix(b" ")?);
        (head.is_none() || name != "HEAD").then(|| (name.into(), text(id)))
    });
    let targets = targets.collect();
    Ok(References { targets, head })
}

fn compare(
    tools: &Tools,
    side: &Side,
    dir: &Path,
    changes: &[(&Path, &Change)],
) -> io::Result<Updates> {
    let [before, after] = before_and_after(tools, side, dir, changes)?;
    let (old, new) = (references(&before)?, references(&after)?);
    let names = old.targets.keys().chain(new.targets.keys());
    let names = names.filter(|name| old.targets.get(*name) != new.targets.get(*name));
    let names: BTreeSet<_> = names.collect();
    if names.len() > MAX_REFERENCES {
        return Err(too_many(MAX_REFERENCES, "references"));
    }
    let known = || old.targets.values().map(|id| format!("^{id}"));
    let tips = || names.iter().filter_map(|it| new.targets.get(*it).cloned());
    let graph = Graph::read(&after, tips().chain(known()), tips())?;

    let mut references = Vec::new();
    let mut all_bases = BTreeSet::new();
    for name in &names {
        let (old, new) = (old.targets.get(*name), new.targets.get(*name));
        let (commits, bases) = graph.walk(new);
        let dropped = match old.filter(|old| new.is_some() && !bases.contains(old)) {
            Some(old) => count(
                &before,
                bases.iter().map(|id| format!("^{id}")).chain([old.clone()]),
            )?,
            None => 0,
        };
        all_bases.extend(bases);
        references.push(Reference {
            name: (*name).clone(),
            old: old.cloned(),
            new: new.cloned(),
            commits,
            dropped,
        });
    }
    // A forged object under the name of one of the host's commits could make git stop too early.
    if count(&before, all_bases.into_iter().cloned().chain(known())).ok() != Some(0) {
        return Err(io::Error::other(
            "the run's commits do not lead back to the host's",
        ));
    }
    let head = new.head.clone().filter(|_| new.head != old.head);
    Ok(Updates { head, references })
}

fn count(scratch: &Scratch, revisions: impl Iterator<Item = String>) -> io::Result<usize> {
    let answer = scratch.ask(&["rev-list", "--count", "--stdin"], revisions)?;
    text(answer.trim_ascii()).parse().map_err(io::Error::other)
}

/// The run's commits and tags. Each has been checked against its hash.
#[derive(Default)]
struct Graph {
    /// The newest comes first.
    commits: Vec<Rc<Commit>>,
    /// A commit's parents, or what a tag names.
    parents: HashMap<String, Vec<String>>,
}

impl Graph {
    fn read(
        scratch: &Scratch,
        revisions: impl Iterator<Item = String>,
        tips: impl Iterator<Item = String>,
    ) -> io::Result<Graph> {
        let limit = format!("--max-count={}", MAX_COMMITS + 1);
        let listing = scratch.ask(&["rev-list", "--topo-order", &limit, "--stdin"], revisions)?;
        let ids: Vec<_> = lines(&listing).map(text).collect();
        if ids.len() > MAX_COMMITS {
            return Err(too_many(MAX_COMMITS, "commits"));
        }
        let listed = ids.len();
        let ids: Vec<_> = ids.into_iter().chain(tips).collect();
        let objects = scratch.ask(&["cat-file", "--batch"], ids.iter().cloned())?;
        let (mut graph, mut rest) = (Graph::default(), &objects[..]);
        for (number, id) in ids.into_iter().enumerate() {
            let object = next_object(&mut rest);
            let object = object.filter(|(kind, bytes)| object_id(kind, bytes, scratch.hash) == id);
            let Some((kind, bytes)) = object else {
                return Err(io::Error::other(format!(
                    "object {id} does not match its hash"
                )));
            };
            match kind {
                "commit" if number < listed => graph.add_commit(id, bytes),
                "tag" => {
                    let target = lines(bytes)
                        .take(1)
                        .filter_map(|it| it.strip_prefix(b"object "));
                    graph.parents.insert(id, target.map(text).collect());
                }
                _ => {}
            }
        }
        Ok(graph)
    }

    fn add_commit(&mut self, id: String, bytes: &[u8]) {
        let all = || bytes.split(|byte| *byte == b'\n');
        // As in git, only the lines right after `tree` name parents.
        let parents = all().skip(1).map_while(|it| it.strip_prefix(b"parent "));
        let mut headers = all().take_while(|it| !it.is_empty());
        let author = headers.find_map(|it| it.strip_prefix(b"author "));
        let author = author.and_then(|it| it.split_inclusive(|byte| *byte == b'>').next());
        let mut message = all().skip_while(|it| !it.is_empty());
        let subject = message.find(|it| !it.is_empty());
        let [author, subject] = [author, subject].map(|it| {
            it.into_iter()
                .flatten()
                .take(LONGEST_TEXT)
                .copied()
                .collect()
        });
        let parents = parents.map(|it| text(it).to_ascii_lowercase());
        self.parents.insert(id.clone(), parents.collect());
        self.commits.push(Rc::new(Commit {
            id,
            author,
            subject,
        }));
    }

    /// The run's commits that `tip` leads to, and the other objects at which those end.
    fn walk<'g>(&'g self, tip: Option<&'g String>) -> (Vec<Rc<Commit>>, BTreeSet<&'g String>) {
        let (mut seen, mut bases) = (HashSet::new(), BTreeSet::new());
        let mut pending = Vec::from_iter(tip);
        while let Some(id) = pending.pop() {
            match self.parents.get(id) {
                Some(parents) if seen.insert(id) => pending.extend(parents),
                Some(_) => {}
                None => drop(bases.insert(id)),
            }
        }
        let commits = self.commits.iter().filter(|it| seen.contains(&it.id));
        (commits.cloned().collect(), bases)
    }
}

/// Takes one object from the output of `git cat-file --batch`, and gives its type and contents.
fn next_object<'o>(rest: &mut &'o [u8]) -> Option<(&'o str, &'o [u8])> {
    let end = rest.iter().position(|byte| *byte == b'\n')?;
    let header = str::from_utf8(rest.split_off(..=end)?).ok()?;
    let mut fields = header.split_ascii_whitespace().skip(1);
    let (kind, size) = (fields.next()?, fields.next()?.parse::<usize>().ok()?);
    let bytes = rest.split_off(..size)?;
    rest.split_off_first().map(|_| (kind, bytes))
}
