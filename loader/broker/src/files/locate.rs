//! Finding what a path of the program's leads to.
//!
//! A path is made absolute, its symlinks are replaced by their targets, and its directory is then
//! opened from the root with no symlink allowed. So the path that is judged is the one that is used,
//! whatever the program does to its descriptors meanwhile.

use super::{Call, procfs};
use crate::request::Name;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat, readlinkat};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};
use sandbox_plan::Names;
use sandbox_plan::platform::open_exact_at;
use sandbox_plan::symlinks::{self, Cursor};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

const HANDLE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

pub struct Locator {
    root: OwnedFd,
    /// /proc/self/fd
    own_descriptors: Arc<OwnedFd>,
}

impl Locator {
    pub fn new() -> Result<Locator> {
        Ok(Locator {
            root: open("/", HANDLE, Mode::empty())?,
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
        let dir = self.open_directory(path.parent().unwrap_or(&path))?;
        let name = path.file_name().unwrap_or(".".as_ref()).to_owned();
        let found = match fstatat(&dir, &*name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) => None,
            found => Some(found?),
        };
        Ok(Location::new(path, dir.into(), name, found))
    }

    /// The file that one of the kernel's links in /proc stands for.
    fn behind(&self, link: &Path) -> Result<Location> {
        let file = openat(&self.root, from_root(link), HANDLE, Mode::empty())?;
        let (dir, name) = (self.own_descriptors.clone(), file.as_raw_fd().to_string());
        let path = PathBuf::from(readlinkat(&*dir, &*name)?);
        let former = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
        let former = former.map(|path| OsStr::from_bytes(path).into());
        let location = Location::new(path, dir, name.into(), Some(fstat(&file)?));
        let held = Some(Held { file, former });
        Ok(Location { held, ..location })
    }
}

fn from_root(path: &Path) -> &Path {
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
    links: Vec<PathBuf>,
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

    pub fn is(&self, kind: libc::mode_t) -> bool {
        self.found
            .is_some_and(|it| it.st_mode & libc::S_IFMT == kind)
    }

    pub fn is_held(&self) -> bool {
        self.held.is_some()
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
        act(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref())
    }
}

/// The last name of `text`, which `Path` would drop if it is `.`, and whether a slash follows it.
fn ending(text: &OsStr) -> (&[u8], bool) {
    let mut names = text.as_bytes().rsplit(|byte| *byte == b'/');
    let last = names.find(|name| !name.is_empty());
    (last.unwrap_or(b"."), text.as_bytes().ends_with(b"/"))
}

/// Whether `name` ends in `.` or `..`, or is the root. No call can change such an entry.
pub fn ends_in_dots(name: &Name) -> bool {
    matches!(ending(&name.text).0, b"." | b"..")
}

impl Call<'_> {
    /// The file that `name` leads to, or the entry where it would be.
    pub(super) fn locate_file(&self, name: &Name) -> Result<Location> {
        if name.text.is_empty() {
            let link = self.caller.proc(&start_link(name));
            return (self.broker.locator.behind(link.as_ref())).map_err(bad_descriptor);
        }
        let (is_dots, has_slash) = (ends_in_dots(name), ending(&name.text).1);
        let location = self.locate(name, name.follows || has_slash || is_dots)?;
        match location.found {
            None if is_dots => Err(Errno::ENOENT),
            Some(_) if (has_slash || is_dots) && !location.is(libc::S_IFDIR) => Err(Errno::ENOTDIR),
            _ => Ok(location),
        }
    }

    /// The entry that `name` makes, removes or renames. Its name keeps a final slash, to which the
    /// kernel then gives its own errors. It must not end in dots.
    pub(super) fn locate_entry(&self, name: &Name) -> Result<Location> {
        let mut location = self.locate(name, false)?;
        location
            .name
            .extend(ending(&name.text).1.then_some(OsStr::new("/")));
        Ok(location)
    }

