//! The two ELF structures that stamping writes, in the class and byte order of the file.

use object::elf::{FileHeader32, FileHeader64, Machine, SectionFlags, SectionType, SymbolSection};
use object::write::elf::{self, Encoder};
use object::{Endianness, pod};
use policy_format::executable::elf::{Elf, SectionHeader, Start};

/// The start of `elf`, with a header that points at another section table. Its other fields keep
/// their bytes. `offset` fits the file's class.
pub fn start(elf: &Elf, offset: u64, count: u16, names_index: u16) -> Start {
    let (mut start, endian) = (elf.start, endian(elf));
    macro_rules! patch {
        ($layout:ident, $offset:expr) => {{
            let (header, _) = pod::from_bytes_mut::<$layout<_>>(&mut start).expect("it has room");
            header.e_shoff.set(endian, $offset);
            (header.e_shentsize).set(endian, elf.section_header_size() as u16);
            header.e_shnum.set(endian, count);
            header.e_shstrndx.set(endian, SymbolSection(names_index));
        }};
    }
    match elf.is_64() {
        true => patch!(FileHeader64, offset),
        false => patch!(FileHeader32, offset as u32),
    }
    start
}

/// Appends a section table for `elf` to `out`.
pub fn section_table(elf: &Elf, sections: &[SectionHeader], out: &mut Vec<u8>) {
    let encoder = Encoder::new(endian(elf), elf.is_64(), Machine(elf.header.e_machine));
    for section in sections {
        let header = elf::SectionHeader {
            sh_name: section.sh_name as u32,
            sh_type: SectionType(section.sh_type),
            sh_flags: SectionFlags(section.sh_flags),
            sh_addr: section.sh_addr,
            sh_offset: section.sh_offset,
            sh_size: section.sh_size,
            sh_link: section.sh_link,
            sh_info: section.sh_info,
            sh_addralign: section.sh_addralign,
            sh_entsize: section.sh_entsize,
        };
        encoder.section_header(out, &header);
    }
}

fn endian(elf: &Elf) -> Endianness {
    match elf.is_little_endian() {
        true => Endianness::Little,
        false => Endianness::Big,
    }
}
