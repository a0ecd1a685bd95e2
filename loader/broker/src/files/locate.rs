//! Finding what a path of the program's leads to.
//!
//! A path is made absolute, its symlinks are replaced by their targets, and its directory is then
//! opened from the root with no symlink allowed. So the path that is judged is the one that is used,
//! whatever the program does to its descriptors meanwhile.

use super::call::Call;
use super::location::{Location, from_root};
use super::procfs;
use super::threads::link_name;
use crate::request::Name;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, readlinkat};
use nix::sys::stat::fstatat;
use nix::unistd::geteuid;
use sandbox_plan::symlinks::{self, Cursor};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

/// The last name of `text`, which `Path` would drop if it is `.`, and whether a slash follows it.
fn ending(text: &OsStr) -> (&[u8], bool) {
    let mut names = text.as_bytes().rsplit(|byte| *byte == b'/');
    let last = names.find(|name| !name.is_empty());
    (last.unwrap_or(b"."), text.as_bytes().ends_with(b"/"))
}

/// `text` without a leading `./`, if each of its names is that of an entry.
#[inline(always)]
pub fn without_dots(text: &[u8]) -> Option<&[u8]> {
    let text = match text {
        [b'.', b'/', rest @ ..] if !rest.starts_with(b"/") => rest,
        text => text,
    };
    let mut names = (text.strip_prefix(b"/").unwrap_or(text)).split(|byte| *byte == b'/');
    let has_only_entries = !names.any(|name| matches!(name, b"" | b"." | b".."));
    has_only_entries.then_some(text)
}

/// Whether `name` ends in `.` or `..`, or is the root. No call can change such an entry.
pub fn ends_in_dots(name: &Name) -> bool {
    matches!(ending(&name.text).0, b"." | b"..")
}

impl Call<'_, '_> {
    /// The file that `name` leads to, or the entry where it would be.
    pub(super) fn locate_file(&self, name: &Name) -> Result<Location> {
        if name.text.is_empty() {
            let link = self.caller.proc(&link_name(name.dir));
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
        let locator = &self.broker.locator;
        // Most paths have no symlink, and most have no dots or doubled slashes.
        let directly = |path| match locator.entry(path) {
            Ok(location) if follows && location.is(libc::S_IFLNK) => None,
            Err(Errno::ELOOP | Errno::ENOTDIR) => None,
            location => Some(location),
        };
        let tidy = without_dots(name.text.as_bytes()).map(OsStr::from_bytes);
        let absolute = self.absolute(name.dir, tidy.unwrap_or(&name.text))?;
        let spelled = match tidy {
            Some(_) => Some(absolute.clone()),
            None => (!absolute.components().any(|it| it == Component::ParentDir))
                .then(|| PathBuf::from_iter(absolute.components())),
        };
        if let Some(location) = spelled.clone().and_then(directly) {
            return location;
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
        Ok(location.by_way_of(walk.links, spelled))
    }

    fn absolute(&self, dir: RawFd, text: &OsStr) -> Result<PathBuf> {
        if text.as_bytes().starts_with(b"/") {
            return Ok(text.into());
        }
        let mut room = [0; libc::PATH_MAX as usize];
        let length = self.broker.threads.read_path(self.caller, dir, &mut room);
        let mut path = Vec::from(&room[..length.map_err(bad_descriptor)?]);
        match path[..] {
            [b'/'] => {}
            [b'/', ..] => path.push(b'/'),
            _ => return Err(Errno::ENOTDIR),
        }
        path.extend_from_slice(text.as_bytes());
        Ok(OsString::from_vec(path).into())
    }
}

fn bad_descriptor(errno: Errno) -> Errno {
    match errno {
        Errno::ENOENT => Errno::EBADF,
        errno => errno,
    }
}

/// A path with symlinks, while they are replaced.
struct Walk<'a, 'b> {
    call: &'a Call<'a, 'b>,
    path: PathBuf,
    links: Vec<PathBuf>,
    /// What the last name stands for, if that is one of the kernel's links in /proc.
    held: Option<Location>,
}

impl Walk<'_, '_> {
    /// As the kernel's `fs.protected_symlinks`: another user's link in a sticky directory is not followed.
    fn refuse_planted_link(&self) -> Result<()> {
        let root = &*self.call.broker.locator.root;
        let look = |path: &Path| fstatat(root, from_root(path), AtFlags::AT_SYMLINK_NOFOLLOW);
        let (dir, shared) = (
            look(self.path.parent().unwrap_or(&self.path))?,
            libc::S_ISVTX | libc::S_IWOTH,
        );
        match dir.st_mode & shared == shared {
            true if ![dir.st_uid, geteuid().as_raw()].contains(&look(&self.path)?.st_uid) => {
                Err(Errno::EACCES)
            }
            _ => Ok(()),
        }
    }

    fn go_on(&mut self) -> Result<()> {
        match self.held.take() {
            Some(held) if !held.is(libc::S_IFDIR) || !held.path.is_absolute() => {
                Err(Errno::ENOTDIR)
            }
            _ => Ok(()),
        }
    }
}

impl Cursor for Walk<'_, '_> {
    fn enter(&mut self, name: &OsStr, follows: bool) -> io::Result<Option<PathBuf>> {
        self.go_on()?;
        let (call, locator) = (self.call, &self.call.broker.locator);
        self.path.push(name);
        let target = match follows.then(|| readlinkat(&*locator.root, from_root(&self.path))) {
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
        self.refuse_planted_link()?;
        self.links.push(self.path.clone());
        self.path.pop();
        Ok(Some(target))
    }

    fn leave(&mut self) -> io::Result<()> {
        self.go_on()?;
        // The kernel finds nothing behind what is absent or no directory, not even its parent.
        let root = &*self.call.broker.locator.root;
        fstatat(root, &from_root(&self.path).join(".."), AtFlags::empty())?;
        self.path.pop();
        Ok(())
    }

    fn move_to_root(&mut self) {
        (self.path, self.held) = ("/".into(), None);
    }
}
