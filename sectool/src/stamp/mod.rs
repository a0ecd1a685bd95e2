//! Putting a sealed policy into an executable, and taking it out. `docs/format.md` has the bytes.
//!
//! Each operation checks its input and returns an image of the result. Nothing is written until
//! that is handed to [`Replacement`].

mod attributes;
mod elf;
mod error;
mod image;
mod macho;
mod mapped;
mod replace;
mod signer;
mod source;
mod unnamed;

use std::fs::File;

use policy_format::executable::{self, Kind};

pub use error::Error;
use image::{Image, Piece};
use mapped::Mapped;
pub use replace::Replacement;
pub use signer::{Signer, seal};
pub use source::Source;

/// What a file is to become.
pub struct Change<'a> {
    image: Image<'a>,
    pub before: State,
    /// What the user may not expect of the result.
    notes: Vec<String>,
}

/// Whether a file has a stamp.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Unstamped,
    Stamped,
    /// It has a stamp, but another tool has rewritten it since it was stamped.
    Rewritten,
}

/// What to do about a Mach-O file that was signed with a certificate. Any change voids its signature.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Keep,
    Replace,
}

impl Vendor {
    pub fn from_flag(replace: bool) -> Self {
        if replace { Self::Replace } else { Self::Keep }
    }
}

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
