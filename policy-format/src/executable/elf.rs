//! The headers of an ELF file of either class and byte order.
//!
//! goblin parses each table. This module reads the tables one by one, within limits, because
//! `goblin::elf::Elf::parse` wants the whole file in memory.

use std::fs::File;
use std::os::unix::fs::FileExt;

use goblin::container::Ctx;
use goblin::elf::header::{EI_CLASS, ELFCLASS32, ELFMAG, ET_DYN, ET_EXEC, header32, header64};
use goblin::elf::section_header::{SHN_XINDEX, SHT_PROGBITS, SHT_STRTAB};
pub use goblin::elf::{Header, ProgramHeader, SectionHeader};

use super::{Error, MAX_STAMP_SIZE, Stamp};

/// The name of the section that holds the sealed policy, as the name table spells it.
pub const STAMP_NAME: &[u8] = b".sandbox\0";

/// In `e_phnum`, this means that the count is elsewhere. No kernel runs such a file.
const PN_XNUM: u16 = 0xffff;

/// The first bytes of a file: the larger ELF header, or a shorter file followed by zeros.
pub type Start = [u8; header64::SIZEOF_EHDR];

/// An ELF executable or shared object.
pub struct Elf<'a> {
    file: &'a File,
    pub len: u64,
    pub start: Start,
    pub header: Header,
    /// The class and the byte order.
    pub(super) ctx: Ctx,
}

/// A section table and its names.
pub struct Sections {
    pub entries: Vec<SectionHeader>,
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
        const PART: &str = "ELF header";
        if !start.starts_with(ELFMAG) {
            return Err(Error::NotElf);
        }
        let size = match start[EI_CLASS] {
            ELFCLASS32 => header32::SIZEOF_EHDR,
            _ => header64::SIZEOF_EHDR,
        };
        if len < size as u64 {
            return Err(Error::Truncated(PART));
        }
        let parsed = goblin::elf::Elf::parse_header(&start)
            .and_then(|header| Ok((header, Ctx::new(header.container()?, header.endianness()?))));
        let (header, ctx) = parsed.map_err(|_| Error::Malformed(PART))?;
        if !matches!(header.e_type, ET_EXEC | ET_DYN) {
            return Err(Error::NotExecutable);
        }
        Ok(Self {
            file,
            len,
            start,
            header,
            ctx,
        })
    }

    pub fn is_64(&self) -> bool {
        self.ctx.is_big()
    }

    pub fn is_little_endian(&self) -> bool {
        self.ctx.is_little_endian()
    }

    /// The size of the file header in this class.
    pub fn header_size(&self) -> u64 {
        Header::size(self.ctx) as u64
    }

    /// The size of a section table's entry in this class.
    pub fn section_header_size(&self) -> u64 {
        SectionHeader::size(self.ctx) as u64
    }

    /// The size of the program header table, going by the file header.
    pub fn program_headers_size(&self) -> u64 {
        u64::from(self.header.e_phnum) * u64::from(self.header.e_phentsize)
    }

    /// Whether the file has `size` bytes at `offset`.
    pub fn contains(&self, offset: u64, size: u64) -> bool {
        offset.checked_add(size).is_some_and(|end| end <= self.len)
    }

    /// The `size` bytes at `offset`. An error calls them `part`.
    pub fn read(&self, part: &'static str, offset: u64, size: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = super::part::read_part(self.file, &(0..self.len), part, offset, size)?;
        let overlap = self.start.iter().skip(offset as usize);
        (bytes.iter_mut().zip(overlap)).for_each(|(byte, start)| *byte = *start);
        Ok(bytes)
    }

    pub fn program_headers(&self) -> Result<Vec<ProgramHeader>, Error> {
        const PART: &str = "program header table";
        let Header {
            e_phoff,
            e_phentsize,
            e_phnum,
            ..
        } = self.header;
        if usize::from(e_phentsize) != ProgramHeader::size(self.ctx)
            || matches!(e_phnum, 0 | PN_XNUM)
        {
            return Err(Error::Malformed(PART));
        }
        let bytes = self.read(PART, e_phoff, self.program_headers_size())?;
        ProgramHeader::parse(&bytes, 0, e_phnum.into(), self.ctx)
            .map_err(|_| Error::Malformed(PART))
    }

    /// The section table, which is empty if the file has none.
    pub fn section_table(&self) -> Result<Vec<SectionHeader>, Error> {
        if self.header.e_shoff == 0 {
            return Ok(Vec::new());
        }
        // A count that is too large for the file header is in the first entry.
        let count = match self.header.e_shnum {
            0 => self.first_sections(1)?[0].sh_size,
            count => count.into(),
        };
        self.first_sections(count)
    }

    fn first_sections(&self, count: u64) -> Result<Vec<SectionHeader>, Error> {
        const PART: &str = "section table";
        let entry_size = self.section_header_size();
        if u64::from(self.header.e_shentsize) != entry_size {
            return Err(Error::Malformed(PART));
        }
        if count == 0 {
            return Ok(Vec::new());
        }
        let bytes = self.read(PART, self.header.e_shoff, count.saturating_mul(entry_size))?;
        SectionHeader::parse_from(&bytes, 0, count as usize, self.ctx)
            .map_err(|_| Error::Malformed(PART))
    }

    pub fn sections(&self) -> Result<Sections, Error> {
        const PART: &str = "table of section names";
        let entries = self.section_table()?;
        let names_index = match (entries.first(), u32::from(self.header.e_shstrndx)) {
            (None, _) => 0,
            (Some(first), SHN_XINDEX) => first.sh_link as usize,
            (Some(_), index) => index as usize,
        };
        let names = match entries.get(names_index) {
            _ if names_index == 0 => Vec::new(),
            Some(names) if names.sh_type == SHT_STRTAB => {
                self.read(PART, names.sh_offset, names.sh_size)?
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
        let Some(stamp) = sections
            .stamp_index()?
            .map(|index| &sections.entries[index])
        else {
            return Ok(None);
        };
        if stamp.sh_type != SHT_PROGBITS {
            return Err(Error::Malformed(PART));
        }
        if stamp.sh_size > MAX_STAMP_SIZE {
            return Err(Error::TooLarge(PART, MAX_STAMP_SIZE));
        }
        Ok(Some(Stamp {
            sealed: self.read(PART, stamp.sh_offset, stamp.sh_size)?,
            offset: stamp.sh_offset,
            covered: 0..self.len,
            blanked: Vec::new(),
        }))
    }
}

impl Sections {
    /// The index of the one entry named `.sandbox`.
    pub fn stamp_index(&self) -> Result<Option<usize>, Error> {
        let mut found = (self.entries.iter().enumerate()).filter_map(|(index, section)| {
            let name = self.names.get(section.sh_name..)?;
            name.starts_with(STAMP_NAME).then_some(index)
        });
        match (found.next(), found.next()) {
            (first, None) => Ok(first),
            (_, Some(_)) => Err(Error::Doubled),
        }
    }
}
