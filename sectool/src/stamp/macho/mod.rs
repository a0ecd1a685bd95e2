//! Stamping a Mach-O file, slice by slice, and signing it again ad hoc.

mod codesign;
mod draft;
mod fixups;
mod offsets;
mod place;

use std::fs::File;
use std::ops::Range;

use policy_format::executable::macho::{Slice, Universal};

use super::{Change, Error, Image, Piece, State, Vendor};
use draft::Draft;

pub use codesign::Pages;

const NOTE_VENDOR: &str = "its vendor's signature is replaced by an ad-hoc one, so macOS sees another program: \
     it loses its Keychain items, its permissions and its notarization";
const NOTE_STRINGS: &str = "its header has no room, so the stamp is in the string table, \
     which `strip` rebuilds; link with -headerpad 0x200 to make room";

/// `file` with `sealed` as the stamp of every slice, or with no stamp.
pub fn rewrite<'a>(
    file: &'a File,
    sealed: Option<&[u8]>,
    vendor: Vendor,
) -> Result<Change<'a>, Error> {
    let (mut was_stamped, mut signer, mut is_in_strings) = (false, None, false);
    let mut slice = |range: Range<u64>| -> Result<Image<'a>, Error> {
        let mut draft = Draft::new(Slice::open(file, range)?)?;
        was_stamped |= place::take_out(&mut draft)?;
        if let Some(sealed) = sealed {
            is_in_strings |= place::put_in(&mut draft, sealed)? == place::Place::Strings;
        }
        signer = signer.take().or(draft.identity.vendor.clone());
        draft.finish()
    };
    let image = match Universal::open(file)? {
        None => slice(0..file.metadata()?.len())?,
        Some(universal) => {
            let slices = universal.entries.iter().map(|e| slice(e.range.clone()));
            let slices = slices.collect::<Result<_, _>>()?;
            join(file, universal, slices)?
        }
    };
    let notes = [
        (signer.is_some(), NOTE_VENDOR),
        (is_in_strings, NOTE_STRINGS),
    ];
    let notes = notes.iter().filter(|(applies, _)| *applies);
    let notes = notes.map(|(_, note)| note.to_string()).collect();
    let before = if was_stamped {
        State::Stamped
    } else {
        State::Unstamped
    };
    match (signer, vendor) {
        (Some(name), Vendor::Keep) => Err(Error::VendorSigned(name)),
        _ => Ok(Change {
            image,
            before,
            notes,
        }),
    }
}

/// A universal file of `slices`, which are in the order of the table.
fn join<'a>(file: &'a File, mut table: Universal, slices: Vec<Image>) -> Result<Image<'a>, Error> {
    let table_size = table.to_bytes().len() as u64;
    let mut image = Image::new(file, [Piece::Zeros(table_size)]);
    for (entry, slice) in table.entries.iter_mut().zip(slices) {
        let start = image.size().next_multiple_of(1 << entry.align);
        entry.range = start..start + slice.size();
        image.push(Piece::Zeros(start - image.size()));
        image.append(slice);
    }
    if !table.is_wide && image.size() > u32::MAX.into() {
        return Err(Error::NoRoom);
    }
    image.splice(0..table_size, [Piece::New(table.to_bytes())]);
    Ok(image)
}
