//! The second word of a request line, taken apart (RFC 9112, 3.2). Its bytes stay as they were sent.

use crate::head::Fault;

#[derive(Clone, Debug, PartialEq)]
pub struct RequestTarget {
    /// Present if the request gives a whole URL, as one to a proxy does.
    pub origin: Option<Origin>,
    pub path: Vec<u8>,
    /// Without its `?`.
    pub query: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub is_https: bool,
    /// `HOST[:PORT]`, not yet checked.
    pub authority: Vec<u8>,
}

impl RequestTarget {
    pub fn parse(text: &[u8]) -> Result<RequestTarget, Fault> {
        let mut parts = text.splitn(2, |byte| *byte == b'?');
        let (text, query) = (parts.next().unwrap_or(b""), parts.next());
        let after = |scheme: &[u8]| {
            let (start, rest) = text.split_at_checked(scheme.len())?;
            start.eq_ignore_ascii_case(scheme).then_some(rest)
        };
        let (origin, path) = match (after(b"http://"), after(b"https://")) {
            (Some(rest), https @ None) | (_, https @ Some(rest)) => {
                let (authority, path) =
                    rest.split_at(memchr::memchr(b'/', rest).unwrap_or(rest.len()));
                let origin = Origin {
                    is_https: https.is_some(),
                    authority: authority.into(),
                };
                (Some(origin), if path.is_empty() { b"/" } else { path })
            }
            _ if text.starts_with(b"/") || text == b"*" => (None, text),
            _ => return Err("request: its target is neither a path nor an http(s):// URL"),
        };
        Ok(RequestTarget {
            origin,
            path: path.into(),
            query: query.map(Vec::from),
        })
    }

    pub fn path_and_query(&self) -> Vec<u8> {
        match &self.query {
            Some(query) => [&self.path, &b"?"[..], query].concat(),
            None => self.path.clone(),
        }
    }
}
