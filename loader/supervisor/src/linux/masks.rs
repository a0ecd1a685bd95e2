//! Putting a mask back. It falls off when the host replaces the file, as editors do.

use nix::errno::Errno;
use sandbox_enforce::view::Stage;
use sandbox_plan::error::{Result, Step};
use sandbox_plan::{Effect, View};
use sandbox_sys as sys;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub struct Watch<'a> {
    view: &'a View,
    stage: Stage,
    /// It signals at once when a mount falls off. Closing an inotify instance would delay every exit.
    mounts: File,
    /// The mount that each mask is.
    ids: Vec<u64>,
    pins: Vec<Pin<'a>>,
}

/// A pinned path and its inode. Numbers are reused at once, so the time of birth goes with it.
type Pin<'a> = (&'a PathBuf, Option<(u64, Option<SystemTime>)>);

impl<'a> Watch<'a> {
    pub fn new(view: &'a View, stage: Stage) -> Result<Option<Watch<'a>>> {
        if view.masks.is_empty() {
            return Ok(None);
        }
        let mounts = File::open("/proc/self/mountinfo").step("watch the masks")?;
        let id = |(path, _): &(PathBuf, _)| sys::mount_id(path).step_at("watch", path);
        let ids = view.masks.iter().map(id).collect::<Result<_>>()?;
        let pins = view.pins.iter().map(|path| (path, inode(path))).collect();
        Ok(Some(Watch {
            view,
            stage,
            mounts,
            ids,
            pins,
        }))
    }

    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.mounts.as_fd()
    }

    /// How often to look for a file that was removed or moved away, and has come back.
    pub fn interval(&self) -> Duration {
        Duration::from_millis(50 + self.ids.len() as u64 / 10)
    }

    pub fn repair(&mut self) -> Result<()> {
        for ((path, effect), id) in self.view.masks.iter().zip(&mut self.ids) {
            match sys::mount_id(path) {
                Ok(now) if now == *id && path.parent().map(sys::mount_id) != Some(Ok(now)) => {}
                Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => {}
                _ => {
                    // The host may be replacing the file again. A lasting failure ends the run.
                    let mut attempt = || put_back(&mut self.pins, &self.stage, path, *effect);
                    match (0..3)
                        .map(|_| attempt())
                        .find(Result::is_ok)
                        .unwrap_or_else(attempt)
                    {
                        Err(_) if path.symlink_metadata().is_err() => {}
                        result => *id = result?,
                    }
                }
            }
        }
        Ok(())
    }
}

fn inode(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    path.symlink_metadata()
        .ok()
        .map(|found| (found.ino(), found.created().ok()))
}

fn put_back(pins: &mut [Pin], stage: &Stage, path: &Path, effect: Effect) -> Result<u64> {
    // The host may have replaced a directory on the way too, and the new one can be renamed.
    for (dir, pinned) in pins.iter_mut().filter(|(dir, _)| path.starts_with(dir)) {
        if inode(dir) != *pinned {
            stage.mask(dir, Effect::Pin)?;
            *pinned = inode(dir);
        }
    }
    stage.mask(path, effect)?;
    sys::mount_id(path).step_at("watch", path)
}
