//! Recognises TLS and HTTP in the first bytes that a program sends into a tunnel, and finds the hosts
//! that they name.

use crate::client_hello;
use crate::head::Head;
use crate::limits::MAX_HEAD;
use crate::parsed::Parsed;
use crate::request_target::RequestTarget;

#[derive(Debug, PartialEq)]
pub enum Protocol {
    /// With the server name, if any.
    Tls(Parsed<Option<Vec<u8>>>),
    /// With every host that the request names.
    Http(Parsed<Vec<Vec<u8>>>),
    /// Perhaps the start of a request line, which no web server acts on yet.
    Undecided,
    Other,
}

pub fn protocol(bytes: &[u8]) -> Protocol {
    if matches!(
        bytes,
        [client_hello::HANDSHAKE] | [client_hello::HANDSHAKE, 3, ..]
    ) {
        return Protocol::Tls(bounded(client_hello::server_name(bytes), bytes));
    }
    // Detection is lenient and parsing is strict: what any server might read as HTTP must be valid HTTP.
    let mut lines = bytes.trim_ascii_start().split(|b| *b == b'\n');
    let line = lines.next().unwrap_or_default();
    let mut words = line.split(|b| b.is_ascii_whitespace());
    let method = words.next().unwrap_or_default();
    let is_version = |word: &[u8]| {
        word.get(..5)
            .is_some_and(|w| w.eq_ignore_ascii_case(b"HTTP/"))
    };
    if !method
        .iter()
        .all(|b| b.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(b))
    {
        Protocol::Other
    } else if line == b"PRI * HTTP/2.0\r" {
        // HTTP/2 without TLS compresses its host name, so it cannot be checked.
        Protocol::Http(Parsed::Invalid)
    } else if words.any(is_version) {
        Protocol::Http(hosts(bytes))
    } else if lines.next().is_none() && bytes.len() < MAX_HEAD {
        Protocol::Undecided
    } else {
        Protocol::Other
    }
}

fn bounded<T>(parsed: Parsed<T>, bytes: &[u8]) -> Parsed<T> {
    match parsed {
        Parsed::Partial if bytes.len() >= MAX_HEAD => Parsed::Invalid,
        parsed => parsed,
    }
}

fn hosts(bytes: &[u8]) -> Parsed<Vec<Vec<u8>>> {
    let head = match Head::parse(bytes) {
        Ok(Some((head, _))) => head,
        Ok(None) => return Parsed::Partial,
        Err(_) => return Parsed::Invalid,
    };
    let mut hosts = head.hosts();
    // A host in the request line overrides the header.
    let in_line = match RequestTarget::parse(&head.target) {
        Ok(target) => target.origin.map(|origin| origin.authority),
        // CONNECT names a host alone. Any other text will match no host.
        Err(_) => Some(head.target),
    };
    hosts.extend(in_line);
    Parsed::Done(hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_token_is_a_method() {
        let hosts = Parsed::Done(vec![b"a.test".to_vec()]);
        assert_eq!(
            protocol(b"GET2.x / HTTP/1.1\r\nHost: a.test\r\n\r\n"),
            Protocol::Http(hosts)
        );
    }
}
