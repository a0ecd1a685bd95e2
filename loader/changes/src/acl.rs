//! POSIX access control lists, as the opaque values of the extended attributes that hold them.

use crate::tree::{attribute, set_attribute};
use std::fs::File;
use std::io::{self, ErrorKind};

/// Who may use a file or a directory.
pub const ACCESS: &str = "system.posix_acl_access";
/// What a directory gives to the entries that are created in it, in place of the umask.
pub const DEFAULT: &str = "system.posix_acl_default";

pub fn get(file: &File, kind: &str) -> io::Result<Option<Vec<u8>>> {
    match attribute(file, kind) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        acl => acl,
    }
}

/// Gives `to` the same ACL as `from`. If `from` has none, `to` loses the one that it has inherited.
pub fn copy(from: &File, to: &File, kind: &str) -> io::Result<()> {
    set(to, kind, get(from, kind)?.as_deref())
}

pub fn set(to: &File, kind: &str, acl: Option<&[u8]>) -> io::Result<()> {
    if acl == get(to, kind)?.as_deref() {
        return Ok(());
    }
    set_attribute(to, kind, acl)
        .map_err(|error| io::Error::new(error.kind(), format!("cannot set its ACL: {error}")))
}
