//! Following a path to where it really leads, noting each symlink on the way.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory,
    File,
    /// A device, socket or FIFO.
    Special,
    Absent,
}

#[derive(Clone, Debug)]
pub struct Place {
    /// Absolute, with no symlink, `.` or `..`.
    pub path: PathBuf,
    pub kind: Kind,
    pub has_other_names: bool,
    /// The symlinks that led here.
    pub links: Vec<PathBuf>,
    /// `path` is a directory on the way, which this user cannot enter.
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

/// Remembers the real directories that it has seen, so that most paths take one system call.
#[derive(Default)]
pub struct Resolver(BTreeSet<OsString>);

impl Resolver {
    /// `path` is absolute.
    pub fn resolve(&mut self, path: &Path) -> io::Result<Place> {
        let mut place = Place::new(PathBuf::with_capacity(64), Kind::Directory);
        self.follow(&mut place, path)?;
        Ok(place)
    }

    /// The place, if it exists and can be reached.
    pub fn existing(&mut self, path: &Path) -> Option<Place> {
        let place = self.resolve(path).ok()?;
        (place.kind != Kind::Absent && !place.is_blocked).then_some(place)
    }

    fn follow(&mut self, place: &mut Place, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match component {
                _ if place.is_blocked => break,
                Component::Normal(name) => {
                    place.path.push(name);
                    self.look(place)?;
                }
                // The kernel finds nothing behind an absent directory, not even its parent.
                Component::ParentDir if place.kind != Kind::Directory => {
                    return Err(ErrorKind::NotFound.into());
                }
                Component::ParentDir => drop(place.path.pop()),
                Component::RootDir => place.path.push("/"),
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Ok(())
    }

    fn look(&mut self, place: &mut Place) -> io::Result<()> {
        if place.kind != Kind::Directory {
            (place.kind, place.has_other_names) = (Kind::Absent, false);
            return Ok(());
        }
        if self.0.contains(place.path.as_os_str()) {
            return Ok(());
        }
        match place.path.symlink_metadata() {
            Ok(found) if found.is_dir() => drop(self.0.insert(place.path.clone().into())),
            Ok(found) if found.is_symlink() => {
                if place.links.len() == MAX_LINKS {
                    return Err(io::Error::other("too many levels of symbolic links"));
                }
                let target = place.path.read_link()?;
                place.links.push(place.path.clone());
                place.path.pop();
                self.follow(place, &target)?;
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
        Ok(())
    }
}
