//! The ELF structures that stamping writes, in the class and byte order of the file.

use object::elf::{FileHeader32, FileHeader64, Machine, SectionFlags, SectionType, SymbolSection};
use object::write::elf::{self, Encoder};
use object::{Endianness, pod};
use policy_format::executable::elf::{Elf, ProgramHeader, SectionHeader, Start};

/// `start`, with a header that points at another section table of `elf`. Its other fields keep
/// their bytes. `offset` fits the file's class.
pub fn start(elf: &Elf, mut start: Start, offset: u64, count: u16, names_index: u16) -> Start {
    let endian = endian(elf);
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

/// Gives the header of a 64-bit, little-endian file another entry point and other program headers.
pub fn entry(start: &mut Start, address: u64, table: u64, count: u16) {
    let (header, _) = pod::from_bytes_mut::<FileHeader64<_>>(start).expect("it has room");
    header.e_entry.set(Endianness::Little, address);
    header.e_phoff.set(Endianness::Little, table);
    header.e_phnum.set(Endianness::Little, count);
}

/// For a 64-bit, little-endian file.
pub fn program_headers(headers: &[ProgramHeader]) -> Vec<u8> {
    let words = |it: &ProgramHeader| {
        let first = u64::from(it.p_type) | u64::from(it.p_flags) << 32;
        [
            first,
            it.p_offset,
            it.p_vaddr,
            it.p_paddr,
            it.p_filesz,
            it.p_memsz,
            it.p_align,
        ]
    };
    headers
        .iter()
        .flat_map(words)
        .flat_map(u64::to_le_bytes)
        .collect()
}

fn endian(elf: &Elf) -> Endianness {
    match elf.is_little_endian() {
        true => Endianness::Little,
        false => Endianness::Big,
    }
}
