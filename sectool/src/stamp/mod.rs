//! Putting a sealed policy into an executable, and taking it out. `docs/format.md` has the bytes.
//!
//! Each operation checks its input and returns an image of the result. Nothing is written until
//! that is handed to [`Replacement`].

mod attributes;
mod change;
mod elf;
mod error;
mod image;
mod macho;
mod mapped;
mod pages;
mod replace;
mod signer;
mod source;
mod unnamed;

use std::fs::File;

use policy_format::executable::{self, Kind};

pub use change::{Change, State, Vendor};
pub use error::Error;
use image::{Image, Piece};
use mapped::Mapped;
pub use replace::Replacement;
pub use signer::{Signer, seal};
pub use source::Source;

/// `file` with `sealed` as its only stamp.
pub fn add<'a>(file: &'a File, sealed: &[u8], vendor: Vendor) -> Result<Change<'a>, Error> {
    match executable::kind(file)? {
        Kind::Elf => elf::add(file, sealed),
        Kind::MachO => macho::rewrite(file, Some(sealed), vendor),
        Kind::Script => Err(Error::Script),
        Kind::Other => Err(Error::NotExecutable),
    }
}

/// `file` without its stamp, or `None` if it has none.
pub fn remove(file: &File, vendor: Vendor) -> Result<Option<Change<'_>>, Error> {
    match executable::kind(file)? {
        Kind::Elf => elf::remove(file),
        Kind::MachO if matches!(executable::read_stamp(file), Ok(None)) => Ok(None),
        Kind::MachO => macho::rewrite(file, None, vendor).map(Some),
        Kind::Script => Ok(None),
        Kind::Other => Err(Error::NotExecutable),
    }
}
