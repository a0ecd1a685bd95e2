//! The three places for a stamp. Which one a slice gets depends on the room in its header.

use object::LittleEndian as LE;
use object::macho::{SectionFlags, SegmentFlags, SymtabCommand, VM_PROT_READ};
use object::write::macho::{SectionHeader, SegmentCommand};
use policy_format::executable::Error::Malformed;
use policy_format::executable::macho::{Command, Footer, SECTION, SEGMENT, Segment};

use super::draft::{ALIGN, Draft, PAGE, encoder};
use super::fixups::Fixups;
use super::{Error, Piece, offsets};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Section,
    /// A segment with no section.
    Segment,
    /// The end of the string table. Nothing moves for it.
    Strings,
}

pub fn put_in(draft: &mut Draft, sealed: &[u8]) -> Result<Place, Error> {
    let room = if can_move_linkedit(draft)? {
        draft.room()
    } else {
        0
    };
    let place = if room >= encoder().segment_command_size(1) {
        Place::Section
    } else if room >= encoder().segment_command_size(0) {
        Place::Segment
    } else {
        Place::Strings
    };
    match place {
        Place::Strings => add_to_strings(draft, sealed)?,
        _ => add_segment(draft, sealed, place)?,
    }
    Ok(place)
}

/// Undoes `put_in`, and says whether there was a stamp. It must be the first change to `draft`.
pub fn take_out(draft: &mut Draft) -> Result<bool, Error> {
    let in_strings = draft.slice.footer_in_strings()?;
    if let Some((footer, end)) = in_strings {
        remove_from_strings(draft, footer, end)?;
    }
    let segment = draft.slice.segment(SEGMENT)?;
    if let Some((index, segment)) = segment {
        remove_segment(draft, index, &segment)?;
    }
    Ok(in_strings.is_some() || segment.is_some())
}

/// A new segment goes just before `__LINKEDIT`, so that no other segment or section is renumbered.
fn can_move_linkedit(draft: &Draft) -> Result<bool, Error> {
    let (index, linkedit) = draft.linkedit()?;
    let commands = &draft.slice.commands;
    Ok(
        commands.iter().rposition(|c| c.segment().is_some()) == Some(index)
            && linkedit.nsects == 0
            && offsets::are_known(commands)
            && Fixups::find(draft)?.map_or(Ok(true), |fixups| fixups.can_resize(draft))?,
    )
}

fn add_segment(draft: &mut Draft, sealed: &[u8], place: Place) -> Result<(), Error> {
    if let Some(fixups) = Fixups::find(draft)? {
        fixups.grow(draft)?;
    }
    let (index, mut linkedit) = draft.linkedit()?;
    let (offset, address) = (linkedit.fileoff, linkedit.vmaddr);
    let size = (sealed.len() as u64 + Footer::SIZE).next_multiple_of(PAGE);

    let mut command = Vec::new();
    let segment = SegmentCommand {
        segname: SEGMENT,
        vmaddr: address,
        vmsize: size,
        fileoff: offset,
        filesize: size,
        maxprot: VM_PROT_READ,
        initprot: VM_PROT_READ,
        nsects: (place == Place::Section).into(),
        flags: SegmentFlags(0),
    };
    encoder().segment_command(&mut command, &segment);
    if place == Place::Section {
        let section = SectionHeader {
            sectname: SECTION,
            segname: SEGMENT,
            addr: address,
            size: sealed.len() as u64,
            offset: offset.try_into().map_err(|_| Error::NoRoom)?,
            align: 0,
            reloff: 0,
            nreloc: 0,
            flags: SectionFlags(0),
            reserved1: 0,
            reserved2: 0,
            reserved3: 0,
        };
        encoder().section_header(&mut command, &section);
    }

    let content = match place {
        Place::Section => [sealed, &vec![0; size as usize - sealed.len()]].concat(),
        _ => with_footer(sealed, size, 0),
    };
    draft.splice(offset..offset, content)?;
    linkedit.fileoff = offset + size;
    linkedit.vmaddr = address + size;
    draft.set_segment(index, &linkedit);
    draft.slice.commands.insert(index, Command(command));
    Ok(())
}

