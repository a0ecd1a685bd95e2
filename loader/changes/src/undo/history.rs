//! A journal, read back: each path as it was before the run, and as the run has left it.

use super::journal::{Content, Entry, Old, Save, State, entries_in, next};
use std::collections::hash_map::{Entry as Slot, HashMap};
use std::io;

pub struct History<'a> {
    entries: &'a [u8],
    /// In the order of their first entries, and each one's index there.
    paths: Vec<(&'a [u8], Places)>,
    indexes: HashMap<&'a [u8], u32>,
    /// The index that was used last. Most entries follow one for the same path.
    latest: usize,
    /// Where each directory was last cleared.
    cleared: HashMap<&'a [u8], u32>,
    /// Where the first entries lie for each file that had several names.
    linked: HashMap<u64, Places>,
    /// Where the first content lies, for each file that someone else wrote during the run.
    displaced: HashMap<&'a [u8], u32>,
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
    is_shared: bool,
}

pub struct Item<'a> {
    pub path: &'a [u8],
    pub old: Option<Old<'a>>,
    pub left: Left,
    /// Whether the path was absent at any time after the run's first change.
    pub was_removed: bool,
    /// Whether `old` is what someone else wrote during the run.
    pub is_shared: bool,
    /// Then, what it held before the run.
    pub first: Option<Save>,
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
        let mut history = History {
            entries,
            paths: Vec::new(),
            indexes: HashMap::with_capacity(entries.len() / 128),
            latest: 0,
            cleared: HashMap::new(),
            linked: HashMap::new(),
            displaced: HashMap::new(),
            notes: Vec::new(),
        };
        let (mut rest, mut at) = (entries, 0);
        while let Some(entry) = next(&mut rest) {
            history.add(entry, at);
            at = (entries.len() - rest.len()) as u32;
        }
        Ok(history)
    }

    /// If `path` is new, it is added with `fresh`.
    fn places(&mut self, path: &'a [u8], fresh: Option<Places>) -> Option<&mut Places> {
        if self.paths.get(self.latest).is_none_or(|it| it.0 != path) {
            self.latest = match self.indexes.entry(path) {
                Slot::Occupied(known) => *known.get(),
                Slot::Vacant(new) => {
                    self.paths.push((path, fresh?));
                    *new.insert(self.paths.len() as u32 - 1)
                }
            } as usize;
        }
        Some(&mut self.paths[self.latest].1)
    }

    fn add(&mut self, entry: Entry<'a>, at: u32) -> Option<()> {
        let (fresh, entries) = (
            Places {
                first: at,
                content: at,
                last: at,
                was_removed: false,
                is_shared: false,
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
                let (places, mut displaced) = (self.places(path, Some(fresh))?, None);
                if matches!(
                    next(&mut &entries[places.last as usize..]),
                    Some(Entry::Foreign(_))
                ) {
                    displaced = Some(places.content).filter(|_| !places.is_shared);
                    *places = Places {
                        is_shared: true,
                        ..fresh
                    };
                }
                add_content(places);
                places.last = at;
                self.displaced.extend(displaced.map(|it| (path, it)));
                if old.state.is_file() && old.state.links > 1 {
                    add_content(self.linked.entry(old.state.inode).or_insert(fresh));
                }
            }
            Entry::Made(path, _) | Entry::Making(path) => self.places(path, Some(fresh))?.last = at,
            Entry::After(path, None) => {
                let places = self.places(path, None)?;
                (places.last, places.was_removed) = (at, true)
            }
            Entry::After(path, _) | Entry::Settled(path, _) | Entry::Foreign(path) => {
                self.places(path, None)?.last = at
            }
            Entry::Cleared(path) => _ = self.cleared.insert(path, at),
            note => self.notes.push(note),
        }
        Some(())
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'a>> {
        self.paths
            .iter()
            .map(|(path, places)| self.item_at(path, places))
    }

    pub fn item(&self, path: &[u8]) -> Option<Item<'a>> {
        let (path, places) = &self.paths[*self.indexes.get(path)? as usize];
        Some(self.item_at(path, places))
    }

    /// The files that had several names, by inode. A change through one name has changed the others.
    pub fn linked(&self) -> impl Iterator<Item = (u64, Old<'a>)> {
        self.linked
            .iter()
            .filter_map(|(inode, places)| Some((*inode, self.old(places)?)))
    }

    fn old(&self, places: &Places) -> Option<Old<'a>> {
        let first = old_at(self.entries, places.first)?;
        let Old { content, state, .. } = old_at(self.entries, places.content)?;
        Some(Old {
            content,
            saved_as: (state.size, state.modified),
            ..first
        })
    }

    fn item_at(&self, path: &'a [u8], places: &Places) -> Item<'a> {
        let own = self.old(places);
        // A later entry with the same number may be about a file that the run has made since.
        let linked = own
            .filter(|it| it.state.is_file())
            .and_then(|it| self.linked.get(&it.state.inode));
        let shared = linked
            .filter(|it| it.first <= places.first && !places.is_shared)
            .and_then(|it| self.old(it));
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
                    saved_as: own.saved_as,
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
            is_shared: places.is_shared,
            first: (places.is_shared.then(|| self.displaced.get(path)).flatten()).and_then(|at| {
                match old_at(self.entries, *at)?.content {
                    Content::Saved(save) => Some(save),
                    _ => None,
                }
            }),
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
