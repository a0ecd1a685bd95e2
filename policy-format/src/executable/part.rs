//! Reading one part of an untrusted file, within its bounds.

use super::Error;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The limit on any one table that is read. It has room for 131,072 ELF sections.
pub const MAX_TABLE_SIZE: u64 = 8 << 20;

/// The `size` bytes at `offset` within `range` of `file`. An error calls them `part`.
pub(super) fn read_part(
    file: &File,
    range: &Range<u64>,
    part: &'static str,
    offset: u64,
    size: u64,
) -> Result<Vec<u8>, Error> {
    if offset.saturating_add(size) > range.end - range.start {
        return Err(Error::Truncated(part));
    }
    if size > MAX_TABLE_SIZE {
        return Err(Error::TooLarge(part, MAX_TABLE_SIZE));
    }
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, range.start + offset)?;
    Ok(bytes)
}
