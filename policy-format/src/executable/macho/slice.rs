//! The header and the load commands of a thin Mach-O file, or of one slice of a universal one.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::macho::{self, LoadCommandType, MachHeader64};
use object::{LittleEndian as LE, Pod, pod};

use super::{Section, Segment};
use crate::executable::Error;
use crate::executable::elf::MAX_TABLE_SIZE;

pub type Header = MachHeader64<LE>;

const COMMANDS: &str = "list of load commands";

/// A 64-bit, little-endian executable. Its offsets count from its own start.
#[derive(Clone)]
pub struct Slice<'a> {
    pub file: &'a File,
    pub range: Range<u64>,
    pub header: Header,
    pub commands: Vec<Command>,
}

/// The bytes of a load command: at least its type and its size.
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
        Self::open_as(file, range, &[macho::MH_EXECUTE])
    }

    pub(super) fn open_as(
        file: &'a File,
        range: Range<u64>,
        kinds: &[macho::FileType],
    ) -> Result<Self, Error> {
        let header = read(file, &range, "Mach-O header", 0, size_of::<Header>() as u64)?;
        let (&header, _) = pod::from_bytes::<Header>(&header).expect("it has a header's size");
        if header.magic.get(object::BigEndian) != macho::MH_CIGAM_64
            || !kinds.contains(&header.filetype.get(LE))
        {
            return Err(Error::UnsupportedMachO);
        }
        let (offset, size) = (size_of::<Header>() as u64, header.sizeofcmds.get(LE));
        let bytes = read(file, &range, COMMANDS, offset, size.into())?;
        let (mut rest, mut commands) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            commands.push(Command::take(&mut rest).ok_or(Error::Malformed(COMMANDS))?);
        }
        if commands.len() != header.ncmds.get(LE) as usize {
            return Err(Error::Malformed(COMMANDS));
        }
        Ok(Self {
            file,
            range,
            header,
            commands,
        })
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The `size` bytes at `offset`, which an error calls `part`.
    pub fn read(&self, part: &'static str, offset: u64, size: u64) -> Result<Vec<u8>, Error> {
        read(self.file, &self.range, part, offset, size)
    }

    /// Where the command at `index` starts, or with their count, where they all end.
    pub fn offset_of(&self, index: usize) -> u64 {
        let before = self.commands[..index].iter().map(|command| command.0.len());
        (size_of::<Header>() + before.sum::<usize>()) as u64
    }

    /// The one command of this `kind`, and its index.
    pub fn only<T: Pod>(&self, kind: LoadCommandType) -> Result<Option<(usize, T)>, Error> {
        self.one(|command| command.kind() == kind)
    }

    /// The one segment with this `name`, and its command's index.
    pub fn segment(&self, name: [u8; 16]) -> Result<Option<(usize, Segment)>, Error> {
        self.one(|command| command.segment().is_some_and(|it| it.segname == name))
    }

    fn one<T: Pod>(&self, wanted: impl Fn(&Command) -> bool) -> Result<Option<(usize, T)>, Error> {
        let mut found = (self.commands.iter().enumerate()).filter(|(_, command)| wanted(command));
        let Some((index, command)) = found.next() else {
            return Ok(None);
        };
        match (pod::from_bytes::<T>(&command.0), found.next()) {
            (Ok((value, _)), None) => Ok(Some((index, *value))),
            _ => Err(Error::Malformed(COMMANDS)),
        }
    }
}

impl Command {
    fn take(rest: &mut &[u8]) -> Option<Command> {
        let size = u32::from_le_bytes(*rest.get(4..)?.first_chunk()?) as usize;
        let command = Command(rest.split_off(..size).filter(|_| size >= 8)?.to_vec());
        if command.kind() == macho::LC_SEGMENT_64 {
            let count = command.segment()?.nsects.get(LE) as usize;
            (command.sections().len() == count).then_some(())?;
        }
        Some(command)
    }

    pub fn kind(&self) -> LoadCommandType {
        LoadCommandType(u32::from_le_bytes(*self.0.first_chunk().expect("a type")))
    }

    pub fn segment(&self) -> Option<&Segment> {
        let (segment, _) = pod::from_bytes(&self.0).ok()?;
        (self.kind() == macho::LC_SEGMENT_64).then_some(segment)
    }

    /// None unless this is a segment.
    pub fn sections(&self) -> &[Section] {
        let sections = self.segment().and_then(|segment| {
            let count = segment.nsects.get(LE) as usize;
            pod::slice_from_bytes(&self.0[size_of::<Segment>()..], count).ok()
        });
        sections.map_or(&[], |(sections, _)| sections)
    }
}

pub(super) fn read(
    file: &File,
    range: &Range<u64>,
    part: &'static str,
    offset: u64,
    size: u64,
) -> Result<Vec<u8>, Error> {
    if offset.saturating_add(size) > range.end - range.start {
        return Err(Error::Truncated(part));
    }
    if size > MAX_TABLE_SIZE {
        return Err(Error::TooLarge(part, MAX_TABLE_SIZE));
    }
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, range.start + offset)?;
    Ok(bytes)
}
