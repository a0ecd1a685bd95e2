//! The two ELF structures that stamping writes, in the class and byte order of the file.

use object::Endianness;
use policy_format::executable::elf::{Elf, Header, Section, Start};

/// The start of `elf`, with a header that points at another section table.
pub fn start(elf: &Elf, offset: u64, count: u16, names_index: u16) -> Start {
    let header = &elf.header;
    let mut start = elf.start;
    let (e_shoff, e_shentsize) = if header.is_64 { (40, 58) } else { (32, 46) };
    let mut patch = |at: usize, fields: &[(u64, usize)]| {
        let bytes = encode(header, fields);
        start[at..][..bytes.len()].copy_from_slice(&bytes);
    };
    patch(e_shoff, &[(offset, word(header))]);
    patch(
        e_shentsize,
        &[header.section_size(), count, names_index].map(|half| (half.into(), 2)),
    );
    start
}

/// An entry of the section table. The fields come in the same order in both classes.
pub fn section(header: &Header, section: &Section) -> Vec<u8> {
    let word = word(header);
    let fields = [
        (section.name.into(), 4),
        (section.kind.into(), 4),
        (section.flags, word),
        (section.address, word),
        (section.offset, word),
        (section.size, word),
        (section.link.into(), 4),
        (section.info.into(), 4),
        (section.align, word),
        (section.entry_size, word),
    ];
    encode(header, &fields)
}

fn word(header: &Header) -> usize {
    if header.is_64 { 8 } else { 4 }
}

/// Each field is a value and its width in bytes.
fn encode(header: &Header, fields: &[(u64, usize)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &(value, width) in fields {
        match header.endian {
            Endianness::Little => bytes.extend(&value.to_le_bytes()[..width]),
            Endianness::Big => bytes.extend(&value.to_be_bytes()[8 - width..]),
        }
    }
    bytes
}
