//! A directory tree that is entered by descriptor, and never left through a symlink or a mount.

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{
    AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, openat, openat2, readlinkat, renameat,
};
use nix::sys::stat::{FchmodatFlags, FileStat, Mode, fchmodat, fstat, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, Whence, lseek, unlinkat};
use policy_format::text::escape;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Seconds and nanoseconds.
pub type Time = (i64, i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    File,
    Directory,
    Symlink,
    Special,
    /// How overlayfs marks what is deleted.
    Whiteout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub kind: Type,
    /// Without the set-id and sticky bits.
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub has_other_names: bool,
    pub modified: Time,
    pub changed: Time,
}

impl Node {
    fn of(found: FileStat) -> Node {
        Node {
            kind: match found.st_mode & libc::S_IFMT {
                libc::S_IFREG => Type::File,
                libc::S_IFDIR => Type::Directory,
                libc::S_IFLNK => Type::Symlink,
                libc::S_IFCHR if found.st_rdev == 0 => Type::Whiteout,
                _ => Type::Special,
            },
            mode: found.st_mode & 0o777,
            size: found.st_size.cast_unsigned(),
            inode: found.st_ino,
            has_other_names: found.st_nlink > 1,
            modified: (found.st_mtime, found.st_mtime_nsec),
            changed: (found.st_ctime, found.st_ctime_nsec),
        }
    }

    pub fn is_directory(&self) -> bool {
        self.kind == Type::Directory
    }

    /// Whether `now` is this node, unchanged. A change to a directory's entries does not count.
    pub fn is_still(&self, now: &Node) -> bool {
        let file = |node: &Node| (node.inode, node.size, node.modified);
        // Replacing one name of a file changes the ctime of the others.
        let is_untouched = self.has_other_names || self.changed == now.changed;
        (self.kind, self.mode) == (now.kind, now.mode)
            && (self.is_directory() || (file(self) == file(now) && is_untouched))
    }

    pub fn has_changed_since(&self, time: Time) -> bool {
        match self.changed {
            // This file system rounds down to one or two seconds.
            (seconds, 0) => seconds + 1 >= time.0,
            changed => changed >= time,
        }
    }
}

/// Adds the path to an error, and keeps its kind.
pub fn about<E: Into<io::Error>>(path: impl AsRef<Path>) -> impl FnOnce(E) -> io::Error {
    move |error| {
        let error = error.into();
        io::Error::new(error.kind(), format!("{}: {error}", escape(path.as_ref())))
    }
}

pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

/// The value of an extended attribute.
pub fn attribute(file: &File, name: &str) -> io::Result<Option<Vec<u8>>> {
    match sandbox_sys::attribute(file, name) {
        Err(Errno::ENODATA) => Ok(None),
        value => Ok(Some(value?)),
    }
}

/// Sets an extended attribute. `None` removes it.
pub fn set_attribute(file: &File, name: &str, value: Option<&[u8]>) -> io::Result<()> {
    Ok(sandbox_sys::set_attribute(file, name, value)?)
}

/// Holes stay holes: a program can make a terabyte of them in no time. The kernel makes a reflink if it can.
pub fn copy_contents(mut from: &File, mut to: &File, size: u64) -> io::Result<()> {
    let mut end = 0;
    while end < size.cast_signed() {
        let start = match lseek(from, end, Whence::SeekData) {
            Err(Errno::ENXIO) => break,
            start => start?,
        };
        end = lseek(from, start, Whence::SeekHole)?;
        from.seek(SeekFrom::Start(start.cast_unsigned()))?;
        to.seek(SeekFrom::Start(start.cast_unsigned()))?;
        io::copy(&mut from.take((end - start).cast_unsigned()), &mut to)?;
    }
    to.set_len(size)
}

pub struct Tree(pub File);

fn open(from: impl AsFd, path: &Path, flags: OFlag, limits: ResolveFlag) -> io::Result<File> {
    let how = OpenHow::new()
        .flags(flags | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK | OFlag::O_NOCTTY)
        .resolve(limits | ResolveFlag::RESOLVE_NO_SYMLINKS);
    Ok(openat2(from, path, how).map_err(about(path))?.into())
}

