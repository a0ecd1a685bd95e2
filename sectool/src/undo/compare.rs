//! Comparing what a path holds now with what it held before a run, and with what the run has left.

use crate::records;
use nix::fcntl::AtFlags;
use nix::sys::stat::{FchmodatFlags, FileStat, Mode, fchmodat, fstatat};
use sandbox_changes::undo::{Content, History, Left, Old, Save, State};
use sandbox_changes::{Time, Tree, acl};
use sandbox_events::record::Run;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

pub struct Comparer {
    pub project: Tree,
    pub saves: Tree,
    /// When the run started and ended, since 1970.
    pub start: Duration,
    pub end: Duration,
    /// The project's later runs and undos.
    pub later: Vec<Run>,
}

/// A saved file keeps its mode, which may close it.
pub fn open_save(saves: &Tree, save: Save) -> io::Result<File> {
    saves.file(save.name()).or_else(|error| {
        let is_only_name = saves
            .look(save.name().as_ref())?
            .is_some_and(|it| !it.has_other_names);
        if error.kind() == ErrorKind::PermissionDenied && is_only_name {
            fchmodat(
                &saves.0,
                &*save.name(),
                Mode::S_IRUSR,
                FchmodatFlags::NoFollowSymlink,
            )?;
        }
        saves.file(save.name())
    })
}

fn have_same_bytes(a: File, b: File) -> io::Result<bool> {
    let [mut a, mut b] = [a, b].map(|it| BufReader::with_capacity(1 << 16, it));
    loop {
        let (first, second) = (a.fill_buf()?, b.fill_buf()?);
        let length = first.len().min(second.len());
        if length == 0 || first[..length] != second[..length] {
            return Ok(first.is_empty() && second.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}

impl Comparer {
    /// Nothing lies behind a symlink. It fails if a directory on the way is closed, or is another mount.
    pub fn look(&self, path: &Path) -> io::Result<Option<FileStat>> {
        let flags = AtFlags::AT_SYMLINK_NOFOLLOW | AtFlags::AT_EMPTY_PATH;
        match self
            .project
            .parent(path)
            .and_then(|(dir, name)| Ok(fstatat(&dir.0, name, flags)?))
        {
            Err(error)
                if [
                    ErrorKind::NotFound,
                    ErrorKind::NotADirectory,
                    io::Error::from_raw_os_error(libc::ELOOP).kind(),
                ]
                .contains(&error.kind()) =>
            {
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    pub fn is_as_before(&self, path: &Path, now: Option<State>, old: Option<&Old>) -> bool {
        self.is_as_saved(path, now, old, &self.saves)
    }

    /// `old` is from the run that has these `saves`.
    pub fn is_as_saved(
        &self,
        path: &Path,
        now: Option<State>,
        old: Option<&Old>,
        saves: &Tree,
    ) -> bool {
        now.zip(old)
            .map_or(now.is_none() && old.is_none(), |(now, old)| {
                (now.mode, now.owner.1) == (old.state.mode, old.state.owner.1)
                    && self.has_content(path, now, old, saves)
                    && self
                        .open(path, now)
                        .and_then(|it| acl::get(&it, acl::ACCESS).ok())
                        .is_none_or(|it| it.as_deref() == old.acl)
            })
    }

    /// A file or a directory that can be read.
    pub fn open(&self, path: &Path, now: State) -> Option<File> {
        match now.is_directory() {
            true => self.project.directory(path).ok().map(|it| it.0),
            false => now.is_file().then(|| self.project.file(path).ok())?,
        }
    }

    fn has_content(&self, path: &Path, now: State, old: &Old, saves: &Tree) -> bool {
        let looks_alike = (now.size, now.modified) == (old.state.size, old.state.modified);
        match old.content {
            Content::Untouched => true,
            Content::Lost => looks_alike,
            Content::Target(target) => self
                .project
                .target(path)
                .is_ok_and(|it| it.as_bytes() == target),
            // A run can set a time back.
            Content::Saved(save) => {
                now.size == old.state.size
                    && open_save(saves, save)
                        .and_then(|saved| have_same_bytes(saved, self.project.file(path)?))
                        .unwrap_or(looks_alike && now.inode == old.state.inode)
            }
        }
    }

    /// `changed` is the time of the last change to its inode.
    pub fn is_as_left(&self, now: Option<State>, changed: Time, left: Left) -> bool {
        let end = (
            self.end.as_secs().cast_signed(),
            self.end.subsec_nanos().into(),
        );
        match (now, left) {
            (None, left) => matches!(left, Left::Absent | Left::Unknown),
            (Some(_), Left::Absent) => false,
            (Some(_), Left::Unknown) => changed <= end,
            (Some(now), Left::Open(left)) => {
                now.is_file()
                    && now.inode == left.inode
                    && (changed <= end || (now.modified <= end && now.mode == left.mode))
            }
            (Some(now), Left::Exactly(left)) => {
                let has_content = [libc::S_IFREG, libc::S_IFLNK].contains(&now.kind());
                now.mode == left.mode
                    && (!has_content || (now.size, now.modified) == (left.size, left.modified))
            }
        }
    }

    /// Those of `doubtful` that a later run has found as this one had left them, and that an undo has put back since.
    pub fn put_back<'p>(&self, mut doubtful: Vec<(&'p Path, State, Left)>) -> Vec<&'p Path> {
        let mut found = Vec::new();
        for run in &self.later {
            let journal = (!doubtful.is_empty())
                .then(|| records::journal(run).ok()?)
                .flatten()
                .unwrap_or_default();
            let (Ok(history), Ok(saves)) =
                (History::read(&journal), File::open(&run.dir).map(Tree))
            else {
                continue;
            };
            let is_same = |&mut (path, now, left): &mut (&Path, State, Left)| {
                history
                    .item(path.as_os_str().as_bytes())
                    .and_then(|it| it.old)
                    .is_some_and(|old| {
                        old.content != Content::Untouched
                            && now.mode == old.state.mode
                            && self.is_as_left(Some(old.state), old.state.modified, left)
                            && self.has_content(path, now, &old, &saves)
                    })
            };
            found.extend(doubtful.extract_if(.., is_same).map(|it| it.0));
        }
        found
    }
}
