//! The table of slices that starts a universal file. Its numbers are big-endian.
//!
//! No signature covers it, because `codesign` moves the slices. So it must agree with them, and
//! leave no byte of the file unaccounted for.

use std::fs::File;
use std::ops::Range;

use object::macho::{FAT_MAGIC, FAT_MAGIC_64};

use super::slice::read;
use crate::executable::Error;

const PART: &str = "table of slices";
/// As a power of two. It also limits the padding before a slice.
const MAX_ALIGN: u32 = 16;
/// `kind` calls no file with more slices a Mach-O file.
const MAX_SLICES: u64 = 44;

pub struct Universal {
    /// Whether offsets and sizes have 64 bits.
    pub is_wide: bool,
    pub entries: Vec<Entry>,
}

#[derive(Clone)]
pub struct Entry {
    pub cpu: u32,
    pub subtype: u32,
    pub range: Range<u64>,
    /// As a power of two.
    pub align: u32,
}

impl Universal {
    /// Where the slices of `file` are. A thin file is its own one slice.
    pub fn slices(file: &File) -> Result<Vec<Range<u64>>, Error> {
        Ok(match Universal::open(file)? {
            Some(universal) => universal.entries.into_iter().map(|e| e.range).collect(),
            None => Vec::from_iter(Some(0..file.metadata()?.len())),
        })
    }

    /// `None` if `file` is thin.
    pub fn open(file: &File) -> Result<Option<Universal>, Error> {
        let whole = 0..file.metadata()?.len();
        let read = |part, offset, size| read(file, &whole, part, offset, size);
        let start = read("Mach-O header", 0, 8)?;
        let (is_wide, count) = match (number(&start[..4]) as u32, number(&start[4..])) {
            (FAT_MAGIC, count @ 1..=MAX_SLICES) => (false, count),
            (FAT_MAGIC_64, count @ 1..=MAX_SLICES) => (true, count),
            _ => return Ok(None),
        };
        let (word, entry_size) = if is_wide { (8, 32) } else { (4, 20) };
        let table = read(PART, 8, count * entry_size as u64)?;
        let entry = |bytes: &[u8]| {
            let field = |at: usize, size: usize| number(&bytes[at..][..size]);
            let offset = field(8, word);
            Entry {
                cpu: field(0, 4) as u32,
                subtype: field(4, 4) as u32,
                range: offset..offset.saturating_add(field(8 + word, word)),
                align: field(8 + 2 * word, 4) as u32,
            }
        };
        let entries: Vec<_> = table.chunks(entry_size).map(entry).collect();

        let mut in_order = entries.clone();
        in_order.sort_by_key(|entry| entry.range.start);
        let mut end = 8 + table.len() as u64;
        for entry in in_order {
            let gap = entry.range.start.checked_sub(end);
            let gap = gap.filter(|gap| *gap <= 1 << MAX_ALIGN && entry.align <= MAX_ALIGN);
            let padding = read(PART, end, gap.ok_or(Error::Malformed(PART))?)?;
            if entry.range.end > whole.end {
                return Err(Error::Truncated("slice"));
            }
            if padding.iter().any(|byte| *byte != 0)
                || !entry.range.start.is_multiple_of(1 << entry.align)
                || !entry.describes(&read("slice", entry.range.start, 12)?)
            {
                return Err(Error::Malformed(PART));
            }
            end = entry.range.end;
        }
        match end == whole.end {
            true => Ok(Some(Universal { is_wide, entries })),
            false => Err(Error::Malformed(PART)),
        }
    }

    /// The header and the table. Each number must fit its field.
    pub fn to_bytes(&self) -> Vec<u8> {
        let magic = if self.is_wide {
            FAT_MAGIC_64
        } else {
            FAT_MAGIC
        };
        let mut bytes = [magic, self.entries.len() as u32]
            .map(u32::to_be_bytes)
            .concat();
        let skipped = if self.is_wide { 0 } else { 4 };
        for Entry {
            cpu,
            subtype,
            range,
            align,
        } in &self.entries
        {
            bytes.extend([cpu.to_be_bytes(), subtype.to_be_bytes()].concat());
            bytes.extend(&range.start.to_be_bytes()[skipped..]);
            bytes.extend(&(range.end - range.start).to_be_bytes()[skipped..]);
            bytes.extend(align.to_be_bytes());
            bytes.extend(&[0; 4][skipped..]);
        }
        bytes
    }
}

impl Entry {
    /// Whether the slice that starts with these 12 bytes is for the same processor.
    fn describes(&self, start: &[u8]) -> bool {
        let field = |at: usize| match (start[0], number(&start[at..][..4]) as u32) {
            (0xfe, big_endian) => big_endian,
            (_, swapped) => swapped.swap_bytes(),
        };
        // The top byte of a subtype holds flags, which tools may leave out of the table.
        field(4) == self.cpu && [field(8), field(8) & 0x00ff_ffff].contains(&self.subtype)
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}
