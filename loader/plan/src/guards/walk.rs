//! Listing a tree in which guarded files may lie.

use super::Guards;
use crate::glob::{Atom, Part};
use policy_format::autorun::PACKAGES;
use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Calls `visit` for `top` and each entry below it, and follows no symlink. It enters the directories
/// for which `visit` says so, and calls it again with the error for one that cannot be listed.
pub fn walk(
    top: &Path,
    visit: &mut dyn FnMut(&Path, io::Result<FileType>) -> io::Result<bool>,
) -> io::Result<()> {
    let mut pending = Vec::new();
    let mut see = |path: &Path, kind: io::Result<FileType>, pending: &mut Vec<_>| {
        let is_directory = kind.as_ref().is_ok_and(FileType::is_dir);
        let is_gone =
            |it: &io::Error| matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
        if !kind.as_ref().is_err_and(is_gone) && visit(path, kind)? && is_directory {
            pending.push(path.to_owned());
        }
        io::Result::Ok(())
    };
    see(
        top,
        top.symlink_metadata().map(|it| it.file_type()),
        &mut pending,
    )?;
    while let Some(dir) = pending.pop() {
        match fs::read_dir(&dir).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => {
                (entries.iter()).try_for_each(|it| see(&it.path(), it.file_type(), &mut pending))?
            }
            Err(error) => see(&dir, Err(error), &mut pending)?,
        }
    }
    Ok(())
}

impl Guards {
    /// Whether the only guarded regular files in `dir` are those that [`Guards::may_name`].
    pub fn is_ordinary(&self, dir: &Path) -> bool {
        !self.is_named(dir)
            && self.git_directories(&dir.join("config")).is_empty()
            && self.leads().globs.iter().all(|it| it.0.parts.is_empty())
    }

    /// A quick test, for the many files of a project.
    pub fn may_name(&self, name: &[u8]) -> bool {
        let name = name.to_ascii_lowercase();
        let ends = |part: &Part| match part {
            Part::Name(atoms) => match (atoms.first(), atoms.last()) {
                (Some(Atom::Byte(first)), _) => name.first() == Some(&first.to_ascii_lowercase()),
                (_, Some(Atom::Byte(last))) => name.last() == Some(&last.to_ascii_lowercase()),
                _ => true,
            },
            Part::AnyDepth => true,
        };
        !name.is_ascii()
            || name == b".git"
            || self
                .globs
                .iter()
                .any(|it| it.0.parts.last().is_some_and(ends))
    }

    /// Whether a later run's search would get to a file at `path`. A run may put nothing that leads
    /// elsewhere where it would not.
    pub fn can_be_found(&self, path: &Path) -> bool {
        let is_open = |dir: &Path| match fs::read_dir(dir.join(".")) {
            Err(error) => error.kind() == ErrorKind::NotFound,
            Ok(_) => true,
        };
        let mut below_root = path
            .ancestors()
            .skip(1)
            .take_while(|it| self.floating_roots.get(it).is_none());
        self.is_surveyed(path)
            && path.as_os_str().len() < libc::PATH_MAX as usize
            && (self.floating_roots.above(path).next().is_none() || below_root.all(is_open))
    }

    /// The search for leads leaves out installed packages and git's loose objects.
    pub fn is_surveyed(&self, path: &Path) -> bool {
        let mut below_root = path
            .ancestors()
            .take_while(|it| self.floating_roots.get(it).is_none());
        !below_root.any(|dir| {
            let name = dir.file_name().unwrap_or_default().as_bytes();
            let is_loose = name.len() == 2
                && name.iter().all(u8::is_ascii_hexdigit)
                && dir.parent().is_some_and(|it| it.ends_with("objects"));
            is_loose || PACKAGES.iter().any(|it| it.as_bytes() == name)
        })
    }
}
