//! Resolves a path on the host, and notes each symlink on the way.

use crate::platform;
use crate::symlinks::{self, Cursor};
use nix::errno::Errno;
use nix::sys::stat::{fstat, lstat};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory,
    File,
    /// A device, socket or FIFO.
    Special,
    Absent,
}

/// A resolved path, and what is there.
#[derive(Clone, Debug)]
pub struct Place {
    /// Absolute, with no symlink, `.` or `..`.
    pub path: PathBuf,
    pub kind: Kind,
    /// Whether the file has other hard links.
    pub has_other_names: bool,
    /// The symlinks that led here. A restriction prevents their replacement.
    pub links: Vec<PathBuf>,
    /// Resolution stopped early, at `path`: a directory that this user cannot enter.
    pub is_blocked: bool,
}

impl Place {
    pub fn new(path: PathBuf, kind: Kind) -> Place {
        Place {
            path,
            kind,
            has_other_names: false,
            links: Vec::new(),
            is_blocked: false,
        }
    }
}

/// Remembers the real directories that it has seen, and does not look at them again.
#[derive(Default)]
pub struct Resolver(BTreeSet<OsString>);

impl Resolver {
    /// `path` is absolute.
    pub fn resolve(&mut self, path: &Path) -> io::Result<Place> {
        let mut place = match self.open(path) {
            Some(place) => place,
            None => {
                let mut position = Position {
                    place: Place::new(PathBuf::with_capacity(64), Kind::Directory),
                    known_directories: &mut self.0,
                };
                symlinks::follow(&mut position, path, true)?;
                position.place
            }
        };
        platform::respell(&mut place.path);
        place.links.iter_mut().for_each(platform::respell);
        Ok(place)
    }

    /// Resolves `path`, if it exists and can be reached.
    pub fn existing(&mut self, path: &Path) -> Option<Place> {
        let place = self.resolve(path).ok()?;
        (place.kind != Kind::Absent && !place.is_blocked).then_some(place)
    }

    /// Resolves a path that has no symlink with one system call, which saves much of the start-up time.
    fn open(&mut self, path: &Path) -> Option<Place> {
        let bytes = path.as_os_str().as_bytes();
        let bytes = bytes
            .strip_suffix(b"/")
            .filter(|it| !it.is_empty())
            .unwrap_or(bytes);
        let (path, mut names) = (
            Path::new(OsStr::from_bytes(bytes)),
            bytes.split(|byte| *byte == b'/'),
        );
        if names.next() != Some(b"") || names.any(|name| matches!(name, b"" | b"." | b"..")) {
            return None;
        }
        if self.0.contains(path.as_os_str()) {
            return Some(Place::new(path.into(), Kind::Directory));
        }
        let parent = OsStr::from_bytes(&bytes[..bytes.iter().rposition(|it| *it == b'/')?]);
        let found = match self.0.contains(parent) {
            true => lstat(path),
            false => platform::open_exact(path)
                .and_then(fstat)
                .inspect(|_| _ = self.0.insert(parent.into())),
        };
        let found = match found {
            Err(Errno::ENOENT) => return Some(Place::new(path.into(), Kind::Absent)),
            found => found.ok()?,
        };
        let kind = match found.st_mode & libc::S_IFMT {
            libc::S_IFLNK => return None,
            libc::S_IFDIR => Kind::Directory,
            libc::S_IFREG => Kind::File,
            _ => Kind::Special,
        };
        self.0
            .extend((kind == Kind::Directory).then(|| path.into()));
        Some(Place {
            has_other_names: kind != Kind::Directory && found.st_nlink > 1,
            ..Place::new(path.into(), kind)
        })
    }
}

/// A resolution in progress on the host.
struct Position<'a> {
    place: Place,
    known_directories: &'a mut BTreeSet<OsString>,
}

impl Cursor for Position<'_> {
    fn enter(&mut self, name: &OsStr, _: bool) -> io::Result<Option<PathBuf>> {
        let place = &mut self.place;
        if place.is_blocked {
            return Ok(None);
        }
        place.path.push(name);
        if place.kind != Kind::Directory {
            (place.kind, place.has_other_names) = (Kind::Absent, false);
            return Ok(None);
        }
        if self.known_directories.contains(place.path.as_os_str()) {
            return Ok(None);
        }
        match place.path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                self.known_directories.insert(place.path.clone().into());
            }
            Ok(found) if found.is_symlink() => {
                let target = place.path.read_link()?;
                place.links.push(place.path.clone());
                place.path.pop();
                return Ok(Some(target));
            }
            Ok(found) => {
                place.kind = if found.is_file() {
                    Kind::File
                } else {
                    Kind::Special
                };
                place.has_other_names = found.nlink() > 1;
            }
            Err(error) if error.kind() == ErrorKind::NotFound => place.kind = Kind::Absent,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                place.is_blocked = place.path.pop();
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    fn leave(&mut self) -> io::Result<()> {
        match self.place.kind {
            _ if self.place.is_blocked => {}
            Kind::Directory => _ = self.place.path.pop(),
            // The kernel finds nothing behind an absent directory, not even its parent.
            _ => return Err(ErrorKind::NotFound.into()),
        }
        Ok(())
    }

    fn move_to_root(&mut self) {
        self.place.path.push("/");
    }
}
