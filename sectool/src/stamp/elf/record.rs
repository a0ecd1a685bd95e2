//! The undo record, just before the stamp, from which the original file is recovered.

use policy_format::executable::elf::{Elf, Start};
use ring::digest::{SHA256, digest};

const MAGIC: &[u8] = b"sandbox-undo";
pub const VERSION: u32 = 1;
pub const SIZE: u64 = 120;

/// The magic and the version come last, so that a later version can have another size.
pub fn of(original: &Elf) -> Vec<u8> {
    let mut record = original.start.to_vec();
    record.extend(original.len.to_le_bytes());
    record.extend(digest(&SHA256, &record).as_ref());
    record.extend(VERSION.to_le_bytes());
    record.extend(MAGIC);
    record
}

pub fn parse(record: &[u8]) -> Option<(Start, u32)> {
    let version = record.strip_suffix(MAGIC)?.last_chunk()?;
    Some((*record.first_chunk()?, u32::from_le_bytes(*version)))
}
