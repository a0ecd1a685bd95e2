//! `$GIT_REPO_DIR`: where git keeps a project's objects, references, hooks and configuration.
//!
//! In a linked worktree or a submodule, `.git` is a file that points elsewhere. An earlier run may
//! have written it, so it counts only if a repository outside the project points back.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 1 << 16;

/// `project` is canonical.
pub fn of(project: &Path) -> PathBuf {
    elsewhere(project).map_or_else(|| project.join(".git"), |(repository, _)| repository)
}

/// A repository outside the project, and the directory in it that has the project's `HEAD` and index.
pub fn elsewhere(project: &Path) -> Option<(PathBuf, PathBuf)> {
    let pointer = project.join(".git");
    let target = follow(project, read(&pointer)?.strip_prefix(b"gitdir: ")?)?;
    let repository = match read(&target.join("gitdir")) {
        // The layout tells where the repository is. The `commondir` file would too, but a run can write it.
        Some(back) if follow(&target, &back)? == pointer => {
            let worktrees = target.parent().filter(|dir| dir.ends_with("worktrees"))?;
            worktrees.parent()?
        }
        _ if submodule_checkout(&target)? == project => &target,
        _ => return None,
    };
    let is_apart = !repository.starts_with(project) && !target.starts_with(project);
    let is_repository = repository.join("HEAD").is_file() && repository.join("objects").is_dir();
    (is_apart && is_repository).then(|| (repository.into(), target.clone()))
}

/// `core.worktree`, as `git submodule` writes it.
fn submodule_checkout(repository: &Path) -> Option<PathBuf> {
    let config = read(&repository.join("config"))?;
    let mut lines = config.split(|byte| *byte == b'\n');
    follow(
        repository,
        lines.find_map(|line| line.strip_prefix(b"\tworktree = "))?,
    )
}

fn follow(from: &Path, line: &[u8]) -> Option<PathBuf> {
    let path = OsStr::from_bytes(line.trim_ascii_end());
    from.join(path).canonicalize().ok()
}

/// Only a regular file is read: opening a FIFO would wait for ever.
fn read(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata()
        .ok()
        .filter(|found| found.is_file())?;
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path);
    let mut bytes = Vec::new();
    file.ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
