//! Paths and accounts on Linux.

use crate::error::{Result, Step};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat, openat2};
use nix::sys::stat::Mode;
use nix::unistd::getuid;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const PASSWD: &str = "/etc/passwd";

/// Opens a planned path. It had no symlink then, so one that has appeared since is not followed.
pub fn open_exact(path: impl AsRef<Path>) -> nix::Result<OwnedFd> {
    open_exact_at(AT_FDCWD, path.as_ref(), OFlag::empty())
}

/// The same from the directory `start`, with more flags.
pub fn open_exact_at(start: BorrowedFd, path: &Path, more: OFlag) -> nix::Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC | more;
    let how = OpenHow::new()
        .flags(flags)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    match openat2(start, path, how) {
        // An outer sandbox takes openat2 away if it has a file broker, or Landlock cannot deny truncation.
        Err(Errno::ENOSYS) => {
            // A symlink on the way is opened as itself, and the next step gives ENOTDIR.
            let step = |dir: BorrowedFd, name| openat(dir, name, flags, Mode::empty());
            let mut names = path.iter();
            let first = step(start, names.next().ok_or(Errno::ENOENT)?)?;
            names.try_fold(first, |dir, name| step(dir.as_fd(), name))
        }
        opened => opened,
    }
}

/// Landlock's rules hold for inodes, so any spelling of a path will do.
pub fn respell(_: &mut PathBuf) {}

pub fn home_of_account() -> Result<Option<PathBuf>> {
    static HOME: OnceLock<Option<PathBuf>> = OnceLock::new();
    if let Some(home) = HOME.get() {
        return Ok(home.clone());
    }
    let home = home_in_passwd().step_at("look for the home directory in", PASSWD)?;
    Ok(HOME.get_or_init(|| home).clone())
}

/// Read by hand, because a static executable cannot load the C library's lookup modules.
fn home_in_passwd() -> io::Result<Option<PathBuf>> {
    let passwd = match File::open(PASSWD) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        passwd => passwd?,
    };
    let (mut passwd, mut line) = (BufReader::new(passwd), Vec::new());
    let uid = getuid().to_string();
    while passwd.read_until(b'\n', &mut line)? > 0 {
        let mut fields = line.split(|byte| *byte == b':');
        if fields.nth(2) == Some(uid.as_bytes()) {
            let home = fields.nth(2).filter(|home| home.starts_with(b"/"));
            return Ok(home.map(|home| OsStr::from_bytes(home).into()));
        }
        line.clear();
    }
    Ok(None)
}
