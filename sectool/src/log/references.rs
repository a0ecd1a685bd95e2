//! The branches, tags and stashes that a run has moved or removed, from the files that were saved first.

use super::screen::for_shell;
use policy_format::text::escape;
use sandbox_changes::Tree;
use sandbox_changes::undo::{Content, History};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::io::Read;

const MAX_FILE_SIZE: u64 = 64 << 20;
const KINDS: [&str; 2] = ["refs/heads/", "refs/tags/"];
const STASH: &str = "refs/stash";
/// A run that has left one of these has not finished the command.
const UNFINISHED: [(&str, &str); 4] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
];

/// A reference that is not as it was before the run.
pub struct Moved {
    /// Its file in the git directory.
    pub name: String,
    /// An id, or for `HEAD` a branch's full name. The file of an unfinished command has none.
    pub old: Option<String>,
    is_gone: bool,
    is_checked_out: bool,
}

struct Repository<'a> {
    history: &'a History<'a>,
    saves: &'a Tree,
    project: &'a Tree,
}

fn read(tree: &Tree, name: &str) -> Option<String> {
    let mut bytes = Vec::new();
    tree.file(name)
        .ok()?
        .take(MAX_FILE_SIZE)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_end().into())
}

fn packed(text: &Option<String>) -> BTreeMap<&str, &str> {
    let lines = text.iter().flat_map(|it| it.lines());
    lines
        .filter_map(|it| it.split_once(' ').map(|(id, name)| (name, id)))
        .collect()
}

fn stashes(log: &Option<String>) -> impl Iterator<Item = &str> {
    log.iter()
        .flat_map(|it| it.lines())
        .filter_map(|it| it.split(' ').nth(1))
}

impl Repository<'_> {
    fn is_touched(&self, name: &str) -> bool {
        self.history
            .item(format!(".git/{name}").as_bytes())
            .is_some()
    }

    fn now(&self, name: &str) -> Option<String> {
        read(self.project, &format!(".git/{name}"))
    }

    fn before(&self, name: &str) -> Option<String> {
        match self
            .history
            .item(format!(".git/{name}").as_bytes())
            .map(|it| it.old.map(|it| it.content))
        {
            None | Some(Some(Content::Untouched)) => self.now(name),
            Some(Some(Content::Saved(save))) => read(self.saves, &save.name()),
            Some(_) => None,
        }
    }
}

/// There is none if the run has made or removed the whole repository.
pub fn moved<'a>(history: &'a History<'a>, saves: &'a Tree, project: &'a Tree) -> Vec<Moved> {
    if history
        .item(b".git/HEAD")
        .is_some_and(|it| it.was_removed || it.old.is_none())
    {
        return Vec::new();
    }
    let git = Repository {
        history,
        saves,
        project,
    };
    let texts = (git.before("packed-refs"), git.now("packed-refs"));
    let (old_packed, new_packed) = (packed(&texts.0), packed(&texts.1));
    let loose = history
        .items()
        .filter_map(|it| str::from_utf8(it.path.strip_prefix(b".git/")?).ok());
    let repacked = old_packed
        .iter()
        .filter(|it| git.is_touched("packed-refs") && new_packed.get(it.0) != Some(it.1));
    let names = loose.chain(repacked.map(|it| *it.0));
    let names = names.filter(|name| *name == "HEAD" || KINDS.iter().any(|it| name.starts_with(it)));
    let head = git.now("HEAD");
    let entry = |name: &str, old: Option<&str>, is_gone| Moved {
        name: name.into(),
        old: old.map(|it| it.trim_start_matches("ref: ").into()),
        is_gone,
        is_checked_out: head == Some(format!("ref: {name}")),
    };
    let mut found = Vec::from_iter(BTreeSet::from_iter(names).into_iter().filter_map(|name| {
        let or_packed = |loose: Option<String>, packed: &BTreeMap<_, &str>| {
            loose.or(packed.get(name).map(|it| it.to_string()))
        };
        let (old, new) = (
            or_packed(git.before(name), &old_packed)?,
            or_packed(git.now(name), &new_packed),
        );
        (Some(&old) != new.as_ref()).then(|| entry(name, Some(&old), new.is_none()))
    }));
    let logs = (git.before("logs/refs/stash"), git.now("logs/refs/stash"));
    let kept = BTreeSet::from_iter(stashes(&logs.1));
    found.extend(
        stashes(&logs.0)
            .filter(|id| !kept.contains(id))
            .map(|id| entry(STASH, Some(id), true)),
    );
    let is_left = |name: &str| {
        git.is_touched(name)
            && project
                .directory(".git")
                .is_ok_and(|it| it.look(name.as_ref()).is_ok_and(|it| it.is_some()))
    };
    found.extend(
        UNFINISHED
            .iter()
            .filter(|it| is_left(it.0))
            .map(|it| entry(it.0, None, false)),
    );
    found
}

impl Moved {
    fn short_name(&self) -> &str {
        KINDS
            .iter()
            .find_map(|it| self.name.strip_prefix(it))
            .unwrap_or(&self.name)
    }

    /// The command that puts it back and changes no file. It has none if that could drop later work.
    pub fn remedy(&self, is_as_left: bool) -> Option<String> {
        let Some(old) = &self.old else {
            return UNFINISHED
                .iter()
                .find(|it| it.0 == self.name)
                .map(|it| format!("git {} --quit", it.1));
        };
        let is_id = old.bytes().all(|it| it.is_ascii_hexdigit());
        let old = if is_id {
            format!("{old:.12}")
        } else {
            for_shell(old.as_bytes())
        };
        let name = for_shell(self.name.as_bytes());
        Some(match &*self.name {
            STASH if is_id => format!("git stash store {old}"),
            _ if self.is_gone && is_id => format!("git update-ref {name} {old} ''"),
            _ if !is_as_left => return None,
            "HEAD" if is_id => format!("git update-ref --no-deref HEAD {old} && git reset -q"),
            "HEAD" if old.starts_with("refs/") => {
                format!("git symbolic-ref HEAD {old} && git reset -q")
            }
            _ if !is_id => return None,
            _ if self.is_checked_out => format!("git update-ref {name} {old} && git reset -q"),
            _ => format!("git update-ref {name} {old}"),
        })
    }
}

impl Display for Moved {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = escape(self.short_name());
        match self.old.as_ref().map(escape) {
            None => write!(f, "{name} shows an unfinished command"),
            Some(old) if self.name == STASH => write!(f, "the stash {old:.7} is dropped"),
            Some(old) if self.is_gone => write!(f, "{name:.60} is removed, and was at {old:.7}"),
            Some(old) if old.starts_with(KINDS[0]) => {
                write!(f, "{name} was on {:.60}", &old[KINDS[0].len()..])
            }
            Some(old) => write!(f, "{name:.60} was at {old:.7}"),
        }
    }
}
