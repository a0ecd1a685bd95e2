//! What a run's changes to git's own files mean.
//!
//! Those files are hostile. Git is never started in a directory that the run wrote: it gets a
//! `scratch` repository that holds only the data in question.

pub mod conflicts;
pub mod history;
mod index;
mod scratch;

pub use sandbox_judge::git::object_id;

use std::io::Read;
use std::path::{Path, PathBuf};

use ring::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use sandbox_changes::{Change, Conflict, Tree, Type};

use super::side::Side;

/// The entries of a git directory, apart from those in capitals such as `HEAD`.
const ENTRIES: &str = "branches commondir config config.worktree description gitdir hooks index \
    info lfs logs modules objects packed-refs rebase-apply rebase-merge refs reftable rr-cache \
    sequencer shallow worktrees";

pub fn is_dot_git(path: &Path) -> bool {
    (path.file_name()).is_some_and(|name| name.eq_ignore_ascii_case(".git"))
}

/// Whether `path` starts with a name that git uses in its directory.
pub fn starts_with_own_name(path: &Path) -> bool {
    let name = first_name(path);
    let is_capitals = name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
    ENTRIES.split(' ').any(|entry| entry == name) || (is_capitals && !name.is_empty())
}

fn first_name(path: &Path) -> &str {
    let name = path.iter().next();
    name.and_then(|it| it.to_str()).unwrap_or_default()
}

/// Splits `path` into the git directory that holds it, which may be a submodule's, and the rest.
pub fn split<'p>(side: &Side, path: &'p Path) -> Option<(PathBuf, &'p Path)> {
    let (mut dir, mut rest) = (PathBuf::new(), path.iter());
    while !side.is_repository() && !is_dot_git(&dir) {
        dir.push(rest.next()?);
    }
    // A submodule's name can have slashes, so it ends where git's own names begin.
    while first_name(rest.as_path()) == "modules" {
        dir.extend(rest.by_ref().take(2));
        while !starts_with_own_name(rest.as_path()) {
            dir.push(rest.next()?);
        }
    }
    Some((dir, rest.as_path()))
}

/// Whether `entry` of a git directory is a loose object, a pack or a pack's index.
fn is_object(entry: &Path) -> bool {
    let is_hex = |name: &str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let names: Vec<_> = entry.iter().take(4).map(|it| it.to_str()).collect();
    match names[..] {
        [Some("objects"), Some("pack"), Some(name)] => {
            name.ends_with(".pack") || name.ends_with(".idx")
        }
        [Some("objects"), Some(dir), Some(name)] => dir.len() == 2 && is_hex(dir) && is_hex(name),
        _ => false,
    }
}

/// Whether `change` makes git show other contents or parents for commits that exist already.
pub fn alters_history(side: &Side, change: &Change) -> bool {
    let Some((_, entry)) = split(side, &change.path) else {
        return false;
    };
    let redirections = [
        "refs/replace",
        "info/grafts",
        "shallow",
        "objects/info/alternates",
    ];
    change.new.is_some_and(|new| new.kind == Type::File)
        && (redirections.iter().any(|it| entry.starts_with(it))
            || (change.old.is_some() && is_object(entry)))
}

/// Whether the conflict only says that `git gc` on the host has removed a directory or an object.
/// Putting either back loses nothing.
pub fn is_conflict_with_gc(side: &Side, change: &Change) -> bool {
    let is_directory = change.new.is_some_and(|new| new.is_directory());
    change.conflict == Some(Conflict::Deleted)
        && split(side, &change.path).is_some_and(|(_, entry)| match first_name(entry) {
            "objects" => is_directory || is_object(entry),
            "refs" | "logs" => is_directory,
            _ => false,
        })
}

/// The hash function of the repository in `dir`. The run's configuration counts only for a new one.
pub fn hash(side: &Side, dir: &Path) -> &'static Algorithm {
    let config = dir.join("config");
    let config = read(&side.host, &config).or_else(|| read(&side.upper, &config));
    match String::from_utf8_lossy(&config.unwrap_or_default()).contains("objectformat = sha256") {
        true => &SHA256,
        false => &SHA1_FOR_LEGACY_USE_ONLY,
    }
}

/// Reads one of git's small text files.
pub fn read(tree: &Tree, path: &Path) -> Option<Vec<u8>> {
    const LARGEST: u64 = 4 << 20;
    let mut bytes = Vec::new();
    let mut file = tree.file(path).ok()?.take(LARGEST);
    file.read_to_end(&mut bytes).ok().map(|_| bytes)
}
