//! An executable that is open for reading.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::Error;

pub struct Source {
    pub file: File,
    /// Where the file is, with every symlink resolved.
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = fs::canonicalize(path)?;
        // Opening a device can have effects, and opening a FIFO can wait for ever.
        if !fs::metadata(&path)?.is_file() {
            return Err(Error::NotRegular);
        }
        let file = File::options()
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32)
            .open(&path)?;
        let metadata = file.metadata()?;
        Ok(Self {
            file,
            path,
            metadata,
        })
    }

    /// Fails if the file was written to or replaced since it was opened, as an updater may do.
    pub fn check_unchanged(&self) -> Result<(), Error> {
        let identity = |m: &Metadata| (m.dev(), m.ino(), m.len(), m.mtime(), m.mtime_nsec());
        match fs::symlink_metadata(&self.path) {
            Ok(now) if identity(&now) == identity(&self.metadata) => Ok(()),
            _ => Err(Error::ChangedMeanwhile),
        }
    }
}
