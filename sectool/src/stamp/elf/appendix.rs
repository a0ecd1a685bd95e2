//! What stamping appends to an ELF file: layout version 1.
//!
//! `undo` recognises a stamped file by laying it out again, so any change to these bytes is a new
//! version.

use std::fs::File;

use object::elf::{SHF_ALLOC, SHN_LORESERVE, SHN_XINDEX, SHT_NOBITS, SHT_PROGBITS, SHT_STRTAB};
use policy_format::executable::elf::{Elf, MAX_TABLE_SIZE, STAMP_NAME, Section, Sections, Start};

use super::{Error, Image, Piece, encode, image, trailer, undo, unless_damaged};

pub struct Stamped<'a> {
    pub image: Image<'a>,
    pub start: Start,
    /// What follows the original, up to the copy of its trailer.
    pub appended: Vec<u8>,
}

/// `original`, which is a view of `file`, stamped with `sealed`.
pub fn append<'a>(file: &'a File, original: &Elf, sealed: &[u8]) -> Result<Stamped<'a>, Error> {
    let trailer = trailer::find(file, original)?;
    let mut sections = sound_sections(original)?.unwrap_or_else(no_sections);
    let mut bytes = undo::record(original);
    let offset = |bytes: &Vec<u8>| original.len + bytes.len() as u64;

    let index = stamp_entry(&mut sections)?;
    let Sections {
        mut entries,
        names,
        names_index,
    } = sections;
    entries[index] = Section {
        name: entries[index].name,
        kind: SHT_PROGBITS.0,
        offset: offset(&bytes),
        size: sealed.len() as u64,
        align: 1,
        ..Section::default()
    };
    bytes.extend(sealed);

    // The old names come first, so every index into them stays valid.
    entries[names_index].offset = offset(&bytes);
    entries[names_index].size = names.len() as u64;
    bytes.extend(&names);

    let table_offset = offset(&bytes).next_multiple_of(8);
    bytes.resize((table_offset - original.len) as usize, 0);
    // Numbers that are too large for the file header go in the first entry.
    let small = |number: usize| u16::try_from(number).ok().filter(|n| *n < SHN_LORESERVE);
    let (small_count, small_index) = (small(entries.len()), small(names_index));
    entries[0].size = small_count.map_or(entries.len() as u64, |_| 0);
    entries[0].link = small_index.map_or(names_index as u32, |_| 0);
    bytes.extend(
        entries
            .iter()
            .flat_map(|entry| encode::section(&original.header, entry)),
    );

    let largest_table = (offset(&bytes) - table_offset).max(names.len() as u64);
    if largest_table > MAX_TABLE_SIZE || !original.header.is_64 && offset(&bytes) > u32::MAX.into()
    {
        return Err(Error::NoRoom);
    }
    let start = encode::start(
        original,
        table_offset,
        small_count.unwrap_or(0),
        small_index.unwrap_or(SHN_XINDEX.0),
    );
    let mut image = image(file, &start, original.len);
    image.push(Piece::New(bytes.clone()));
    trailer.repeat(&mut image);
    Ok(Stamped {
        image,
        start,
        appended: bytes,
    })
}

/// The file's sections, unless it has none, or appending would give their damage a new meaning.
fn sound_sections(elf: &Elf) -> Result<Option<Sections>, Error> {
    let Some(mut sections) = unless_damaged(elf.sections())? else {
        return Ok(None);
    };
    let Sections { entries, names, .. } = &mut sections;
    // patchelf can overwrite the first entry with a program header, and leave the rest whole.
    entries
        .iter_mut()
        .take(1)
        .for_each(|first| *first = Section::default());
    let sound = names.starts_with(&[0])
        && names.ends_with(&[0])
        && entries.iter().all(|entry| {
            (entry.name as usize) < names.len()
                && (entry.kind == SHT_NOBITS.0 || elf.holds(entry.offset, entry.size))
        });
    Ok(sound.then_some(sections))
}

/// The smallest table that can name a section.
fn no_sections() -> Sections {
    let names = Section {
        name: 1,
        kind: SHT_STRTAB.0,
        align: 1,
        ..Section::default()
    };
    Sections {
        entries: vec![Section::default(), names],
        names: b"\0.shstrtab\0".to_vec(),
        names_index: 1,
    }
}

/// The index for the stamp: that of an earlier one which cannot be undone, or else a new one.
fn stamp_entry(sections: &mut Sections) -> Result<usize, Error> {
    match sections.stamp_index()? {
        Some(index)
            if index == sections.names_index
                || sections.entries[index].flags & SHF_ALLOC.0 != 0 =>
        {
            Err(Error::NameTaken)
        }
        Some(index) => Ok(index),
        None => {
            sections.entries.push(Section {
                name: sections.names.len() as u32,
                ..Section::default()
            });
            sections.names.extend(STAMP_NAME);
            Ok(sections.entries.len() - 1)
        }
    }
}
