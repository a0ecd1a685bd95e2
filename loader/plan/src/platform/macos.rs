//! Paths and accounts on macOS.

use crate::error::{Result, Step};
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use nix::unistd::{User, getuid};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Where the writable volume is mounted. Its directories also appear in the root, by firmlinks.
const DATA: &str = "/System/Volumes/Data";

/// Opens a planned directory, through no symlink. Any other file fails, because opening it may do something.
pub fn open_exact(path: impl AsRef<Path>) -> nix::Result<OwnedFd> {
    let flags = OFlag::from_bits_retain(libc::O_SEARCH | libc::O_NOFOLLOW_ANY);
    open(path.as_ref(), flags | OFlag::O_CLOEXEC, Mode::empty())
}

/// Gives `path` the spelling that Seatbelt sees: the disk's own case and normal form, and the short
/// way through a firmlink. Only its last part may be a symlink.
pub fn respell(path: &mut PathBuf) {
    // realpath(3) gives an entry of /dev/fd the name of the file that is open.
    let has_name = |dir: &&Path| !dir.starts_with("/dev") && !dir.is_symlink();
    let found = path.ancestors().filter(has_name).find_map(|dir| {
        let real = dir.canonicalize().ok()?;
        let short = real
            .strip_prefix(DATA)
            .map(|in_data| Path::new("/").join(in_data));
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        let short = short.ok().filter(|it| identity(it) == identity(&real));
        let rest = path.strip_prefix(dir).ok()?;
        Some(short.unwrap_or(real).iter().chain(rest).collect())
    });
    if let Some(real) = found {
        *path = real;
    }
}

/// A Mac's users are not in /etc/passwd.
pub fn home_of_account() -> Result<Option<PathBuf>> {
    let user = User::from_uid(getuid()).step("look up this user's home directory")?;
    Ok(user.map(|user| user.dir).filter(|home| home.is_absolute()))
}
