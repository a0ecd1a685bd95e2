//! One call while it is served, and the verdict on a location that all kinds of call share.

use super::drafts::{self, Drafts};
use super::guarded::Guarding;
use super::layers::Rights;
use super::location::{Location, Locator};
use super::recording::Recording;
use super::rules::Rules;
use super::shared_memory::SharedMemory;
use super::threads::Threads;
use crate::caller::Caller;
use crate::inherited::OpenFile;
use crate::scheduling::Scheduling;
use nix::errno::Errno;
use nix::sys::stat::FileStat;
use sandbox_plan::{FileRules, Match, Names, Protection, within};
use std::cell::Cell;
use std::path::Path;

/// What the file broker knows of the run.
pub struct State<'a> {
    pub rules: &'a FileRules,
    pub locator: Locator,
    pub shared_memory: SharedMemory,
    pub drafts: Drafts,
    pub guarding: Option<Guarding<'a>>,
    pub recording: Recording,
    pub threads: Threads,
    pub scheduling: Scheduling,
    /// Whether the kernel may know `OPENAT2_REGULAR`.
    pub opens_only_regular: Cell<bool>,
    pub inherited: Vec<OpenFile>,
    /// See `eased::open_above`.
    pub above: Vec<(std::path::PathBuf, std::fs::File)>,
    /// `limits.file_size`, which the kernel does not apply to the broker's calls.
    pub file_size: Option<u64>,
    /// Under `--explain` the broker may list any directory, and its root is not the program's.
    pub is_explained: bool,
}

impl State<'_> {
    /// Whether `path` is the loader's own, whatever the policy says.
    fn is_closed(&self, path: &Path) -> bool {
        // `sectool undo` or `changes apply` is about to rename such a file to any name.
        let is_being_applied =
            sandbox_plan::last_name(path) == sandbox_changes::APPLYING.as_bytes();
        is_being_applied || self.recording.is_own(path)
    }

    /// Whether the path alone rules out each case of [`Call::protection`] but a hard link, for a caller that has
    /// no rules of its own and has followed no symlink. The shortcut serves no other path.
    #[inline(always)]
    pub fn is_unrestricted(&self, path: &Path) -> bool {
        !within(path, "/proc")
            && !within(path, "/dev")
            && !drafts::is_named_like_one(path)
            && !self.is_closed(path)
            && (!self.is_explained || self.rules.is_readable(path))
            && self.rules.names.restricting(path).is_none()
    }
}

/// The restriction on another hard link of the file that was `found` at `path`.
#[inline(always)]
pub fn restricting_other_name(
    names: &Names,
    path: &Path,
    found: Option<&FileStat>,
) -> Option<Match> {
    let file = found.filter(|it| it.st_nlink > 1 && it.st_mode & libc::S_IFMT == libc::S_IFREG)?;
    names.restricting_link(path, (file.st_dev, file.st_ino))
}

/// One call while it is served. Each module adds the kinds of call that it serves.
pub struct Call<'a, 'b> {
    pub broker: &'a State<'b>,
    pub caller: &'a Caller,
    pub rights: Rights<'a>,
    pub rules: Rules<'a>,
}

impl Call<'_, '_> {
    /// The strongest restriction on any name by which the program has come to `location`.
    /// A new case needs its condition in [`State::is_unrestricted`].
    pub fn protection(&self, location: &Location) -> Option<Protection> {
        if self.is_foreign(location)
            || self.is_hidden_draft(location)
            || self.broker.is_closed(&location.path)
        {
            return Some(Protection::Deny);
        }
        self.rules.protection(|names| {
            let by_link = restricting_other_name(names, &location.path, location.found.as_ref());
            let by_name = location
                .paths(names)
                .filter_map(|path| names.restricting(path));
            by_name.chain(by_link).max()
        })
    }

    /// Refuses to change an entry that has a restricted name. A call that would fail anyway gets
    /// its usual error, which `mkdir -p` and `rm -f` rely on.
    pub fn may_change(&self, location: &Location, expected: Expected) -> nix::Result<()> {
        match (self.protection(location), expected, location.found) {
            (None, ..) => Ok(()),
            (_, Expected::Present, None) => Err(Errno::ENOENT),
            (_, Expected::Absent, Some(_)) => Err(Errno::EEXIST),
            _ => {
                self.note_unwritten(location);
                Err(Errno::EACCES)
            }
        }
    }

    /// Whether the user may be saving a hidden file through this temporary one. That file need not be there:
    /// `sed -i.bak` renames it away first.
    fn is_hidden_draft(&self, location: &Location) -> bool {
        let is_hiding = |it: &FileRules| it.names.hiding_beside(location.last_path()).is_some();
        self.broker.drafts.is_foreign(location) && self.rules.any(is_hiding)
    }

    /// The program's umask applies to what the broker makes next.
    pub fn take_umask(&self) -> nix::Result<()> {
        nix::sys::stat::umask(self.broker.threads.umask(self.caller)?);
        Ok(())
    }
}

/// What a call needs to find at its path.
#[derive(Clone, Copy)]
pub enum Expected {
    Present,
    Absent,
    Either,
}
