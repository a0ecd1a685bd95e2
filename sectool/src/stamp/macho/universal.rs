//! Joining the slices of a universal file.

use std::fs::File;

use object::macho::{
    CpuSubtype, CpuType, FAT_MAGIC, FAT_MAGIC_64, FatArch32, FatArch64, FatHeader,
};
use object::{BigEndian as BE, U32, U64, pod};
use policy_format::executable::macho::Universal;

use super::{Error, Image, Piece};

/// A universal file of `slices`, which are in the order of `table`.
pub fn join<'a>(
    file: &'a File,
    mut table: Universal,
    slices: Vec<Image>,
) -> Result<Image<'a>, Error> {
    let table_size = encode(&table).len() as u64;
    let mut image = Image::new(file, [Piece::Zeros(table_size)]);
    for (entry, slice) in table.entries.iter_mut().zip(slices) {
        let start = image.size().next_multiple_of(1 << entry.align);
        entry.range = start..start + slice.size();
        image.push(Piece::Zeros(start - image.size()));
        image.append(slice);
    }
    if !table.is_wide && image.size() > u32::MAX.into() {
        return Err(Error::NoRoom);
    }
    image.splice(0..table_size, [Piece::New(encode(&table))]);
    Ok(image)
}

/// The header and the table of slices. Each number must fit its field.
fn encode(table: &Universal) -> Vec<u8> {
    let header = FatHeader {
        magic: U32::new(
            BE,
            if table.is_wide {
                FAT_MAGIC_64
            } else {
                FAT_MAGIC
            },
        ),
        nfat_arch: U32::new(BE, table.entries.len() as u32),
    };
    let mut bytes = pod::bytes_of(&header).to_vec();
    for entry in &table.entries {
        let cputype = U32::new(BE, CpuType(entry.cpu));
        let cpusubtype = U32::new(BE, CpuSubtype(entry.subtype));
        let align = U32::new(BE, entry.align);
        let (offset, size) = (entry.range.start, entry.range.end - entry.range.start);
        match table.is_wide {
            true => bytes.extend(pod::bytes_of(&FatArch64 {
                cputype,
                cpusubtype,
                offset: U64::new(BE, offset),
                size: U64::new(BE, size),
                align,
                reserved: U32::new(BE, 0),
            })),
            false => bytes.extend(pod::bytes_of(&FatArch32 {
                cputype,
                cpusubtype,
                offset: U32::new(BE, offset as u32),
                size: U32::new(BE, size as u32),
                align,
            })),
        }
    }
    bytes
}
