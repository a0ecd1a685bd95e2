//! Giving a new file the owner, extended attributes and mode of the one that it replaces.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use policy_format::text::escape;
use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
use rustix::io::Errno;

use super::{Error, Source};

/// These are digests of the old content, and would make the kernel reject the new.
const CONTENT_DIGESTS: [&str; 2] = ["security.ima", "security.evm"];
const ACL: &str = "system.posix_acl_access";

/// `new` has all of its content already, because a write clears set-id bits and capabilities.
pub fn keep(old: &Source, new: &File) -> Result<(), Error> {
    // A change of owner clears set-id bits and capabilities too, so it comes first.
    let (owner, now) = ((old.metadata.uid(), old.metadata.gid()), new.metadata()?);
    if owner != (now.uid(), now.gid()) {
        fchown(new, Some(owner.0), Some(owner.1)).map_err(Error::step(format!(
            "keep its owner {}:{}",
            owner.0, owner.1
        )))?;
    }

    let listed = |file| names(file).map_err(Error::step("list extended attributes"));
    // An ACL from the directory's default could let in people whom the old file kept out.
    if listed(new)?.iter().any(|name| name == ACL) {
        fremovexattr(new, ACL).map_err(Error::step("drop an inherited ACL"))?;
    }
    let mut names = listed(&old.file)?;
    names.retain(|name| !CONTENT_DIGESTS.iter().any(|skipped| name == skipped));
    // The ACL can take away the write permission that setting the others needs.
    names.sort_by_key(|name| name == ACL);
    for name in names {
        copy(&name, &old.file, new).map_err(Error::step(format!(
            "keep its extended attribute {}",
            escape(&name)
        )))?;
    }

    set_mode(new, old.metadata.mode() & 0o7777)?;
    // The kernel drops set-group-id without an error for a group that the user is not in.
    if new.metadata()?.mode() != old.metadata.mode() {
        return Err(Error::Step(
            "keep its mode".into(),
            io::ErrorKind::PermissionDenied.into(),
        ));
    }
    Ok(())
}

pub fn set_mode(file: &File, mode: u32) -> Result<(), Error> {
    file.set_permissions(Permissions::from_mode(mode))
        .map_err(Error::step("set the mode"))
}

fn names(file: &File) -> Result<Vec<OsString>, Errno> {
    let list = match filled(|buffer| flistxattr(file, buffer)) {
        Err(Errno::NOTSUP) => Vec::new(),
        list => list?,
    };
    let names = list
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty());
    Ok(names
        .map(|name| OsStr::from_bytes(name).to_owned())
        .collect())
}

fn copy(name: &OsStr, old: &File, new: &File) -> Result<(), Errno> {
    let get = |file| filled(|buffer| fgetxattr(file, name, buffer));
    let value = get(old)?;
    // A security label is often right already, and setting one can need a privilege.
    if get(new).as_ref() == Ok(&value) {
        return Ok(());
    }
    fsetxattr(new, name, &value, XattrFlags::empty())
}

/// What `call` writes to a buffer of 64 KiB, Linux's limit on an attribute and on a list of names.
fn filled(call: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    let mut buffer = vec![0; 64 << 10];
    let size = call(&mut buffer)?;
    buffer.truncate(size);
    Ok(buffer)
}

/// Whether starting `source` gives rights that its caller lacks.
pub fn is_privileged(source: &Source) -> Result<bool, Error> {
    let names = names(&source.file).map_err(Error::step("list extended attributes"))?;
    Ok(source.metadata.mode() & 0o6000 != 0 || names.iter().any(|it| it == "security.capability"))
}
