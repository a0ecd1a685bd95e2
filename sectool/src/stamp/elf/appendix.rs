//! What stamping appends to an ELF file: layout version 1, and with a loader version 2.
//!
//! `undo` recognises a stamped file by stamping its original again and comparing. So any change to
//! these bytes needs a new layout version.

use std::fs::File;

use object::elf::{SHF_ALLOC, SHN_LORESERVE, SHN_XINDEX, SHT_NOBITS, SHT_PROGBITS, SHT_STRTAB};
use policy_format::executable::MAX_TABLE_SIZE;
use policy_format::executable::elf::{Elf, STAMP_NAME, SectionHeader, Sections, Start};

use super::damage::unless_damaged;
use super::{Error, Image, Piece, encode, entry, record, trailer};
use policy_format::sealed::sha256;

pub struct Stamped<'a> {
    pub image: Image<'a>,
    pub start: Start,
    /// What follows the original, up to the copy of its trailer.
    pub appended: Vec<u8>,
}

/// `original`, which is a view of `file`, stamped with `sealed`. With a `loader`, it confines itself.
pub fn append<'a>(
    file: &'a File,
    original: &Elf,
    sealed: &[u8],
    loader: Option<&[u8]>,
) -> Result<Stamped<'a>, Error> {
    let trailer = trailer::find(file, original)?;
    let mut sections = intact_sections(original)?.unwrap_or_else(no_sections);
    let record = record::of(
        original,
        if loader.is_some() {
            record::WITH_LOADER
        } else {
            record::PLAIN
        },
    );
    let (mut start, mut bytes) = (original.start, Vec::new());
    if let Some(loader) = loader {
        // A stamp starts with its digest.
        let marker = sha256(&[&sealed[..sealed.len().min(48)], &record].concat());
        bytes = entry::append(original, loader, marker, &mut start)?;
    }
    bytes.extend(record);
    let offset = |bytes: &Vec<u8>| original.len + bytes.len() as u64;

    let index = stamp_entry(&mut sections)?;
    let Sections {
        mut entries,
        names,
        names_index,
    } = sections;
    entries[index] = SectionHeader {
        sh_name: entries[index].sh_name,
        sh_type: SHT_PROGBITS.0,
        sh_offset: offset(&bytes),
        sh_size: sealed.len() as u64,
        sh_addralign: 1,
        ..SectionHeader::default()
    };
    bytes.extend(sealed);

    // The old names come first, so every index into them stays valid.
    entries[names_index].sh_offset = offset(&bytes);
    entries[names_index].sh_size = names.len() as u64;
    bytes.extend(&names);

    let table_offset = offset(&bytes).next_multiple_of(8);
    bytes.resize((table_offset - original.len) as usize, 0);
    // Numbers that are too large for the file header go in the first entry.
    let small = |number: usize| u16::try_from(number).ok().filter(|n| *n < SHN_LORESERVE);
    let (small_count, small_index) = (small(entries.len()), small(names_index));
    entries[0].sh_size = small_count.map_or(entries.len() as u64, |_| 0);
    entries[0].sh_link = small_index.map_or(names_index as u32, |_| 0);
    encode::section_table(original, &entries, &mut bytes);

    let largest_table = (offset(&bytes) - table_offset).max(names.len() as u64);
    if largest_table > MAX_TABLE_SIZE || !original.is_64() && offset(&bytes) > u32::MAX.into() {
        return Err(Error::NoRoom);
    }
    let start = encode::start(
        original,
        start,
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

/// The file's sections. `None` if it has none, or if one is out of bounds: such an entry could come
/// to point into the appended bytes.
fn intact_sections(elf: &Elf) -> Result<Option<Sections>, Error> {
    let Some(mut sections) = unless_damaged(elf.sections())? else {
        return Ok(None);
    };
    let Sections { entries, names, .. } = &mut sections;
    // patchelf can overwrite the first entry with a program header, and leave the rest whole.
    entries
        .iter_mut()
        .take(1)
        .for_each(|first| *first = SectionHeader::default());
    let is_intact = names.starts_with(&[0])
        && names.ends_with(&[0])
        && entries.iter().all(|entry| {
            entry.sh_name < names.len()
                && (entry.sh_type == SHT_NOBITS.0 || elf.contains(entry.sh_offset, entry.sh_size))
        });
    Ok(is_intact.then_some(sections))
}

/// The smallest table that can name a section.
fn no_sections() -> Sections {
    let names = SectionHeader {
        sh_name: 1,
        sh_type: SHT_STRTAB.0,
        sh_addralign: 1,
        ..SectionHeader::default()
    };
    Sections {
        entries: vec![SectionHeader::default(), names],
        names: b"\0.shstrtab\0".to_vec(),
        names_index: 1,
    }
}

/// The index of the stamp's section header. A stamp that could not be removed gives up its header;
/// otherwise one is added.
fn stamp_entry(sections: &mut Sections) -> Result<usize, Error> {
    match sections.stamp_index()? {
        Some(index)
            if index == sections.names_index
                || sections.entries[index].sh_flags & SHF_ALLOC.0 != 0 =>
        {
            Err(Error::NameTaken)
        }
        Some(index) => Ok(index),
        None => {
            sections.entries.push(SectionHeader {
                sh_name: sections.names.len(),
                ..SectionHeader::default()
            });
            sections.names.extend(STAMP_NAME);
            Ok(sections.entries.len() - 1)
        }
    }
}

/// The first `len` bytes of `file`, but with this `start`.
pub fn image<'a>(file: &'a File, start: &Start, len: u64) -> Image<'a> {
    let start = &start[..len.min(start.len() as u64) as usize];
    let mut image = Image::new(file, [Piece::Kept(0..len)]);
    image.splice(0..start.len() as u64, [Piece::New(start.into())]);
    image
}
