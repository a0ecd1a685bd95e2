//! The parameters of the entry stub, in an ELF file that confines itself. docs/format.md describes them.

use super::Error;
use super::elf::Elf;
use std::fs::File;

/// The program header that leads to the parameters.
pub const PT_STUB: u32 = 0x6053_4258;
/// What `PT_INTERP` becomes, so that the kernel starts the stub and not the dynamic linker.
pub const PT_LATER_INTERP: u32 = 0x6053_4259;
/// What `PT_DYNAMIC` becomes, so that `ld.so FILE` finds no library or constructor to run.
pub const PT_LATER_DYNAMIC: u32 = 0x6053_425a;
pub const SIZE: u64 = 128;

/// How the stub starts an executable. Its addresses are those that its own headers give.
#[derive(Clone, Copy, Default)]
pub struct Start {
    pub headers: u64,
    pub header_count: u64,
    pub entry: u64,
    /// How far the dynamic linker's path lies after the start of the parameters; 0 if there is none.
    pub interpreter: u64,
}

pub struct Parameters {
    /// The confinement marker, which tells this file's run from that of another with the same policy.
    pub marker: [u8; 32],
    pub own_address: u64,
    pub loader_offset: u64,
    pub loader_size: u64,
    pub program: Start,
    pub loader: Start,
}

impl Parameters {
    /// There are none in a file that does not confine itself.
    pub fn of(elf: &Elf) -> Result<Option<Parameters>, Error> {
        let headers = match elf.program_headers() {
            Err(Error::Malformed(_) | Error::Truncated(_)) => return Ok(None),
            headers => headers?,
        };
        let Some(header) = headers.iter().find(|it| it.p_type == PT_STUB) else {
            return Ok(None);
        };
        let bytes = elf.read("entry stub", header.p_offset, SIZE)?;
        let word = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
        let start = |at| Start {
            headers: word(at),
            header_count: word(at + 1),
            entry: word(at + 2),
            interpreter: word(at + 3),
        };
        Ok(Some(Parameters {
            marker: bytes.as_chunks().0[0],
            own_address: word(4),
            loader_offset: word(5),
            loader_size: word(6),
            program: start(7),
            loader: start(11),
        }))
    }

    /// As [`Parameters::of`], for a file of any kind.
    pub fn in_file(file: &File) -> Result<Option<Parameters>, Error> {
        match Elf::open(file) {
            Err(Error::NotElf) => Ok(None),
            elf => Parameters::of(&elf?),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let starts = [self.program, self.loader]
            .map(|it| [it.headers, it.header_count, it.entry, it.interpreter]);
        let words = [
            &[self.own_address, self.loader_offset, self.loader_size],
            starts.as_flattened(),
            &[0],
        ]
        .concat();
        self.marker
            .into_iter()
            .chain(words.into_iter().flat_map(u64::to_le_bytes))
            .collect()
    }
}
