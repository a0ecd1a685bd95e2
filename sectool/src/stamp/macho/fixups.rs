//! Chained fixups have a list with an entry for each segment, and dyld counts them.
//!
//! The entries of `__SANDBOX` and `__LINKEDIT` are both zero and come last, so the list grows and
//! shrinks at its end.

use std::ops::Range;

use policy_format::executable::Error::Malformed;
use policy_format::executable::macho::{Command, CommandVariant, Data};

use super::draft::{Draft, extent};
use super::{Error, Piece};

const PART: &str = "table of chained fixups";
/// One more entry takes 4 bytes. This many keep all that follows aligned.
const STEP: u64 = 16;
/// Where the header has the offsets of the list, of the imports and of their names.
const HEADER_FIELDS: [u64; 3] = [4, 8, 12];

pub struct Fixups {
    index: usize,
    data: Data,
    /// Where the list is in the slice: a count, then the entries.
    list: u64,
    count: u64,
}

impl Fixups {
    pub fn find(draft: &Draft) -> Result<Option<Fixups>, Error> {
        let found = draft.slice.only(|command| match command {
            CommandVariant::DyldChainedFixups(data) => Some(data),
            _ => None,
        });
        let Some((index, data)) = found? else {
            return Ok(None);
        };
        let range = extent(&data);
        let list = range.start + number(draft, range.start + HEADER_FIELDS[0])?;
        let count = number(draft, list)?;
        let fixups = Fixups {
            index,
            data,
            list,
            count,
        };
        let is_inside = draft.linkedit()?.1.fileoff <= range.start
            && range.start + 16 <= list
            && fixups.end() <= range.end
            && range.end <= draft.image.size();
        is_inside
            .then_some(Some(fixups))
            .ok_or(Malformed(PART).into())
    }

    /// Whether the list has an entry for each segment, in a version of the format that is known.
    pub fn can_resize(&self, draft: &Draft) -> Result<bool, Error> {
        let segments = draft.slice.commands.iter().filter_map(Command::segment);
        Ok(number(draft, extent(&self.data).start)? == 0
            && self.count == segments.count() as u64
            && number(draft, self.end() - 4)? == 0)
    }

    pub fn grow(mut self, draft: &mut Draft) -> Result<(), Error> {
        self.resize(draft, self.end()..self.end(), STEP)?;
        set(draft, self.list, self.count + 1)
    }

    pub fn shrink(mut self, draft: &mut Draft) -> Result<(), Error> {
        self.count -= 1;
        set(draft, self.list, self.count)?;
        // `grow` left a gap after the list. There is none if a linker made the segment.
        let gap = self.end()..self.end() + STEP;
        let mut is_spare = gap.end <= extent(&self.data).end;
        for (field, base) in self.pointers() {
            is_spare &= !gap.contains(&(base + number(draft, field)?));
        }
        match is_spare {
            true => self.resize(draft, gap, 0),
            false => Ok(()),
        }
    }

    fn end(&self) -> u64 {
        self.list + 4 + 4 * self.count
    }

    /// Each field that holds an offset, and what it counts from.
    fn pointers(&self) -> impl Iterator<Item = (u64, u64)> + use<> {
        let (start, list) = (extent(&self.data).start, self.list);
        let entries = (list + 4..self.end()).step_by(4).map(move |at| (at, list));
        HEADER_FIELDS
            .map(|at| (start + at, start))
            .into_iter()
            .chain(entries)
    }

    /// Puts `size` zeros in the place of `range`, which follows the list.
    fn resize(&mut self, draft: &mut Draft, range: Range<u64>, size: u64) -> Result<(), Error> {
        let resized = |offset: u64| offset + size - (range.end - range.start);
        for (field, base) in self.pointers() {
            let offset = number(draft, field)?;
            if base + offset >= range.end {
                set(draft, field, resized(offset))?;
            }
        }
        let total = resized(self.data.datasize.into());
        self.data.datasize = total.try_into().map_err(|_| Error::NoRoom)?;
        draft.set_data(self.index, &self.data);
        draft.splice(range, vec![0; size as usize])
    }
}

fn number(draft: &Draft, at: u64) -> Result<u64, Error> {
    let bytes = draft.image.read(at..at + 4)?.try_into();
    Ok(u32::from_le_bytes(bytes.map_err(|_| Malformed(PART))?).into())
}

fn set(draft: &mut Draft, at: u64, number: u64) -> Result<(), Error> {
    let bytes = u32::try_from(number)
        .map_err(|_| Error::NoRoom)?
        .to_le_bytes();
    draft.image.splice(at..at + 4, [Piece::New(bytes.into())]);
    Ok(())
}
