//! The directory that holds this user's runs.

use super::tree::{Tree, about};
use crate::plan::is_review_name;
use nix::fcntl::renameat;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};
use std::fs::{DirBuilder, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const LAYER: &str = "layer";
pub const WORK: &str = "work";

pub struct Store {
    path: PathBuf,
    tree: Tree,
}

/// One directory of the store.
pub struct Slot {
    pub name: String,
    pub tree: Tree,
    store: Store,
}

impl Store {
    pub fn create(path: &Path) -> io::Result<Store> {
        Store::open(path).or_else(|_| {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
            made.map_err(about(path)).and_then(|()| Store::open(path))
        })
    }

    /// `path` has no symlink.
    pub fn open(path: &Path) -> io::Result<Store> {
        let tree = Tree::at(path)?;
        let found = tree.0.metadata()?;
        if found.uid() != geteuid().as_raw() || found.mode() & 0o022 != 0 {
            let error = io::Error::other("another user can write this directory");
            return Err(about(path)(error));
        }
        let path = path.into();
        Ok(Store { path, tree })
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        let names = self.tree.names()?.into_iter();
        let names = names.filter_map(|name| name.into_string().ok());
        Ok(names.filter(|name| is_review_name(name)).collect())
    }

    pub fn slot(&self, name: &str) -> io::Result<Slot> {
        Ok(Slot {
            name: name.into(),
            tree: self.tree.directory(name)?,
            store: Store {
                path: self.path.clone(),
                tree: Tree(self.tree.0.try_clone()?),
            },
        })
    }

    /// The slot of this name, locked. It is made if there is none.
    pub fn claim(&self, name: &str) -> io::Result<Slot> {
        match self.claim_new(name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.slot(name)?.locked(),
            slot => slot,
        }
    }

    /// A new slot, locked, whose name starts with `prefix`.
    pub fn claim_any(&self, prefix: &str) -> io::Result<Slot> {
        let mut attempts = (0..16).map(|_| {
            let random = RandomState::new().hash_one(()) >> 44;
            self.claim_new(&format!("{prefix}-{random:05x}"))
        });
        let first = attempts.next().expect("there are attempts");
        first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))
    }

    fn claim_new(&self, name: &str) -> io::Result<Slot> {
        mkdirat(&self.tree.0, name, Mode::S_IRWXU).map_err(about(&self.path))?;
        self.slot(name)?.locked()
    }

    /// Finishes removals that were cut short. What cannot be removed only takes up room.
    pub fn sweep(&self) {
        let names = self.tree.names().unwrap_or_default();
        let names = names.iter().filter_map(|name| name.to_str());
        for name in names.filter(|name| name.starts_with('.')) {
            if let Some(slot) = self.slot(name).ok().filter(|s| s.tree.0.try_lock().is_ok()) {
                let _ = slot.erase(name);
            }
        }
    }
}

impl Slot {
    pub fn path(&self) -> PathBuf {
        self.store.path.join(&self.name)
    }

    /// The lock lasts until every process that shares this descriptor has closed it.
    pub fn locked(self) -> io::Result<Slot> {
        // `is_busy` holds the lock for a moment.
        for pause in [0, 2, 10, 40] {
            std::thread::sleep(Duration::from_millis(pause));
            match self.tree.0.try_lock() {
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
                Ok(()) => {
                    let named = self.store.tree.look(self.name.as_ref())?;
                    return match named.map(|node| node.inode) == Some(self.tree.node()?.inode) {
                        true => Ok(self),
                        false => Err(io::Error::other("it has just been removed")),
                    };
                }
            }
        }
        let problem = "it is still running, or being applied";
        Err(io::Error::new(ErrorKind::WouldBlock, problem))
    }

    pub fn is_busy(&self) -> io::Result<bool> {
        Ok(self.tree.directory("")?.0.try_lock_shared().is_err())
    }

    /// Makes the directories that overlayfs needs. The layer's top stands for a directory of `mode`.
    pub fn furnish(&self, mode: u32) -> io::Result<()> {
        if self.tree.look(LAYER.as_ref())?.is_none() {
            mkdirat(&self.tree.0, LAYER, Mode::S_IRWXU)?;
            let mode = Mode::from_bits_truncate(mode);
            nix::sys::stat::fchmod(self.tree.directory(LAYER)?.0, mode)?;
        }
        match self.tree.directory(WORK) {
            // Overlayfs leaves a mark there against mounting a volatile layer again.
            Ok(work) => work.empty(),
            Err(_) => Ok(mkdirat(&self.tree.0, WORK, Mode::S_IRWXU)?),
        }
    }

    /// The run is gone at once and whole, even if its files take long. The caller has the lock.
    pub fn remove(&self) -> io::Result<()> {
        let (store, waste) = (&self.store.tree.0, format!(".{}", self.tree.node()?.inode));
        renameat(store, &*self.name, store, &*waste).map_err(about(self.path()))?;
        self.erase(&waste)
    }

    fn erase(&self, name: &str) -> io::Result<()> {
        let remove = || unlinkat(&self.store.tree.0, name, UnlinkatFlags::RemoveDir);
        let erased = self.tree.empty().and_then(|()| Ok(remove()?));
        erased.map_err(about(self.store.path.join(name)))
    }
}
