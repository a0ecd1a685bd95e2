//! Comparing a layer with the project, and finding what the host has changed too.
//!
//! There is no snapshot. What a change is based on comes from the ledger. For a path that is not in
//! it yet, that is the host's present file, unless its ctime lies after the run's start.

use super::record::{Base, Ledger, Record, Seen};
use super::tree::{Node, Time, Tree, Type, about, attribute};
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The name under which `apply` writes a file before it takes its place.
pub const APPLYING: &str = ".sectool-applying";
/// A path of this length plus one more name is still below `PATH_MAX`.
pub const LONGEST_PATH: usize = 3800;

const ORIGIN: &str = "user.overlay.origin";

pub struct Scan {
    /// A directory comes right before what it holds.
    pub changes: Vec<Change>,
    pub(super) ledger: Ledger,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    /// What the project has now.
    pub old: Option<Node>,
    pub new: Option<Node>,
    pub conflict: Option<Conflict>,
    pub skip: Option<Skip>,
}

/// What has happened on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    Changed,
    Created,
    Deleted,
    /// The layer's file is not as the run left it.
    Damaged,
}

/// Why a change is never applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    /// The policy restricts the path, by this rule.
    Restricted(String),
    Special,
    TooDeep,
    Reserved,
    /// It removes a directory that holds something skipped.
    HoldsSkipped,
}

impl Change {
    pub fn removes_directory(&self) -> bool {
        is_directory(self.old) && !is_directory(self.new)
    }
}

/// Added, modified and deleted.
pub struct Counts([usize; 3]);

impl Counts {
    /// A directory that is added or deleted counts only if nothing in it does.
    pub fn of<'c>(changes: impl IntoIterator<Item = &'c Change>) -> Counts {
        let (mut counts, mut changes) = ([0; 3], changes.into_iter().peekable());
        while let Some(change) = changes.next() {
            let holds_next = changes
                .peek()
                .map(|next| next.path.starts_with(&change.path));
            match (change.old, change.new) {
                (Some(_), Some(_)) => counts[1] += 1,
                _ if holds_next == Some(true) => {}
                (None, _) => counts[0] += 1,
                (_, None) => counts[2] += 1,
            }
        }
        Counts(counts)
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Counts>>(all: I) -> Counts {
        Counts(all.fold([0; 3], |sum, Counts(next)| {
            [0, 1, 2].map(|at| sum[at] + next[at])
        }))
    }
}

impl Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [added, modified, deleted] = self.0;
        write!(f, "{added} added, {modified} modified, {deleted} deleted")
    }
}

/// A path that is a directory in the layer, on the host, or in both.
struct Visit {
    path: PathBuf,
    is_in_layer: bool,
    is_on_host: bool,
    /// The layer hides the host's entries.
    hides: bool,
    /// The layer hid them when the ledger was written, so the program never saw an entry that the
    /// ledger lacks.
    hid: bool,
    /// The host may have added or removed entries since the start.
    has_changed_entries: bool,
    /// The host may have moved it here since the start, which leaves the ctimes below it alone.
    is_moved: bool,
}

struct Scanner<'a> {
    record: &'a Record,
    layer: &'a Tree,
    host: &'a Tree,
    pending: Vec<Visit>,
    /// Each with whether it is an unchanged directory, which counts only if something in it changes.
    changes: Vec<(Change, bool)>,
    ledger: Ledger,
}

pub fn scan(record: &Record, layer: &Tree, host: &Tree) -> io::Result<Scan> {
    let top = host.node()?;
    let mut scanner = Scanner {
        record,
        layer,
        host,
        pending: vec![Visit {
            path: PathBuf::new(),
            is_in_layer: true,
            is_on_host: true,
            hides: false,
            hid: false,
            has_changed_entries: top.has_changed_since(record.since),
            is_moved: top.inode != record.root_inode,
        }],
        changes: Vec::new(),
        ledger: Ledger::new(),
    };
    while let Some(dir) = scanner.pending.pop() {
        scanner.visit(&dir)?;
    }
    scanner.clear_rename_conflicts();
    Ok(scanner.into_scan())
}

/// Whether overlayfs has copied this file of a layer from the host, under this name or another.
pub fn is_copied_up(file: &File) -> io::Result<bool> {
    Ok(attribute(file, ORIGIN)?.is_some())
}

fn is_directory(node: Option<Node>) -> bool {
    node.is_some_and(|node| node.is_directory())
}

