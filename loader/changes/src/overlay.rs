//! Mounting the copy-on-write layers, before the view is built on top of them.

use crate::active::{ActiveRun, Descriptors};
use crate::layer::{UPPER, WORK, create_overlay_dirs};
use crate::store::{Slot, Store};
use crate::tree::{Tree, attribute, is_disk_full};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, mkdirat};
use nix::sys::statvfs::{FsFlags, fstatvfs};
use policy_format::text::escape;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::platform::open_exact;
use sandbox_plan::{Plan, REVIEW, View, within};
use std::cell::RefCell;
use std::ffi::OsString;
use std::fmt::Display;
use std::fs::TryLockError;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

/// This run's layers in the store, which is the directory that keeps them on disk. The descriptors
/// are opened before any layer is mounted, so they lead to the host's own files.
#[derive(Default)]
pub struct Stored {
    review: Option<RefCell<ActiveRun>>,
    throwaway: Vec<Slot>,
    caches: Option<(PathBuf, Tree)>,
}

fn cannot(rule: impl Display, reason: impl Display) -> Error {
    Error::refused(format_args!("cannot enforce {rule}\n  {reason}"))
}

const MAKE_ROOM: &str = "free some space on that disk: `sectool changes list --all` shows the runs \
                         that are kept there, and `apply` and `discard` need no space on it";

impl Stored {
    /// Makes this run's part of the store, if it needs one.
    pub fn open(plan: &Plan, command: &[OsString]) -> Result<Stored> {
        let (layers, mut stored) = (&plan.layers, Stored::default());
        let home = plan
            .home
            .as_ref()
            .filter(|it| plan.view.is_some() && !it.caches.is_empty());
        stored.caches = home.and_then(|it| claim_caches(&it.records).ok());
        let Some(path) = &layers.store else {
            return Ok(stored);
        };
        let store = Store::create(path).map_err(|error| match layers.review {
            Some(_) => cannot(REVIEW, format_args!("cannot keep changes in {error}")),
            None => Error::refused(format_args!("cannot create {error}")),
        })?;
        if layers.is_on_disk {
            store.sweep();
            for (_, rule) in &layers.throwaway {
                let slot = store.claim_any(".throwaway");
                stored.throwaway.push(slot.map_err(|e| cannot(rule, e))?);
            }
        }
        if let Some((review, project)) = &layers.review {
            let name = review.name.as_deref();
            let rule = name.map_or(REVIEW.into(), |name| format!("{REVIEW}={name}"));
            let repository = layers.repository.as_ref();
            let run = ActiveRun::start(&store, name, project, repository, command);
            let run = run.map_err(|error| match is_disk_full(&error) {
                true => cannot(&rule, format_args!("{error}\n  {MAKE_ROOM}")),
                false => cannot(&rule, error),
            })?;
            stored.review = Some(run.into());
        }
        Ok(stored)
    }

    /// Notes where the project's directories lie, for finding conflicts. It is called while the
    /// program starts, so that start-up does not depend on the project's size.
    pub fn note_directories(&self, has_time: impl Fn() -> bool) {
        if let Some(run) = &self.review {
            run.borrow_mut().note_directories(has_time);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.review.is_none() && self.throwaway.is_empty()
    }

    /// Those that `close` uses.
    pub fn descriptors(&mut self) -> Descriptors<'_> {
        let review = self.review.as_mut().map(|run| run.get_mut().descriptors());
        let mut all = review.unwrap_or_default();
        for slot in &self.throwaway {
            all.changed.push(slot.tree.0.as_fd());
            all.stores.push(slot.store_descriptor());
        }
        all
    }

