//! Which of git's own files an undo leaves alone.

use super::compare::Comparer;
use sandbox_changes::undo::{Content, History, Item, Left, in_git_directory};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Git removes these when it has finished something. Back again, they would say that it has not.
const IN_PROGRESS: [&str; 7] = [
    "MERGE_",
    "AUTO_MERGE",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "rebase-",
    "sequencer",
];

/// Of a repository that has outlasted the run, only what was removed comes back.
pub struct GitDirectories<'a, 'b> {
    comparer: &'a Comparer,
    history: &'a History<'b>,
    /// Each one's `packed-refs`.
    packed: HashMap<Vec<u8>, String>,
}

impl<'a, 'b> GitDirectories<'a, 'b> {
    pub fn new(comparer: &'a Comparer, history: &'a History<'b>) -> Self {
        GitDirectories {
            comparer,
            history,
            packed: HashMap::new(),
        }
    }

    /// Whether `item` is one of git's files, and stays as it is.
    pub fn keeps(&mut self, item: &Item) -> bool {
        let Some((dir, rest)) = in_git_directory(item.path) else {
            return false;
        };
        let is_new = self
            .history
            .item(dir)
            .is_some_and(|it| it.old.is_none_or(|it| !it.state.is_directory()));
        if is_new
            || self
                .history
                .item(&[dir, b"/HEAD"].concat())
                .is_some_and(|it| it.was_removed)
        {
            return false;
        }
        let rest = String::from_utf8_lossy(rest);
        let read = || {
            let mut text = String::new();
            let _ = self
                .comparer
                .project
                .file(Path::new(OsStr::from_bytes(dir)).join("packed-refs"))
                .and_then(|mut it| it.read_to_string(&mut text));
            text
        };
        // A reference that was packed may have moved on since.
        let has_packed = || {
            self.history
                .item(&[dir, b"/packed-refs"].concat())
                .is_some_and(|it| !it.is_unchanged())
        };
        // Git never gives an object or a pack another content.
        let is_object = rest.starts_with("objects/")
            && !rest.contains("/info/")
            && !rest.contains("multi-pack-index");
        item.old.is_none()
            || (item.left != Left::Absent
                && !(is_object && item.old.is_some_and(|it| it.content != Content::Untouched)))
            || rest.ends_with(".lock")
            || IN_PROGRESS.iter().any(|it| rest.starts_with(it))
            || (rest.starts_with("refs/")
                && has_packed()
                && self
                    .packed
                    .entry(dir.into())
                    .or_insert_with(read)
                    .contains(&format!(" {rest}\n")))
    }
}
