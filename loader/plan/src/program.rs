//! Finding the program, and reading the policy that it carries.

use crate::error::{Error, Result, Step};
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access, execvp};
use policy_format::text::escape;
use policy_format::{Policy, executable, sealed};
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// A stamped file, held open.
pub struct Stamped {
    pub file: File,
    pub policy: Policy,
    /// The confinement marker: the stamp's digest, or that of the entry stub.
    pub digest: [u8; 32],
}

/// Finds `name` as a shell does.
pub fn find(name: &OsStr, search_path: Option<&OsStr>) -> io::Result<PathBuf> {
    find_but(name, search_path, |_| false)
}

/// As [`find`], but the search goes on past a file that `is_skipped`.
pub fn find_but(
    name: &OsStr,
    search_path: Option<&OsStr>,
    is_skipped: impl Fn(&Path) -> bool,
) -> io::Result<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return check_runnable(name.as_ref()).map(|()| name.into());
    }
    let mut outcome = io::Error::new(ErrorKind::NotFound, "command not found");
    for dir in std::env::split_paths(search_path.unwrap_or("/usr/local/bin:/usr/bin:/bin".as_ref()))
    {
        let path = dir.join(name);
        match check_runnable(&path) {
            Ok(()) if is_skipped(&path) => {}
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
    Ok(read_stamp(file)?.map(|(policy, _)| policy))
}

fn read_stamp(file: &File) -> Result<Option<(Policy, [u8; 32])>> {
    let Some(bytes) = executable::read_stamp(file).map_err(Error::refused)? else {
        return Ok(None);
    };
    let policy = sealed::open(&bytes).map_err(Error::refused)?;
    let stub = executable::stub::Parameters::in_file(file).map_err(Error::refused)?;
    Ok(Some((
        policy,
        stub.map_or_else(|| sealed::digest_in(&bytes), |it| it.marker),
    )))
}

/// The file at `path`, if it is stamped. Messages call it `name`.
pub fn open_if_stamped(path: &Path, name: &Path) -> Result<Option<Stamped>> {
    let file = open(path).step_at("read the stamp of", name)?;
    let stamp = read_stamp(&file).step_at("run", name)?;
    Ok(stamp.map(|(policy, digest)| Stamped {
        file,
        policy,
        digest,
    }))
}

pub fn open_stamped(path: &Path) -> Result<Stamped> {
    open_if_stamped(path, path)?.ok_or_else(|| {
        Error::refused(format_args!(
            "{} has no stamp, so it has no policy\n  \
             stamp it with `sectool embed POLICY FILE`, or run it with `--policy FILE`",
            escape(path)
        ))
    })
}

/// Becomes another program with no change of limits. Returns only if that cannot start.
pub fn exec(path: &Path, command: &[OsString]) -> Error {
    let c = |text: &OsStr| CString::new(text.as_bytes()).map_err(|_| Errno::EINVAL);
    let args: Result<Vec<_>, _> = command.iter().map(|arg| c(arg)).collect();
    let Err(errno) = args.and_then(|args| execvp(&c(Path::new(".").join(path).as_ref())?, &args));
    Error::cannot_run(path, errno.into())
}
