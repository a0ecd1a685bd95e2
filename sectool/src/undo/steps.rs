//! Carrying out a plan. Each step takes one path from one state to the next at once, and is recorded first.

use super::compare::{Comparer, open_save};
use super::plan::{Plan, Row, Verdict, path};
use crate::replace::{self, with_draft};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat};
use rustix::fs::{self, FileType, OFlags};
use sandbox_changes::undo::{Content, History, Old, Recorder, State, Touch};
use sandbox_changes::{APPLYING, Node, Tree, about, acl, copy_contents};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::Path;
use std::time::{Duration, SystemTime};

pub struct Steps<'a> {
    pub comparer: &'a Comparer,
    pub root: &'a Path,
    pub recorder: Recorder,
}

impl Steps<'_> {
    /// Opens to their owner the directories that it must change, and those on the way that the run has touched.
    /// Says whether there were any.
    pub fn open_directories(&mut self, history: &History, plan: &Plan) -> io::Result<bool> {
        let mut has_opened = false;
        let on_the_way = BTreeSet::from_iter(plan.rows.keys().flat_map(|it| it.ancestors()));
        let changes = plan
            .rows
            .iter()
            .filter(|it| it.1.verdict == Verdict::Change);
        let parents = BTreeSet::from_iter(changes.filter_map(|it| it.0.parent()));
        for dir in on_the_way
            .into_iter()
            .filter(|it| parents.contains(it) || history.item(it.as_os_str().as_bytes()).is_some())
        {
            let found = self
                .comparer
                .look(dir)
                .ok()
                .flatten()
                .map(|it| State::of(&it));
            if let Some(found) = found.filter(|it| it.is_directory() && it.mode & 0o700 != 0o700) {
                self.set_mode(dir, found.mode | 0o700)?;
                has_opened = true;
            }
        }
        Ok(has_opened)
    }

    pub fn take(&mut self, plan: &Plan) -> io::Result<()> {
        let changes = Vec::from_iter(
            plan.rows
                .iter()
                .filter(|it| it.1.verdict == Verdict::Change),
        );
        let is_directory = |old: Option<Old>| old.map(|it| it.state.is_directory());
        let is_removed = |row: &Row| {
            row.now
                .is_some_and(|now| Some(now.is_directory()) != is_directory(row.old))
        };
        // Removing comes first, because it makes room.
        for (path, row) in changes.iter().rev().filter(|it| is_removed(it.1)) {
            self.step(path, row.now, Touch::Remove, |parent, name, node| {
                node.iter()
                    .try_for_each(|it| replace::remove(parent, name, it))
            })?;
        }
        let mut made = Vec::from_iter(changes.iter().filter_map(|(path, row)| {
            Some((path, row.old?, row.now.filter(|_| !is_removed(row))))
        }));
        // Build tools compare times, so files go in the order in which they were written.
        made.sort_by_key(|(_, old, _)| (!old.state.is_directory()).then_some(old.state.modified));
        let saves = &self.comparer.saves;
        for (path, old, now) in made {
            match now {
                Some(now) if now.is_directory() => {
                    self.set_access(path, now, &old, old.state.mode | 0o700)?
                }
                Some(now)
                    if old.content == Content::Untouched && old.state.kind() == now.kind() =>
                {
                    self.set_mode(path, old.state.mode)?;
                    self.set_access(path, now, &old, old.state.mode)?
                }
                _ => self.step(path, now, Touch::Remove, |parent, name, node| {
                    with_draft(parent, name, node, || {
                        draft(parent, &old, now.is_some(), saves)
                    })
                })?,
            }
        }
        // A directory may close only when all in it is done.
        let mut modes = plan.opened.clone();
        modes.extend(changes.iter().filter_map(|(path, row)| {
            let old = row.old.filter(|it| it.state.is_directory())?.state;
            let has_group = self
                .comparer
                .look(path)
                .ok()?
                .is_some_and(|it| it.st_gid == old.owner.1);
            Some((
                (*path).clone(),
                if has_group {
                    old.mode
                } else {
                    for_other_group(old.mode)
                },
            ))
        }));
        for (dir, mode) in modes.iter().rev() {
            if self
                .comparer
                .look(dir)
                .ok()
                .flatten()
                .is_some_and(|it| State::of(&it).is_directory() && it.st_mode != *mode)
            {
                self.set_mode(dir, *mode)?;
            }
        }
        self.recorder.settle();
        Ok(())
    }

    /// `planned` is what the plan has found at `path`.
    fn step(
        &mut self,
        path: &Path,
        planned: Option<State>,
        touch: Touch,
        change: impl FnOnce(&Tree, &OsStr, Option<Node>) -> io::Result<()>,
    ) -> io::Result<()> {
        let attempt = || {
            let found = self.comparer.look(path)?;
            let marks = |it: State| {
                (
                    it.inode,
                    (!it.is_directory()).then_some((it.size, it.modified)),
                )
            };
            if found.as_ref().map(State::of).map(marks) != planned.map(marks) {
                return Err(io::Error::other("it has just changed"));
            }
            self.recorder.before(
                &self.root.iter().chain(path).collect::<std::path::PathBuf>(),
                found.as_ref(),
                touch,
            )?;
            self.recorder.announce()?;
            let (parent, name) = self.comparer.project.parent(path)?;
            let name = if name.is_empty() { ".".as_ref() } else { name };
            let changed = change(&parent, name, parent.look(name)?);
            changed.and(self.recorder.finish())
        };
        attempt().map_err(about(path))
    }

    fn set_access(&mut self, path: &Path, now: State, old: &Old, mode: u32) -> io::Result<()> {
        let Some(file) = self.comparer.open(path, now) else {
            return Ok(());
        };
        self.step(path, Some(now), Touch::Metadata, |_, _, _| {
            give_access(&file, old, mode)
        })
    }

    fn set_mode(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let now = self.comparer.look(path)?.map(|it| State::of(&it));
        self.step(path, now, Touch::Metadata, |parent, name, _| {
            Ok(fchmodat(
                &parent.0,
                name,
                Mode::from_bits_truncate(mode),
                FchmodatFlags::NoFollowSymlink,
            )?)
        })
    }
}

