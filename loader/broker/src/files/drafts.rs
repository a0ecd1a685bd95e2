//! The temporary files through which `sed -i` and some editors save. Their names say nothing of the
//! file that they are about to replace, so a new one beside a hidden file is hidden too.

use super::location::{Location, Locator};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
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

#[inline(always)]
pub fn is_named_like_one(path: &Path) -> bool {
    let name = sandbox_plan::last_name(path);
    let fits = |(wanted, byte): (&u8, &u8)| [b'?', *byte].contains(wanted);
    (NAMES.iter()).any(|it| it.len() == name.len() && it.iter().zip(name).all(fits))
}

#[derive(Default)]
pub struct Drafts {
    /// The latest that the run has made, by name and inode. Inodes alone are reused at once.
    own: RefCell<VecDeque<(OsString, u64)>>,
    /// One that the present call has found absent, and may be about to make.
    absent: RefCell<Option<PathBuf>>,
}

impl Drafts {
    /// Whether `location` is a draft that the run has not made.
    pub fn is_foreign(&self, location: &Location) -> bool {
        let name = sandbox_plan::last_name(&location.path);
        if !is_named_like_one(&location.path) {
            return false;
        }
        let Some(found) = location.found else {
            self.absent.replace(Some(location.path.clone()));
            return false;
        };
        let is_this =
            |(own, inode): &(OsString, u64)| own.as_bytes() == name && *inode == found.st_ino;
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        location.is(libc::S_IFREG)
            && now.cast_signed() - found.st_ctime <= MAX_AGE_SECONDS
            && !self.own.borrow().iter().any(is_this)
    }

    pub fn finish_call(&self, locator: &Locator, has_succeeded: bool) {
        let made = self.absent.take().filter(|_| has_succeeded);
        if let Some(Ok(Location {
            name,
            found: Some(found),
            ..
        })) = made.map(|it| locator.entry(it))
        {
            let mut own = self.own.borrow_mut();
            own.truncate(MAX_REMEMBERED - 1);
            own.push_front((name, found.st_ino));
        }
    }
}
