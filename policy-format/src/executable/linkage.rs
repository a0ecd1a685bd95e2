//! What the kernel and the dynamic linker open in order to start an executable.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use goblin::elf::Dynamic;
use goblin::elf::dynamic::{DF_1_PIE, DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME};
use goblin::elf::program_header::{PT_DYNAMIC, PT_INTERP};

use super::Error;
use super::elf::{Elf, ProgramHeader};
use super::stub::{PT_LATER_DYNAMIC, PT_LATER_INTERP};

/// Room for 4,096 entries of a dynamic segment, or for one search path.
const MAX_PART_SIZE: u64 = 64 << 10;
/// The limit on the names of all needed libraries together.
const MAX_NEEDED_SIZE: u64 = 256 << 10;
/// How much of the string table is read at once. It is enough for almost every name.
const WINDOW_SIZE: u64 = 1 << 10;

const DYNAMIC: &str = "dynamic segment";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linkage {
    pub is_64: bool,
    pub machine: u16,
    pub interpreter: Option<PathBuf>,
    pub needed: Vec<OsString>,
    pub rpath: Option<OsString>,
    pub runpath: Option<OsString>,
}

/// The linkage of an ELF executable or shared object, from its program headers alone.
pub fn linkage(file: &File) -> Result<Linkage, Error> {
    let elf = Elf::open(file)?;
    let segments = elf.program_headers()?;
    let mut linkage = Linkage {
        is_64: elf.is_64(),
        machine: elf.header.e_machine,
        ..Linkage::default()
    };
    // The kernel takes the first interpreter.
    if let Some(segment) = segments
        .iter()
        .find(|it| [PT_INTERP, PT_LATER_INTERP].contains(&it.p_type))
    {
        const PART: &str = "interpreter's name";
        let name = terminated(&contents(&elf, PART, segment)?).ok_or(Error::Malformed(PART))?;
        linkage.interpreter = Some(name.into());
    }
    let Some(dynamic) = dynamic(&elf, segments)? else {
        return Ok(linkage);
    };
    let values = |tag| {
        let entries = dynamic.dyns.iter().filter(move |entry| entry.d_tag == tag);
        entries.map(|entry| entry.d_val)
    };
    let mut strings = Strings {
        elf: &elf,
        table: dynamic.info.strtab as u64,
        window: (0, Vec::new()),
    };
    let mut total = 0;
    for index in values(DT_NEEDED) {
        let name = strings.get(index)?;
        total += name.len() as u64;
        if total > MAX_NEEDED_SIZE {
            return Err(Error::TooLarge("list of libraries", MAX_NEEDED_SIZE));
        }
        linkage.needed.push(name);
    }
    let mut last = |tag| {
        values(tag)
            .next_back()
            .map(|at| strings.get(at))
            .transpose()
    };
    (linkage.rpath, linkage.runpath) = (last(DT_RPATH)?, last(DT_RUNPATH)?);
    Ok(linkage)
}

/// Whether `elf` is made to be loaded by other programs, though it may have an entry point too.
pub fn is_library(elf: &Elf) -> Result<bool, Error> {
    let segments = elf.program_headers()?;
    let has_interpreter = segments.iter().any(|it| it.p_type == PT_INTERP);
    Ok(dynamic(elf, segments)?.is_some_and(|dynamic| {
        let has = |tag| dynamic.dyns.iter().any(|it| it.d_tag == tag);
        elf.header.e_type == goblin::elf::header::ET_DYN
            && dynamic.info.flags_1 & DF_1_PIE == 0
            && (has(DT_SONAME) || (has(DT_NEEDED) && !has_interpreter))
    }))
}

/// The dynamic segment, read alone rather than with the whole file.
fn dynamic(elf: &Elf, mut segments: Vec<ProgramHeader>) -> Result<Option<Dynamic>, Error> {
    // Where segments compete, goblin takes the first and the dynamic linker the last.
    segments.reverse();
    let is_dynamic = |it: &&mut ProgramHeader| [PT_DYNAMIC, PT_LATER_DYNAMIC].contains(&it.p_type);
    let Some(segment) = segments.iter_mut().find(is_dynamic) else {
        return Ok(None);
    };
    let bytes = contents(elf, DYNAMIC, segment)?;
    (segment.p_type, segment.p_offset) = (PT_DYNAMIC, 0);
    Dynamic::parse(&bytes, &segments, elf.ctx).map_err(|_| Error::Malformed(DYNAMIC))
}

fn contents(elf: &Elf, part: &'static str, segment: &ProgramHeader) -> Result<Vec<u8>, Error> {
    if segment.p_filesz > MAX_PART_SIZE {
        return Err(Error::TooLarge(part, MAX_PART_SIZE));
    }
    elf.read(part, segment.p_offset, segment.p_filesz)
}

fn terminated(bytes: &[u8]) -> Option<OsString> {
    let end = bytes.iter().position(|byte| *byte == 0)?;
    Some(OsString::from_vec(bytes[..end].to_vec()))
}

/// The dynamic string table, which can be megabytes long, read through a small window.
struct Strings<'a> {
    elf: &'a Elf<'a>,
    /// Where the table is in the file; 0 if no segment loads it.
    table: u64,
    /// The offset and the bytes that were read last.
    window: (u64, Vec<u8>),
}

impl Strings<'_> {
    fn get(&mut self, index: u64) -> Result<OsString, Error> {
        let offset = self.table.saturating_add(index);
        if self.table == 0 || offset >= self.elf.len {
            return Err(Error::Malformed(DYNAMIC));
        }
        for size in [WINDOW_SIZE, MAX_PART_SIZE] {
            if let Some(string) = self.in_window(offset) {
                return Ok(string);
            }
            let size = size.min(self.elf.len - offset);
            self.window = (offset, self.elf.read(DYNAMIC, offset, size)?);
        }
        self.in_window(offset).ok_or(Error::Malformed(DYNAMIC))
    }

    fn in_window(&self, offset: u64) -> Option<OsString> {
        let (start, bytes) = &self.window;
        terminated(bytes.get(usize::try_from(offset.checked_sub(*start)?).ok()?..)?)
    }
}
