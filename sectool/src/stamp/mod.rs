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
        Kind::Elf => elf::add(file, sealed, None),
        Kind::MachO => macho::rewrite(file, Some(sealed), vendor),
        Kind::Script => Err(Error::Script),
        Kind::Other => Err(Error::NotExecutable),
    }
}

/// The ELF machine for which `source` needs a loader, if it can be made to confine itself.
pub fn machine_of(source: &Source) -> Result<u16, Error> {
    match executable::kind(&source.file)? {
        Kind::Elf if attributes::is_privileged(source)? => Err(Error::NoStub(
            "it is set-user-ID or set-group-ID, or has capabilities",
        )),
        Kind::Elf => elf::machine(&source.file),
        Kind::MachO => Err(Error::NoStub("it is a Mach-O file")),
        Kind::Script => Err(Error::Script),
        Kind::Other => Err(Error::NotExecutable),
    }
}

/// As [`add`], for an ELF file that then confines itself with `loader`, which is for its `machine`.
pub fn add_with_loader<'a>(
    file: &'a File,
    sealed: &[u8],
    loader: &[u8],
    machine: u16,
) -> Result<Change<'a>, Error> {
    const DYNAMIC: &str = "this loader is linked dynamically, so the file needs a C library as new as this machine's; \
                           the loader of a package or of `cargo static` needs none";
    let mut change = elf::add(file, sealed, Some(loader))?;
    change
        .notes
        .extend(elf::is_dynamic(loader, machine).then(|| DYNAMIC.into()));
    Ok(change)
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
