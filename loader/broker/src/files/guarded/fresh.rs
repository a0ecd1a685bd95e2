//! Reading an entry whole, and replacing it by a file that no process has open.

use crate::files::location::Location;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};
use sandbox_plan::guards::DRAFT;
use sandbox_plan::guards::questions::Content;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

pub fn is_draft(path: &Path) -> bool {
    sandbox_plan::last_name(path).starts_with(DRAFT.as_bytes())
}

fn draft_name() -> String {
    format!("{DRAFT}{:x}", RandomState::new().hash_one(()))
}

pub fn errno(error: io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EIO, Errno::from_raw)
}

/// There is none for an absent entry.
pub fn read(at: &Location) -> Result<Option<Content>> {
    match at.found.map(|it| it.st_mode & libc::S_IFMT) {
        None => Ok(None),
        Some(libc::S_IFDIR) => Err(Errno::EISDIR),
        Some(libc::S_IFLNK) if !at.is_held() => {
            Ok(Some(Content::symlink(readlinkat(&*at.dir, &*at.name)?)))
        }
        Some(libc::S_IFREG) => {
            let file = at.open(OFlag::O_NONBLOCK | OFlag::O_NOCTTY, Mode::empty())?;
            Content::of_file(&file.into()).map(Some).map_err(errno)
        }
        Some(_) => Err(Errno::EACCES),
    }
}

fn create(dir: &OwnedFd, name: &str) -> Result<File> {
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    openat(dir, name, flags, Mode::empty()).map(File::from)
}

pub fn remove(at: &Location) -> Result<()> {
    unlinkat(&*at.dir, &*at.name, UnlinkatFlags::NoRemoveDir)
}

/// Its owner can always read the new file, so that a later run finds where it leads.
pub fn replace(at: &Location, content: &Content) -> Result<()> {
    let (dir, draft) = (&*at.dir, draft_name());
    let write = || {
        let mut file = create(dir, &draft)?;
        file.write_all(&content.bytes).map_err(errno)?;
        fchmod(file, Mode::from_bits_truncate(content.mode & 0o775 | 0o400))
    };
    let made = match content.is_symlink() {
        true => symlinkat(content.target(), dir, &*draft),
        false => write(),
    };
    made.and_then(|()| renameat(dir, &*draft, dir, &*at.name))
        .inspect_err(|_| _ = unlinkat(dir, &*draft, UnlinkatFlags::NoRemoveDir))
}

/// Fails as a change to the entries of `dir` would in this thread.
pub fn try_changing(dir: &OwnedFd) -> Result<()> {
    let draft = draft_name();
    create(dir, &draft).and_then(|_| unlinkat(dir, &*draft, UnlinkatFlags::NoRemoveDir))
}
