//! Stamping a Mach-O file, slice by slice, and signing it again ad hoc.

mod codesign;
mod draft;
mod entitlements;
mod fixups;
mod identity;
mod offsets;
mod place;
mod universal;

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;

use policy_format::executable::macho::{Slice, Universal};

use super::{Change, Error, Image, Piece, State, Vendor};
use draft::Draft;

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
    let mut given_up = BTreeSet::new();
    let mut slice = |range: Range<u64>| -> Result<Image<'a>, Error> {
        let mut draft = Draft::new(Slice::open(file, range)?)?;
        was_stamped |= place::take_out(&mut draft)?;
        if let Some(sealed) = sealed {
            is_in_strings |= place::put_in(&mut draft, sealed)? == place::Place::Strings;
        }
        signer = signer.take().or(draft.identity.vendor.clone());
        given_up.extend(draft.identity.notes.clone());
        draft.finish()
    };
    let image = match Universal::open(file)? {
        None => slice(0..file.metadata()?.len())?,
        Some(universal) => {
            let slices = universal.entries.iter().map(|e| slice(e.range.clone()));
            let slices = slices.collect::<Result<_, _>>()?;
            universal::join(file, universal, slices)?
        }
    };
    let mut notes = Vec::new();
    notes.extend(signer.is_some().then(|| NOTE_VENDOR.into()));
    notes.extend(given_up);
    notes.extend(is_in_strings.then(|| NOTE_STRINGS.into()));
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