    /// Ends the run, once none of its processes is left, and returns the message for the user. The
    /// caller must be in the run's user namespace, where no mode closes the program's files to it.
    pub fn close(&self, has_started: bool) -> Option<String> {
        // What cannot be removed is left to a sweep.
        self.throwaway.iter().for_each(|slot| drop(slot.remove()));
        let mut run = self.review.as_ref()?.borrow_mut();
        let name = run.name().to_owned();
        let summary = match run.finish() {
            Ok(None) => return has_started.then(|| "review: no changes".into()),
            Ok(Some(summary)) if summary.is_disk_full => {
                format!("{}; the disk that keeps them is full", summary.counts)
            }
            Ok(Some(summary)) => summary.counts.to_string(),
            Err(error) => format!("the changes are kept, but cannot be counted: {error}"),
        };
        Some(format!(
            "review {name}: {summary}\n  \
             sectool changes diff {name}\n  \
             sectool changes apply {name}\n  \
             sectool changes discard {name}\n  \
             --review={name}    # to go on, start the run with this"
        ))
    }

    /// For after `close`, if nothing has run.
    pub fn remove_empty_stores(plan: &Plan) {
        if let Some(store) = &plan.layers.store {
            let _ = std::fs::remove_dir(store);
        }
    }

    /// Mounts every layer, in a mount namespace of the run's own.
    pub fn mount(&self, plan: &Plan) -> Result<()> {
        let throwaway = &plan.layers.throwaway;
        // The kernel stacks only two overlays, and a container's root is one. So each layer lies on
        // the host's own directory, if there is one.
        let lowers: Vec<_> = throwaway.iter().map(|(dir, _)| Tree::at(dir)).collect();
        if let Some(run) = &self.review {
            let run = run.borrow();
            let roots = plan.layers.reviewed();
            let lowers: Vec<_> = roots.map(|root| (root, Tree::at(root))).collect();
            for (root, lower) in lowers {
                let (path, host) = (run.layer_on(root))
                    .ok_or_else(|| cannot(REVIEW, "the run lacks one of its layers"))?;
                let mounted = lower.and_then(|lower| match lower.node()?.inode {
                    inode if inode == host.node()?.inode => overlay(&lower, path, root),
                    _ => Err(io::Error::other("it has just been replaced")),
                });
                mounted.map_err(|error| refusal(REVIEW, root, Some(path), error))?;
            }
        }
        for (index, ((dir, rule), lower)) in throwaway.iter().zip(lowers).enumerate() {
            let slot = self.throwaway.get(index);
            let mounted = create(dir).and_then(|()| {
                let lower = lower.or_else(|_| Tree::at(dir))?;
                match slot {
                    Some(slot) => create_overlay_dirs(&slot.tree, &lower)?,
                    None => create_overlay_dirs(&mount_tmpfs(dir)?, &lower)?,
                };
                overlay(&lower, &slot.map_or(dir.clone(), Slot::path), dir)
            });
            mounted.map_err(|error| refusal(rule, dir, slot.map(Slot::path).as_deref(), error))?;
        }
        if let Some((home, (dir, slot))) = plan.home.as_ref().zip(self.caches.as_ref()) {
            for cache in &home.caches {
                let name = cache.at.to_string_lossy().replace('/', "%");
                let mount = || {
                    let lower = Tree::at(&cache.source)?;
                    create_overlay_dirs(&slot.create_directory(&name)?, &lower)?;
                    overlay(&lower, &dir.join(&name), &home.dir.join(&cache.at))
                };
                // Without the host's files, the cache starts empty.
                let _ = mount();
            }
        }
        (plan.layers.created.iter()).try_for_each(|dir| create(dir).step_at("create", dir))?;
        if let Some(run) = &self.review {
            run.borrow().reserve_space();
        }
        Ok(())
    }
}

