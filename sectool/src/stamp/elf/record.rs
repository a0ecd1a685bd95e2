//! The undo record, just before the stamp, from which the original file is recovered.

use policy_format::executable::elf::{Elf, Start};
use ring::digest::{SHA256, digest};

const MAGIC: &[u8] = b"sandbox-undo";
/// The layout versions. In the second, the entry stub and the loader lie between the original and the record.
pub const PLAIN: u32 = 1;
pub const WITH_LOADER: u32 = 2;
pub const SIZE: u64 = 120;

/// The magic and the version come last, so that a later version can have another size.
pub fn of(original: &Elf, version: u32) -> Vec<u8> {
    let mut record = original.start.to_vec();
    record.extend(original.len.to_le_bytes());
    record.extend(digest(&SHA256, &record).as_ref());
    record.extend(version.to_le_bytes());
    record.extend(MAGIC);
    record
}

/// The original's start and length, and the version.
pub fn parse(record: &[u8]) -> Option<(Start, u64, u32)> {
    let version = record.strip_suffix(MAGIC)?.last_chunk()?;
    let (start, rest) = record.split_first_chunk()?;
    Some((
        *start,
        u64::from_le_bytes(*rest.first_chunk()?),
        u32::from_le_bytes(*version),
    ))
}
