//! The names under which editors and other tools put a file's contents beside it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What goes before and after a file's name, for the copy that a tool works on or keeps.
const BACKUPS: [(&str, &str); 15] = [
    ("", "~"),
    ("#", "#"),
    ("", ".swp"),
    ("", ".swo"),
    (".", ".swp"),
    (".", ".swo"),
    (".", ".kate-swp"),
    ("", "___jb_tmp___"),
    ("", "___jb_old___"),
    ("", ".tmp"),
    ("", ".save"),
    ("", ".bak"),
    ("", ".orig"),
    ("", ".old"),
    ("", ".backup"),
];

/// By byte, whether one of [`BACKUPS`] ends in it.
const MAY_END_BACKUP: [bool; 256] = {
    let (mut table, mut index) = ([false; 256], 0);
    while index < BACKUPS.len() {
        let after = BACKUPS[index].1.as_bytes();
        table[after[after.len() - 1] as usize] = true;
        index += 1;
    }
    table
};

/// The temporary files of sed, Perl and GLib, and of tools in Rust. A `?` is a random letter or digit.
const DRAFTS: [&[u8]; 4] = [
    b"sed??????",
    b"XX??????",
    b".goutputstream-??????",
    b".tmp??????",
];

/// A quick test that rules out most names which have no [`originals`].
#[inline(always)]
pub fn may_be_backup(name: &[u8]) -> bool {
    MAY_END_BACKUP[usize::from(*name.last().unwrap_or(&0))]
}

/// The names that the backups of `name` have.
pub fn backups(name: &str) -> impl Iterator<Item = String> {
    (BACKUPS.iter()).map(move |(before, after)| format!("{before}{name}{after}"))
}

/// The files of which `path` may be a backup, by its name.
pub fn originals(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().unwrap_or_default().as_bytes();
    BACKUPS.iter().filter_map(move |(before, after)| {
        let original = (name.strip_prefix(before.as_bytes())?).strip_suffix(after.as_bytes())?;
        (!original.is_empty()).then(|| path.with_file_name(OsStr::from_bytes(original)))
    })
}

/// Such a name says nothing of the file that it is about to replace.
#[inline(always)]
pub fn is_draft(name: &[u8]) -> bool {
    let fits = |(wanted, byte): (&u8, &u8)| {
        wanted == byte || (*wanted == b'?' && byte.is_ascii_alphanumeric())
    };
    (DRAFTS.iter()).any(|it| it.len() == name.len() && it.iter().zip(name).all(fits))
}
