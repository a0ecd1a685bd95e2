//! The signature on a stamped executable. docs/signing.md describes it.
//!
//! It is an SSH signature over the executable itself, stamp included, in which the signature's own
//! bytes count as zeros.

mod signers;
mod sshsig;

use std::fs::File;
use std::ops::Range;
use std::{fmt, io, iter};

use ring::digest::{Context, SHA256};

use crate::executable::{self, Contents, Stamp};
use crate::sealed;

pub use signers::Signers;
pub use sshsig::{Key, NAMESPACE, SIZE, Signature, to_be_signed};

/// Why a file is not validly signed. The message leaves naming the file to the caller.
#[derive(Debug)]
pub enum Error {
    Executable(executable::Error),
    Sealed(sealed::Error),
    Unsigned,
    /// The signature is not in the one format that this release reads.
    Unknown,
    /// The slices of a universal file are not all signed by one key.
    Mixed,
    /// The list of signers does not allow this key, for this reason.
    Untrusted(Key, String),
    Mismatch,
}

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

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Executable(error) => error.fmt(f),
            Self::Sealed(error) => error.fmt(f),
            Self::Unsigned => f.write_str("it is not signed"),
            Self::Unknown => {
                f.write_str("its signature is damaged, or of a kind that a newer release writes")
            }
            Self::Mixed => f.write_str("its slices are not all signed by the same key"),
            Self::Untrusted(key, why) => {
                write!(
                    f,
                    "its signature names {key}, which is not an allowed signer: {why}"
                )
            }
            Self::Mismatch => f.write_str(
                "its signature does not match: the file has changed since it was signed",
            ),
        }
    }
}

impl std::error::Error for Error {}

impl From<executable::Error> for Error {
    fn from(error: executable::Error) -> Self {
        Self::Executable(error)
    }
}
