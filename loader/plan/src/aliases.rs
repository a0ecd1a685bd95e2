//! The other paths at which bind mounts show the same files.

use super::host::Mount;
use super::paths::within;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Every other path that shows `path`, or a part of what lies below it.
pub fn of(path: &Path, mounts: &[Mount]) -> Vec<PathBuf> {
    let aliases = pairs(path, mounts).into_iter().map(|(alias, _)| alias);
    aliases.filter(|alias| !within(alias, path)).collect()
}

/// Each such alias, also below `path`, with the path at or below `path` that it shows.
pub fn pairs(path: &Path, mounts: &[Mount]) -> Vec<(PathBuf, PathBuf)> {
    let mut pairs = Vec::new();
    let is_related = |mount: &&Mount| within(path, &mount.point) || within(&mount.point, path);
    for own in mounts.iter().filter(is_related) {
        // Which part of the file system this mount shows of `path`, and where.
        let (inner, outer) = match path.strip_prefix(&own.point) {
            Ok(rest) => (own.root.join(rest), path),
            Err(_) => (own.root.clone(), own.point.as_path()),
        };
        for other in mounts.iter().filter(|other| other.device == own.device) {
            let (alias, original) = match (
                inner.strip_prefix(&other.root),
                other.root.strip_prefix(&inner),
            ) {
                (Ok(rest), _) => (other.point.join(rest), outer.into()),
                (_, Ok(rest)) => (other.point.clone(), outer.join(rest)),
                _ => continue,
            };
            // Joining an empty path leaves a final slash.
            let [alias, original]: [PathBuf; 2] =
                [alias, original].map(|p| p.components().collect());
            // A later mount may cover either of them.
            if alias != original
                && identity(&alias).is_some_and(|id| identity(&original) == Some(id))
            {
                pairs.push((alias, original));
            }
        }
    }
    pairs
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    let found = path.symlink_metadata().ok()?;
    Some((found.dev(), found.ino()))
}
