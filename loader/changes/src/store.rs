//! The directory that holds this user's runs.

use super::layer::{self, RECORD};
use super::reserve;
use super::tree::{Tree, about, is_disk_full};
use nix::errno::Errno;
use nix::fcntl::renameat;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};
use sandbox_plan::is_review_name;
use std::fs::{DirBuilder, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// In a slot: the directory of the layer on a repository outside the project.
pub(super) const REPOSITORY: &str = "repository";

pub struct Store {
    path: PathBuf,
    tree: Tree,
}

/// The directory of one run, or of one throwaway layer.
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
            store: self.try_clone()?,
        })
    }

    fn try_clone(&self) -> io::Result<Store> {
        let (path, tree) = (self.path.clone(), Tree(self.tree.0.try_clone()?));
        Ok(Store { path, tree })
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
        // Until the new slot is locked, `sweep` would take it for an abandoned one.
        let store = self.tree.directory("")?;
        store.0.lock_shared()?;
        mkdirat(&self.tree.0, name, Mode::S_IRWXU).map_err(about(&self.path))?;
        self.slot(name)?.locked()
    }

    /// Removes what interrupted starts and removals have left. A failure only wastes disk space.
    pub fn sweep(&self) {
        let store = self.tree.directory("").ok();
        let start_lock = store.filter(|store| store.0.try_lock().is_ok());
        let is_abandoned =
            |slot: &Slot| start_lock.is_some() && (slot.name.starts_with('.') || slot.is_unused());
        let names = self.tree.names().unwrap_or_default();
        let slots = names.iter().filter_map(|it| self.slot(it.to_str()?).ok());
        // A run can start and end between the first look and the lock.
        let slots = slots.filter(|it| is_abandoned(it) && it.tree.0.try_lock().is_ok());
        let slots: Vec<_> = slots.filter(is_abandoned).collect();
        drop(start_lock);
        slots.iter().for_each(|slot| drop(slot.erase(&slot.name)));
    }
}

impl Slot {
    pub fn path(&self) -> PathBuf {
        self.store.path.join(&self.name)
    }

    pub(crate) fn store_descriptor(&self) -> BorrowedFd<'_> {
        self.store.tree.0.as_fd()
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

    /// The copy shares the lock.
    pub(super) fn try_clone(&self) -> io::Result<Slot> {
        Ok(Slot {
            name: self.name.clone(),
            tree: Tree(self.tree.0.try_clone()?),
            store: self.store.try_clone()?,
        })
    }

    /// Whether a program has written anything to one of its layers.
    pub fn has_files(&self) -> io::Result<bool> {
        let has_repository = self.tree.look(REPOSITORY.as_ref())?.is_some();
        Ok(layer::has_files(&self.tree)?
            || (has_repository && layer::has_files(&self.tree.directory(REPOSITORY)?)?))
    }

    /// Whether it was made for a run that never began.
    pub(super) fn is_unused(&self) -> bool {
        is_review_name(&self.name)
            && matches!(self.tree.look(RECORD.as_ref()), Ok(None))
            && matches!(self.has_files(), Ok(false))
    }

    /// The run disappears in one step, even if deleting its files takes long. The caller has the lock.
    pub fn remove(&self) -> io::Result<()> {
        let (store, hidden) = (&self.store.tree.0, format!(".{}", self.tree.node()?.inode));
        reserve::release(&self.tree)?;
        match renameat(store, &*self.name, store, &*hidden).map_err(about(self.path())) {
            // Even a new name can need room. Without its record, the rest is never applied either.
            Err(error) if is_disk_full(&error) => {
                match unlinkat(&self.tree.0, RECORD, UnlinkatFlags::NoRemoveDir) {
                    Ok(()) | Err(Errno::ENOENT) => self.erase(&self.name),
                    Err(_) => Err(error),
                }
            }
            renamed => renamed.and_then(|()| self.erase(&hidden)),
        }
    }

    fn erase(&self, name: &str) -> io::Result<()> {
        let remove = || unlinkat(&self.store.tree.0, name, UnlinkatFlags::RemoveDir);
        let erased = self.tree.empty().and_then(|()| Ok(remove()?));
        erased.map_err(about(self.store.path.join(name)))
    }
}