/// Prepares `old` in `parent`. A directory gets its mode later.
fn draft(parent: &Tree, old: &Old, replaces: bool, saves: &Tree) -> io::Result<()> {
    let (dir, private) = (&parent.0, fs::Mode::from_raw_mode(0o700));
    let (file, mode) = match old.content {
        Content::Target(target) => return Ok(fs::symlinkat(path(target), dir, APPLYING)?),
        Content::Saved(save) => {
            let (saved, flags) = (
                open_save(saves, save)?,
                OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC,
            );
            let file = File::from(fs::openat(dir, APPLYING, flags, private)?);
            copy_contents(&saved, &file, saved.metadata()?.len())?;
            // What was built from the run's version must look out of date.
            let (seconds, nanoseconds) = old.state.modified;
            let former = SystemTime::UNIX_EPOCH
                + Duration::new(seconds.max(0).cast_unsigned(), nanoseconds as u32);
            file.set_modified(if replaces && !save.is_output {
                SystemTime::now()
            } else {
                former
            })?;
            (file, old.state.mode)
        }
        _ if old.state.is_directory() => {
            fs::mkdirat(dir, APPLYING, private)?;
            (parent.directory(APPLYING)?.0, 0o700)
        }
        _ => {
            fs::mknodat(dir, APPLYING, FileType::Fifo, private, 0)?;
            (
                fs::openat(
                    dir,
                    APPLYING,
                    OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                    private,
                )?
                .into(),
                old.state.mode,
            )
        }
    };
    give_access(&file, old, mode)
}

/// With another group, the same mode would open a file to other people.
fn for_other_group(mode: u32) -> u32 {
    mode & (libc::S_IFMT | 0o707 | (mode & 0o007) << 3)
}

/// Gives `file` the owner, the group and the ACL of `old`, as far as this user can, and then `mode`.
fn give_access(file: &File, old: &Old, mode: u32) -> io::Result<()> {
    let (user, group) = old.state.owner;
    let mode = match (
        fchown(file, Some(user), None),
        fchown(file, None, Some(group)),
    ) {
        (Ok(()), Ok(())) => mode,
        (Err(_), Ok(())) => mode & 0o777,
        (_, Err(_)) => for_other_group(mode),
    };
    acl::set(file, acl::ACCESS, old.acl)?;
    file.set_permissions(PermissionsExt::from_mode(mode & 0o7777))
}
