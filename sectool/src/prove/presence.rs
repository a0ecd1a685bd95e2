//! The result of an attempt that only checks whether something is there.

use std::io;

/// ENOENT, unless it is there.
pub fn found(is_there: bool) -> io::Result<()> {
    match is_there {
        true => Ok(()),
        false => Err(io::Error::from_raw_os_error(libc::ENOENT)),
    }
}
