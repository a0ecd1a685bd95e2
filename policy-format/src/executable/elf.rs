//! The headers of an ELF file of either class and byte order, as plain numbers.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, Pod, pod};

use super::{Error, MAX_STAMP_SIZE, Stamp};

/// The name of the section that holds the sealed policy, as the name table spells it.
pub const STAMP_NAME: &[u8] = b".sandbox\0";

/// The limit on any one table. It has room for 131,072 sections.
pub const MAX_TABLE_SIZE: u64 = 8 << 20;

/// The first bytes of a file: the larger ELF header, or a shorter file followed by zeros.
pub type Start = [u8; 64];

type Elf32 = FileHeader32<Endianness>;
type Elf64 = FileHeader64<Endianness>;

/// An ELF executable or shared object.
pub struct Elf<'a> {
    file: &'a File,
    pub len: u64,
    pub start: Start,
    pub header: Header,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub is_64: bool,
    pub endian: Endianness,
    pub machine: u16,
    pub segments: Table,
    pub sections: Table,
    pub names_index: u16,
}

/// Where the file header says that a table is.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub offset: u64,
    pub entry_size: u16,
    pub count: u16,
}

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub kind: elf::ProgramType,
    pub offset: u64,
    pub address: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Section {
    pub name: u32,
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub align: u64,
    pub entry_size: u64,
}

/// A section table and its names.
pub struct Sections {
    pub entries: Vec<Section>,
    pub names: Vec<u8>,
    /// The entry that describes `names`; 0 if the sections have no names.
    pub names_index: usize,
}

impl<'a> Elf<'a> {
    pub fn open(file: &'a File) -> Result<Self, Error> {
        let len = file.metadata()?.len();
        let mut start = [0; _];
        let present = len.min(start.len() as u64) as usize;
        file.read_exact_at(&mut start[..present], 0)?;
        Self::view(file, len, start)
    }

    /// The first `len` bytes of `file`, read as if they began with `start`.
    pub fn view(file: &'a File, len: u64, start: Start) -> Result<Self, Error> {
        let header = match start {
            [0x7f, b'E', b'L', b'F', 1, ..] => header::<Elf32>(&start, len)?,
            [0x7f, b'E', b'L', b'F', ..] => header::<Elf64>(&start, len)?,
            _ => return Err(Error::NotElf),
        };
        Ok(Self {
            file,
            len,
            start,
            header,
        })
    }

    /// Whether the file has `size` bytes at `offset`.
    pub fn holds(&self, offset: u64, size: u64) -> bool {
        offset.checked_add(size).is_some_and(|end| end <= self.len)
    }

    /// The `size` bytes at `offset`, which an error calls `part`.
    pub fn read(&self, part: &'static str, offset: u64, size: u64) -> Result<Vec<u8>, Error> {
        if !self.holds(offset, size) {
            return Err(Error::Truncated(part));
        }
        if size > MAX_TABLE_SIZE {
            return Err(Error::TooLarge(part, MAX_TABLE_SIZE));
        }
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        let overlap = self
            .start
            .get(offset.min(64) as usize..)
            .unwrap_or_default();
        bytes
            .iter_mut()
            .zip(overlap)
            .for_each(|(byte, start)| *byte = *start);
        Ok(bytes)
    }

    pub fn segments(&self) -> Result<Vec<Segment>, Error> {
        const PART: &str = "program header table";
        let Header {
            is_64,
            endian,
            segments: table,
            ..
        } = self.header;
        // No kernel runs a file whose segments take extended numbering.
        if table.entry_size != if is_64 { 56 } else { 32 }
            || matches!(table.count, 0 | elf::PN_XNUM)
        {
            return Err(Error::Malformed(PART));
        }
        let bytes = self.read(PART, table.offset, table.size())?;
        Ok(match is_64 {
            true => each(&bytes, |raw| segment::<Elf64>(raw, endian)),
            false => each(&bytes, |raw| segment::<Elf32>(raw, endian)),
        })
    }

    /// The tags and values in `bytes`, which are those of a dynamic segment.
    pub(super) fn dynamic(&self, bytes: &[u8]) -> Vec<(elf::DynamicTag, u64)> {
        let endian = self.header.endian;
        match self.header.is_64 {
            true => each(bytes, |raw| dynamic::<Elf64>(raw, endian)),
            false => each(bytes, |raw| dynamic::<Elf32>(raw, endian)),
        }
    }

    /// The section table, which is empty if the file has none.
    pub fn section_table(&self) -> Result<Vec<Section>, Error> {
        let table = self.header.sections;
        if table.offset == 0 {
            return Ok(Vec::new());
        }
        // A count that is too large for the file header is in the first entry.
        let count = match table.count {
            0 => self
                .first_sections(1)?
                .first()
                .map_or(0, |first| first.size),
            count => count.into(),
        };
        self.first_sections(count)
    }

    fn first_sections(&self, count: u64) -> Result<Vec<Section>, Error> {
        const PART: &str = "section table";
        let Header {
            is_64,
            endian,
            sections: table,
            ..
        } = self.header;
        if table.entry_size != self.header.section_size() {
            return Err(Error::Malformed(PART));
        }
        let bytes = self.read(
            PART,
            table.offset,
            count.saturating_mul(table.entry_size.into()),
        )?;
        Ok(match is_64 {
            true => each(&bytes, |raw| section::<Elf64>(raw, endian)),
            false => each(&bytes, |raw| section::<Elf32>(raw, endian)),
        })
    }

