//! Making a layer's changes on the host.
//!
//! Each step takes one path from its old state to its new one at once, and the layer is only read.
//! So after an interruption, what is done no longer differs from the layer, and the rest still does.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{self, Mode, OFlags};
use sandbox_changes::{
    APPLYING, Change, Node, Tree, Type, about, acl, copy_contents, is_copied_up,
};

use super::pending::Item;
use crate::replace::{self, with_draft};

/// From this many changes on, flushing the whole file system is quicker than flushing each.
const MANY: usize = 200;

/// A directory comes before what it holds.
pub fn all(changes: &[&Item], layer: &Tree, project: &Tree) -> io::Result<()> {
    // The modes come from the layer, where the run's umask has had its effect.
    nix::sys::stat::umask(nix::sys::stat::Mode::empty());
    let is_directory = |node: Option<Node>| node.map(|node| node.is_directory());
    let is_removed = |c: &Change| c.old.is_some() && is_directory(c.old) != is_directory(c.new);
    let is_few = changes.len() < MANY;

    let remove_all = |changes: &[&Item]| {
        (changes.iter().rev()).try_for_each(|it| remove(it, project).map_err(about(&it.name)))
    };
    // Deleting first makes room. But git's objects and references may have moved into new packs, so
    // those are deleted last, unless a new file needs their name.
    let (mut first, mut last, mut replaced) = (Vec::new(), Vec::new(), None::<&Path>);
    for change in changes.iter().filter(|change| is_removed(change)) {
        replaced = (replaced.filter(|dir| change.path.starts_with(dir)))
            .or(change.new.map(|_| &*change.path));
        match change.fits_a_patch() || replaced.is_some() {
            true => first.push(*change),
            false => last.push(*change),
        }
    }
    remove_all(&first)?;
    let mut made = Vec::from_iter(changes.iter().filter_map(|c| Some((*c, c.new?))));
    // Files go in the order in which the run wrote them, because build tools compare their times.
    made.sort_by_key(|(_, new)| (!new.is_directory()).then_some(new.modified));
    for (change, new) in made {
        let old = change.old.filter(|_| !is_removed(change));
        match new.kind {
            Type::Directory => make_directory(change, old, new, (layer, project)),
            _ => put(change, old, new, (layer, project), is_few),
        }
        .map_err(about(&change.name))?;
    }
    remove_all(&last)?;

    // All must be on the disk before the layer is deleted.
    if !is_few {
        return Ok(fs::syncfs(&project.0)?);
    }
    let removed: BTreeSet<_> = (changes.iter().filter(|c| is_removed(c)))
        .filter_map(|change| change.removes_directory().then_some(&*change.path))
        .collect();
    let parents: BTreeSet<_> = changes.iter().filter_map(|c| c.path.parent()).collect();
    (parents.difference(&removed)).try_for_each(|dir| project.directory(dir)?.0.sync_all())
}

fn remove(change: &Change, project: &Tree) -> io::Result<()> {
    let (parent, name) = project.parent(&change.path)?;
    change
        .old
        .iter()
        .try_for_each(|old| replace::remove(&parent, name, old))
}

fn make_directory(
    change: &Change,
    old: Option<Node>,
    new: Node,
    (layer, project): (&Tree, &Tree),
) -> io::Result<()> {
    let (parent, name) = project.parent(&change.path)?;
    if old.is_some() {
        return set_mode(&parent.directory(name)?.0, new.mode);
    }
    let source = layer.directory(&change.path)?.0;
    let inherits = misses_default_acl(change, &source, layer, &parent)?;
    with_draft(&parent, name, None, || {
        let mode = if inherits { new.mode } else { 0o700 };
        fs::mkdirat(&parent.0, APPLYING, Mode::from_raw_mode(mode))?;
        if !inherits {
            let draft = parent.directory(APPLYING)?.0;
            acl::copy(&source, &draft, acl::DEFAULT)?;
            copy_access(&source, &draft, new.mode)?;
        }
        Ok(())
    })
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
    with_draft(&parent, name, old, || {
        if new.kind == Type::Symlink {
            return Ok(fs::symlinkat(
                layer.target(&change.path)?,
                &parent.0,
                APPLYING,
            )?);
        }
        let source = layer.file(&change.path)?;
        let inherits = misses_default_acl(change, &source, layer, &parent)?;
        let mode = Mode::from_raw_mode(if inherits { new.mode } else { 0o600 });
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let draft = File::from(fs::openat(&parent.0, APPLYING, flags, mode)?);
        copy_contents(&source, &draft, new.size)?;
        if !inherits {
            copy_access(&source, &draft, new.mode)?;
        }
        // The file system's own clock is too coarse to keep the order.
        draft.set_modified(SystemTime::now())?;
        if flushes_each || old.is_some() {
            draft.sync_all()?;
        }
        Ok(())
    })
}

/// Whether the run created `source` without the default ACL that the host's directory has now. It is
/// then created under that ACL, which narrows its mode as it would have in a direct run.
fn misses_default_acl(
    change: &Change,
    source: &File,
    layer: &Tree,
    host_dir: &Tree,
) -> io::Result<bool> {
    Ok(acl::get(&host_dir.0, acl::DEFAULT)?.is_some()
        && acl::get(&layer.parent(&change.path)?.0.0, acl::DEFAULT)?.is_none()
        && !is_copied_up(source)?)
}

/// Gives `draft` the access that the layer's `source` has, in place of what it has inherited. With an
/// ACL, a mode's group bits are only a mask, so the mode alone could open the file to others.
fn copy_access(source: &File, draft: &File, mode: u32) -> io::Result<()> {
    // A file that is moved into a set-group-id directory keeps its group.
    let group = source.metadata()?.gid();
    if group != draft.metadata()?.gid() && is_copied_up(source)? {
        fchown(draft, None, Some(group))?;
    }
    acl::copy(source, draft, acl::ACCESS)?;
    set_mode(draft, mode)
}

/// The set-group-id and sticky bits that a directory has on the host stay.
fn set_mode(file: &File, wanted: u32) -> io::Result<()> {
    match file.metadata()?.mode() {
        mode if mode & 0o777 == wanted => Ok(()),
        mode => Ok(fs::fchmod(
            file,
            Mode::from_raw_mode(mode & 0o7000 | wanted),
        )?),
    }
}
