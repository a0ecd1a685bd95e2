//! The load commands of a thin Mach-O file, or of one slice of a universal one.
//!
//! goblin parses each command. `goblin::mach::MachO::parse` would want the whole file in memory.

use std::fs::File;
use std::ops::Range;

use goblin::mach::header::{Header64, MH_EXECUTE, MH_MAGIC_64, SIZEOF_HEADER_64};
use goblin::mach::load_command::{CommandVariant, LoadCommand, LoadCommandHeader};
use goblin::mach::load_command::{SIZEOF_SECTION_64, SIZEOF_SEGMENT_COMMAND_64};
use scroll::{LE, Pread};

use super::{Data, Section, Segment, Symbols};
use crate::executable::Error;
use crate::executable::part::read_part;

const COMMANDS: &str = "list of load commands";

/// A 64-bit, little-endian executable. Its offsets count from its own start.
#[derive(Clone)]
pub struct Slice<'a> {
    pub file: &'a File,
    pub range: Range<u64>,
    pub commands: Vec<Command>,
}

/// The bytes of a load command that goblin accepts. Stamping edits them in place.
#[derive(Clone)]
pub struct Command(pub Vec<u8>);

/// The name of a segment or a section, as a load command spells it.
pub const fn name(text: &str) -> [u8; 16] {
    let mut name = [0; 16];
    name.split_at_mut(text.len())
        .0
        .copy_from_slice(text.as_bytes());
    name
}

impl<'a> Slice<'a> {
    pub fn open(file: &'a File, range: Range<u64>) -> Result<Self, Error> {
        Self::open_as(file, range, &[MH_EXECUTE])
    }

    pub(super) fn open_as(
        file: &'a File,
        range: Range<u64>,
        filetypes: &[u32],
    ) -> Result<Self, Error> {
        let header_size = SIZEOF_HEADER_64 as u64;
        let header = read_part(file, &range, "Mach-O header", 0, header_size)?;
        let header: Header64 = header.pread_with(0, LE).expect("it has a header's size");
        if header.magic != MH_MAGIC_64 || !filetypes.contains(&header.filetype) {
            return Err(Error::UnsupportedMachO);
        }
        let bytes = read_part(
            file,
            &range,
            COMMANDS,
            header_size,
            header.sizeofcmds.into(),
        )?;
        let (mut rest, mut commands) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            commands.push(Command::take(&mut rest).ok_or(Error::Malformed(COMMANDS))?);
        }
        if commands.len() != header.ncmds as usize {
            return Err(Error::Malformed(COMMANDS));
        }
        Ok(Self {
            file,
            range,
            commands,
        })
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The `size` bytes at `offset`. An error calls them `part`.
    pub fn read(&self, part: &'static str, offset: u64, size: u64) -> Result<Vec<u8>, Error> {
        read_part(self.file, &self.range, part, offset, size)
    }

    /// Where the command at `index` starts. With the number of commands, it is where they all end.
    pub fn offset_of(&self, index: usize) -> u64 {
        let before = self.commands[..index].iter().map(|command| command.0.len());
        (SIZEOF_HEADER_64 + before.sum::<usize>()) as u64
    }

    /// The one command that `select` accepts, and its index. A second one is an error.
    pub fn only<T>(
        &self,
        select: impl Fn(CommandVariant) -> Option<T>,
    ) -> Result<Option<(usize, T)>, Error> {
        let mut found = (self.commands.iter().enumerate())
            .filter_map(|(index, command)| Some((index, select(command.parse())?)));
        match (found.next(), found.next()) {
            (first, None) => Ok(first),
            (_, Some(_)) => Err(Error::Malformed(COMMANDS)),
        }
    }

    pub fn segment(&self, name: [u8; 16]) -> Result<Option<(usize, Segment)>, Error> {
        self.only(|command| match command {
            CommandVariant::Segment64(segment) if segment.segname == name => Some(segment),
            _ => None,
        })
    }

    pub fn symbols(&self) -> Result<Option<(usize, Symbols)>, Error> {
        self.only(|command| match command {
            CommandVariant::Symtab(symbols) => Some(symbols),
            _ => None,
        })
    }

    pub fn code_signature(&self) -> Result<Option<(usize, Data)>, Error> {
        self.only(|command| match command {
            CommandVariant::CodeSignature(data) => Some(data),
            _ => None,
        })
    }
}

impl Command {
    /// Splits the first command off `rest`. goblin alone would let one reach past its own size.
    fn take(rest: &mut &[u8]) -> Option<Command> {
        let header: LoadCommandHeader = rest.pread_with(0, LE).ok()?;
        let bytes = rest.split_off(..header.cmdsize as usize)?;
        LoadCommand::parse(bytes, &mut 0, LE).ok()?;
        let command = Command(bytes.to_vec());
        let count = command.segment().map_or(0, |segment| segment.nsects);
        (command.sections().count() == count as usize).then_some(command)
    }

    pub fn parse(&self) -> CommandVariant {
        let parsed = LoadCommand::parse(&self.0, &mut 0, LE);
        parsed.expect("`take` has parsed it").command
    }

    pub fn segment(&self) -> Option<Segment> {
        match self.parse() {
            CommandVariant::Segment64(segment) => Some(segment),
            _ => None,
        }
    }

    /// The sections of a segment. Other commands have none.
    pub fn sections(&self) -> impl Iterator<Item = Section> {
        let count = self.segment().map_or(0, |segment| segment.nsects as usize);
        let offsets = (0..count).map(|at| SIZEOF_SEGMENT_COMMAND_64 + at * SIZEOF_SECTION_64);
        offsets.map_while(|offset| self.0.pread_with(offset, LE).ok())
    }
}
