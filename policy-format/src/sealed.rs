//! The bytes of a stamp. docs/format.md describes them.

use crate::policy::{MAX_RULES, Policy};
use crate::rule::Rule;
use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use std::fmt::{self, Display};

const MAGIC: &[u8; 8] = b"SANDBOX\0";
const VERSION: u32 = 1;
/// The magic, the version and the payload's length.
const HEADER_SIZE: usize = 16;

/// The largest stamp that is read. The limits on a policy's text keep it well below this.
pub const MAX_SIZE: usize = 4 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    Damaged(&'static str),
    NewerVersion(u32),
    /// The digest holds, so the bytes are as they were written.
    UnknownRule,
    Invalid(String),
}

pub fn seal(policy: &Policy) -> Vec<u8> {
    seal_with(policy, &[])
}

/// With `signature` as the last bytes.
pub fn seal_with(policy: &Policy, signature: &[u8]) -> Vec<u8> {
    let payload = postcard::to_allocvec(&policy.stored_rules()).expect("rules are plain data");
    let length = u32::try_from(payload.len()).expect("a policy is limited in size");
    let header = [&MAGIC[..], &VERSION.to_le_bytes(), &length.to_le_bytes()].concat();
    let signature_length = (signature.len() as u32).to_le_bytes();
    let digest = digest(&header, &payload);
    [&header[..], &digest, &payload, &signature_length, signature].concat()
}

pub fn open(bytes: &[u8]) -> Result<Policy, Error> {
    let (payload, _) = split(bytes)?;
    Policy::new(rules(payload)?).map_err(|conflict| Error::Invalid(conflict.reason))
}

/// The signature, unchecked. It is empty if the stamp has none.
pub fn signature_in(bytes: &[u8]) -> Result<&[u8], Error> {
    split(bytes).map(|(_, signature)| signature)
}

/// The payload and the signature.
pub(crate) fn split(bytes: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    let mut rest = bytes;
    if take(&mut rest, MAGIC.len())? != MAGIC {
        return Err(Error::Damaged("it does not start with the magic"));
    }
    match take_u32(&mut rest)? {
        VERSION => {}
        0 => return Err(Error::Damaged("its version is 0")),
        newer => return Err(Error::NewerVersion(newer)),
    }
    let length = take_u32(&mut rest)?;
    let stored_digest = take(&mut rest, SHA256_OUTPUT_LEN)?;
    let payload = take(&mut rest, length as usize)?;
    if stored_digest != digest(&bytes[..HEADER_SIZE], payload) {
        return Err(Error::Damaged("its digest does not match"));
    }
    if take_u32(&mut rest)? as usize != rest.len() {
        return Err(Error::Damaged("its length is wrong"));
    }
    Ok((payload, rest))
}

/// The digest in a stamp that `open` has accepted. It tells one policy from another.
pub fn digest_in(bytes: &[u8]) -> [u8; 32] {
    *(bytes[HEADER_SIZE..].first_chunk()).expect("`open` has checked the length")
}

fn rules(payload: &[u8]) -> Result<Vec<Rule>, Error> {
    // The count comes first, and is checked before anything is allocated for it.
    match postcard::take_from_bytes::<usize>(payload) {
        Ok((count, _)) if count <= MAX_RULES + 2 => {}
        _ => return Err(Error::Invalid(format!("it has over {MAX_RULES} rules"))),
    }
    match postcard::take_from_bytes(payload) {
        Ok((rules, [])) => Ok(rules),
        _ => Err(Error::UnknownRule),
    }
}

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    digest(&[], bytes)
}

fn digest(header: &[u8], payload: &[u8]) -> [u8; 32] {
    let mut hasher = Context::new(&SHA256);
    hasher.update(header);
    hasher.update(payload);
    *(hasher.finish().as_ref().first_chunk()).expect("SHA-256 has this size")
}

fn take<'a>(rest: &mut &'a [u8], length: usize) -> Result<&'a [u8], Error> {
    rest.split_off(..length)
        .ok_or(Error::Damaged("it is cut short"))
}

fn take_u32(rest: &mut &[u8]) -> Result<u32, Error> {
    Ok(u32::from_le_bytes(
        take(rest, 4)?.try_into().expect("four bytes"),
    ))
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let upgrade = "a newer release wrote it, so upgrade this one";
        match self {
            Error::Damaged(how) => write!(f, "the stamp is damaged: {how}"),
            Error::NewerVersion(version) => {
                write!(f, "the stamp has format version {version}: {upgrade}")
            }
            Error::UnknownRule => write!(f, "the stamp holds an unknown rule: {upgrade}"),
            Error::Invalid(reason) => write!(f, "the stamp holds an invalid policy: {reason}"),
        }
    }
}

impl std::error::Error for Error {}
