//! Changing a file's length, mode, owner, times and attributes for the program.
//!
//! Landlock governs only the first of these, so no call for the others ever goes on to the kernel.

use super::call::{Call, Expected};
use super::location::{Location, own_path};
use crate::caller::Answer;
use crate::inherited;
use crate::request::{Change, Name};
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::sys::stat::{FchmodatFlags, Mode, UtimensatFlags, fchmod, fchmodat, futimens, utimensat};
use nix::unistd::{fchown, fchownat, ftruncate};
use sandbox_changes::undo::Touch;
use sandbox_sys as sys;
use std::os::fd::OwnedFd;
use std::path::Path;

impl Call<'_, '_> {
    pub(super) fn truncate(&self, name: &Name, length: i64) -> Result<Answer> {
        let size = u64::try_from(length).map_err(|_| Errno::EINVAL)?;
        let file = self.locate_file(name)?;
        if self.rules.is_direct(&file.path) {
            return Ok(Answer::Continue);
        }
        self.may_change(&file, Expected::Present)?;
        if self.broker.file_size.is_some_and(|limit| size > limit) {
            return Err(Errno::EFBIG);
        }
        match file.found {
            Some(_) if file.is(libc::S_IFDIR) => return Err(Errno::EISDIR),
            Some(_) if !file.is(libc::S_IFREG) => return Err(Errno::EINVAL),
            _ => {}
        }
        if let Some(answer) = self.truncate_guarded(&file, size)? {
            return Ok(answer);
        }
        self.broker.recording.before(&file, Touch::Write)?;
        // `truncate` itself would wait for the holder of a lease.
        let flags = OFlag::O_WRONLY | OFlag::O_NONBLOCK;
        self.rights
            .finish(move || ftruncate(file.open(flags, Mode::empty())?, length))
    }

    pub(super) fn change(&self, name: &Name, change: Change) -> Result<Answer> {
        if let Some(file) = self.open_for_writing(name) {
            match change {
                Change::Mode(mode) => fchmod(file, Mode::from_bits_truncate(mode)),
                Change::Owner { user, group } => {
                    fchown(file, Some(user.into()), Some(group.into()))
                }
                Change::Times([access, modification]) => futimens(file, &access, &modification),
                change => apply(&own_path(&file), change),
            }?;
            return Ok(Answer::Value(0));
        }
        let file = self.locate_file(name)?;
        file.found.ok_or(Errno::ENOENT)?;
        if !matches!(change, Change::Times(_)) || !self.is_meant_to_be_written(&file) {
            self.may_change(&file, Expected::Present)?;
            if self
                .rules
                .any(|it| it.protects_metadata && !it.is_writable(&file.path))
                && has_name(&file)
            {
                return Err(Errno::EACCES);
            }
        }
        // A later run must be able to find the symlinks that a restriction matches, and their targets.
        if closes_to_owner(&change)
            && file.is(libc::S_IFDIR)
            && self.rules.any(|it| it.names.pinning(&file.path).is_some())
        {
            return Err(Errno::EACCES);
        }
        if matches!(change, Change::Mode(_)) && file.is(libc::S_IFLNK) {
            return Err(Errno::EOPNOTSUPP);
        }
        if let Some(answer) = self.change_guarded(&file, &change)? {
            return Ok(answer);
        }
        // What cannot be read cannot be saved later.
        let is_closing = matches!(change, Change::Mode(mode) if mode & 0o400 == 0)
            || matches!(change, Change::Attribute { .. });
        self.broker.recording.before(
            &file,
            if is_closing && !file.is_removed() {
                Touch::Write
            } else {
                Touch::Metadata
            },
        )?;
        match change {
            Change::Times([access, modification]) if !file.is_held() => {
                let flags = UtimensatFlags::NoFollowSymlink;
                utimensat(&*file.dir, &*file.name, &access, &modification, flags)
            }
            change => file.with_path(|path| apply(path, change)),
        }
        .map(|()| Answer::Value(0))
    }

    /// The file that `name` means, if that is a descriptor which is open for writing, of an unrestricted
    /// file in a write grant. Archivers make such calls for each file.
    fn open_for_writing(&self, name: &Name) -> Option<OwnedFd> {
        let take = || self.broker.threads.take_for_writing(self.caller, name.dir);
        let file = name.text.is_empty().then(take)??;
        let location = self.broker.locator.of_descriptor(file).ok()?;
        let is_free = location.is(libc::S_IFREG)
            && !self.rules.any(|it| !it.is_writable(&location.path))
            && self.protection(&location).is_none();
        location.into_descriptor().filter(|_| is_free)
    }

    /// Whether it is a granted device, or a descriptor that the user has passed for writing.
    fn is_meant_to_be_written(&self, file: &Location) -> bool {
        let is_inherited = |it| inherited::allows(&self.broker.inherited, &it, libc::O_WRONLY);
        (file.is_held() && file.found.is_some_and(is_inherited)) || self.rules.is_direct(&file.path)
    }
}

/// Whether `change` takes a directory's owner the right to list or enter it.
fn closes_to_owner(change: &Change) -> bool {
    match change {
        Change::Mode(mode) => mode & 0o500 != 0o500,
        // The owner's entry comes first, after a header of four bytes and its own tag.
        Change::Attribute {
            name,
            value: Some(acl),
            ..
        } if **name == *c"system.posix_acl_access" => {
            acl.get(6).is_some_and(|rights| rights & 5 != 5)
        }
        _ => false,
    }
}

/// A pipe or a memfd has none.
fn has_name(file: &Location) -> bool {
    file.path.is_absolute() && file.found.is_some_and(|it| it.st_nlink > 0)
}

fn apply(path: &Path, change: Change) -> Result<()> {
    match change {
        Change::Mode(mode) => fchmodat(
            AT_FDCWD,
            path,
            Mode::from_bits_truncate(mode),
            FchmodatFlags::FollowSymlink,
        ),
        Change::Owner { user, group } => fchownat(
            AT_FDCWD,
            path,
            Some(user.into()),
            Some(group.into()),
            AtFlags::empty(),
        ),
        Change::Times([access, modification]) => utimensat(
            AT_FDCWD,
            path,
            &access,
            &modification,
            UtimensatFlags::FollowSymlink,
        ),
        Change::Attribute { name, value, flags } => {
            sys::set_attribute_at(path, &name, value.as_deref(), flags)
        }
    }
}
