//! Data after the last header, segment and section.
//!
//! A program that finds such data by reading back from its own end loses it when anything is
//! appended, often without a word. So a trailer is repeated after the stamp if it is of a known
//! kind, and refused if not.

use std::fs::File;
use std::ops::Range;

use object::elf::{PT_LOAD, SHT_NOBITS, SHT_NULL, SHT_STRTAB};
use policy_format::executable::{self, elf::Elf};

use super::damage::unless_damaged;
use super::{Error, Image, Piece, encode};

const PART: &str = "trailer";
const BUN_MAGIC: &[u8] = b"\n---- Bun! ----\n";
const UPX_MAGIC: &[u8] = b"UPX!";
const UPX_SIZE: u64 = 36;

pub enum Trailer {
    None,
    /// The bundle that `bun build --compile` appended up to 1.2, without the file size that ends it.
    Bun(Range<u64>),
    /// UPX's pack header. The program runs without it, but `upx` knows its files by it.
    Upx(Range<u64>),
}

impl Trailer {
    pub fn repeat(self, image: &mut Image) {
        match self {
            Self::None => {}
            Self::Upx(range) => image.push(Piece::Kept(range)),
            Self::Bun(range) => {
                image.push(Piece::Kept(range));
                image.push(Piece::New((image.size() + 8).to_le_bytes().into()));
            }
        }
    }
}

/// The trailer of `elf`, which is a view of `file`.
pub fn find(file: &File, elf: &Elf) -> Result<Trailer, Error> {
    let start = described_end(elf)?;
    let size = elf.len - start;
    let last = elf.read(PART, elf.len - size.min(UPX_SIZE), size.min(UPX_SIZE))?;
    if last
        .strip_suffix(&elf.len.to_le_bytes())
        .is_some_and(|rest| rest.ends_with(BUN_MAGIC))
    {
        Ok(Trailer::Bun(start..elf.len - 8))
    } else if size >= UPX_SIZE && last.starts_with(UPX_MAGIC) {
        Ok(Trailer::Upx(elf.len - UPX_SIZE..elf.len))
    } else if is_padding(elf, start)? || ends_in_lost_table(file, elf, size)? {
        Ok(Trailer::None)
    } else {
        let damaged_table = unless_damaged(elf.sections())?.is_none();
        Err(Error::UnknownTrailer {
            size,
            damaged_table,
        })
    }
}

/// Where the last thing that a header describes ends.
fn described_end(elf: &Elf) -> Result<u64, Error> {
    let mut parts = vec![
        (0, elf.header_size()),
        (elf.header.e_phoff, elf.program_headers_size()),
    ];
    for segment in elf.program_headers()? {
        // The stamp would take the place of the missing code or data.
        if segment.p_type == PT_LOAD.0
            && segment.p_filesz > 0
            && !elf.contains(segment.p_offset, segment.p_filesz)
        {
            return Err(executable::Error::Truncated("code or data").into());
        }
        parts.push((segment.p_offset, segment.p_filesz));
    }
    let sections = unless_damaged(elf.section_table())?.unwrap_or_default();
    parts.push((
        elf.header.e_shoff,
        sections.len() as u64 * elf.section_header_size(),
    ));
    let in_file = sections
        .iter()
        .skip(1)
        .filter(|section| ![SHT_NULL.0, SHT_NOBITS.0].contains(&section.sh_type));
    parts.extend(in_file.map(|section| (section.sh_offset, section.sh_size)));
    parts.retain(|&(offset, size)| size > 0 && elf.contains(offset, size));
    Ok(parts
        .iter()
        .map(|(offset, size)| offset + size)
        .fold(0, u64::max))
}

/// Whether only zeros follow `start`, as patchelf and some linkers leave them.
fn is_padding(elf: &Elf, start: u64) -> Result<bool, Error> {
    const CHUNK: u64 = 64 << 10;
    for offset in (start..elf.len).step_by(CHUNK as usize) {
        if elf
            .read(PART, offset, CHUNK.min(elf.len - offset))?
            .iter()
            .any(|byte| *byte != 0)
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether the last `size` bytes end in a section table that the file header has lost track of.
/// They are then the linker's symbols and tables, which no program looks for.
fn ends_in_lost_table(file: &File, elf: &Elf, size: u64) -> Result<bool, Error> {
    // With an intact table of its own, the file has another ELF file appended.
    if unless_damaged(elf.sections())?.is_some_and(|sections| !sections.names.is_empty()) {
        return Ok(false);
    }
    let entry_size = elf.section_header_size();
    let count = (size / entry_size).min(1024);
    if count == 0 {
        return Ok(false);
    }
    let start = encode::start(
        elf,
        elf.start,
        elf.len - count * entry_size,
        count as u16,
        0,
    );
    let entries = Elf::view(file, elf.len, start)?.section_table()?;
    let Some(null) = entries
        .iter()
        .rposition(|entry| entry.sh_type == SHT_NULL.0)
    else {
        return Ok(false);
    };
    let (table, entries) = (
        elf.len - (count - null as u64) * entry_size,
        &entries[null + 1..],
    );
    // Linkers write the table right after a string table. That is so only in the file that the
    // offsets were made for.
    let gap = |offset: u64, size| table.checked_sub(offset.checked_add(size)?);
    Ok(entries.iter().any(|entry| {
        entry.sh_type == SHT_STRTAB.0 && matches!(gap(entry.sh_offset, entry.sh_size), Some(0..8))
    }))
}
