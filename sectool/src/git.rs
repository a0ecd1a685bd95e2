//! The user's git, as `sectool` starts it.

use crate::tools::Tools;
pub use sandbox_judge::git::Git;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Outside any repository, so git reads only the user's and the system's configuration.
pub fn anywhere(tools: &Tools) -> io::Result<Git> {
    let absent = || io::Error::other("git is not installed");
    tools.command("git").map(Git::new).ok_or_else(absent)
}

/// In the repository that git finds from `dir`.
pub fn in_directory(tools: &Tools, dir: &Path) -> io::Result<Git> {
    Ok(anywhere(tools)?.in_directory(dir))
}

/// The files in `project` that are in git's index: those among `paths`, or all if it is empty.
#[cfg_attr(target_os = "macos", expect(dead_code))]
pub fn tracked(tools: &Tools, project: &Path, paths: &[PathBuf]) -> io::Result<BTreeSet<PathBuf>> {
    let git = in_directory(tools, project)?;
    let listing = git.args(["ls-files", "-z", "--"]).args(paths).answer()?;
    let names = listing.split(|byte| *byte == 0).filter(|it| !it.is_empty());
    Ok(names.map(|name| OsStr::from_bytes(name).into()).collect())
}
