//! Opening `--log`. The program decides much of what is written there, so an earlier run must not
//! get to decide where.

use crate::platform::open_exact;
use nix::fcntl::{FcntlArg, OFlag, fcntl, openat};
use nix::sys::stat::Mode;
use policy_format::text::escape;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// `path` is absolute.
pub fn open(path: &Path) -> io::Result<File> {
    // These name the caller's own descriptors.
    if ["/dev/stdout", "/dev/stderr"]
        .iter()
        .any(|it| path == Path::new(it))
        || ["/dev/fd", "/proc/self/fd"]
            .map(Path::new)
            .iter()
            .any(|it| path.parent() == Some(it))
    {
        return File::options().append(true).open(path);
    }
    // One at the top, such as /tmp on a Mac, is the system's.
    let is_link = |step: &&Path| step.iter().count() > 2 && step.is_symlink();
    if let Some(link) = path.ancestors().find(is_link) {
        let link = escape(link);
        return Err(io::Error::other(format!(
            "{link} is a symlink; give the real path"
        )));
    }
    let (dir, name) = path
        .parent()
        .zip(path.file_name())
        .ok_or(io::ErrorKind::IsADirectory)?;
    // A FIFO that nobody reads must not hold the start up.
    let flags = OFlag::O_WRONLY | OFlag::O_APPEND | OFlag::O_CREAT | OFlag::O_CLOEXEC;
    let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let dir = open_exact(dir.canonicalize()?)?;
    let file = File::from(openat(dir, name, flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
    if file.metadata()?.nlink() > 1 {
        return Err(io::Error::other("it has other hard links"));
    }
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    Ok(file)
}
