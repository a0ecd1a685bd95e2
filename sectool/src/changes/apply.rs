//! Making changes in the real project.
//!
//! Each step takes one path from its old state to its new one at once, and the layer is only read.
//! So after an interruption, what is done no longer differs from the layer, and the rest still does.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use sandbox_load::internal::review::{APPLYING, Change, Node, Tree, Type, about};

/// From this many changes on, flushing the whole file system is quicker than flushing each.
const MANY: usize = 200;

/// A directory comes before what it holds.
pub fn all(changes: &[&Change], layer: &Tree, project: &Tree) -> io::Result<()> {
    // A directory must have its mode from the start: no later step could tell it from the user's.
    nix::sys::stat::umask(nix::sys::stat::Mode::empty());
    let is_directory = |node: Option<Node>| node.map(|node| node.is_directory());
    let is_removed = |c: &Change| c.old.is_some() && is_directory(c.old) != is_directory(c.new);
    let is_few = changes.len() < MANY;

    for change in changes.iter().rev().filter(|change| is_removed(change)) {
        remove(change, project).map_err(about(&change.path))?;
    }
    let mut made = Vec::from_iter(changes.iter().filter_map(|c| Some((*c, c.new?))));
    // Files go in the order in which the run wrote them, because build tools compare their times.
    made.sort_by_key(|(_, new)| (!new.is_directory()).then_some(new.modified));
    for (change, new) in made {
        let old = change.old.filter(|_| !is_removed(change));
        match new.kind {
            Type::Directory => make_directory(change, old, new, project),
            _ => put(change, old, new, (layer, project), is_few),
        }
        .map_err(about(&change.path))?;
    }

    // The layer is about to be deleted.
    if !is_few {
        return Ok(fs::syncfs(&project.0)?);
    }
    let removed: BTreeSet<_> = (changes.iter().filter(|c| is_removed(c)))
        .filter_map(|change| change.removes_directory().then_some(&*change.path))
        .collect();
    let parents: BTreeSet<_> = changes.iter().filter_map(|c| c.path.parent()).collect();
    (parents.difference(&removed)).try_for_each(|dir| project.directory(dir)?.0.sync_all())
}

/// The host may have changed a file since the search for conflicts.
fn check(parent: &Tree, name: &OsStr, old: &Node) -> io::Result<()> {
    match parent.look(name)? {
        Some(now) if old.is_still(&now) => Ok(()),
        _ => Err(io::Error::other("it has just changed on the host")),
    }
}

fn remove_draft(dir: &Tree) -> io::Result<()> {
    match fs::unlinkat(&dir.0, APPLYING, AtFlags::empty()) {
        Err(Errno::NOENT) => Ok(()),
        removed => Ok(removed?),
    }
}

fn remove(change: &Change, project: &Tree) -> io::Result<()> {
    let (parent, name) = project.parent(&change.path)?;
    change
        .old
        .iter()
        .try_for_each(|old| check(&parent, name, old))?;
    if !change.removes_directory() {
        return Ok(fs::unlinkat(&parent.0, name, AtFlags::empty())?);
    }
    remove_draft(&parent.directory(name)?)?;
    Ok(fs::unlinkat(&parent.0, name, AtFlags::REMOVEDIR)?)
}

fn make_directory(change: &Change, old: Option<Node>, new: Node, project: &Tree) -> io::Result<()> {
    let (parent, name) = project.parent(&change.path)?;
    if old.is_none() {
        fs::mkdirat(&parent.0, name, Mode::from_raw_mode(new.mode))?;
    }
    let dir = parent.directory(name)?.0;
    // A default ACL overrides the mode given to mkdir. The host's set-group-id and sticky bits stay.
    match dir.metadata()?.mode() {
        mode if mode & 0o777 == new.mode => Ok(()),
        mode => Ok(fs::fchmod(
            &dir,
            Mode::from_raw_mode(mode & 0o7000 | new.mode),
        )?),
    }
}

/// Puts a file or a symlink in place.
fn put(
    change: &Change,
    old: Option<Node>,
    new: Node,
    (layer, project): (&Tree, &Tree),
    flushes_each: bool,
) -> io::Result<()> {
    let (parent, name) = project.parent(&change.path)?;
    let dir = &parent.0;
    let attempt = || {
        remove_draft(&parent)?;
        if new.kind == Type::Symlink {
            fs::symlinkat(layer.target(&change.path)?, dir, APPLYING)?;
        } else {
            let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
            let draft = File::from(fs::openat(dir, APPLYING, flags, Mode::RUSR | Mode::WUSR)?);
            copy(&layer.file(&change.path)?, &draft, new.size)?;
            if old.is_some_and(|old| old.kind == Type::File) {
                keep_acl(&parent.file(name)?, &draft)?;
            }
            fs::fchmod(&draft, Mode::from_raw_mode(new.mode))?;
            // The file system's own clock is too coarse to keep the order.
            draft.set_modified(SystemTime::now())?;
            if flushes_each || old.is_some() {
                draft.sync_all()?;
            }
        }
        if let Some(old) = &old {
            check(&parent, name, old)?;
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
    attempt().inspect_err(|_| drop(remove_draft(&parent)))
}

/// With an ACL, a mode's group bits are only a mask. Without it, they would open the file to its group.
fn keep_acl(old: &File, draft: &File) -> io::Result<()> {
    const ACL: &str = "system.posix_acl_access";
    let mut acl = vec![0; 64 << 10];
    match fs::fgetxattr(old, ACL, &mut acl[..]) {
        Ok(length) => Ok(fs::fsetxattr(
            draft,
            ACL,
            &acl[..length],
            fs::XattrFlags::empty(),
        )?),
        // The draft may have got one from its directory.
        Err(Errno::NODATA) => match fs::fremovexattr(draft, ACL) {
            Err(Errno::NODATA) => Ok(()),
            removed => Ok(removed?),
        },
        Err(Errno::NOTSUP) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Holes stay holes: a program can make a terabyte of them in no time.
fn copy(mut from: &File, mut to: &File, size: u64) -> io::Result<()> {
    let mut end = 0;
    while end < size {
        let start = match fs::seek(from, fs::SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            start => start?,
        };
        end = fs::seek(from, fs::SeekFrom::Hole(start))?;
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
    }
    to.set_len(size)
}
