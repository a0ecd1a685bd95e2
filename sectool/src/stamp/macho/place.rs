//! The three places for a stamp. Which one a slice gets depends on the room in its header.

use object::macho::{LC_SEGMENT_64, LC_SYMTAB, VM_PROT_READ};
use object::{LittleEndian as LE, pod};
use policy_format::executable::Error::Malformed;
use policy_format::executable::macho::{
    Command, Footer, SECTION, SEGMENT, Section, Segment, Symbols,
};

use super::draft::{ALIGN, Draft, PAGE};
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
        draft.room() as usize
    } else {
        0
    };
    let place = match room.checked_sub(size_of::<Segment>()) {
        Some(left) if left >= size_of::<Section>() => Place::Section,
        Some(_) => Place::Segment,
        None => Place::Strings,
    };
    match place {
        Place::Strings => add_to_strings(draft, sealed)?,
        _ => add_segment(draft, sealed, place)?,
    }
    Ok(place)
}

/// Undoes `put_in`, and says whether there was a stamp. `draft` is unchanged so far.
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
            && linkedit.nsects.get(LE) == 0
            && offsets::are_known(commands)
            && Fixups::find(draft)?.map_or(Ok(true), |fixups| fixups.can_follow(draft))?,
    )
}

fn add_segment(draft: &mut Draft, sealed: &[u8], place: Place) -> Result<(), Error> {
    if let Some(fixups) = Fixups::find(draft)? {
        fixups.grow(draft)?;
    }
    let (index, mut linkedit) = draft.linkedit()?;
    let (offset, address) = (linkedit.fileoff.get(LE), linkedit.vmaddr.get(LE));
    let size = (sealed.len() as u64 + Footer::SIZE).next_multiple_of(PAGE);

    let mut bytes = [0; size_of::<Segment>() + size_of::<Section>()];
    let (segment, rest) = pod::from_bytes_mut::<Segment>(&mut bytes).expect("it has room");
    let (section, _) = pod::from_bytes_mut::<Section>(rest).expect("it has room");
    let sections = usize::from(place == Place::Section);
    let command_size = size_of::<Segment>() + sections * size_of::<Section>();
    segment.cmd.set(LE, LC_SEGMENT_64);
    segment.cmdsize.set(LE, command_size as u32);
    segment.segname = SEGMENT;
    segment.vmaddr.set(LE, address);
    segment.vmsize.set(LE, size);
    segment.fileoff.set(LE, offset);
    segment.filesize.set(LE, size);
    segment.maxprot.set(LE, VM_PROT_READ);
    segment.initprot.set(LE, VM_PROT_READ);
    segment.nsects.set(LE, sections as u32);
    (section.segname, section.sectname) = (SEGMENT, SECTION);
    section.addr.set(LE, address);
    section.size.set(LE, sealed.len() as u64);
    section
        .offset
        .set(LE, offset.try_into().map_err(|_| Error::NoRoom)?);

    let content = match place {
        Place::Section => [sealed, &vec![0; size as usize - sealed.len()]].concat(),
        _ => with_footer(sealed, size, 0),
    };
    draft.splice(offset..offset, content)?;
    linkedit.fileoff.set(LE, offset + size);
    linkedit.vmaddr.set(LE, address + size);
    draft.set(index, &linkedit);
    draft
        .slice
        .commands
        .insert(index, Command(bytes[..command_size].into()));
    Ok(())
}

fn remove_segment(draft: &mut Draft, index: usize, segment: &Segment) -> Result<(), Error> {
    let (last, mut linkedit) = draft.linkedit()?;
    let range = segment.fileoff.get(LE)..linkedit.fileoff.get(LE);
    let sections = draft.slice.commands[index].sections();
    let ends_before = |other: &Segment| {
        let end = |start: u64, size| start.saturating_add(size);
        end(other.vmaddr.get(LE), other.vmsize.get(LE)) <= segment.vmaddr.get(LE)
            && end(other.fileoff.get(LE), other.filesize.get(LE)) <= range.start
    };
    let mut earlier = draft.slice.commands[..index]
        .iter()
        .filter_map(Command::segment);
    if index + 1 != last
        || !earlier.all(ends_before)
        || range.start < draft.slice.offset_of(draft.slice.commands.len())
        || range.end - range.start != segment.filesize.get(LE)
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
    draft.set(last, &linkedit);
    draft.slice.commands.remove(index);
    Ok(())
}

fn add_to_strings(draft: &mut Draft, sealed: &[u8]) -> Result<(), Error> {
    let (index, mut symbols) = draft
        .slice
        .only::<Symbols>(LC_SYMTAB)?
        .ok_or(Error::NoHeaderRoom)?;
    let start = u64::from(symbols.stroff.get(LE));
    let (old_end, size) = (
        start + u64::from(symbols.strsize.get(LE)),
        draft.image.size(),
    );
    // Only the padding before a code signature may follow the table.
    if !(old_end..old_end + ALIGN).contains(&size)
        || start < draft.linkedit()?.1.fileoff.get(LE)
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
    symbols
        .strsize
        .set(LE, (end - start).try_into().map_err(|_| Error::NoRoom)?);
    draft.set(index, &symbols);
    Ok(())
}

fn remove_from_strings(draft: &mut Draft, footer: Footer, end: u64) -> Result<(), Error> {
    let (index, mut symbols) = draft
        .slice
        .only::<Symbols>(LC_SYMTAB)?
        .expect("it has a footer");
    let growth = u64::from(footer.growth);
    // No digest covers the footer, and a wrong growth would cut names off.
    let padding = growth.checked_sub(u64::from(footer.size) + Footer::SIZE);
    let size = symbols.strsize.get(LE).checked_sub(footer.growth);
    let (Some(0..ALIGN), Some(size)) = (padding, size) else {
        return Err(Malformed("stamp").into());
    };
    if end != draft.image.size() || end - growth < draft.linkedit()?.1.fileoff.get(LE) {
        return Err(Error::ForeignStamp);
    }
    draft.image.splice(end - growth..end, []);
    symbols.strsize.set(LE, size);
    draft.set(index, &symbols);
    Ok(())
}

/// `size` bytes: zeros, the stamp and its footer.
fn with_footer(sealed: &[u8], size: u64, growth: u32) -> Vec<u8> {
    let zeros = vec![0; (size - Footer::SIZE) as usize - sealed.len()];
    let size = sealed.len() as u32;
    [&zeros, sealed, &Footer { size, growth }.to_bytes()].concat()
}