impl Scanner<'_> {
    fn visit(&mut self, dir: &Visit) -> io::Result<()> {
        let open = |tree: &Tree, has: bool| has.then(|| tree.directory(&dir.path)).transpose();
        let layer = open(self.layer, dir.is_in_layer)?;
        let host = open(self.host, dir.is_on_host)?;
        let mut names = BTreeSet::new();
        for tree in layer.iter().chain(host.iter().filter(|_| dir.hides)) {
            names.extend(tree.names().map_err(about(&dir.path))?);
        }
        for name in names {
            let path = dir.path.join(&name);
            let look = |tree: &Option<Tree>| match tree {
                Some(tree) => tree.look(&name).map_err(about(&path)),
                None => Ok(None),
            };
            let old = look(&host)?.filter(|_| name != APPLYING);
            let new = look(&layer)?;
            let is_known = self.record.ledger.contains_key(path.as_os_str());
            // What the host has put into a directory of the run's own making can stay there.
            if new.is_some() || is_known || !(dir.hid && dir.is_in_layer) {
                let new = new.filter(|node| node.kind != Type::Whiteout);
                self.entry(dir, path, old, new)?;
            }
        }
        Ok(())
    }

    fn entry(
        &mut self,
        dir: &Visit,
        path: PathBuf,
        old: Option<Node>,
        new: Option<Node>,
    ) -> io::Result<()> {
        let seen = self.record.ledger.get(path.as_os_str());
        let is_as_seen = |seen: &Seen| match (seen.layer, new) {
            (Some(then), Some(now)) => then.is_still(&now),
            (then, now) => then == now,
        };
        if let Some(seen) = seen.filter(|s| s.is_settled && is_as_seen(s) && !is_directory(new)) {
            self.ledger.insert(path.into(), *seen);
            return Ok(());
        }
        let mut base = match seen {
            Some(seen) => seen.base,
            None => self.base_from_times(dir, &path, old, new)?,
        };
        // Data that never reached the disk shows in the size.
        let size = |node: Option<Node>| node.filter(|n| n.kind == Type::File).map(|n| n.size);
        let is_damaged =
            self.record.is_finished && seen.is_some_and(|seen| size(seen.layer) != size(new));
        let is_settled = self.are_alike(&path, old, new)?;
        if is_settled {
            base = old.map_or(Base::Absent, Base::Was);
        }
        let hides = dir.hides
            || !(is_directory(old) && is_directory(new))
            || self.overlay_attribute(&path, new, "user.overlay.opaque")? == Some(b"y".into());
        // In a new directory there is no base to remember, but a file's size is still worth it.
        if dir.is_on_host || seen.is_some() || size(new).is_some() {
            let seen = Seen {
                base,
                layer: seen.filter(|_| is_damaged).map_or(new, |seen| seen.layer),
                is_settled,
                hides,
            };
            self.ledger.insert(path.clone().into(), seen);
        }

        let is_too_deep = path.as_os_str().len() > LONGEST_PATH;
        if (is_directory(old) || is_directory(new)) && !is_too_deep {
            let has_changed_entries =
                old.is_some_and(|old| old.has_changed_since(self.record.since));
            let is_same =
                old.is_some_and(|old| self.record.directories.get(&path) == Some(&old.inode));
            self.pending.push(Visit {
                path: path.clone(),
                is_in_layer: is_directory(new),
                is_on_host: is_directory(old),
                hides,
                hid: seen.map_or(dir.hid, |seen| seen.hides),
                has_changed_entries,
                is_moved: dir.is_moved
                    || (dir.has_changed_entries && has_changed_entries && !is_same),
            });
        }
        let is_only_parent =
            matches!((base, new), (Base::Was(b), Some(n)) if b.is_directory() && b.is_still(&n));
        if is_settled || (is_only_parent && is_directory(old)) {
            return Ok(());
        }
        let conflict = conflict(base, old, new).or(is_damaged.then_some(Conflict::Damaged));
        let change = Change {
            skip: is_too_deep
                .then_some(Skip::TooDeep)
                .or(self.skip(&path, new)),
            path,
            old,
            new,
            conflict,
        };
        self.changes.push((change, is_only_parent));
        Ok(())
    }

    /// For a path that the ledger does not have.
    fn base_from_times(
        &self,
        dir: &Visit,
        path: &Path,
        old: Option<Node>,
        new: Option<Node>,
    ) -> io::Result<Base> {
        Ok(match old {
            _ if dir.hid => Base::Absent,
            // Overlayfs marks what it has copied from the project.
            None if dir.has_changed_entries
                && self.overlay_attribute(path, new, ORIGIN)?.is_some() =>
            {
                Base::Unknown
            }
            None => Base::Absent,
            Some(old) if old.is_directory() && new.is_some_and(|new| old.is_still(&new)) => {
                Base::Was(old)
            }
            Some(old) if dir.is_moved || old.has_changed_since(self.record.since) => Base::Unknown,
            Some(old) => Base::Was(old),
        })
    }

    /// One of overlayfs's attributes. The program cannot set those through the mount.
    fn overlay_attribute(
        &self,
        path: &Path,
        node: Option<Node>,
        name: &str,
    ) -> io::Result<Option<Vec<u8>>> {
        let file = match node.map(|node| node.kind) {
            Some(Type::Directory) => self.layer.directory(path)?.0,
            Some(Type::File) => self.layer.file(path)?,
            _ => return Ok(None),
        };
        attribute(&file, name).map_err(about(path))
    }

    fn are_alike(&self, path: &Path, old: Option<Node>, new: Option<Node>) -> io::Result<bool> {
        let (Some(old), Some(new)) = (old, new) else {
            return Ok(old == new);
        };
        Ok((old.kind, old.mode) == (new.kind, new.mode)
            && match new.kind {
                Type::File if old.size != new.size => false,
                Type::File => have_same_bytes(self.host.file(path)?, self.layer.file(path)?)
                    .map_err(about(path))?,
                Type::Symlink => self.host.target(path)? == self.layer.target(path)?,
                _ => true,
            })
    }

    fn skip(&self, path: &Path, new: Option<Node>) -> Option<Skip> {
        let kind = new.map(|node| node.kind);
        let mut restrictions = self.record.restrictions.iter();
        match restrictions.find(|it| it.stops(path, kind == Some(Type::Symlink))) {
            Some(found) => Some(Skip::Restricted(found.rule.clone())),
            None if kind == Some(Type::Special) => Some(Skip::Special),
            None => {
                (path.iter().any(|name| name == OsStr::new(APPLYING))).then_some(Skip::Reserved)
            }
        }
    }

    /// Overlayfs marks a renamed file as a copy of one of the host's. The host has nothing under the
    /// new name, so it looks deleted there. A changed file with the same size and time shows that it is not.
    fn clear_rename_conflicts(&mut self) {
        let likeness = |node: Option<Node>| -> Option<(u64, Time)> {
            node.filter(|node| node.kind == Type::File)
                .map(|node| (node.size, node.modified))
        };
        let originals = self.changes.iter().filter_map(|(c, _)| likeness(c.old));
        let originals: HashSet<_> = originals.collect();
        for (change, _) in &mut self.changes {
            if let Some(seen) = self.ledger.get_mut(change.path.as_os_str())
                && matches!((seen.base, change.old), (Base::Unknown, None))
                && likeness(change.new).is_some_and(|it| originals.contains(&it))
            {
                (seen.base, change.conflict) = (Base::Absent, None);
            }
        }
    }

    fn into_scan(mut self) -> Scan {
        self.changes.sort_by(|a, b| b.0.path.cmp(&a.0.path));
        // Backwards, so that what a directory holds is settled before it is.
        let mut changes: Vec<Change> = Vec::with_capacity(self.changes.len());
        let mut last_skipped = None;
        for (mut change, is_only_parent) in self.changes {
            let is_below = |at: usize| changes[at].path.starts_with(&change.path);
            if is_only_parent && !changes.len().checked_sub(1).is_some_and(is_below) {
                continue;
            }
            if change.removes_directory() && last_skipped.is_some_and(is_below) {
                change.skip.get_or_insert(Skip::HoldsSkipped);
            }
            if change.skip.is_some() {
                (change.conflict, last_skipped) = (None, Some(changes.len()));
            }
            changes.push(change);
        }
        changes.reverse();
        let ledger = self.ledger;
        Scan { changes, ledger }
    }
}

fn conflict(base: Base, old: Option<Node>, new: Option<Node>) -> Option<Conflict> {
    match (base, old) {
        (Base::Absent, None) => None,
        (Base::Absent, Some(_)) => Some(Conflict::Created),
        (Base::Was(base), Some(old)) if base.is_still(&old) => None,
        (_, Some(_)) => Some(Conflict::Changed),
        // Between a file and a directory, there is a moment with neither.
        (Base::Was(base), None) if base.is_directory() != is_directory(new) => None,
        (_, None) => Some(Conflict::Deleted),
    }
}

fn have_same_bytes(mut one: impl Read, mut other: impl Read) -> io::Result<bool> {
    let (mut left, mut right) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
    loop {
        left.clear();
        right.clear();
        (&mut one).take(1 << 16).read_to_end(&mut left)?;
        (&mut other).take(1 << 16).read_to_end(&mut right)?;
        if left != right || left.is_empty() {
            return Ok(left == right);
        }
    }
}
