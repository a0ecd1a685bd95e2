//! Taking one path from its old state to its new one at once, for `changes apply` and `undo`.
//! A new entry is prepared beside its place as a draft, and then renamed.

use rustix::fs::{self, AtFlags, RenameFlags, unlinkat};
use rustix::io::Errno;
use sandbox_changes::{APPLYING, Node, Tree};
use std::ffi::OsStr;
use std::io;

/// The host may have changed a file since the search for conflicts.
fn check(parent: &Tree, name: &OsStr, old: &Node) -> io::Result<()> {
    match parent.look(name)? {
        Some(now) if old.is_still(&now) => Ok(()),
        _ => Err(io::Error::other("it has just changed on the host")),
    }
}

/// Removes `name`, which must still be `old`. A directory may hold only a draft.
pub fn remove(parent: &Tree, name: &OsStr, old: &Node) -> io::Result<()> {
    check(parent, name, old)?;
    if !old.is_directory() {
        return Ok(unlinkat(&parent.0, name, AtFlags::empty())?);
    }
    remove_draft(&parent.directory(name)?)?;
    Ok(unlinkat(&parent.0, name, AtFlags::REMOVEDIR)?)
}

/// Has `prepare` make the draft in `parent`, and renames that to `name`, where `old` must still be.
pub fn with_draft(
    parent: &Tree,
    name: &OsStr,
    old: Option<Node>,
    prepare: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let dir = &parent.0;
    let attempt = || {
        remove_draft(parent)?;
        prepare()?;
        if let Some(old) = &old {
            check(parent, name, old)?;
            return Ok(fs::renameat(dir, APPLYING, dir, name)?);
        }
        match fs::renameat_with(dir, APPLYING, dir, name, RenameFlags::NOREPLACE) {
            // NFS does not have the flag.
            Err(Errno::INVAL) if parent.look(name)?.is_none() => {
                Ok(fs::renameat(dir, APPLYING, dir, name)?)
            }
            renamed => Ok(renamed?),
        }
    };
    attempt().inspect_err(|_| drop(remove_draft(parent)))
}

/// Removes the draft in `dir`, if there is one. A directory is always empty while it is a draft.
pub fn remove_draft(dir: &Tree) -> io::Result<()> {
    let flags = match dir.look(APPLYING.as_ref())? {
        None => return Ok(()),
        Some(draft) if draft.is_directory() => AtFlags::REMOVEDIR,
        Some(_) => AtFlags::empty(),
    };
    Ok(unlinkat(&dir.0, APPLYING, flags)?)
}