/// The first set of layers over a home's caches that no other run has mounted.
fn claim_caches(records: &Path) -> io::Result<(PathBuf, Tree)> {
    let all = Tree::at(records)?.create_directory("caches")?;
    let mut number = 0;
    loop {
        let slot = all.create_directory(&number.to_string())?;
        match slot.0.try_lock() {
            Ok(()) => return Ok((records.join(format!("caches/{number}")), slot)),
            Err(TryLockError::WouldBlock) => number += 1,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

fn refusal(rule: impl Display, dir: &Path, slot: Option<&Path>, error: io::Error) -> Error {
    let mut reason = format!("the kernel puts no overlayfs on {}: {error}", escape(dir));
    if is_disk_full(&error) {
        reason += &format!("\n  {MAKE_ROOM}");
    } else if let Some(store) = slot.and_then(Path::parent) {
        reason += &format!(
            "\n  {} must lie on a file system such as ext4, XFS or Btrfs; XDG_STATE_HOME moves it",
            escape(store)
        );
    }
    cannot(rule, reason)
}

/// As `mkdir -p`, but through no symlink.
fn create(dir: &Path) -> io::Result<()> {
    match (open_exact(dir), dir.parent().zip(dir.file_name())) {
        (Err(Errno::ENOENT), Some((parent, name))) => {
            create(parent)?;
            match mkdirat(open_exact(parent)?, name, Mode::S_IRWXU) {
                Err(Errno::EEXIST) => Ok(()),
                made => Ok(made?),
            }
        }
        (found, _) => Ok(found.map(drop)?),
    }
}

/// A path that leads to `tree`, and that needs no quoting among mount options.
fn handle(tree: &Tree) -> String {
    format!("/proc/self/fd/{}", tree.0.as_raw_fd())
}

/// Mounts a tmpfs on `dir`, where the overlay then covers it.
fn mount_tmpfs(dir: &Path) -> io::Result<Tree> {
    let (at, tmpfs) = (Tree::at(dir)?, Some("tmpfs"));
    mount(
        tmpfs,
        &*handle(&at),
        tmpfs,
        MsFlags::empty(),
        Some("mode=700"),
    )?;
    Tree::at(dir)
}

/// Shows `lower` at `at`, with the changes going to the layer in `slot`.
fn overlay(lower: &Tree, slot: &Path, at: &Path) -> io::Result<()> {
    let (slot, point) = (Tree::at(slot)?, Tree::at(at)?);
    // This fails on a file system without extended attributes. Overlayfs would mount there, and then
    // be unable to replace a directory.
    attribute(&slot.0, "user.overlay.opaque")?;
    let mut flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    let is_noexec = fstatvfs(&lower.0)?.flags().contains(FsFlags::ST_NOEXEC);
    flags.set(MsFlags::MS_NOEXEC, is_noexec);
    // Without `volatile`, each copy-up waits for the disk, and the unmount flushes the whole file system.
    let (lower, dirs) = (handle(lower), handle(&slot));
    let options = format!(
        "lowerdir={lower},upperdir={dirs}/{UPPER},workdir={dirs}/{WORK},\
         userxattr,index=off,xino=off,volatile"
    );
    let kind = Some("overlay");
    mount(kind, &*handle(&point), kind, flags, Some(&*options))?;
    // If overlayfs cannot create its files in the work directory, it mounts read-only, and says so
    // only in the kernel's log.
    match fstatvfs(&Tree::at(at)?.0)?
        .flags()
        .contains(FsFlags::ST_RDONLY)
    {
        true => Err(io::Error::new(
            io::ErrorKind::StorageFull,
            "it has no room for its own files",
        )),
        false => Ok(()),
    }
}

/// `view` without the paths that a resumed run has deleted. It was planned on the real project.
pub fn without_deleted(view: &View, plan: &Plan) -> View {
    let is_there = |path: &Path| {
        !plan.layers.reviewed().any(|dir| within(path, dir))
            || !matches!(
                open_exact(path),
                Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP)
            )
    };
    let mut view = view.clone();
    view.binds.retain(|bind| is_there(&bind.path));
    view.pins.retain(|path| is_there(path));
    view.masks.retain(|(path, _)| is_there(path));
    view
}
