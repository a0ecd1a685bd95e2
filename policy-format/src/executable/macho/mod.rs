//! Finding the stamp in a Mach-O file. Each slice of a universal file has its own.

mod needs;
mod slice;
mod universal;

use std::fs::File;
use std::mem::offset_of;
use std::ops::Range;

pub use goblin::mach::load_command::{
    CommandVariant, LinkeditDataCommand as Data, Section64 as Section, SegmentCommand64 as Segment,
    SymtabCommand as Symbols,
};

use super::{Error, MAX_STAMP_SIZE, Stamp};
use crate::sealed;

pub use needs::{Needs, needs};
pub use slice::{Command, Slice, name};
pub use universal::{Entry, Universal};

pub const SEGMENT: [u8; 16] = name("__SANDBOX");
pub const SECTION: [u8; 16] = name("__policy");
pub const LINKEDIT: [u8; 16] = name("__LINKEDIT");

const PART: &str = "stamp";

/// Where Apple's code signature starts, and the three fields that depend on its size.
type Unsigned = (u64, Vec<Range<u64>>);

/// Follows a stamp that no section describes, and ends its segment or the string table.
#[derive(Clone, Copy)]
pub struct Footer {
    /// The size of the stamp, which ends where this starts.
    pub size: u32,
    /// By how much the string table has grown; 0 in a segment.
    pub growth: u32,
}

impl Footer {
    pub const SIZE: u64 = 16;
    /// No symbol's name ends like this, so an unstamped string table never seems to have a footer.
    const MAGIC: &[u8] = b"\xffSANDBX\0";

    pub fn to_bytes(self) -> Vec<u8> {
        [
            &self.size.to_le_bytes(),
            &self.growth.to_le_bytes(),
            Self::MAGIC,
        ]
        .concat()
    }

    fn parse(bytes: &[u8]) -> Option<Footer> {
        let numbers = bytes.strip_suffix(Self::MAGIC)?;
        Some(Footer {
            size: u32::from_le_bytes(*numbers.first_chunk()?),
            growth: u32::from_le_bytes(*numbers.last_chunk()?),
        })
    }
}

/// The stamp of each slice. They all hold the same policy, or there is none.
pub(super) fn stamps(file: &File) -> Result<Vec<Stamp>, Error> {
    let ranges = Universal::slices(file)?;
    let (count, mut stamps) = (ranges.len(), Vec::new());
    for range in ranges {
        match Slice::open(file, range) {
            Err(Error::UnsupportedMachO) => {}
            slice => stamps.extend(slice?.stamp()?),
        }
    }
    let payload = |stamp: &Stamp| sealed::split(&stamp.sealed).map(|(rules, _)| rules.to_vec());
    let agree = stamps
        .windows(2)
        .all(|two| payload(&two[0]) == payload(&two[1]));
    match stamps.is_empty() || stamps.len() == count && agree {
        true => Ok(stamps),
        false => Err(Error::SlicesDisagree),
    }
}

impl Slice<'_> {
    /// The footer that ends the string table, if the stamp is there, and where that table ends.
    pub fn footer_in_strings(&self) -> Result<Option<(Footer, u64)>, Error> {
        let Some((_, symbols)) = self.symbols()? else {
            return Ok(None);
        };
        self.footer(symbols.stroff.into(), symbols.strsize.into())
    }

    fn footer(&self, offset: u64, size: u64) -> Result<Option<(Footer, u64)>, Error> {
        if size < Footer::SIZE {
            return Ok(None);
        }
        let end = offset.saturating_add(size);
        match Footer::parse(&self.read(
            "segment or string table",
            end - Footer::SIZE,
            Footer::SIZE,
        )?) {
            Some(footer) if u64::from(footer.size) > size - Footer::SIZE => {
                Err(Error::Malformed(PART))
            }
            footer => Ok(footer.map(|footer| (footer, end))),
        }
    }

    /// The stamp's offset in the slice, and its size.
    fn locate(&self) -> Result<Option<(u64, u64)>, Error> {
        let before = |(footer, end): (Footer, u64)| {
            let size = u64::from(footer.size);
            (end - Footer::SIZE - size, size)
        };
        let in_strings = self.footer_in_strings()?.map(before);
        let Some((index, segment)) = self.segment(SEGMENT)? else {
            return Ok(in_strings);
        };
        let found = match Vec::from_iter(self.commands[index].sections())[..] {
            _ if in_strings.is_some() => return Err(Error::Doubled),
            [] => (self.footer(segment.fileoff, segment.filesize)?).map(before),
            [one] if one.sectname == SECTION => Some((one.offset.into(), one.size)),
            _ => None,
        };
        found.map(Some).ok_or(Error::Malformed(PART))
    }

    fn stamp(&self) -> Result<Option<Stamp>, Error> {
        let Some((offset, size)) = self.locate()? else {
            return Ok(None);
        };
        if size > MAX_STAMP_SIZE {
            return Err(Error::TooLarge(PART, MAX_STAMP_SIZE));
        }
        let sealed = self.read(PART, offset, size)?;
        let signed = self.without_code_signature()?;
        let signed = signed.filter(|(end, _)| offset + size <= *end);
        let (end, blanked) = signed.unwrap_or((self.size(), Vec::new()));
        let start = self.range.start;
        let in_file = |range: Range<u64>| start + range.start..start + range.end;
        Ok(Some(Stamp {
            sealed,
            offset: start + offset,
            covered: in_file(0..end),
            blanked: blanked.into_iter().map(in_file).collect(),
        }))
    }

    /// What our signature leaves out so that `codesign` can run later. If the slice does not end
    /// exactly as `codesign` leaves it, this is `None`, and our signature covers all of it.
    fn without_code_signature(&self) -> Result<Option<Unsigned>, Error> {
        let signature = self.code_signature()?;
        let (Some((at_data, data)), Some((at_segment, segment))) =
            (signature, self.segment(LINKEDIT)?)
        else {
            return Ok(None);
        };
        let (start, size) = (u64::from(data.dataoff), segment.filesize);
        let is_exact = start + u64::from(data.datasize) == self.size()
            && segment.fileoff.checked_add(size) == Some(self.size())
            && segment.vmsize >= size;
        let field = |command: usize, offset: usize, size: u64| {
            let start = self.offset_of(command) + offset as u64;
            start..start + size
        };
        let fields = vec![
            field(at_data, offset_of!(Data, datasize), 4),
            field(at_segment, offset_of!(Segment, vmsize), 8),
            field(at_segment, offset_of!(Segment, filesize), 8),
        ];
        Ok(is_exact.then_some((start, fields)))
    }
}
