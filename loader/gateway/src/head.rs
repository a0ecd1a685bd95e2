//! The head of an HTTP/1 request: its request line and headers.
//!
//! httparse and hyper refuse bytes in a request's target that clients send and servers accept, such
//! as the `>` in `?q=stars:>100`. So the target is taken out here, and they see `/` in its place.

use crate::limits::{MAX_HEAD, MAX_HEADERS};
use httparse::{Error, Header, Status};

/// What is wrong with a request, in words that follow "malformed".
pub type Fault = &'static str;

pub struct Head {
    pub method: String,
    /// The second word of the request line. It holds no space or control character.
    pub target: Vec<u8>,
    /// The value of each Host header.
    pub hosts: Vec<Vec<u8>>,
    pub framing: Result<Framing, Fault>,
    /// How many bytes of the input the head takes.
    pub length: usize,
    before_target: Vec<u8>,
    after_target: Vec<u8>,
}

/// How the end of a request's body is found (RFC 9112, 6.3).
#[derive(Clone, Copy)]
pub enum Framing {
    Length(u64),
    Chunked,
}

impl Head {
    /// The head at the start of `bytes`, or `None` if it is not complete yet.
    pub fn parse(bytes: &[u8]) -> Result<Option<Head>, Fault> {
        let bytes = &bytes[..bytes.len().min(MAX_HEAD)];
        let start = memchr::memchr(b' ', bytes).map_or(bytes.len(), |space| space + 1);
        let (before, rest) = bytes.split_at(start);
        let is_in_target = |byte: &&u8| **byte != b' ' && !byte.is_ascii_control();
        let (target, after) = rest.split_at(rest.iter().take_while(is_in_target).count());
        let placeholder: &[u8] = if target.is_empty() { b"" } else { b"/" };
        let text = [before, placeholder, after].concat();

        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let after = match request.parse(&text).map_err(describe)? {
            Status::Complete(length) => &text[start + placeholder.len()..length],
            Status::Partial if bytes.len() < MAX_HEAD => return Ok(None),
            Status::Partial => return Err("request: its head is longer than 64 KiB"),
        };
        Ok(Some(Head {
            method: request.method.unwrap_or_default().into(),
            target: target.into(),
            hosts: values(request.headers, "host").map(Vec::from).collect(),
            framing: framing(&request),
            length: start + target.len() + after.len(),
            before_target: before.into(),
            after_target: after.into(),
        }))
    }

    /// The head as it was received, but with another target.
    pub fn with_target(&self, target: &[u8]) -> Vec<u8> {
        [&self.before_target, target, &self.after_target].concat()
    }
}

fn describe(error: Error) -> Fault {
    match error {
        Error::HeaderName => "request: a header has an invalid name, or continues on a second line",
        Error::HeaderValue => "request: a header holds a control character",
        Error::TooManyHeaders => "request: it has more than 256 headers",
        Error::NewLine => "request: a line does not end where it should",
        Error::Token | Error::Version | Error::Status => {
            "request: it must start with `METHOD TARGET HTTP/1.1`, \
             with no space or control character in the target"
        }
    }
}

fn values<'a>(headers: &'a [Header], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let named = headers.iter().filter(|h| h.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value)
}

fn framing(request: &httparse::Request) -> Result<Framing, Fault> {
    if let Some(codings) = values(request.headers, "transfer-encoding").last() {
        let last = codings.rsplit(|byte| *byte == b',').next().unwrap_or(b"");
        let is_chunked = codings.is_ascii() && last.trim_ascii().eq_ignore_ascii_case(b"chunked");
        return match is_chunked && request.version == Some(1) {
            true => Ok(Framing::Chunked),
            false => Err("request: Transfer-Encoding must end in `chunked`, and needs HTTP/1.1"),
        };
    }
    let mut lengths = values(request.headers, "content-length").map(|digits| {
        let length = str::from_utf8(digits).ok()?.parse().ok();
        length.filter(|_| digits.iter().all(u8::is_ascii_digit))
    });
    let first = lengths.next().unwrap_or(Some(0));
    let agreed = first.filter(|_| lengths.all(|other| other == first));
    let fault = "request: Content-Length is not one number";
    agreed.map(Framing::Length).ok_or(fault)
}
