//! The temporary files through which `sed -i` and some editors save. Their names say nothing of the
//! file that they are about to replace, so a new one beside a hidden file is hidden too.

use super::location::Location;
use policy_format::wildcard;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::SystemTime;

/// Those of sed, Perl and GLib, and of tools in Rust. A `?` is a random character.
const NAMES: [&[u8]; 4] = [
    b"sed??????",
    b"XX??????",
    b".goutputstream-??????",
    b".tmp??????",
];
/// An older file is not a draft, whatever its name.
const MAX_AGE_SECONDS: i64 = 10;
const MAX_REMEMBERED: usize = 1024;

/// The latest such paths that the program has found absent, as it does when it makes one itself.
#[derive(Default)]
pub struct Drafts(RefCell<VecDeque<PathBuf>>);

impl Drafts {
    /// Whether `location` is a draft that the run has not made.
    pub fn is_foreign(&self, location: &Location) -> bool {
        let name = location.path.file_name().unwrap_or_default().as_bytes();
        let fits = |it: &&[u8]| {
            wildcard::matches_each(
                it,
                name,
                |_| false,
                |wanted, byte| [b'?', *byte].contains(wanted),
            )
        };
        if !NAMES.iter().any(fits) {
            return false;
        }
        let mut own = self.0.borrow_mut();
        let Some(found) = location.found else {
            own.truncate(MAX_REMEMBERED - 1);
            own.push_front(location.path.clone());
            return false;
        };
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        location.is(libc::S_IFREG)
            && now.cast_signed() - found.st_ctime <= MAX_AGE_SECONDS
            && !own.contains(&location.path)
    }
}
