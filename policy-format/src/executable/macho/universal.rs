//! The table of slices that starts a universal file. Its numbers are big-endian.
//!
//! No signature covers it, because `codesign` moves the slices. So it must agree with them, and
//! leave no byte of the file unaccounted for.

use std::fs::File;
use std::ops::Range;

use goblin::mach::fat::{FAT_MAGIC, FatArch, FatHeader, SIZEOF_FAT_ARCH, SIZEOF_FAT_HEADER};
use scroll::{BE, LE, Pread};

use crate::executable::Error;
use crate::executable::part::read_part;

/// goblin does not know the table with 64-bit offsets.
const FAT_MAGIC_64: u32 = 0xcafe_babf;
const SIZEOF_FAT_ARCH_64: usize = 32;

const PART: &str = "table of slices";
/// The largest alignment, as a power of two. It also limits the padding before a slice.
const MAX_ALIGN: u32 = 16;
/// A higher count is the version of a Java class, which has the same magic.
const MAX_SLICES: u32 = 44;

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
    /// The alignment, as a power of two.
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
        let read = |part, offset, size| read_part(file, &whole, part, offset, size);
        let header_size = SIZEOF_FAT_HEADER as u64;
        let header = FatHeader::parse(&read("Mach-O header", 0, header_size)?);
        let FatHeader { magic, nfat_arch } = header.expect("it has a header's size");
        let (is_wide, entry_size) = match (magic, nfat_arch) {
            (FAT_MAGIC, 1..=MAX_SLICES) => (false, SIZEOF_FAT_ARCH),
            (FAT_MAGIC_64, 1..=MAX_SLICES) => (true, SIZEOF_FAT_ARCH_64),
            _ => return Ok(None),
        };
        let table = read(PART, header_size, u64::from(nfat_arch) * entry_size as u64)?;
        let entries = table.chunks(entry_size).map(|it| Entry::parse(it, is_wide));
        let entries = entries
            .collect::<Option<Vec<_>>>()
            .ok_or(Error::Malformed(PART))?;

        let mut in_order = entries.clone();
        in_order.sort_by_key(|entry| entry.range.start);
        let mut end = header_size + table.len() as u64;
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
}

impl Entry {
    fn parse(bytes: &[u8], is_wide: bool) -> Option<Entry> {
        let arch = FatArch::parse(bytes, 0).ok()?;
        let (offset, size, align): (u64, u64, u32) = match is_wide {
            false => (arch.offset.into(), arch.size.into(), arch.align),
            true => (
                bytes.pread_with(8, BE).ok()?,
                bytes.pread_with(16, BE).ok()?,
                bytes.pread_with(24, BE).ok()?,
            ),
        };
        Some(Entry {
            cpu: arch.cputype,
            subtype: arch.cpusubtype,
            range: offset..offset.saturating_add(size),
            align,
        })
    }

    /// Whether the slice that starts with these 12 bytes is for the same processor.
    fn describes(&self, start: &[u8]) -> bool {
        let endian = if start[0] == 0xfe { BE } else { LE };
        let field = |at| {
            start
                .pread_with::<u32>(at, endian)
                .expect("it has 12 bytes")
        };
        // The top byte of a subtype holds flags, which tools may leave out of the table.
        field(4) == self.cpu && [field(8), field(8) & 0x00ff_ffff].contains(&self.subtype)
    }
}
