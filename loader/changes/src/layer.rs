//! One stored copy-on-write layer: what a run wrote over one directory of the host, and its record.

use super::acl;
use super::record::Record;
use super::scan::{self, Scan};
use super::tree::{Tree, about};
use nix::fcntl::renameat;
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{UnlinkatFlags, unlinkat};
use sandbox_plan::StoredRestriction;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

/// Overlayfs's upper directory.
pub const UPPER: &str = "layer";
pub const WORK: &str = "work";
pub(super) const RECORD: &str = "record";
const BASE_INDEX: &str = "git-index";
const GUARDS: &str = "guards";
/// A file is written under this name, and then renamed.
const DRAFT: &str = "record.new";

pub struct Layer {
    pub record: Record,
    /// The directory of the store that holds it.
    pub(super) dir: Tree,
    pub(super) path: PathBuf,
}

impl Layer {
    pub(super) fn open(dir: Tree, path: PathBuf) -> io::Result<Layer> {
        let mut bytes = Vec::new();
        dir.file(RECORD)?.read_to_end(&mut bytes)?;
        let record = Record::decode(&bytes)?;
        Ok(Layer { record, dir, path })
    }

    /// The host's directory that the layer lies on.
    pub fn root(&self) -> &Path {
        self.record.root.as_ref()
    }

    pub fn upper(&self) -> io::Result<Tree> {
        self.dir.directory(UPPER)
    }

    pub fn upper_path(&self) -> PathBuf {
        self.path.join(UPPER)
    }

    /// Compares the layer with `host`, which is its root.
    pub fn scan(&self, host: &Tree) -> io::Result<Scan> {
        scan::scan(&self.record, &self.upper()?, host)
    }

    /// The index of the project's own work tree as the run found it, if a copy was kept.
    pub fn base_index(&self) -> Option<File> {
        self.dir.file(BASE_INDEX).ok()
    }

    /// The guards of every start. A layer of 0.1.0 has none, because it has them among its restrictions.
    pub fn guards(&self) -> io::Result<Vec<StoredRestriction>> {
        let mut bytes = Vec::new();
        match self.dir.file(GUARDS) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            file => file?.read_to_end(&mut bytes)?,
        };
        postcard::from_bytes(&bytes).map_err(|_| io::Error::other("its list of guards is damaged"))
    }

    pub(super) fn add_guards(&self, more: &[StoredRestriction]) -> io::Result<()> {
        let mut guards = self.guards()?;
        if more.iter().all(|it| guards.contains(it)) {
            return Ok(());
        }
        guards.retain(|it| !more.contains(it));
        guards.extend_from_slice(more);
        let bytes = postcard::to_allocvec(&guards).map_err(io::Error::other)?;
        self.replace(GUARDS, |draft| draft.write_all(&bytes))
    }

    pub(super) fn keep_base_index(&self, mut index: &File) -> io::Result<()> {
        self.replace(BASE_INDEX, |draft| io::copy(&mut index, draft).map(drop))
    }

    pub(super) fn forget_base_index(&self) {
        let _ = unlinkat(&self.dir.0, BASE_INDEX, UnlinkatFlags::NoRemoveDir);
    }

    /// `is_durable` waits for the disk.
    pub(super) fn write_record(&self, bytes: &[u8], is_durable: bool) -> io::Result<()> {
        self.replace(RECORD, |draft| {
            draft.write_all(bytes)?;
            if is_durable { draft.sync_all() } else { Ok(()) }
        })
    }

    /// The file is replaced whole or not at all.
    fn replace(
        &self,
        name: &str,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let dir = &self.dir.0;
        (self.dir.create_file(DRAFT))
            .and_then(|mut draft| write(&mut draft))
            .and_then(|()| Ok(renameat(dir, DRAFT, dir, name)?))
            .inspect_err(|_| _ = unlinkat(dir, DRAFT, UnlinkatFlags::NoRemoveDir))
            .map_err(about(&self.path))
    }
}

/// Makes overlayfs's upper and work directories in `dir`, and returns the upper one.
///
/// The mount's top directory shows the upper one's mode, so that is taken from `lower`.
pub fn create_overlay_dirs(dir: &Tree, lower: &Tree) -> io::Result<Tree> {
    // A volatile mount leaves a file here that forbids mounting the layer again.
    dir.create_directory(WORK)?.empty()?;
    let is_new = dir.look(UPPER.as_ref())?.is_none();
    let upper = dir.create_directory(UPPER)?;
    if is_new {
        fchmod(&upper.0, Mode::from_bits_truncate(lower.node()?.mode))?;
    }
    Ok(upper)
}

/// As [`create_overlay_dirs`], for a layer that will be applied. Overlayfs copies the default ACL
/// of every directory but the top one, where new files would otherwise get their mode from the umask.
pub(super) fn create_review_dirs(dir: &Tree, lower: &Tree) -> io::Result<()> {
    let is_new = !has_files(dir)?;
    let upper = create_overlay_dirs(dir, lower)?;
    match is_new {
        true => acl::copy(&lower.0, &upper.0, acl::DEFAULT),
        false => Ok(()),
    }
}

/// Whether a program has written anything to the layer in `dir`.
pub(super) fn has_files(dir: &Tree) -> io::Result<bool> {
    match dir.directory(UPPER) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        upper => Ok(!upper?.names()?.is_empty()),
    }
}
