//! The signature on a stamped executable. docs/signing.md describes it.
//!
//! It is an SSH signature over the executable itself, stamp included, in which the signature's own
//! bytes count as zeros.

mod signers;
mod sshsig;

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::{fmt, iter};

use ring::digest::{Context, SHA256};

use crate::executable::{self, Stamp};
use crate::sealed;

pub use signers::Signers;
pub use sshsig::{Key, NAMESPACE, SIZE, Signature, to_be_signed};

/// Small enough to stay in the processor's cache between the read and the hash.
const CHUNK: u64 = 128 << 10;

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
pub fn digest(file: &File, stamp: &Stamp) -> io::Result<[u8; 32]> {
    struct Hasher(Context);
    impl Write for Hasher {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.update(bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut hasher = Hasher(Context::new(&SHA256));
    write_message(file, stamp, &mut hasher)?;
    Ok((hasher.0.finish().as_ref().try_into()).expect("SHA-256 has 32 bytes"))
}

/// Writes the message that the signature of `stamp` is about, in constant memory.
pub fn write_message(file: &File, stamp: &Stamp, out: &mut impl Write) -> io::Result<()> {
    let own = place(stamp);
    let mut buffer = vec![0; CHUNK as usize];
    for start in stamp.covered.clone().step_by(CHUNK as usize) {
        let end = stamp.covered.end.min(start + CHUNK);
        let chunk = &mut buffer[..(end - start) as usize];
        file.read_exact_at(chunk, start)?;
        let within = |offset: u64| (offset.clamp(start, end) - start) as usize;
        for blank in stamp.blanked.iter().chain([&own]) {
            chunk[within(blank.start)..within(blank.end)].fill(0);
        }
        out.write_all(chunk)?;
    }
    Ok(())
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
