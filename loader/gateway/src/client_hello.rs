//! The server name in a TLS ClientHello (RFC 8446, 4.1.2; RFC 6066, 3).
//!
//! rustls's `Acceptor` cannot do this job, because these hellos are passed on and not answered. It
//! rejects one that rustls could not answer, such as TLS 1.1's, and reports a server name that is an
//! IP address as no name, which would let it pass unchecked.

use crate::parsed::Parsed;

pub const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: [u8; 2] = [0, 0];
const HOST_NAME: [u8; 1] = [0];

/// The name that the hello at the start of `records` gives, if it gives one.
pub fn server_name(mut records: &[u8]) -> Parsed<Option<Vec<u8>>> {
    let mut message = Vec::new();
    loop {
        match take(&mut records, 3) {
            Some([HANDSHAKE, 3, _]) => {}
            Some(_) => return Parsed::Invalid,
            None => return Parsed::Partial,
        }
        match field(&mut records, 2) {
            Some([]) => return Parsed::Invalid,
            Some(fragment) => message.extend(fragment),
            None => return Parsed::Partial,
        }
        let Some(mut rest) = message.strip_prefix(&[CLIENT_HELLO]) else {
            return Parsed::Invalid;
        };
        if let Some(hello) = field(&mut rest, 3) {
            return name_in(hello).map_or(Parsed::Invalid, Parsed::Done);
        }
    }
}

fn name_in(mut hello: &[u8]) -> Option<Option<Vec<u8>>> {
    take(&mut hello, 2 + 32)?; // version, random
    field(&mut hello, 1)?; // session
    field(&mut hello, 2)?; // cipher suites
    field(&mut hello, 1)?; // compression
    if hello.is_empty() {
        return Some(None);
    }
    let mut extensions = last_field(hello)?;
    let mut name = None;
    while !extensions.is_empty() {
        let (kind, data) = (take(&mut extensions, 2)?, field(&mut extensions, 2)?);
        if kind == SERVER_NAME {
            let entry = last_field(data)?.strip_prefix(&HOST_NAME)?;
            // Of two names, the server might use the one that was not checked.
            if name.replace(last_field(entry)?.to_vec()).is_some() {
                return None;
            }
        }
    }
    Some(name)
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    bytes.split_off(..count)
}

/// Takes a length of `width` bytes, and then that many bytes.
fn field<'a>(bytes: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = take(bytes, width)?
        .iter()
        .fold(0, |n, b| n << 8 | usize::from(*b));
    take(bytes, length)
}

/// A field with a length of two bytes, which nothing follows.
fn last_field(mut bytes: &[u8]) -> Option<&[u8]> {
    field(&mut bytes, 2).filter(|_| bytes.is_empty())
}
