//! A directory that runs write, entered by descriptor.

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat, readlinkat, renameat};
use nix::sys::stat::{FchmodatFlags, FileStat, Mode, fchmod, fchmodat, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Component, Path};

const DRAFT: &str = ".sandbox-load-draft";
const ENTER: OFlag = OFlag::O_DIRECTORY
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);

pub struct Directory(OwnedFd);

pub fn is(found: &FileStat, kind: libc::mode_t) -> bool {
    found.st_mode & libc::S_IFMT == kind
}

impl Directory {
    /// Opens the home at `path`, and makes it if it is absent. Its last two names must be no symlinks.
    pub fn home(path: &Path) -> io::Result<Directory> {
        let above = path.ancestors().nth(2).unwrap_or(path);
        let mut dir = Directory(open(above, ENTER, Mode::empty())?);
        for name in path.strip_prefix(above).unwrap_or(path) {
            dir = dir.enter(name)?;
        }
        Ok(dir)
    }

    /// The directory at the relative `path`. What is absent is made, and what is in the way is moved aside.
    pub fn make(&self, path: &Path) -> io::Result<Directory> {
        path.iter()
            .try_fold(Directory(self.0.try_clone()?), |dir, name| dir.enter(name))
    }

    /// Whether `make` has nothing to do at the relative `path`, which most starts find.
    pub fn has_directory(&self, path: &Path) -> bool {
        let is_open = |it: FileStat| is(&it, libc::S_IFDIR) && it.st_mode & 0o700 == 0o700;
        let mut way = path.ancestors().filter(|it| !it.as_os_str().is_empty());
        path.components()
            .all(|it| matches!(it, Component::Normal(_)))
            && way.all(|it| {
                self.look(it.as_os_str())
                    .is_ok_and(|it| it.is_some_and(is_open))
            })
    }

    /// As `make` for the directory that holds `path`, with its name there.
    pub fn parent<'p>(&self, path: &'p Path) -> io::Result<(Directory, &'p OsStr)> {
        Ok((
            self.make(path.parent().unwrap_or(path))?,
            path.file_name().unwrap_or_default(),
        ))
    }

    fn enter(&self, name: &OsStr) -> io::Result<Directory> {
        if name == ".." || name == "/" {
            return Err(io::Error::other("a path of the policy leads out of it"));
        }
        match self.look(name)? {
            Some(found) if is(&found, libc::S_IFDIR) && found.st_mode & 0o700 == 0o700 => {}
            Some(found) if is(&found, libc::S_IFDIR) => {
                fchmodat(&self.0, name, Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink)?
            }
            found => {
                found.map(|_| self.clear(name)).transpose()?;
                mkdirat(&self.0, name, Mode::S_IRWXU)
                    .or_else(|it| (it == Errno::EEXIST).then_some(()).ok_or(it))?
            }
        }
        Ok(Directory(openat(&self.0, name, ENTER, Mode::empty())?))
    }

    pub fn look(&self, name: &OsStr) -> io::Result<Option<FileStat>> {
        match fstatat(&self.0, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Where the symlink at the relative `path` leads. This only looks, so it may pass other symlinks.
    pub fn target(&self, path: &Path) -> Option<OsString> {
        readlinkat(&self.0, path).ok()
    }

    /// Frees `name`. A symlink or an empty directory is removed. Anything else gets the name that is returned.
    pub fn clear(&self, name: &OsStr) -> io::Result<Option<OsString>> {
        match self.look(name)? {
            None => return Ok(None),
            Some(found) if is(&found, libc::S_IFLNK) => return self.remove(name).map(|()| None),
            Some(_) if unlinkat(&self.0, name, UnlinkatFlags::RemoveDir).is_ok() => {
                return Ok(None);
            }
            Some(_) => {}
        }
        let names =
            (1..).map(|number| Path::new(name).with_added_extension(format!("kept-{number}")));
        let free = names
            .into_iter()
            .find(|it| !matches!(self.look(it.as_os_str()), Ok(Some(_))));
        let free = free.unwrap_or_default().into_os_string();
        renameat(&self.0, name, &self.0, &*free)?;
        Ok(Some(free))
    }

    pub fn remove(&self, name: &OsStr) -> io::Result<()> {
        Ok(unlinkat(&self.0, name, UnlinkatFlags::NoRemoveDir)?)
    }

    pub fn link(&self, name: &OsStr, target: &Path) -> io::Result<()> {
        Ok(symlinkat(target, &self.0, name)?)
    }

    /// Up to `limit` bytes of a regular file.
    pub fn read(&self, name: &OsStr, limit: u64) -> io::Result<Vec<u8>> {
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let (file, mut bytes) = (
            File::from(openat(&self.0, name, flags, Mode::empty())?),
            Vec::new(),
        );
        file.metadata()?
            .is_file()
            .then_some(())
            .ok_or(Errno::EINVAL)?;
        file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Puts a whole new file in the place of `name`.
    pub fn write(&self, name: &OsStr, mut content: impl Read, mode: u32) -> io::Result<File> {
        self.remove(DRAFT.as_ref())
            .or_else(|_| self.clear(DRAFT.as_ref()).map(drop))?;
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut file = File::from(openat(&self.0, DRAFT, flags, Mode::S_IRUSR)?);
        let mut finish = || {
            io::copy(&mut content, &mut file)?;
            fchmod(
                &file,
                Mode::from_bits_truncate((mode & 0o700 | 0o600) as libc::mode_t),
            )?;
            io::Result::Ok(renameat(&self.0, DRAFT, &self.0, name)?)
        };
        finish().inspect_err(|_| _ = self.remove(DRAFT.as_ref()))?;
        Ok(file)
    }
}