    fn locate(&self, name: &Name, follows: bool) -> Result<Location> {
        let (locator, absolute) = (&self.broker.locator, self.absolute(name)?);
        let mut components = absolute.components();
        let spelled = (!components.any(|it| it == Component::ParentDir))
            .then(|| PathBuf::from_iter(absolute.components()));
        // Most paths have no symlink.
        match spelled.clone().map(|path| locator.entry(path)) {
            Some(Ok(location)) if follows && location.is(libc::S_IFLNK) => {}
            Some(Err(Errno::ELOOP | Errno::ENOTDIR)) | None => {}
            Some(location) => return location,
        }
        let mut walk = Walk {
            call: self,
            path: "/".into(),
            links: Vec::new(),
            held: None,
        };
        symlinks::follow(&mut walk, &absolute, follows)
            .map_err(|error| error.raw_os_error().map_or(Errno::ELOOP, Errno::from_raw))?;
        let location = walk.held.map_or_else(|| locator.entry(walk.path), Ok)?;
        Ok(Location {
            links: walk.links,
            spelled,
            ..location
        })
    }

    pub(super) fn absolute(&self, name: &Name) -> Result<PathBuf> {
        if name.text.as_bytes().starts_with(b"/") {
            return Ok(name.text.clone().into());
        }
        let start = self
            .caller
            .link(&start_link(name))
            .map_err(bad_descriptor)?;
        (start.is_absolute().then(|| start.join(&name.text))).ok_or(Errno::ENOTDIR)
    }
}

/// The link in the caller's /proc directory at which `name` starts.
fn start_link(name: &Name) -> String {
    match name.dir {
        libc::AT_FDCWD => "cwd".into(),
        fd => format!("fd/{fd}"),
    }
}

fn bad_descriptor(errno: Errno) -> Errno {
    match errno {
        Errno::ENOENT => Errno::EBADF,
        errno => errno,
    }
}

/// A path with symlinks, while they are replaced.
struct Walk<'a> {
    call: &'a Call<'a>,
    path: PathBuf,
    links: Vec<PathBuf>,
    /// What the last name stands for, if that is one of the kernel's links in /proc.
    held: Option<Location>,
}

impl Walk<'_> {
    fn go_on(&mut self) -> Result<()> {
        match self.held.take() {
            Some(held) if !held.is(libc::S_IFDIR) || !held.path.is_absolute() => {
                Err(Errno::ENOTDIR)
            }
            _ => Ok(()),
        }
    }
}

impl Cursor for Walk<'_> {
    fn enter(&mut self, name: &OsStr, follows: bool) -> io::Result<Option<PathBuf>> {
        self.go_on()?;
        let (call, locator) = (self.call, &self.call.broker.locator);
        self.path.push(name);
        let target = match follows.then(|| readlinkat(&locator.root, from_root(&self.path))) {
            // What is wrong with a name that is no symlink comes out when its directory is opened.
            None | Some(Err(Errno::EINVAL | Errno::ENOENT | Errno::ENOTDIR)) => return Ok(None),
            Some(target) => target?,
        };
        if procfs::is_kernel_link(&self.path) {
            call.may_follow_in_proc(&self.path)?;
            let held = self.held.insert(locator.behind(&self.path)?);
            self.path = held.path.clone();
            return Ok(None);
        }
        let target = procfs::own_directory(&self.path, call.caller)?.unwrap_or(target.into());
        self.links.push(self.path.clone());
        self.path.pop();
        Ok(Some(target))
    }

    fn leave(&mut self) -> io::Result<()> {
        self.go_on()?;
        // The kernel finds nothing behind what is absent or no directory, not even its parent.
        let root = &self.call.broker.locator.root;
        fstatat(root, &from_root(&self.path).join(".."), AtFlags::empty())?;
        self.path.pop();
        Ok(())
    }

    fn move_to_root(&mut self) {
        (self.path, self.held) = ("/".into(), None);
    }
}
