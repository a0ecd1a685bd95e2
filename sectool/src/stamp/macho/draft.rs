//! A slice that is being changed. It is read through goblin's types, and written through `object`'s.

use std::ops::Range;

use object::macho::{LC_CODE_SIGNATURE, LinkeditDataCommand, MachHeader64, SegmentCommand64};
use object::write::macho::Encoder;
use object::{LittleEndian as LE, Pod, pod};
use policy_format::executable::Error::{Malformed, Truncated};
use policy_format::executable::macho::{Command, CommandVariant, Data, LINKEDIT, Segment, Slice};

use super::identity::Identity;
use super::{Error, Image, Piece, codesign, offsets};

/// The page size of arm64, and a multiple of that of x86-64.
pub const PAGE: u64 = 16 << 10;
/// The alignment of a code signature.
pub const ALIGN: u64 = 16;

pub struct Draft<'a> {
    /// Its commands are kept up to date, but reading from it gives the source's bytes.
    pub slice: Slice<'a>,
    /// All that precedes the code signature. Only `finish` writes the commands into it.
    pub image: Image<'a>,
    pub identity: Identity,
    /// Up to here, the source has nothing but its header, its commands and zeros.
    limit: u64,
}

impl<'a> Draft<'a> {
    pub fn new(slice: Slice<'a>) -> Result<Self, Error> {
        let linkedit = checked_linkedit(&slice, slice.size())?;
        let signature = slice.code_signature()?;
        let (identity, end) = match signature.map(|(_, data)| extent(&data)) {
            None => (Identity::default(), linkedit.end),
            Some(range) if range.start < linkedit.start || range.end != linkedit.end => {
                return Err(Malformed("code signature").into());
            }
            Some(range) => (Identity::read(&slice, &range)?, range.start),
        };
        let (start, limit) = (slice.range.start, limit(&slice)?);
        let image = Image::new(slice.file, [Piece::Kept(start..start + end)]);
        let mut draft = Self {
            slice,
            image,
            identity,
            limit,
        };
        // The command comes before the stamp, so that a later `codesign` need not add it.
        if signature.is_none() && draft.room() >= encoder().linkedit_data_command_size() {
            let mut command = Vec::new();
            encoder().linkedit_data_command(&mut command, LC_CODE_SIGNATURE, 0, 0);
            draft.slice.commands.push(Command(command));
        }
        Ok(draft)
    }

    /// How many more bytes of commands fit.
    pub fn room(&self) -> u64 {
        self.limit - self.slice.offset_of(self.slice.commands.len())
    }

    /// The last segment, and its command's index.
    pub fn linkedit(&self) -> Result<(usize, Segment), Error> {
        Ok(self.slice.segment(LINKEDIT)?.expect("`new` has found it"))
    }

    /// The command at `index`, whose layout is `T`.
    pub fn edit<T: Pod>(&mut self, index: usize) -> &mut T {
        let command = pod::from_bytes_mut(&mut self.slice.commands[index].0);
        command.expect("it was parsed with this layout").0
    }

    /// Writes the place and the size of `segment` into the command at `index`.
    pub fn set_segment(&mut self, index: usize, segment: &Segment) {
        let command: &mut SegmentCommand64<LE> = self.edit(index);
        command.vmaddr.set(LE, segment.vmaddr);
        command.vmsize.set(LE, segment.vmsize);
        command.fileoff.set(LE, segment.fileoff);
        command.filesize.set(LE, segment.filesize);
    }

    /// Writes the place and the size of `data` into the command at `index`.
    pub fn set_data(&mut self, index: usize, data: &Data) {
        let command: &mut LinkeditDataCommand<LE> = self.edit(index);
        command.dataoff.set(LE, data.dataoff);
        command.datasize.set(LE, data.datasize);
    }

    /// Puts `new` in the place of `range`, and has the commands follow the tables behind it.
    pub fn splice(&mut self, range: Range<u64>, new: Vec<u8>) -> Result<(), Error> {
        let new_end = range.start + new.len() as u64;
        offsets::shift(&mut self.slice.commands, range.end, new_end)?;
        self.image.splice(range, [Piece::New(new)]);
        Ok(())
    }

