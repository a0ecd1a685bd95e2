//! Finding the program, and reading the policy that it carries.

use crate::error::{Error, Result, Step};
use nix::unistd::{AccessFlags, access};
use policy_format::text::escape;
use policy_format::{Policy, executable, sealed};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Finds `name` as a shell does.
pub fn find(name: &OsStr, search_path: Option<&OsStr>) -> io::Result<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return check_runnable(name.as_ref()).map(|()| name.into());
    }
    let mut outcome = io::Error::new(ErrorKind::NotFound, "command not found");
    for dir in std::env::split_paths(search_path.unwrap_or("/usr/local/bin:/usr/bin:/bin".as_ref()))
    {
        let path = dir.join(name);
        match check_runnable(&path) {
            Ok(()) => return Ok(path),
            Err(error) if path.is_file() => outcome = error,
            Err(_) => {}
        }
    }
    Err(outcome)
}

fn check_runnable(path: &Path) -> io::Result<()> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(access(path, AccessFlags::X_OK)?)
}

/// Opens a file for reading, without waiting if it has become a FIFO.
pub fn open(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
}

/// The policy in `file`, if it is stamped.
pub fn read_policy(file: &File) -> Result<Option<Policy>> {
    let stamp = executable::read_stamp(file).map_err(Error::refused)?;
    stamp
        .map(|bytes| sealed::open(&bytes).map_err(Error::refused))
        .transpose()
}

/// The stamped file at `path`, held open, and its policy.
pub fn open_stamped(path: &Path) -> Result<(File, Policy)> {
    let file = open(path).step_at("read the stamp of", path)?;
    match read_policy(&file).step_at("run", path)? {
        Some(policy) => Ok((file, policy)),
        None => Err(Error::refused(format_args!(
            "{} has no stamp, so it has no policy\n  \
             stamp it with `sectool embed POLICY FILE`, or run it with `--policy FILE`",
            escape(path)
        ))),
    }
}
