//! What the shared code needs of Linux's files.

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, open, openat, openat2};
use nix::sys::stat::Mode;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Opens a planned path. It had no symlink then, so one that has appeared since is not followed.
pub fn open_exact(path: impl AsRef<Path>) -> nix::Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let how = OpenHow::new()
        .flags(flags)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    match openat2(AT_FDCWD, path.as_ref(), how) {
        // An outer sandbox takes openat2 away where Landlock cannot deny truncation.
        Err(Errno::ENOSYS) if path.as_ref().is_absolute() => {
            // A symlink on the way is opened as itself, and the next step gives ENOTDIR.
            let step = |dir: OwnedFd, name| openat(dir, name, flags, Mode::empty());
            (path.as_ref().iter()).try_fold(open("/", flags, Mode::empty())?, step)
        }
        opened => opened,
    }
}

/// Landlock's rules hold for inodes, so any spelling of a path will do.
pub fn respell(_: &mut PathBuf) {}

/// A run's background processes may outlive its first one.
pub fn temp_dirs_in_use(_parent: &Path) -> Vec<PathBuf> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let temp_dir = |process: fs::DirEntry| {
        let environment = fs::read(process.path().join("environ")).ok()?;
        let value = environment
            .split(|byte| *byte == 0)
            .find_map(|pair| pair.strip_prefix(b"TMPDIR="))?;
        Some(std::ffi::OsStr::from_bytes(value).into())
    };
    processes.filter_map(temp_dir).collect()
}
