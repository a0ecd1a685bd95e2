//! What an undo will do to each path. It changes nothing.

use super::compare::Comparer;
use super::git::GitDirectories;
use super::leads::Leads;
use sandbox_changes::APPLYING;
use sandbox_changes::undo::{Content, History, Item, Left, Old, Save, State, in_git_directory};
use sandbox_plan::guards::walk;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Change,
    Conflict,
    Lost,
}

pub struct Row<'a> {
    pub old: Option<Old<'a>>,
    pub now: Option<State>,
    pub verdict: Verdict,
    /// Whether its saved file is no longer as it was saved.
    pub is_altered: bool,
    /// Whether `old` is what the user wrote during the run.
    pub is_shared: bool,
    /// Then, what it held before the run.
    pub first: Option<Save>,
    /// Whether it is a conflict because it could make a run's file run outside.
    pub is_risky: bool,
    left: Left,
}

pub struct Plan<'a> {
    /// A directory comes before what it holds. A path that is as it was has no row.
    pub rows: BTreeMap<PathBuf, Row<'a>>,
    /// The directories that this undo has opened to their owner, with the modes that they had.
    pub opened: BTreeMap<PathBuf, u32>,
}

pub fn path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

impl<'a> Plan<'a> {
    /// `own` is what this undo has done so far. With no path `selected`, all are.
    pub fn new(
        comparer: &Comparer,
        leads: &Leads,
        root: &Path,
        history: &History<'a>,
        own: &History,
        selected: &[PathBuf],
        spares_git: bool,
    ) -> io::Result<Plan<'a>> {
        let was_directory = |it: Item| {
            Some((
                path(it.path).to_owned(),
                it.old
                    .filter(|it| it.state.is_directory() && it.content == Content::Untouched)?
                    .state
                    .mode,
            ))
        };
        let mut plan = Plan {
            rows: BTreeMap::new(),
            opened: own.items().filter_map(was_directory).collect(),
        };
        let mut git = GitDirectories::new(comparer, history);
        let items = history.items().filter(|it| {
            (it.old.is_some() || it.left != Left::Absent) && !(spares_git && git.keeps(it))
        });
        let others = other_names(root, history, comparer)?;
        let others = others
            .iter()
            .map(|(name, old, left)| (name.as_path(), Some(*old), *left, false));
        for (path, old, left, is_unchanged) in items
            .map(|it| (path(it.path), it.old, it.left, it.is_unchanged()))
            .chain(others)
        {
            let is_selected = selected.is_empty() || selected.iter().any(|it| path.starts_with(it));
            let is_on_the_way = old.is_some_and(|it| it.state.is_directory())
                && selected.iter().any(|it| it.starts_with(path));
            if let Some(row) = (is_selected || is_on_the_way)
                .then(|| plan.judge(comparer, own, path, old, left))
                .flatten()
                && (is_selected || row.now.is_none_or(|it| !it.is_directory()))
                && (row.verdict != Verdict::Conflict || !is_unchanged)
            {
                let item = history.item(path.as_os_str().as_bytes());
                let (is_shared, first) = item.map_or((false, None), |it| (it.is_shared, it.first));
                plan.rows.insert(
                    path.into(),
                    Row {
                        is_shared,
                        first,
                        ..row
                    },
                );
            }
        }
        let conflicts = plan
            .rows
            .iter()
            .filter(|it| it.1.verdict == Verdict::Conflict);
        let put_back = comparer.put_back(
            conflicts
                .filter_map(|(path, it)| Some((path.as_path(), it.now?, it.left)))
                .collect(),
        );
        for path in Vec::from_iter(put_back.into_iter().map(PathBuf::from)) {
            plan.rows
                .entry(path)
                .and_modify(|it| it.verdict = Verdict::Change);
        }
        plan.rows
            .values_mut()
            .filter(|it| it.verdict == Verdict::Change)
            .for_each(|it| it.find_content(comparer));
        plan.keep_only_copies();
        plan.keep_repositories_whole();
        for (path, row) in &mut plan.rows {
            let is_risky = |old| leads.is_risky(comparer, history, path, &old);
            if row.verdict == Verdict::Change && row.old.is_some_and(is_risky) {
                (row.verdict, row.is_risky) = (Verdict::Conflict, true);
            }
        }
        plan.keep_what_conflicts_need(comparer);
        Ok(plan)
    }

    fn judge(
        &self,
        comparer: &Comparer,
        own: &History,
        path: &Path,
        old: Option<Old<'a>>,
        left: Left,
    ) -> Option<Row<'a>> {
        let row = |now, verdict| {
            Some(Row {
                old,
                now,
                verdict,
                is_altered: false,
                is_shared: false,
                first: None,
                is_risky: false,
                left,
            })
        };
        let found = match (comparer.look(path), left) {
            (Ok(found), _) => found,
            // The undo opens that directory, and then looks again.
            (Err(error), Left::Exactly(it) | Left::Open(it))
                if error.kind() == ErrorKind::PermissionDenied =>
            {
                return row(Some(it), Verdict::Change);
            }
            (Err(error), _) if error.kind() == ErrorKind::PermissionDenied => {
                return row(None, Verdict::Change);
            }
            (Err(_), _) => return row(None, Verdict::Lost),
        };
        let mut now = found.as_ref().map(State::of);
        if let Some((now, mode)) = now
            .as_mut()
            .filter(|it| it.is_directory())
            .zip(self.opened.get(path))
        {
            now.mode = *mode;
        }
        if comparer.is_as_before(path, now, old.as_ref()) {
            return None;
        }
        let is_half_done = now
            .is_none_or(|it| it.is_directory() && !self.opened.contains_key(path))
            && own.item(path.as_os_str().as_bytes()).is_some();
        let changed = found.map_or((0, 0), |it| (it.st_ctime, it.st_ctime_nsec));
        row(
            now,
            if is_half_done || comparer.is_as_left(now, changed, left) {
                Verdict::Change
            } else {
                Verdict::Conflict
            },
        )
    }

    /// A file that was moved, and is lost under its old name, stays under its new one.
    fn keep_only_copies(&mut self) {
        let lost = self.rows.values().filter(|it| it.verdict == Verdict::Lost);
        let lost = lost.filter_map(|it| it.old.map(|it| it.state).filter(State::is_file));
        let (inodes, contents): (HashSet<_>, HashSet<_>) =
            lost.map(|it| (it.inode, (it.size, it.modified))).unzip();
        let is_lost = |it: State| {
            it.is_file()
                && (inodes.contains(&it.inode) || contents.contains(&(it.size, it.modified)))
        };
        let copies = self
            .rows
            .values_mut()
            .filter(|it| it.verdict == Verdict::Change && it.now.is_some_and(is_lost));
        copies.for_each(|it| it.verdict = Verdict::Conflict);
    }

    /// Nothing is removed from a repository in which something has changed since.
    fn keep_repositories_whole(&mut self) {
        let repository =
            |path: &Path| in_git_directory(path.as_os_str().as_bytes()).map(|it| it.0.to_vec());
        let conflicts = self
            .rows
            .iter()
            .filter(|it| it.1.verdict == Verdict::Conflict);
        let in_use = HashSet::<_>::from_iter(conflicts.filter_map(|it| repository(it.0)));
        let removals = self.rows.iter_mut().filter(|(path, it)| {
            it.old.is_none() && repository(path).is_some_and(|it| in_use.contains(&it))
        });
        removals.for_each(|it| it.1.verdict = Verdict::Conflict);
    }

    /// A directory stays if anything in it does, and nothing comes back where its directory cannot.
    fn keep_what_conflicts_need(&mut self, comparer: &Comparer) {
        let changes = Vec::from_iter(
            self.rows
                .iter()
                .filter(|it| it.1.verdict == Verdict::Change)
                .map(|it| it.0.clone()),
        );
        for path in changes.iter().rev() {
            let goes = |name: &OsStr| {
                name == APPLYING
                    || self
                        .rows
                        .get(&path.join(name))
                        .is_some_and(|it| it.verdict == Verdict::Change && it.old.is_none())
            };
            let names = || {
                comparer
                    .project
                    .directory(path)
                    .and_then(|it| it.names())
                    .unwrap_or_default()
            };
            if self.rows[path].removes_directory() && !names().iter().all(|it| goes(it)) {
                self.rows
                    .entry(path.clone())
                    .and_modify(|it| it.verdict = Verdict::Conflict);
            }
        }
        for path in &changes {
            let is_directory = |dir: &Path| match self.rows.get(dir) {
                Some(Row {
                    verdict: Verdict::Change,
                    old,
                    ..
                }) => old.is_some_and(|it| it.state.is_directory()),
                _ => comparer.look(dir).map_or(true, |it| {
                    it.is_some_and(|it| State::of(&it).is_directory())
                }),
            };
            if self.rows[path].old.is_some() && !path.parent().is_none_or(is_directory) {
                self.rows
                    .entry(path.clone())
                    .and_modify(|it| it.verdict = Verdict::Conflict);
            }
        }
    }
}