impl Tree {
    /// `path` has no symlink.
    pub fn at(path: &Path) -> io::Result<Tree> {
        open(AT_FDCWD, path, OFlag::O_DIRECTORY, ResolveFlag::empty()).map(Tree)
    }

    fn open(&self, path: &Path, flags: OFlag) -> io::Result<File> {
        let limits = ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_XDEV;
        let is_own = path.as_os_str().is_empty();
        let path = if is_own { Path::new(".") } else { path };
        open(&self.0, path, flags, limits)
    }

    pub fn directory(&self, path: impl AsRef<Path>) -> io::Result<Tree> {
        self.open(path.as_ref(), OFlag::O_DIRECTORY).map(Tree)
    }

    /// The directory that holds `path`, and its name there.
    pub fn parent<'p>(&self, path: &'p Path) -> io::Result<(Tree, &'p OsStr)> {
        let parent = self.directory(path.parent().unwrap_or(path))?;
        Ok((parent, path.file_name().unwrap_or_default()))
    }

    /// Opens a regular file for reading.
    pub fn file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let file = self.open(path.as_ref(), OFlag::O_RDONLY)?;
        match file.metadata()?.is_file() {
            true => Ok(file),
            false => Err(about(path)(io::Error::other("not a regular file"))),
        }
    }

    /// Opens the subdirectory `name`, which is made if it is absent.
    pub(super) fn create_directory(&self, name: &str) -> io::Result<Tree> {
        match mkdirat(&self.0, name, Mode::S_IRWXU) {
            Ok(()) | Err(Errno::EEXIST) => self.directory(name),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Opens the file `name` for writing. It is made, or emptied.
    pub(super) fn create_file(&self, name: &str) -> io::Result<File> {
        let flags = OFlag::O_CREAT | OFlag::O_TRUNC | OFlag::O_WRONLY | OFlag::O_NOFOLLOW;
        let mode = Mode::S_IRUSR | Mode::S_IWUSR;
        Ok(openat(&self.0, name, flags | OFlag::O_CLOEXEC, mode)?.into())
    }

    pub fn target(&self, link: &Path) -> io::Result<OsString> {
        let (parent, name) = self.parent(link)?;
        readlinkat(&parent.0, name).map_err(about(link))
    }

    pub fn node(&self) -> io::Result<Node> {
        Ok(Node::of(fstat(&self.0)?))
    }

    pub fn look(&self, name: &OsStr) -> io::Result<Option<Node>> {
        match fstatat(&self.0, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) => Ok(None),
            found => Ok(Some(Node::of(found?))),
        }
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::from_fd(self.directory("")?.0.into())?.iter() {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).into()),
            }
        }
        Ok(names)
    }

    /// Removes all that this directory holds. Subdirectories move up into it first, so that no
    /// depth is too great.
    pub fn empty(&self) -> io::Result<()> {
        let mut pending = self.names()?;
        while let Some(name) = pending.pop() {
            if self.unlink_or_unlock(&name)?.is_none() {
                continue;
            }
            let dir = self.directory(&name)?;
            for child in dir.names()? {
                if let Some(inode) = dir.unlink_or_unlock(&child)? {
                    let moved = OsString::from(inode.to_string());
                    renameat(&dir.0, &*child, &self.0, &*moved)?;
                    pending.push(moved);
                }
            }
            unlinkat(&self.0, &*name, UnlinkatFlags::RemoveDir)?;
        }
        Ok(())
    }

    /// Removes `name`, unless it is a directory. That is opened to its owner, and its inode returned.
    fn unlink_or_unlock(&self, name: &OsStr) -> io::Result<Option<u64>> {
        let Some(dir) = self.look(name)?.filter(Node::is_directory) else {
            unlinkat(&self.0, name, UnlinkatFlags::NoRemoveDir)?;
            return Ok(None);
        };
        if dir.mode & 0o700 != 0o700 {
            // The scanner may not change modes, and no mode keeps it out. For others, the next step fails.
            let _ = fchmodat(&self.0, name, Mode::S_IRWXU, FchmodatFlags::FollowSymlink);
        }
        Ok(Some(dir.inode))
    }
}
