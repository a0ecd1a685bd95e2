//! Reading a repository's objects, which the program may have forged. Git says where to look, and only
//! what has the right hash counts.

use super::repository::Programs;
use crate::git::{hex, object_id};
use ring::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use sandbox_plan::guards::questions::Content;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub const GITLINK: u32 = 0o160000;
/// How many of the commits that add or remove a version are tried.
const MAX_CANDIDATES: &str = "--max-count=8";

/// An entry of a tree: its mode and its object.
pub type Entry = (u32, String);

/// The hash function of a repository that has an object with this id.
fn algorithm(id: &str) -> &'static Algorithm {
    if id.len() == 64 {
        &SHA256
    } else {
        &SHA1_FOR_LEGACY_USE_ONLY
    }
}

/// The entry that `content` would be, beside the object `other`.
pub fn entry_for(content: &Content, other: &str) -> Entry {
    (
        content.git_mode(),
        object_id("blob", &content.bytes, algorithm(other)),
    )
}

pub struct Objects<'a> {
    programs: &'a Programs,
    git_dir: &'a Path,
    /// Commits and trees, by kind and by the id that their bytes really have.
    verified: BTreeMap<(&'static str, String), Vec<u8>>,
}

fn lines<T: AsRef<[u8]>>(all: impl IntoIterator<Item = T>) -> Vec<u8> {
    all.into_iter()
        .flat_map(|line| [line.as_ref(), b"\n"].concat())
        .collect()
}

impl<'a> Objects<'a> {
    pub fn new(programs: &'a Programs, git_dir: &'a Path) -> Self {
        let verified = BTreeMap::new();
        Objects {
            programs,
            git_dir,
            verified,
        }
    }

    fn ask(&self, args: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        self.programs
            .git_in(self.git_dir)?
            .args(args)
            .input_bytes(input)?
            .answer()
    }

