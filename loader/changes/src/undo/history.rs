//! A journal, read back: each path as it was before the run, and as the run has left it.

use super::journal::{Content, Entry, Old, State, entries_in, next};
use std::collections::HashMap;
use std::io;

pub struct History<'a> {
    entries: &'a [u8],
    paths: HashMap<&'a [u8], Places>,
    /// Where each directory was last cleared.
    cleared: HashMap<&'a [u8], u32>,
    /// Where the first entries lie for each file that had several names.
    linked: HashMap<u64, Places>,
    /// The entries that are about no change.
    pub notes: Vec<Entry<'a>>,
}

/// Where a path's entries start. A million paths must be quick to read, so they are decoded again when needed.
#[derive(Clone, Copy)]
struct Places {
    first: u32,
    content: u32,
    last: u32,
    was_removed: bool,
}

pub struct Item<'a> {
    pub path: &'a [u8],
    pub old: Option<Old<'a>>,
    pub left: Left,
    /// Whether the path was absent at any time after the run's first change.
    pub was_removed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Left {
    Absent,
    Exactly(State),
    /// A file that the run may have written to up to its end.
    Open(State),
    /// The run was killed during its call.
    Unknown,
}

impl Item<'_> {
    /// Whether the run has left it as it was, by all that the journal shows.
    pub fn is_unchanged(&self) -> bool {
        let marks = |it: State| {
            (
                it.mode,
                (!it.is_directory()).then_some((it.inode, it.size, it.modified)),
            )
        };
        match (self.old, self.left) {
            (None, left) => left == Left::Absent,
            (Some(old), Left::Exactly(left)) => marks(old.state) == marks(left),
            _ => false,
        }
    }
}

/// The `.git` directory above `path`, and the rest of it.
pub fn in_git_directory(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut ends = path
        .iter()
        .enumerate()
        .filter(|it| *it.1 == b'/')
        .map(|it| it.0);
    let end = ends.find(|end| path[..*end] == *b".git" || path[..*end].ends_with(b"/.git"))?;
    Some((&path[..end], &path[end + 1..]))
}

impl<'a> History<'a> {
    pub fn read(journal: &'a [u8]) -> io::Result<History<'a>> {
        let entries = entries_in(journal)?;
        u32::try_from(entries.len()).map_err(io::Error::other)?;
        let paths = HashMap::with_capacity(entries.len() / 64);
        let mut history = History {
            entries,
            paths,
            cleared: HashMap::new(),
            linked: HashMap::new(),
            notes: Vec::new(),
        };
        let (mut rest, mut at) = (entries, 0);
        while let Some(entry) = next(&mut rest) {
            history.add(entry, at);
            at = (entries.len() - rest.len()) as u32;
        }
        Ok(history)
    }

    fn add(&mut self, entry: Entry<'a>, at: u32) {
        let (fresh, entries) = (
            Places {
                first: at,
                content: at,
                last: at,
                was_removed: false,
            },
            self.entries,
        );
        let add_content = |places: &mut Places| {
            if old_at(entries, places.content).is_some_and(|it| it.content == Content::Untouched) {
                places.content = at;
            }
        };
        match entry {
            Entry::Before(path, old) => {
                let places = self.paths.entry(path).or_insert(fresh);
                add_content(places);
                places.last = at;
                if old.state.is_file() && old.state.links > 1 {
                    add_content(self.linked.entry(old.state.inode).or_insert(fresh));
                }
            }
            Entry::Made(path, _) | Entry::Making(path) => {
                self.paths.entry(path).or_insert(fresh).last = at
            }
            Entry::After(path, None) => self
                .paths
                .get_mut(path)
                .into_iter()
                .for_each(|it| (it.last, it.was_removed) = (at, true)),
            Entry::After(path, _) | Entry::Settled(path, _) => self
                .paths
                .get_mut(path)
                .into_iter()
                .for_each(|it| it.last = at),
            Entry::Cleared(path) => _ = self.cleared.insert(path, at),
            note => self.notes.push(note),
        }
    }

    /// In no order.
    pub fn items(&self) -> impl Iterator<Item = Item<'a>> {
        self.paths
            .iter()
            .map(|(path, places)| self.item_at(path, places))
    }

    pub fn item(&self, path: &[u8]) -> Option<Item<'a>> {
        self.paths
            .get_key_value(path)
            .map(|(path, places)| self.item_at(path, places))
    }

    /// The files that had several names, by inode. A change through one name has changed the others.
    pub fn linked(&self) -> impl Iterator<Item = (u64, Old<'a>)> {
        self.linked
            .iter()
            .filter_map(|(inode, places)| Some((*inode, self.old(places)?)))
    }

    fn old(&self, places: &Places) -> Option<Old<'a>> {
        let first = old_at(self.entries, places.first)?;
        Some(Old {
            content: old_at(self.entries, places.content)?.content,
            ..first
        })
    }

    fn item_at(&self, path: &'a [u8], places: &Places) -> Item<'a> {
        let own = self.old(places);
        let shared = own
            .filter(|it| it.state.is_file())
            .and_then(|it| self.old(self.linked.get(&it.state.inode)?));
        let above = path
            .iter()
            .enumerate()
            .filter(|it| *it.1 == b'/' && !self.cleared.is_empty());
        let cleared = above
            .filter_map(|(end, _)| self.cleared.get(&path[..end]))
            .max();
        let left = match next(&mut &self.entries[places.last as usize..]) {
            _ if cleared > Some(&places.last) => Left::Absent,
            Some(Entry::After(_, None)) => Left::Absent,
            Some(Entry::Made(_, state) | Entry::After(_, Some(state))) if state.is_file() => {
                Left::Open(state)
            }
            Some(
                Entry::Made(_, state) | Entry::After(_, Some(state)) | Entry::Settled(_, state),
            ) => Left::Exactly(state),
            _ => Left::Unknown,
        };
        // The last name to go has no other, and so has the content in an entry of its own.
        let old = shared.zip(own).map(|(shared, own)| {
            if shared.content == Content::Untouched {
                Old {
                    content: own.content,
                    ..shared
                }
            } else {
                shared
            }
        });
        Item {
            path,
            old: old.or(own),
            left,
            was_removed: places.was_removed || cleared > Some(&places.first),
        }
    }
}

fn old_at(entries: &[u8], at: u32) -> Option<Old<'_>> {
    // Most first entries are `Made`, whose number is 1.
    match (entries[at as usize] == 0).then(|| next(&mut &entries[at as usize..]))? {
        Some(Entry::Before(_, old)) => Some(old),
        _ => None,
    }
}
