//! The signature on a stamped executable. docs/signing.md describes it.
//!
//! It is an SSH signature over the executable itself, stamp included, in which the signature's own
//! bytes count as zeros.

mod error;
mod signers;
mod sshsig;

use std::fs::File;
use std::ops::Range;
use std::{io, iter};

use ring::digest::{Context, SHA256};

use crate::executable::{self, Contents, Stamp};
use crate::sealed;

pub use error::Error;
pub use signers::Signers;
pub use sshsig::{Key, NAMESPACE, SIZE, Signature, to_be_signed};

/// The key that has signed `file`, whose stamps are `stamps`. With `signers`, it is one of them.
pub fn verify(file: &File, stamps: &[Stamp], signers: Option<&Signers>) -> Result<Key, Error> {
    let read = |stamp: &Stamp| match sealed::signature_in(&stamp.sealed).map_err(Error::Sealed)? {
        [] => Ok(None),
        bytes => Signature::parse(bytes).map(Some).ok_or(Error::Unknown),
    };
    let found = stamps.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let key = found.iter().flatten().next().ok_or(Error::Unsigned)?.key;
    signers.map_or(Ok(()), |signers| signers.check(key))?;
    for (stamp, signature) in iter::zip(stamps, found) {
        let signature = signature.filter(|signature| signature.key == key);
        let signature = signature.ok_or(Error::Mixed)?;
        if !signature.is_valid_for(&digest(file, stamp).map_err(executable::Error::Io)?) {
            return Err(Error::Mismatch);
        }
    }
    Ok(key)
}

/// Where in the file the signature of `stamp` lies. The stamp has one, or room for one.
pub fn place(stamp: &Stamp) -> Range<u64> {
    let end = stamp.offset + stamp.sealed.len() as u64;
    end - SIZE as u64..end
}

/// The SHA-256 of the signed message.
pub fn digest(file: &impl Contents, stamp: &Stamp) -> io::Result<[u8; 32]> {
    let mut hasher = Context::new(&SHA256);
    read_message(file, stamp, |bytes| {
        hasher.update(bytes);
        Ok(())
    })?;
    Ok((hasher.finish().as_ref().try_into()).expect("SHA-256 has 32 bytes"))
}

/// Passes `consume` the message that the signature of `stamp` is about, in constant memory.
pub fn read_message(
    file: &impl Contents,
    stamp: &Stamp,
    mut consume: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut blanks = [&stamp.blanked[..], &[place(stamp)]].concat();
    blanks.sort_by_key(|blank| blank.start);
    let mut done = stamp.covered.start;
    for blank in blanks {
        // In a hostile file, blanks can overlap or lie outside the covered bytes.
        let [start, end] = [blank.start, blank.end].map(|at| at.clamp(done, stamp.covered.end));
        file.for_each_chunk(done..start, &mut consume)?;
        consume(&vec![0; (end - start) as usize])?;
        done = end;
    }
    file.for_each_chunk(done..stamp.covered.end, consume)
}

impl std::error::Error for Error {}