    pub fn sections(&self) -> Result<Sections, Error> {
        const PART: &str = "table of section names";
        let entries = self.section_table()?;
        let names_index = match entries.first() {
            None => 0,
            Some(first) if self.header.names_index == elf::SHN_XINDEX.0 => first.link as usize,
            Some(_) => self.header.names_index.into(),
        };
        let names = match entries.get(names_index) {
            _ if names_index == 0 => Vec::new(),
            Some(names) if names.kind == elf::SHT_STRTAB.0 => {
                self.read(PART, names.offset, names.size)?
            }
            _ => return Err(Error::Malformed(PART)),
        };
        Ok(Sections {
            entries,
            names,
            names_index,
        })
    }

    pub(super) fn stamp(&self) -> Result<Option<Stamp>, Error> {
        const PART: &str = ".sandbox section";
        let sections = self.sections()?;
        let Some(stamp) = sections.stamp_index()?.map(|index| sections.entries[index]) else {
            return Ok(None);
        };
        if stamp.kind != elf::SHT_PROGBITS.0 {
            return Err(Error::Malformed(PART));
        }
        if stamp.size > MAX_STAMP_SIZE {
            return Err(Error::TooLarge(PART, MAX_STAMP_SIZE));
        }
        Ok(Some(Stamp {
            sealed: self.read(PART, stamp.offset, stamp.size)?,
            offset: stamp.offset,
            covered: 0..self.len,
            blanked: Vec::new(),
        }))
    }
}

impl Header {
    /// The size of the file header in this class.
    pub fn size(&self) -> usize {
        if self.is_64 { 64 } else { 52 }
    }

    /// The size of a section table's entry in this class.
    pub fn section_size(&self) -> u16 {
        if self.is_64 { 64 } else { 40 }
    }
}

impl Table {
    pub fn size(&self) -> u64 {
        u64::from(self.count) * u64::from(self.entry_size)
    }
}

impl Sections {
    /// The index of the one entry named `.sandbox`.
    pub fn stamp_index(&self) -> Result<Option<usize>, Error> {
        let mut found = self
            .entries
            .iter()
            .enumerate()
            .filter_map(|(index, section)| {
                let name = self.names.get(section.name as usize..)?;
                name.starts_with(STAMP_NAME).then_some(index)
            });
        match (found.next(), found.next()) {
            (first, None) => Ok(first),
            (_, Some(_)) => Err(Error::Doubled),
        }
    }
}

fn each<Raw: Pod, T>(bytes: &[u8], convert: impl Fn(&Raw) -> T) -> Vec<T> {
    let raw = pod::slice_from_bytes(bytes, bytes.len() / size_of::<Raw>());
    raw.map_or_else(
        |()| Vec::new(),
        |(raw, _)| raw.iter().map(convert).collect(),
    )
}

fn header<H: FileHeader<Endian = Endianness>>(start: &[u8], len: u64) -> Result<Header, Error> {
    const PART: &str = "ELF header";
    if len < size_of::<H>() as u64 {
        return Err(Error::Truncated(PART));
    }
    let raw = H::parse(start).map_err(|_| Error::Malformed(PART))?;
    let endian = raw.endian().map_err(|_| Error::Malformed(PART))?;
    if !matches!(raw.e_type(endian), elf::ET_EXEC | elf::ET_DYN) {
        return Err(Error::NotExecutable);
    }
    Ok(Header {
        is_64: raw.is_type_64(),
        endian,
        machine: raw.e_machine(endian).0,
        segments: Table {
            offset: raw.e_phoff(endian).into(),
            entry_size: raw.e_phentsize(endian),
            count: raw.e_phnum(endian),
        },
        sections: Table {
            offset: raw.e_shoff(endian).into(),
            entry_size: raw.e_shentsize(endian),
            count: raw.e_shnum(endian),
        },
        names_index: raw.e_shstrndx(endian).0,
    })
}

fn segment<H: FileHeader>(raw: &H::ProgramHeader, endian: H::Endian) -> Segment {
    Segment {
        kind: raw.p_type(endian),
        offset: raw.p_offset(endian).into(),
        address: raw.p_vaddr(endian).into(),
        size: raw.p_filesz(endian).into(),
    }
}

fn section<H: FileHeader>(raw: &H::SectionHeader, endian: H::Endian) -> Section {
    Section {
        name: raw.sh_name(endian),
        kind: raw.sh_type(endian).0,
        flags: raw.sh_flags(endian).0,
        address: raw.sh_addr(endian).into(),
        offset: raw.sh_offset(endian).into(),
        size: raw.sh_size(endian).into(),
        link: raw.sh_link(endian),
        info: raw.sh_info(endian),
        align: raw.sh_addralign(endian).into(),
        entry_size: raw.sh_entsize(endian).into(),
    }
}

fn dynamic<H: FileHeader>(raw: &H::Dyn, endian: H::Endian) -> (elf::DynamicTag, u64) {
    (raw.d_tag(endian), raw.d_val(endian).into())
}
