//! Where a path has led, held open so that it cannot come to mean another place.

use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat, readlinkat};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};
use sandbox_plan::platform::open_exact_at;
use sandbox_plan::{Names, split_last};
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const HANDLE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

#[derive(Clone)]
pub struct Locator {
    pub root: Arc<OwnedFd>,
    /// /proc/self/fd
    own_descriptors: Arc<OwnedFd>,
}

impl Locator {
    pub fn new() -> Result<Locator> {
        Ok(Locator {
            root: open("/", HANDLE, Mode::empty())?.into(),
            own_descriptors: open("/proc/self/fd", HANDLE, Mode::empty())?.into(),
        })
    }

    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.root.as_raw_fd(), self.own_descriptors.as_raw_fd()]
    }

    pub fn open_directory(&self, path: &Path) -> Result<OwnedFd> {
        open_exact_at(self.root.as_fd(), from_root(path), OFlag::O_DIRECTORY)
    }

    /// The entry at `path`, which has no symlink before its last name.
    pub fn entry(&self, path: PathBuf) -> Result<Location> {
        let (parent, name) = split_last(&path).unwrap_or((&path, ".".as_ref()));
        let (dir, name) = (self.open_directory(parent)?, name.to_owned());
        let found = match fstatat(&dir, &*name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) => None,
            found => Some(found?),
        };
        Ok(Location::new(path, dir.into(), name, found))
    }

    /// The file that one of the kernel's links in /proc stands for.
    pub fn behind(&self, link: &Path) -> Result<Location> {
        self.of_descriptor(openat(&*self.root, from_root(link), HANDLE, Mode::empty())?)
    }

    pub fn of_descriptor(&self, file: OwnedFd) -> Result<Location> {
        let (dir, name) = (self.own_descriptors.clone(), file.as_raw_fd().to_string());
        let path = PathBuf::from(readlinkat(&*dir, &*name)?);
        let former = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
        let former = former.map(|path| OsStr::from_bytes(path).into());
        let location = Location::new(path, dir, name.into(), Some(fstat(&file)?));
        let held = Some(Held { file, former });
        Ok(Location { held, ..location })
    }
}

pub fn own_path(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub fn from_root(path: &Path) -> &Path {
    match &path.as_os_str().as_bytes()[1..] {
        [] => ".".as_ref(),
        rest => OsStr::from_bytes(rest).as_ref(),
    }
}

/// Where a path has led: the entry `name` of the directory `dir`.
pub struct Location {
    /// The real path. That of a pipe or the like is not absolute.
    pub path: PathBuf,
    pub dir: Arc<OwnedFd>,
    pub name: OsString,
    pub found: Option<FileStat>,
    /// The symlinks that were followed, and the path before that.
    pub links: Vec<PathBuf>,
    spelled: Option<PathBuf>,
    /// If it was named by a descriptor. The entry is then the broker's own link in /proc.
    held: Option<Held>,
}

struct Held {
    file: OwnedFd,
    /// The path that the file had, if it may have been removed.
    former: Option<PathBuf>,
}

impl Location {
    fn new(path: PathBuf, dir: Arc<OwnedFd>, name: OsString, found: Option<FileStat>) -> Self {
        let (links, spelled, held) = (Vec::new(), None, None);
        Location {
            path,
            dir,
            name,
            found,
            links,
            spelled,
            held,
        }
    }

    /// The same, reached from the path `spelled` by way of `links`.
    pub fn by_way_of(self, links: Vec<PathBuf>, spelled: Option<PathBuf>) -> Location {
        Location {
            links,
            spelled,
            ..self
        }
    }

    /// The same entry, for another thread. It must not have been named by a descriptor.
    pub fn entry(&self) -> Location {
        Location::new(
            self.path.clone(),
            self.dir.clone(),
            self.name.clone(),
            self.found,
        )
    }

    pub fn is(&self, kind: libc::mode_t) -> bool {
        self.found
            .is_some_and(|it| it.st_mode & libc::S_IFMT == kind)
    }

    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    /// Whether it was named by a descriptor, and its path no longer leads to it.
    pub fn is_removed(&self) -> bool {
        let is_there = || {
            nix::sys::stat::lstat(&self.path).ok().map(|it| it.st_ino)
                == self.found.map(|it| it.st_ino)
        };
        self.held.as_ref().is_some_and(|it| it.former.is_some()) && !is_there()
    }

    /// Its path, or the one that it had if it may have been removed.
    pub fn last_path(&self) -> &Path {
        let former = self.held.as_ref().and_then(|it| it.former.as_ref());
        former.unwrap_or(&self.path)
    }

    pub fn into_descriptor(self) -> Option<OwnedFd> {
        self.held.map(|it| it.file)
    }

    /// The paths by which it is judged: the real one, the one that it had, and the one that was given
    /// if that leads through a symlink which a restriction names.
    pub fn paths(&self, names: &Names) -> impl Iterator<Item = &PathBuf> {
        let is_spelled = self.links.iter().any(|link| names.is_spelled(link));
        let spelled = self.spelled.iter().filter(move |_| is_spelled);
        let former = self.held.iter().flat_map(|it| &it.former);
        spelled.chain(former).chain([&self.path])
    }

    /// Opens the entry, and never follows a symlink that has taken its place.
    pub fn open(&self, flags: OFlag, mode: Mode) -> Result<OwnedFd> {
        let flags = match self.held {
            Some(_) => flags - OFlag::O_NOFOLLOW,
            None => flags | OFlag::O_NOFOLLOW,
        };
        openat(&*self.dir, &*self.name, flags | OFlag::O_CLOEXEC, mode)
    }

    /// Calls `act` with a path that leads to this very file, even if it is a symlink.
    pub fn with_path<T>(self, act: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let file = match self.held {
            Some(held) => held.file,
            None => self.open(HANDLE, Mode::empty())?,
        };
        act(&own_path(&file))
    }
}
