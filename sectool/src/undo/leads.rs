//! Files that make others run outside. While such a file was gone, what it leads to had no guard.

use super::compare::{Comparer, open_save};
use sandbox_changes::undo::{Content, Old};
use sandbox_plan::guards::walk;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What `path` will lead to once it holds `old`: a guarded symlink's target, or a git directory.
fn target(comparer: &Comparer, path: &Path, old: &Old) -> Option<PathBuf> {
    let (dir, name) = (path.parent()?, path.file_name()?.as_bytes());
    match (old.content, name) {
        (Content::Target(target), _) if (comparer.is_guarded)(path) => {
            Some(dir.join(OsStr::from_bytes(target)))
        }
        // A directory of that name is guarded without it.
        (Content::Saved(_), b"HEAD") if !dir.iter().any(|it| it == ".git") => Some(dir.into()),
        (Content::Saved(save), b".git") => {
            let mut bytes = Vec::new();
            open_save(&comparer.saves, save)
                .ok()?
                .take(1 << 13)
                .read_to_end(&mut bytes)
                .ok()?;
            Some(dir.join(OsStr::from_bytes(
                bytes.strip_prefix(b"gitdir:")?.trim_ascii(),
            )))
        }
        _ => None,
    }
}

/// Whether `old` at `path` would lead to a file that was written since the run's start, unless that `is_put_back`.
pub fn is_to_new_file(
    comparer: &Comparer,
    root: &Path,
    path: &Path,
    old: &Old,
    is_put_back: &dyn Fn(&Path) -> bool,
) -> bool {
    let Some(target) = target(comparer, &root.join(path), old) else {
        return false;
    };
    let is_new = |path: &Path| {
        let since = (
            comparer.start.as_secs().cast_signed(),
            comparer.start.subsec_nanos().into(),
        );
        let is_written = path
            .symlink_metadata()
            .is_ok_and(|it| !it.is_dir() && (it.ctime(), it.ctime_nsec()) >= since);
        // A linked worktree's own repository lies outside, and was in use.
        is_written && path.strip_prefix(root).is_ok_and(|it| !is_put_back(it))
    };
    let mut has_new = target.ancestors().any(is_new);
    if let Some(real) = target.canonicalize().ok().filter(|it| it.starts_with(root)) {
        has_new |= is_new(&real);
        let _ = walk(&real, &mut |path, _| {
            has_new |= is_new(path);
            Ok(!has_new)
        });
    }
    has_new
}
