//! The saved files, which lie beside the journal in a directory that only the user can enter.

use super::journal::{JOURNAL, PREFIXES, Save, Tally};
use crate::{Tree, copy_contents, is_disk_full};
use nix::fcntl::AtFlags;
use nix::sys::stat::{FileStat, fstatat};
use nix::unistd::{UnlinkatFlags, linkat, unlinkat};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

pub struct Saves {
    pub dir: Tree,
    pub limit: u64,
    /// The next number for each kind.
    pub next: [u32; 2],
    /// The build output below this number has been dropped.
    dropped: u32,
}

/// What a file takes on the disk. An empty one still takes an inode.
fn weight(found: &FileStat) -> u64 {
    (found.st_blocks.cast_unsigned() * 512)
        .min(found.st_size.cast_unsigned().next_multiple_of(4096))
        .max(512)
}

impl Saves {
    pub fn new(dir: Tree, limit: u64) -> Saves {
        Saves {
            dir,
            limit,
            next: [0; 2],
            dropped: 0,
        }
    }

    /// Only build output ever makes room, and only for other files. So no run can push an earlier save out.
    pub fn keep(
        &mut self,
        project: &Tree,
        path: &Path,
        found: &FileStat,
        is_output: bool,
        may_link: bool,
        tally: &mut Tally,
    ) -> io::Result<Save> {
        let (kind, weight) = (usize::from(is_output), weight(found));
        let could_fit = !is_output && tally.saved[0].saturating_add(weight) <= self.limit;
        while (tally.saved[0] + tally.saved[1]).saturating_add(weight) > self.limit {
            if !could_fit || !self.drop_output(tally) {
                return Err(ErrorKind::QuotaExceeded.into());
            }
        }
        let mut save = Save {
            is_output,
            number: self.next[kind],
            is_link: may_link,
        };
        self.next[kind] += 1;
        save.is_link = may_link
            && linkat(
                &project.0,
                path,
                &self.dir.0,
                &*save.name(),
                AtFlags::empty(),
            )
            .is_ok();
        while !save.is_link
            && let Err(error) = self.copy(project, path, save)
        {
            if is_output
                || !is_disk_full(&error)
                || !(0..1000).fold(false, |any, _| self.drop_output(tally) | any)
            {
                return Err(error);
            }
        }
        tally.saved[kind] += weight;
        Ok(save)
    }

    /// It takes the place of a link of the same name, unless the file cannot be read.
    pub fn copy(&self, project: &Tree, path: &Path, save: Save) -> io::Result<()> {
        let remove = || _ = unlinkat(&self.dir.0, &*save.name(), UnlinkatFlags::NoRemoveDir);
        let from = project.file(path)?;
        remove();
        copy_contents(
            &from,
            &self.dir.create_file(&save.name())?,
            from.metadata()?.len(),
        )
        .inspect_err(|_| remove())
    }

    fn drop_output(&mut self, tally: &mut Tally) -> bool {
        while self.dropped < self.next[1] {
            let name = Save {
                is_output: true,
                number: self.dropped,
                is_link: false,
            }
            .name();
            self.dropped += 1;
            if let Ok(found) = fstatat(&self.dir.0, &*name, AtFlags::AT_SYMLINK_NOFOLLOW)
                && unlinkat(&self.dir.0, &*name, UnlinkatFlags::NoRemoveDir).is_ok()
            {
                (tally.saved[1], tally.lost[1]) = (
                    tally.saved[1].saturating_sub(weight(&found)),
                    tally.lost[1] + 1,
                );
                return true;
            }
        }
        false
    }
}

/// Removes the saves of one kind from the directory of a run that has ended. Says whether that was done in time.
pub fn drop_saves(dir: &Path, is_output: bool, deadline: Instant) -> io::Result<bool> {
    let kind = usize::from(is_output);
    for entry in dir.read_dir()?.flatten().filter(|it| {
        it.file_name()
            .as_bytes()
            .starts_with(PREFIXES[kind].as_bytes())
    }) {
        fs::remove_file(entry.path())?;
        if Instant::now() > deadline {
            return Ok(false);
        }
    }
    if let Ok(journal) = File::options()
        .read(true)
        .write(true)
        .open(dir.join(JOURNAL))
        && let Ok(mut tally) = Tally::read(&journal)
    {
        // That time stands for the end of a run that was killed.
        let written = journal.metadata()?.modified()?;
        tally.saved[kind] = 0;
        tally
            .write(&journal)
            .and_then(|()| journal.set_modified(written))?;
    }
    Ok(true)
}
