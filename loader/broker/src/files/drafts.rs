//! The temporary files through which `sed -i` and some editors save. Their names say nothing of the
//! file that they are about to replace, so a new one is hidden wherever a hidden name can lie beside it.

use super::location::{Location, Locator};
use nix::sys::stat::FileStat;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// An older file is not a draft, whatever its name.
const MAX_AGE_SECONDS: i64 = 10;
const MAX_REMEMBERED: usize = 16 << 10;

#[inline(always)]
pub fn is_named_like_one(path: &Path) -> bool {
    policy_format::copies::is_draft(sandbox_plan::last_name(path))
}

/// A regular file's inode, device and name. Inodes alone are reused at once.
#[derive(PartialEq)]
struct Identity(u64, u64, Vec<u8>);

impl Identity {
    fn of(location: &Location) -> Option<Identity> {
        let found = location.found.filter(|_| location.is(libc::S_IFREG))?;
        let name = sandbox_plan::last_name(location.last_path());
        Some(Identity(found.st_ino, found.st_dev, name.into()))
    }
}

#[derive(Default)]
pub struct Drafts {
    /// The files with such names that the run has used, the most recent first.
    own: RefCell<VecDeque<Identity>>,
    /// The paths with such names at which the present call has found no foreign draft. It may make or
    /// replace a file there, which would then seem to be one.
    seen: RefCell<Vec<PathBuf>>,
}

impl Drafts {
    /// Whether `location` is a draft that the run has not made.
    pub fn is_foreign(&self, location: &Location) -> bool {
        if !is_named_like_one(location.last_path()) {
            return false;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let is_new = |it: FileStat| now.as_secs().cast_signed() - it.st_ctime <= MAX_AGE_SECONDS;
        if let Some(file) = Identity::of(location) {
            if location.found.is_some_and(is_new) && !self.own.borrow().contains(&file) {
                return true;
            }
            self.remember(file);
        }
        // A descriptor's path may lead to another file.
        if !location.is_held() {
            self.seen.borrow_mut().push(location.path.clone());
        }
        false
    }

    pub fn finish_call(&self, locator: &Locator, has_succeeded: bool) {
        let seen = self.seen.take().into_iter().filter(|_| has_succeeded);
        let files = seen.filter_map(|it| Identity::of(&locator.entry(it).ok()?));
        files.for_each(|it| self.remember(it));
    }

    fn remember(&self, file: Identity) {
        let mut own = self.own.borrow_mut();
        let earlier = own.iter().position(|it| *it == file);
        own.remove(earlier.unwrap_or(MAX_REMEMBERED - 1));
        own.push_front(file);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_the_runs_own_on_its_device_only_and_for_as_long_as_it_is_in_use() {
        let (dir, locator) = (tempfile::tempdir().unwrap(), Locator::new().unwrap());
        let (path, drafts) = (
            dir.path().canonicalize().unwrap().join("sedAb3xYz"),
            Drafts::default(),
        );
        let entry = || locator.entry(path.clone()).unwrap();
        assert!(!drafts.is_foreign(&entry()));
        std::fs::write(&path, "").unwrap();
        drafts.finish_call(&locator, true);
        let mut elsewhere = entry();
        elsewhere.found.as_mut().unwrap().st_dev += 1;
        assert!(drafts.is_foreign(&elsewhere));

        for number in 1..MAX_REMEMBERED as u64 {
            drafts
                .own
                .borrow_mut()
                .push_front(Identity(number, 0, Vec::new()));
        }
        let by_descriptor = locator.of_descriptor(std::fs::File::open(&path).unwrap().into());
        assert!(!drafts.is_foreign(&by_descriptor.unwrap()));
        let own = drafts.own.borrow();
        assert!(own.len() == MAX_REMEMBERED && own.front() == Identity::of(&entry()).as_ref());
    }
}
