//! Stamping an ELF file, by appending to it.

mod appendix;
mod damage;
mod encode;
mod entry;
mod record;
mod trailer;
mod undo;

use std::fs::File;

use policy_format::executable::{self, elf::Elf};

use super::{Change, Error, Image, Piece, State};

pub use entry::is_dynamic;

/// The machine of `file`, if there is an entry stub for it.
pub fn machine(file: &File) -> Result<u16, Error> {
    let elf = Elf::open(file)?;
    entry::page_size(&elf).map(|_| elf.header.e_machine)
}

pub fn add<'a>(file: &'a File, sealed: &[u8], loader: Option<&[u8]>) -> Result<Change<'a>, Error> {
    const NOTE: &str =
        "another tool rewrote it after an earlier stamp, so `sectool remove` cannot restore it";
    let (original, before) = original(file)?;
    Ok(Change {
        image: appendix::append(file, &original, sealed, loader)?.image,
        before,
        notes: Vec::from_iter((before == State::Rewritten).then(|| NOTE.into())),
    })
}

pub fn remove(file: &File) -> Result<Option<Change<'_>>, Error> {
    match original(file)? {
        // A damaged section table may hide a stamp, so it is an error and not a "no".
        (_, State::Unstamped) => Ok(executable::read_stamp(file).map(|_| None)?),
        (original, State::Stamped) => Ok(Some(Change {
            image: appendix::image(file, &original.start, original.len),
            before: State::Stamped,
            notes: Vec::new(),
        })),
        (_, State::Rewritten) => Err(Error::Rewritten),
    }
}

/// A view of `file` without what stamping added. Only headers are read.
fn original(file: &File) -> Result<(Elf<'_>, State), Error> {
    let elf = Elf::open(file)?;
    let (original, state) = match undo::original(file, &elf)? {
        Some(original) => (original, State::Stamped),
        None => (elf, State::Unstamped),
    };
    let rewritten = undo::stamp(&original)?.is_some();
    Ok((original, if rewritten { State::Rewritten } else { state }))
}
