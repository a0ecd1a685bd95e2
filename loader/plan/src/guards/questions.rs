//! All that the file broker asks the judge, and the answers.

use super::{Guard, Lead};
use crate::glob::any_encoding;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// It comes before the run's first change. The answer is a `Vec<Lead>`.
    Survey,
    /// The run is about to change this git directory for the first time.
    Entering(#[serde(with = "any_encoding")] PathBuf),
    /// The run is about to make a `.git` directory in this one. The answer is an `Option<Vec<Lead>>`.
    NewWorkTree(#[serde(with = "any_encoding")] PathBuf),
    /// The run has renamed a directory.
    Moved {
        #[serde(with = "any_encoding")]
        from: PathBuf,
        #[serde(with = "any_encoding")]
        to: PathBuf,
    },
    /// The answer is a [`Verdict`].
    Judge(Proposal),
    /// The answer is the `Option<Content>` that is held for this path.
    Held(#[serde(with = "any_encoding")] PathBuf),
    /// The program has removed or renamed a file that only exists as a held change. The answer says whether one did.
    Withdraw(#[serde(with = "any_encoding")] PathBuf),
    /// The run is about to change the index in this git directory. The answer says whether it may.
    Indexing(#[serde(with = "any_encoding")] PathBuf),
    /// Git is about to commit in this git directory. The answer says whether it may.
    Committing(#[serde(with = "any_encoding")] PathBuf),
    /// Git has just written an index, and waits.
    Index {
        #[serde(with = "any_encoding")]
        index: PathBuf,
        #[serde(with = "any_encoding")]
        work_tree: PathBuf,
    },
    /// A restriction has kept git from making or removing this file.
    Unwritten(#[serde(with = "any_encoding")] PathBuf),
    /// The run is about to write the steps of a rebase. The answer says whether it may.
    Todo(#[serde(with = "any_encoding")] PathBuf),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    #[serde(with = "any_encoding")]
    pub path: PathBuf,
    pub guard: Guard,
    pub old: Option<Content>,
    pub new: Option<Content>,
    /// Whether the program says that it is git, checking files out. That decides only how it is answered.
    pub is_checkout: bool,
    pub choice: Choice,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Choice {
    ReleaseOrHold,
    /// The file is there already, and is about to become guarded.
    ReleaseOrRefuse,
    /// It leads to files that could not be released.
    Hold,
}

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    /// What it leads to must be guarded first.
    Release(Vec<Lead>),
    Hold,
    /// It is held, but the call succeeds, so that the program finishes a larger change.
    HoldQuietly,
    /// It is neither released nor held. The call fails with this error number.
    Refuse(i32),
}

/// A regular file's bytes, or a symlink's target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Content {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// With the type of file.
    pub mode: u32,
}

/// Of a mode, only what git keeps makes another version.
impl PartialEq for Content {
    fn eq(&self, other: &Content) -> bool {
        (self.git_mode(), &self.bytes) == (other.git_mode(), &other.bytes)
    }
}

impl Content {
    pub const MAX_SIZE: u64 = 16 << 20;
    const SYMLINK: u32 = 0o120000;

    pub fn symlink(target: impl Into<PathBuf>) -> Content {
        let (bytes, mode) = (target.into().into_os_string().into_vec(), Content::SYMLINK);
        Content { bytes, mode }
    }

    pub fn is_symlink(&self) -> bool {
        self.mode & 0o170000 == Content::SYMLINK
    }

    /// Of a symlink.
    pub fn target(&self) -> &Path {
        OsStr::from_bytes(&self.bytes).as_ref()
    }

    pub fn git_mode(&self) -> u32 {
        match self.mode & 0o100 {
            _ if self.is_symlink() => Content::SYMLINK,
            0 => 0o100644,
            _ => 0o100755,
        }
    }

    /// The rest of `file`.
    pub fn of_file(file: &File) -> io::Result<Content> {
        let (found, mut bytes) = (file.metadata()?, Vec::new());
        if !found.is_file() {
            return Err(io::Error::from_raw_os_error(libc::EACCES));
        }
        if found.len() > Content::MAX_SIZE
            || file.take(Content::MAX_SIZE + 1).read_to_end(&mut bytes)? as u64 > Content::MAX_SIZE
        {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        let mode = found.mode() & 0o170777;
        Ok(Content { bytes, mode })
    }

    /// There is none for an absent path.
    pub fn at(path: &Path) -> io::Result<Option<Content>> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
        match File::options().read(true).custom_flags(flags).open(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                Ok(Some(Content::symlink(path.read_link()?)))
            }
            file => Content::of_file(&file?).map(Some),
        }
    }
}
