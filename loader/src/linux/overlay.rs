//! Mounting the copy-on-write layers, before the view is built on top of them.

use super::open_exact;
use super::sys;
use crate::error::{Error, Result, Step, tell};
use crate::launch::Job;
use crate::plan::{Plan, REVIEW, View, within};
use crate::review::{LAYER, Run, Slot, Store, Tree, WORK};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, fchmod, mkdirat};
use nix::sys::statvfs::{FsFlags, fstatvfs};
use policy_format::text::escape;
use std::cell::RefCell;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// The layers that lie in the store. The descriptors lead to the host's mounts, under every layer.
#[derive(Default)]
pub struct Stored {
    /// With the real project.
    review: Option<(RefCell<Run>, Tree)>,
    throwaway: Vec<Slot>,
}

fn cannot(rule: &str, reason: impl Display) -> Error {
    Error::refused(format_args!("cannot enforce {rule}\n  {reason}"))
}

/// The value of an extended attribute of overlayfs.
pub fn attribute(file: &File, name: &str) -> io::Result<Option<Vec<u8>>> {
    match sys::attribute(file, name) {
        Err(Errno::ENODATA) => Ok(None),
        value => Ok(Some(value?)),
    }
}

impl Stored {
    /// Makes this run's part of the store, if it needs one.
    pub fn open(plan: &Plan, job: &Job) -> Result<Stored> {
        let (layers, mut stored) = (&plan.layers, Stored::default());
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
        if let Some((review, fences)) = &layers.review {
            let name = review.name.as_deref();
            let rule = name.map_or(REVIEW.into(), |name| format!("{REVIEW}={name}"));
            let (run, project) = Run::start(&store, name, &plan.cwd, &job.command, fences)
                .map_err(|error| cannot(&rule, error))?;
            stored.review = Some((run.into(), project));
        }
        Ok(stored)
    }

    /// The keeper calls it while the program starts, so that start-up does not depend on the project.
    pub fn survey(&self, has_time: impl Fn() -> bool) {
        if let Some((run, project)) = &self.review {
            run.borrow_mut().survey(project, 5000, has_time);
        }
    }

    /// No process of the run is left. The keeper calls it, because no mode keeps that one out.
    pub fn close(&self, has_started: bool) {
        // What cannot be removed is left to a sweep.
        self.throwaway.iter().for_each(|slot| drop(slot.remove()));
        let Some((run, project)) = &self.review else {
            return;
        };
        let mut run = run.borrow_mut();
        let name = run.slot.name.clone();
        let summary = match run.finish(project) {
            Ok(None) if !has_started => return,
            Ok(None) => return tell("review: no changes"),
            Ok(Some(counts)) => counts.to_string(),
            Err(error) => format!("the changes are kept, but cannot be counted: {error}"),
        };
        tell(format_args!(
            "review {name}: {summary}\n  \
             sectool changes diff {name}\n  \
             sectool changes apply {name}\n  \
             sectool changes discard {name}\n  \
             sandbox-load --review={name} PROGRAM    # to go on"
        ));
    }

    /// Nothing has run. An empty store would make other runs need the namespaces that failed.
    pub fn abandon(&self, plan: &Plan) {
        self.close(false);
        for store in &plan.layers.made_stores {
            let _ = std::fs::remove_dir(store);
        }
    }

    /// Mounts every layer, in a mount namespace of the run's own.
    pub fn mount(&self, plan: &Plan) -> Result<()> {
        // Only what exists can be masked.
        for store in &plan.layers.made_stores {
            create(store).step_at("create", store)?;
        }
        let throwaway = &plan.layers.throwaway;
        // The kernel stacks only two overlays, and a container's root is one. So each layer lies on
        // the host's own directory, if there is one.
        let lowers: Vec<_> = throwaway.iter().map(|(dir, _)| Tree::at(dir)).collect();
        if let Some((run, project)) = &self.review {
            let path = run.borrow().slot.path();
            let mounted = Tree::at(&plan.cwd).and_then(|lower| match lower.node()?.inode {
                inode if inode == project.node()?.inode => overlay(&lower, &path, &plan.cwd),
                _ => Err(io::Error::other("the project has just been replaced")),
            });
            mounted.map_err(|error| refusal(REVIEW, &plan.cwd, Some(&path), error))?;
        }
        for (index, ((dir, rule), lower)) in throwaway.iter().zip(lowers).enumerate() {
            let slot = self.throwaway.get(index);
            let mounted = create(dir).and_then(|()| {
                let lower = lower.or_else(|_| Tree::at(dir))?;
                let mode = lower.node()?.mode;
                match slot {
                    Some(slot) => slot.furnish(mode)?,
                    None => furnish_in_memory(dir, mode)?,
                }
                overlay(&lower, &slot.map_or(dir.clone(), Slot::path), dir)
            });
            mounted.map_err(|error| refusal(rule, dir, slot.map(Slot::path).as_deref(), error))?;
        }
        (plan.layers.created.iter()).try_for_each(|dir| create(dir).step_at("create", dir))
    }
}

fn refusal(rule: &str, dir: &Path, slot: Option<&Path>, error: io::Error) -> Error {
    let mut reason = format!("the kernel puts no overlayfs on {}: {error}", escape(dir));
    if let Some(store) = slot.and_then(Path::parent) {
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
fn furnish_in_memory(dir: &Path, mode: u32) -> io::Result<()> {
    let (at, tmpfs) = (Tree::at(dir)?, Some("tmpfs"));
    mount(
        tmpfs,
        &*handle(&at),
        tmpfs,
        MsFlags::empty(),
        Some("mode=700"),
    )?;
    let top = Tree::at(dir)?;
    mkdirat(&top.0, WORK, Mode::S_IRWXU)?;
    mkdirat(&top.0, LAYER, Mode::S_IRWXU)?;
    let mode = Mode::from_bits_truncate(mode);
    Ok(fchmod(top.directory(LAYER)?.0, mode)?)
}

/// Shows `lower` at `at`, with the changes going to the layer in `slot`.
fn overlay(lower: &Tree, slot: &Path, at: &Path) -> io::Result<()> {
    let (slot, at) = (Tree::at(slot)?, Tree::at(at)?);
    // Without attributes, overlayfs mounts all the same, and then cannot replace a directory.
    attribute(&slot.0, "user.overlay.opaque")?;
    let mut flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    let is_noexec = fstatvfs(&lower.0)?.flags().contains(FsFlags::ST_NOEXEC);
    flags.set(MsFlags::MS_NOEXEC, is_noexec);
    // Unless it is volatile, each copy waits for the disk, and the exit for all of the file system.
    let (lower, dirs) = (handle(lower), handle(&slot));
    let options = format!(
        "lowerdir={lower},upperdir={dirs}/{LAYER},workdir={dirs}/{WORK},\
         userxattr,index=off,xino=off,volatile"
    );
    let kind = Some("overlay");
    Ok(mount(kind, &*handle(&at), kind, flags, Some(&*options))?)
}

/// `view` is planned on the real project, of which a resumed run may have deleted a part.
pub fn without_deleted(view: &View, plan: &Plan) -> View {
    let is_there = |path: &Path| {
        plan.layers.review.is_none()
            || !within(path, &plan.cwd)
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
