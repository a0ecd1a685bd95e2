//! OpenSSH's signature format (its PROTOCOL.sshsig), for Ed25519 and SHA-256 alone.
//!
//! With both fixed, a signature has exactly one encoding. So it is parsed by encoding it again and
//! comparing, and no length field in it is trusted.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use ring::digest::{SHA256, digest};
use ring::signature::{ED25519, UnparsedPublicKey};

/// Keeps a signature that the key made for another purpose, such as a commit, from counting.
pub const NAMESPACE: &str = "sandbox-load";
/// The size of every signature.
pub const SIZE: usize = 182;

pub(super) const KEY_TYPE: &str = "ssh-ed25519";
const MAGIC: &[u8] = b"SSHSIG";
const VERSION: u32 = 1;
/// Where a signature holds the 32 bytes of its key.
const KEY_OFFSET: usize = 33;

/// An Ed25519 public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub [u8; 32]);

pub struct Signature {
    pub key: Key,
    pub value: [u8; 64],
}

impl Key {
    /// Reads what a `.pub` file holds in base64.
    pub(super) fn parse(bytes: &[u8]) -> Option<Key> {
        Some(Key(*bytes.last_chunk()?)).filter(|key| key.to_bytes() == bytes)
    }

    fn to_bytes(self) -> Vec<u8> {
        strings(&[KEY_TYPE.as_bytes(), &self.0])
    }
}

impl fmt::Display for Key {
    /// The fingerprint, as `ssh-keygen -l` prints it.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digest = digest(&SHA256, &self.to_bytes());
        write!(f, "SHA256:{}", STANDARD_NO_PAD.encode(digest))
    }
}

impl Signature {
    pub fn parse(bytes: &[u8]) -> Option<Signature> {
        let signature = Signature {
            key: Key(*bytes.get(KEY_OFFSET..)?.first_chunk()?),
            value: *bytes.last_chunk()?,
        };
        (signature.to_bytes() == bytes).then_some(signature)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let key = strings(&[&self.key.to_bytes()]);
        let value = strings(&[KEY_TYPE.as_bytes(), &self.value]);
        [
            MAGIC,
            &VERSION.to_be_bytes(),
            &key,
            &with_parameters(&value),
        ]
        .concat()
    }

    /// Whether the key has signed the message with this SHA-256.
    pub fn is_valid_for(&self, digest: &[u8; 32]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.key.0)
            .verify(&to_be_signed(digest), &self.value)
            .is_ok()
    }
}

/// What Ed25519 signs for the message with this SHA-256.
pub fn to_be_signed(digest: &[u8; 32]) -> Vec<u8> {
    [MAGIC, &with_parameters(digest)].concat()
}

/// The namespace, the reserved field and the name of the hash, then `last`.
fn with_parameters(last: &[u8]) -> Vec<u8> {
    strings(&[NAMESPACE.as_bytes(), b"", b"sha256", last])
}

fn strings(strings: &[&[u8]]) -> Vec<u8> {
    let with_length = |string: &&[u8]| [&(string.len() as u32).to_be_bytes(), *string].concat();
    strings.iter().flat_map(with_length).collect()
}
