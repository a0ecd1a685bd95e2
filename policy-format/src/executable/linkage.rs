//! What the kernel and the dynamic linker open in order to start an executable.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use object::elf::{DT_NEEDED, DT_NULL, DT_RPATH, DT_RUNPATH, DT_STRTAB};
use object::elf::{PT_DYNAMIC, PT_INTERP, PT_LOAD};

use super::Error;
use super::elf::{Elf, Segment};

/// Room for 4,096 entries of a dynamic segment, or for one search path.
const MAX_PART_SIZE: u64 = 64 << 10;
/// The limit on the names of all needed libraries together.
const MAX_NEEDED_SIZE: u64 = 256 << 10;
/// Enough for almost every name, and often for its neighbours too.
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
    let segments = elf.segments()?;
    let mut linkage = Linkage {
        is_64: elf.header.is_64,
        machine: elf.header.machine,
        ..Linkage::default()
    };
    // The kernel takes the first interpreter; the dynamic linker takes the last dynamic segment.
    if let Some(segment) = segments.iter().find(|segment| segment.kind == PT_INTERP) {
        const PART: &str = "interpreter's name";
        let name = terminated(&contents(&elf, PART, segment)?).ok_or(Error::Malformed(PART))?;
        linkage.interpreter = Some(name.into());
    }
    let Some(segment) = segments.iter().rfind(|segment| segment.kind == PT_DYNAMIC) else {
        return Ok(linkage);
    };
    let entries = elf.dynamic(&contents(&elf, DYNAMIC, segment)?);
    let entries = || {
        entries
            .iter()
            .copied()
            .take_while(|(tag, _)| *tag != DT_NULL)
    };
    let last = |wanted| {
        entries()
            .filter(|(tag, _)| *tag == wanted)
            .last()
            .map(|(_, value)| value)
    };
    let mut strings = Strings {
        elf: &elf,
        segments: &segments,
        table: last(DT_STRTAB),
        window: (0, Vec::new()),
    };
    let mut total = 0;
    for (_, index) in entries().filter(|(tag, _)| *tag == DT_NEEDED) {
        let name = strings.get(index)?;
        total += name.len() as u64;
        if total > MAX_NEEDED_SIZE {
            return Err(Error::TooLarge("list of libraries", MAX_NEEDED_SIZE));
        }
        linkage.needed.push(name);
    }
    linkage.rpath = last(DT_RPATH).map(|index| strings.get(index)).transpose()?;
    linkage.runpath = last(DT_RUNPATH)
        .map(|index| strings.get(index))
        .transpose()?;
    Ok(linkage)
}

fn contents(elf: &Elf, part: &'static str, segment: &Segment) -> Result<Vec<u8>, Error> {
    if segment.size > MAX_PART_SIZE {
        return Err(Error::TooLarge(part, MAX_PART_SIZE));
    }
    elf.read(part, segment.offset, segment.size)
}

fn terminated(bytes: &[u8]) -> Option<OsString> {
    let end = bytes.iter().position(|byte| *byte == 0)?;
    Some(OsString::from_vec(bytes[..end].to_vec()))
}

/// The dynamic string table, which can take megabytes, read through a small window.
struct Strings<'a> {
    elf: &'a Elf<'a>,
    segments: &'a [Segment],
    table: Option<u64>,
    /// The address and the bytes that were read last.
    window: (u64, Vec<u8>),
}

impl Strings<'_> {
    fn get(&mut self, index: u64) -> Result<OsString, Error> {
        let address = self.table.and_then(|table| table.checked_add(index));
        let address = address.ok_or(Error::Malformed(DYNAMIC))?;
        for size in [WINDOW_SIZE, MAX_PART_SIZE] {
            if let Some(string) = self.in_window(address) {
                return Ok(string);
            }
            let (offset, left) = self.locate(address).ok_or(Error::Malformed(DYNAMIC))?;
            self.window = (address, self.elf.read(DYNAMIC, offset, size.min(left))?);
        }
        self.in_window(address).ok_or(Error::Malformed(DYNAMIC))
    }

    fn in_window(&self, address: u64) -> Option<OsString> {
        let (start, bytes) = &self.window;
        terminated(bytes.get(usize::try_from(address.checked_sub(*start)?).ok()?..)?)
    }

    /// The file offset that is loaded at `address`, and how much of its segment follows.
    fn locate(&self, address: u64) -> Option<(u64, u64)> {
        self.segments.iter().rev().find_map(|segment| {
            let within = address.checked_sub(segment.address)?;
            let offset = segment.offset.checked_add(within)?;
            (segment.kind == PT_LOAD && within < segment.size)
                .then(|| (offset, segment.size - within))
        })
    }
}