fn remove_segment(draft: &mut Draft, index: usize, segment: &Segment) -> Result<(), Error> {
    let (last, mut linkedit) = draft.linkedit()?;
    let range = segment.fileoff..linkedit.fileoff;
    let sections = Vec::from_iter(draft.slice.commands[index].sections());
    let ends_before = |other: Segment| {
        let end = |start: u64, size| start.saturating_add(size);
        end(other.vmaddr, other.vmsize) <= segment.vmaddr
            && end(other.fileoff, other.filesize) <= range.start
    };
    let mut earlier = draft.slice.commands[..index]
        .iter()
        .filter_map(Command::segment);
    if index + 1 != last
        || !earlier.all(ends_before)
        || range.start < draft.slice.offset_of(draft.slice.commands.len())
        || range.end - range.start != segment.filesize
        || sections.iter().any(|section| section.sectname != SECTION)
        || !can_move_linkedit(draft)?
    {
        return Err(Error::ForeignStamp);
    }
    if let Some(fixups) = Fixups::find(draft)? {
        fixups.shrink(draft)?;
    }
    draft.splice(range, Vec::new())?;
    (linkedit.fileoff, linkedit.vmaddr) = (segment.fileoff, segment.vmaddr);
    draft.set_segment(last, &linkedit);
    draft.slice.commands.remove(index);
    Ok(())
}

fn add_to_strings(draft: &mut Draft, sealed: &[u8]) -> Result<(), Error> {
    let (index, symbols) = draft.slice.symbols()?.ok_or(Error::NoHeaderRoom)?;
    let start = u64::from(symbols.stroff);
    let (old_end, size) = (start + u64::from(symbols.strsize), draft.image.size());
    // Only the padding before a code signature may follow the table.
    if !(old_end..old_end + ALIGN).contains(&size)
        || start < draft.linkedit()?.1.fileoff
        || draft
            .image
            .read(old_end..size)?
            .iter()
            .any(|byte| *byte != 0)
    {
        return Err(Error::NoHeaderRoom);
    }
    let end = (old_end + sealed.len() as u64 + Footer::SIZE).next_multiple_of(ALIGN);
    let added = with_footer(sealed, end - old_end, (end - old_end) as u32);
    draft.image.splice(old_end..size, [Piece::New(added)]);
    let size = (end - start).try_into().map_err(|_| Error::NoRoom)?;
    draft.edit::<SymtabCommand<LE>>(index).strsize.set(LE, size);
    Ok(())
}

fn remove_from_strings(draft: &mut Draft, footer: Footer, end: u64) -> Result<(), Error> {
    let (index, symbols) = draft.slice.symbols()?.expect("it has a footer");
    let growth = u64::from(footer.growth);
    // No digest covers the footer, and a wrong growth would cut names off.
    let padding = growth.checked_sub(u64::from(footer.size) + Footer::SIZE);
    let size = symbols.strsize.checked_sub(footer.growth);
    let (Some(0..ALIGN), Some(size)) = (padding, size) else {
        return Err(Malformed("stamp").into());
    };
    if end != draft.image.size() || end - growth < draft.linkedit()?.1.fileoff {
        return Err(Error::ForeignStamp);
    }
    draft.image.splice(end - growth..end, []);
    draft.edit::<SymtabCommand<LE>>(index).strsize.set(LE, size);
    Ok(())
}

/// `size` bytes: zeros, the stamp and its footer.
fn with_footer(sealed: &[u8], size: u64, growth: u32) -> Vec<u8> {
    let zeros = vec![0; (size - Footer::SIZE) as usize - sealed.len()];
    let size = sealed.len() as u32;
    [&zeros, sealed, &Footer { size, growth }.to_bytes()].concat()
}
