//! Which host the first bytes that a program sends into a tunnel are meant for.

use crate::{MAX_HEAD, MAX_HEADERS, Parsed, hello};
use hyper::Uri;

#[derive(Debug, PartialEq)]
pub enum Opening {
    /// With the server name, if any.
    Tls(Parsed<Option<Vec<u8>>>),
    /// With every host that the request names.
    Http(Parsed<Vec<Vec<u8>>>),
    /// Perhaps the start of a request line, which no web server acts on yet.
    Undecided,
    Other,
}

pub fn read(bytes: &[u8]) -> Opening {
    if matches!(bytes, [hello::HANDSHAKE] | [hello::HANDSHAKE, 3, ..]) {
        return Opening::Tls(bounded(hello::server_name(bytes), bytes));
    }
    // Lenient here and strict below: what any server might take for HTTP must be clean HTTP.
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
        Opening::Other
    } else if line == b"PRI * HTTP/2.0\r" {
        // HTTP/2 without TLS compresses its host name, so it cannot be checked.
        Opening::Http(Parsed::Invalid)
    } else if words.any(is_version) {
        Opening::Http(bounded(hosts(bytes), bytes))
    } else if lines.next().is_none() && bytes.len() < MAX_HEAD {
        Opening::Undecided
    } else {
        Opening::Other
    }
}

fn bounded<T>(parsed: Parsed<T>, bytes: &[u8]) -> Parsed<T> {
    match parsed {
        Parsed::Partial if bytes.len() >= MAX_HEAD => Parsed::Invalid,
        parsed => parsed,
    }
}

fn hosts(bytes: &[u8]) -> Parsed<Vec<Vec<u8>>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(bytes) {
        Ok(httparse::Status::Complete(_)) => {}
        Ok(httparse::Status::Partial) => return Parsed::Partial,
        Err(_) => return Parsed::Invalid,
    }
    let named = request
        .headers
        .iter()
        .filter(|h| h.name.eq_ignore_ascii_case("host"));
    let mut hosts: Vec<_> = named.map(|header| header.value.to_vec()).collect();
    // A host in the request line overrides the header.
    if let Some(target) = request.path.filter(|path| !path.starts_with('/')) {
        let Ok(uri) = target.parse::<Uri>() else {
            return Parsed::Invalid;
        };
        hosts.extend(uri.authority().map(|authority| authority.as_str().into()));
    }
    Parsed::Done(hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_token_is_a_method() {
        let hosts = Parsed::Done(vec![b"a.test".to_vec()]);
        assert_eq!(
            read(b"GET2.x / HTTP/1.1\r\nHost: a.test\r\n\r\n"),
            Opening::Http(hosts)
        );
    }
}
