//! Putting a sealed policy into an executable, and taking it out. `docs/format.md` has the bytes.
//!
//! Each operation checks its input and returns an [`Image`] of the result. Nothing is written
//! until the image is handed to [`Replacement`].

mod appendix;
mod attributes;
mod encode;
mod error;
mod image;
mod replace;
mod signer;
mod source;
mod trailer;
mod undo;
mod unnamed;

use std::fs::File;

use policy_format::executable::elf::Elf;
use policy_format::executable::{self, Kind};

pub use error::Error;
pub use image::Image;
pub use replace::Replacement;
pub use signer::{Signer, seal};
pub use source::Source;

/// What a file carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Unstamped,
    Stamped,
    /// It has a stamp, but another tool has rewritten it since it was stamped.
    Rewritten,
}

/// `file` with `sealed` as its only stamp, and what it carries now.
pub fn add<'a>(file: &'a File, sealed: &[u8]) -> Result<(Image<'a>, State), Error> {
    let (original, state) = original(file)?;
    Ok((appendix::append(file, &original, sealed)?, state))
}

/// `file` as it was before it was stamped, or `None` if it has no stamp.
pub fn remove(file: &File) -> Result<Option<Image<'_>>, Error> {
    if executable::kind(file)? == Kind::Script {
        return Ok(None);
    }
    match original(file)? {
        // A damaged section table may hide a stamp, so it is an error and not a "no".
        (_, State::Unstamped) => Ok(executable::read_stamp(file).map(|_| None)?),
        (original, State::Stamped) => Ok(Some(Image::of(file, &original))),
        (_, State::Rewritten) => Err(Error::Rewritten),
    }
}

/// A view of `file` without what stamping added. Only headers are read.
fn original(file: &File) -> Result<(Elf<'_>, State), Error> {
    match executable::kind(file)? {
        Kind::Elf => {}
        Kind::Script => return Err(Error::Script),
        Kind::MachO => return Err(Error::MachO),
        Kind::Other => return Err(executable::Error::NotElf.into()),
    }
    let elf = Elf::open(file)?;
    let (original, state) = match undo::original(file, &elf)? {
        Some(original) => (original, State::Stamped),
        None => (elf, State::Unstamped),
    };
    let rewritten = undo::stamp(&original)?.is_some();
    Ok((original, if rewritten { State::Rewritten } else { state }))
}

/// `None` where the file is damaged in a way that stamping works around.
fn unless_damaged<T>(result: Result<T, executable::Error>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(executable::Error::Truncated(_) | executable::Error::Malformed(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