    /// `names` are lines for `git cat-file`.
    fn fetch(&mut self, names: &[u8]) -> io::Result<()> {
        let answer = self.ask(&["cat-file", "--batch"], names)?;
        let mut rest = &answer[..];
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let header = String::from_utf8_lossy(&rest[..end]);
            rest = &rest[end + 1..];
            if let [id, kind, size] = header.split(' ').collect::<Vec<_>>()[..]
                && let Some(bytes) = size.parse().ok().and_then(|size: usize| rest.get(..size))
            {
                rest = rest.get(bytes.len() + 1..).unwrap_or_default();
                if let Some(kind) = ["commit", "tree"].into_iter().find(|it| *it == kind) {
                    self.verified
                        .insert((kind, object_id(kind, bytes, algorithm(id))), bytes.into());
                }
            }
        }
        Ok(())
    }

    /// The values of one header of a commit.
    fn header(&self, commit: &str, name: &str) -> Vec<String> {
        let bytes = self
            .verified
            .get(&("commit", commit.into()))
            .map_or(&[][..], |it| it);
        let headers = bytes
            .split(|byte| *byte == b'\n')
            .take_while(|line| !line.is_empty());
        let values =
            headers.filter_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b" "));
        values
            .map(|it| String::from_utf8_lossy(it).into())
            .collect()
    }

    fn in_tree(&self, tree: &str, name: &[u8]) -> Option<Entry> {
        let mut rest = &self.verified.get(&("tree", tree.into()))?[..];
        loop {
            let end = rest.iter().position(|byte| *byte == 0)?;
            let (id, next) = rest[end + 1..].split_at_checked(tree.len() / 2)?;
            let (mode, own) =
                rest[..end].split_at(rest[..end].iter().position(|byte| *byte == b' ')?);
            if &own[1..] == name {
                return Some((
                    u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?,
                    hex(id),
                ));
            }
            rest = next;
        }
    }

    /// What each of `commits` has at the relative `path`, if anything.
    pub fn entries<'c>(
        &mut self,
        commits: &'c [String],
        path: &Path,
    ) -> io::Result<Vec<(&'c String, Entry)>> {
        let names = commits.iter().flat_map(|commit| {
            let dirs = path
                .ancestors()
                .skip(1)
                .map(|dir| dir.as_os_str().as_bytes());
            let trees = dirs.map(|dir| [commit.as_bytes(), b":", dir].concat());
            trees.chain([commit.clone().into()])
        });
        self.fetch(&lines(names))?;
        let entry = |commit: &'c String| {
            let top = (0, self.header(commit, "tree").into_iter().next()?);
            let entry = path
                .iter()
                .try_fold(top, |(_, tree), name| self.in_tree(&tree, name.as_bytes()));
            Some((commit, entry?))
        };
        Ok(commits.iter().filter_map(entry).collect())
    }

    /// Whether `content` is at `path` in one of `tips`, or in an ancestor of one.
    pub fn history_has(
        &mut self,
        tips: &[String],
        path: &Path,
        content: &Content,
    ) -> io::Result<bool> {
        let Some(wanted) = tips.first().map(|tip| entry_for(content, tip)) else {
            return Ok(false);
        };
        let having = |objects: &mut Self, commits: &[String]| {
            let mut entries = objects.entries(commits, path)?.into_iter();
            io::Result::Ok(
                entries
                    .find(|(_, entry)| *entry == wanted)
                    .map(|it| it.0.clone()),
            )
        };
        // Most versions are at a tip, and most others are in no commit at all.
        if having(self, tips)?.is_some() {
            return Ok(true);
        }
        if self
            .ask(&["cat-file", "--batch-check"], &lines([&wanted.1]))?
            .ends_with(b"missing\n")
        {
            return Ok(false);
        }
        let search = format!("--find-object={}", wanted.1);
        let log = [
            "log",
            "--ignore-missing",
            "--no-show-signature",
            "--no-follow",
            "--full-history",
            "-m",
            "-s",
        ];
        let git = self.programs.git_in(self.git_dir)?.args(log);
        let git = git
            .args(["--format=%H %P", MAX_CANDIDATES, &search, "--stdin", "--"])
            .args([path]);
        let answer = git.input_bytes(&lines(tips))?.answer()?;
        let candidates = Vec::from_iter(
            String::from_utf8_lossy(&answer)
                .split_whitespace()
                .map(String::from),
        );
        having(self, &candidates)?.map_or(Ok(false), |commit| self.is_ancestor(&commit, tips))
    }

    fn is_ancestor(&mut self, commit: &str, tips: &[String]) -> io::Result<bool> {
        let range = lines(tips.iter().cloned().chain([format!("^{commit}")]));
        let answer = self.ask(
            &["rev-list", "--ignore-missing", "--parents", "--stdin"],
            &range,
        )?;
        let answer = String::from_utf8_lossy(&answer);
        let graph = BTreeMap::from_iter(answer.lines().filter_map(|line| line.split_once(' ')));
        // The shortest chain in what git has said, from a tip down.
        let mut children = BTreeMap::new();
        let mut seen = BTreeSet::from_iter(tips.iter().map(String::as_str));
        let mut pending = VecDeque::from_iter(seen.iter().copied());
        while let Some(child) = pending.pop_front() {
            for parent in graph.get(child).into_iter().flat_map(|it| it.split(' ')) {
                if seen.insert(parent) {
                    children.insert(parent, child);
                    pending.push_back(parent);
                }
            }
        }
        let chain = Vec::from_iter(std::iter::successors(Some(commit), |it| {
            children.get(it).copied()
        }));
        for links in chain.chunks(10_000) {
            self.fetch(&lines(links.iter().filter_map(|it| children.get(it))))?;
            let is_parent = |it: &&str| {
                children.get(it).is_none_or(|child| {
                    self.header(child, "parent")
                        .iter()
                        .any(|parent| parent == it)
                })
            };
            if !links.iter().all(is_parent) {
                return Ok(false);
            }
            self.verified.clear();
        }
        Ok(tips.iter().any(|tip| Some(&&**tip) == chain.last()))
    }
}
