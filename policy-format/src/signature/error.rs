//! Why a signature is refused.

use super::sshsig::Key;
use crate::{executable, sealed};
use std::fmt;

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

impl From<executable::Error> for Error {
    fn from(error: executable::Error) -> Self {
        Self::Executable(error)
    }
}