impl Row<'_> {
    pub fn removes_directory(&self) -> bool {
        self.now.is_some_and(|it| it.is_directory())
            && self.old.is_none_or(|it| !it.state.is_directory())
    }

    fn find_content(&mut self, comparer: &Comparer) {
        let Some(Old {
            state,
            content,
            saved_as,
            ..
        }) = self.old
        else {
            return;
        };
        let is_there = match content {
            Content::Saved(save) => {
                let saved = comparer.saves.look(save.name().as_ref()).ok().flatten();
                self.is_altered = save.is_link
                    && saved.is_some_and(|it| {
                        it.inode == state.inode && (it.size, it.modified) != saved_as
                    });
                saved.is_some()
            }
            Content::Untouched => {
                [libc::S_IFDIR, libc::S_IFIFO].contains(&state.kind())
                    || self.now.is_some_and(|it| it.kind() == state.kind())
            }
            content => content != Content::Lost,
        };
        self.verdict = if is_there {
            Verdict::Change
        } else {
            Verdict::Lost
        };
    }
}

/// The names, which the run has not used, of files that it has changed through another.
fn other_names<'a>(
    root: &Path,
    history: &History<'a>,
    comparer: &Comparer,
) -> io::Result<Vec<(PathBuf, Old<'a>, Left)>> {
    let is_link = |old: &Old| matches!(old.content, Content::Saved(save) if save.is_link);
    let (linked, mut found) = (
        HashMap::<_, _>::from_iter(history.linked().filter(|it| !is_link(&it.1))),
        Vec::new(),
    );
    walk(root, &mut |name, kind| {
        let name = name.strip_prefix(root).unwrap_or(name);
        let inode = kind
            .is_ok_and(|it| it.is_file())
            .then(|| root.join(name).symlink_metadata().ok())
            .flatten()
            .map(|it| it.ino());
        if let Some(old) = inode.and_then(|it| linked.get(&it))
            && history.item(name.as_os_str().as_bytes()).is_none()
            // The number may be in use again, for a later file.
            && root.join(name).symlink_metadata().and_then(|it| it.created()).map_or(true, |it| it < std::time::UNIX_EPOCH + comparer.start)
        {
            found.push((name.into(), *old, Left::Open(old.state)));
        }
        Ok(!linked.is_empty())
    })?;
    Ok(found)
}