    /// Adds the code signature, and writes the header.
    pub fn finish(mut self) -> Result<Image<'a>, Error> {
        let narrow = |number: u64| u32::try_from(number).map_err(|_| Error::NoRoom);
        if let Some((index, mut data)) = self.slice.code_signature()? {
            let start = self.image.size().next_multiple_of(ALIGN);
            self.image.push(Piece::Zeros(start - self.image.size()));
            data.dataoff = narrow(start)?;
            codesign::append(&self.identity, &self.slice, &mut self.image)?;
            data.datasize = narrow(self.image.size() - start)?;
            self.set_data(index, &data);
        }
        let (index, mut linkedit) = self.linkedit()?;
        let size = u64::from(narrow(self.image.size())?) - linkedit.fileoff;
        linkedit.filesize = size;
        linkedit.vmsize = size.next_multiple_of(PAGE);
        self.set_segment(index, &linkedit);
        // `__LINKEDIT` may have moved to the address of a removed stamp, which nothing has checked.
        checked_linkedit(&self.slice, self.image.size())?;

        let commands = &self.slice.commands;
        let mut start = self
            .slice
            .read("Mach-O header", 0, encoder().mach_header_size())?;
        let (header, _) = pod::from_bytes_mut::<MachHeader64<LE>>(&mut start).expect("it has room");
        let mut bytes: Vec<u8> = commands.iter().flat_map(|c| c.0.clone()).collect();
        let old_size = header.sizeofcmds.get(LE) as usize;
        header.ncmds.set(LE, commands.len() as u32);
        header.sizeofcmds.set(LE, bytes.len() as u32);
        bytes.resize(bytes.len().max(old_size), 0);
        let bytes = [start, bytes].concat();
        self.image
            .splice(0..bytes.len() as u64, [Piece::New(bytes)]);
        Ok(self.image)
    }
}

/// The encoder of 64-bit, little-endian load commands.
pub fn encoder() -> Encoder<LE> {
    Encoder::new(LE, true)
}

pub fn extent(data: &Data) -> Range<u64> {
    let start = u64::from(data.dataoff);
    start..start + u64::from(data.datasize)
}

/// Where `__LINKEDIT` is in the slice. It must be last, in the file and in memory.
fn checked_linkedit(slice: &Slice, size: u64) -> Result<Range<u64>, Error> {
    const PART: &str = "__LINKEDIT segment";
    let (_, linkedit) = slice.segment(LINKEDIT)?.ok_or(Malformed(PART))?;
    let (start, address) = (linkedit.fileoff, linkedit.vmaddr);
    let end = start.saturating_add(linkedit.filesize);
    if end > size {
        return Err(Truncated(PART).into());
    }
    let precedes = |segment: &Segment| {
        segment.fileoff.saturating_add(segment.filesize) <= start
            && segment.vmaddr.saturating_add(segment.vmsize) <= address
    };
    let mut segments = slice.commands.iter().filter_map(Command::segment);
    if !segments.all(|segment| segment.segname == LINKEDIT || precedes(&segment))
        || start < slice.offset_of(slice.commands.len())
        || address > i64::MAX as u64
    {
        return Err(Malformed(PART).into());
    }
    match size - end {
        0 => Ok(start..end),
        size => Err(Error::UnknownTrailer {
            size,
            damaged_table: false,
        }),
    }
}

/// How far the commands may grow: only over zeros, and not into a section, a segment or the entry point.
fn limit(slice: &Slice) -> Result<u64, Error> {
    let end = slice.offset_of(slice.commands.len());
    let sections = slice.commands.iter().flat_map(Command::sections);
    let sections = sections.map(|section| u64::from(section.offset));
    // Without sections, nothing tells padding from code that starts with zeros.
    let first = sections.filter(|offset| *offset > 0).min().unwrap_or(end);
    let segments = slice.commands.iter().filter_map(Command::segment);
    let starts = segments.map(|segment| segment.fileoff);
    let entry = slice.only(|command| match command {
        CommandVariant::Main(entry) => Some(entry),
        _ => None,
    })?;
    let starts = starts.chain(entry.map(|(_, entry)| entry.entryoff));
    let first = starts.filter(|offset| *offset > 0).fold(first, u64::min);
    let padding = slice.read("header padding", end, first.saturating_sub(end).min(PAGE))?;
    Ok(end + padding.iter().take_while(|byte| **byte == 0).count() as u64)
}
