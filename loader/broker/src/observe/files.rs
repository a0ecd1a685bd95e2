//! Whether a path that a program names exists, on the host or in the program's own view.

use crate::caller::Caller;
use sandbox_plan::{Home, Plan, View};
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

type Stat = fn(&Path) -> io::Result<Metadata>;
pub const FOLLOW: Stat = Path::metadata;
pub const NO_FOLLOW: Stat = Path::symlink_metadata;

pub struct Files<'a> {
    view: Option<&'a View>,
    home: Option<&'a Home>,
    caller: &'a Caller,
}

impl<'a> Files<'a> {
    pub fn new(plan: Option<&'a Plan>, caller: &'a Caller) -> Self {
        let (view, home) = (
            plan.and_then(|it| it.view.as_ref()),
            plan.and_then(|it| it.home.as_ref()),
        );
        Files { view, home, caller }
    }

    /// The file of the user's own home that the program misses at `path` in its private one.
    pub fn only_on_host(&self, path: &Path) -> Option<PathBuf> {
        let on_host = self.home?.on_host(path)?;
        (!self.home?.has_own(&on_host) && !self.exists(path, NO_FOLLOW) && on_host.is_file())
            .then_some(on_host)
    }

    /// What only the host has counts too: that the view hides it is a denial.
    pub fn exists(&self, path: &Path, stat: Stat) -> bool {
        is_found(stat(path)) || self.is_in_view(path, stat)
    }

    /// Whether the program would make a new entry there. In its own /tmp, the host's are not in the way.
    pub fn is_free(&self, path: &Path, stat: Stat) -> bool {
        match self.view.is_some_and(|view| view.is_private(path)) {
            true => !self.is_in_view(path, stat),
            false => !self.exists(path, stat),
        }
    }

    pub fn has_parent(&self, path: &Path) -> bool {
        path.parent().is_some_and(|dir| self.exists(dir, FOLLOW))
    }

    pub fn is_directory(&self, path: &Path) -> bool {
        path.is_dir() || self.in_view(path).is_some_and(|path| path.is_dir())
    }

    fn is_in_view(&self, path: &Path, stat: Stat) -> bool {
        self.in_view(path).is_some_and(|path| is_found(stat(&path)))
    }

    fn in_view(&self, path: &Path) -> Option<PathBuf> {
        let relative = self.view.and(path.strip_prefix("/").ok())?;
        Some(Path::new(&self.caller.proc("root")).join(relative))
    }
}

pub fn is_found(found: io::Result<Metadata>) -> bool {
    found.map_or_else(|e| e.kind() == ErrorKind::PermissionDenied, |_| true)
}
