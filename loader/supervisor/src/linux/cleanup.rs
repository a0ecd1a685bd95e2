//! What a supervised run removes from the host when it ends.

use nix::mount::{MntFlags, umount2};
use sandbox_enforce::scratch;
use sandbox_plan::platform::open_exact;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

/// Each path with its parent, held open because init's view shows that read-only or not at all.
#[derive(Default)]
pub struct Cleanup(Vec<(PathBuf, OwnedFd)>);

impl Cleanup {
    pub fn add(&mut self, path: &Path) {
        if let Some(Ok(parent)) = path.parent().map(open_exact) {
            self.0.push((path.into(), parent));
        }
    }

    /// What cannot be removed only takes up room, until a later run's sweep.
    pub fn remove(&self) {
        for (path, parent) in &self.0 {
            let name = path.file_name().unwrap_or_default();
            let on_host = Path::new(&format!("/proc/self/fd/{}", parent.as_raw_fd())).join(name);
            // In init's view it is a mount point. A cgroup goes by rmdir alone.
            while umount2(path, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW).is_ok() {}
            let _ = std::fs::remove_dir(&on_host).or_else(|_| scratch::remove(&on_host));
        }
    }
}
