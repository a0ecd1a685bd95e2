//! The heads of HTTP/1 messages. httparse reads them, and they are written anew from what it found.
//!
//! It refuses bytes in a request's target that clients send and servers accept, such as the `>` in
//! `?q=stars:>100`. So the target is taken out here, and it sees `/` in its place.

use crate::limits::{MAX_HEAD, MAX_HEADERS};
use httparse::{Error, Header, Status};
use hyper::header::{CONTENT_LENGTH, HOST, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING};
use hyper::http::{Extensions, request, response};
use hyper::{Method, Request, Response, StatusCode, Version};

const MAX_RESPONSE_HEAD: usize = 256 << 10;

/// What is wrong with a message, in words that follow "malformed".
pub type Fault = &'static str;

/// The head at the start of some bytes and its length, or `None` if it is not complete yet.
pub type Found<T> = Result<Option<(T, usize)>, Fault>;

pub struct Head {
    pub parts: request::Parts,
    /// The second word of the request line. It holds no space or control character.
    pub target: Vec<u8>,
}

/// How the end of a body is found (RFC 9112, 6.3).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

/// The text after a response's status code.
#[derive(Clone)]
pub struct Reason(pub String);

/// The names of a message's headers as its sender wrote them, which some programs depend on.
#[derive(Clone)]
struct Spelling(String);

impl Head {
    pub fn parse(bytes: &[u8]) -> Found<Head> {
        let bytes = &bytes[..bytes.len().min(MAX_HEAD)];
        let start = memchr::memchr(b' ', bytes).map_or(bytes.len(), |space| space + 1);
        let (before, rest) = bytes.split_at(start);
        let is_in_target = |byte: &&u8| **byte != b' ' && !byte.is_ascii_control();
        let (target, after) = rest.split_at(rest.iter().take_while(is_in_target).count());
        let placeholder: &[u8] = if target.is_empty() { b"" } else { b"/" };
        let text = [before, placeholder, after].concat();

        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let length = match request.parse(&text).map_err(describe)? {
            Status::Complete(length) => length + target.len() - placeholder.len(),
            Status::Partial if bytes.len() < MAX_HEAD => return Ok(None),
            Status::Partial => return Err("request: its head is longer than 64 KiB"),
        };
        let (mut parts, ()) = Request::new(()).into_parts();
        parts.method = request
            .method
            .unwrap_or_default()
            .parse()
            .map_err(|_| describe(Error::Token))?;
        (parts.version, parts.headers) = (version(request.version), to_map(request.headers)?);
        parts.extensions.insert(spelling(request.headers));
        Ok(Some((
            Head {
                parts,
                target: target.into(),
            },
            length,
        )))
    }

    /// The value of each Host header.
    pub fn hosts(&self) -> Vec<Vec<u8>> {
        self.parts
            .headers
            .get_all(HOST)
            .iter()
            .map(|it| it.as_bytes().into())
            .collect()
    }

    pub fn framing(&self) -> Result<Framing, Fault> {
        let codings = self.parts.headers.get_all(TRANSFER_ENCODING);
        if codings
            .iter()
            .enumerate()
            .any(|(at, it)| at > 0 || !it.as_bytes().eq_ignore_ascii_case(b"chunked"))
        {
            return Err("request: Transfer-Encoding must be `chunked` alone");
        }
        Ok(stated_framing(&self.parts.headers, self.parts.version)?.unwrap_or(Framing::Length(0)))
    }
}

pub fn parse_response(bytes: &[u8]) -> Found<response::Parts> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let length = match httparse::ParserConfig::default()
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .parse_response(&mut response, bytes)
    {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) if bytes.len() < MAX_RESPONSE_HEAD => return Ok(None),
        _ => return Err("response"),
    };
    let (mut parts, ()) = Response::new(()).into_parts();
    parts.status =
        StatusCode::from_u16(response.code.unwrap_or_default()).map_err(|_| "response")?;
    (parts.version, parts.headers) = (version(response.version), to_map(response.headers)?);
    if parts
        .headers
        .get_all(TRANSFER_ENCODING)
        .iter()
        .eq(["identity"].iter())
    {
        parts.headers.remove(TRANSFER_ENCODING);
    }
    parts.extensions.insert(spelling(response.headers));
    parts
        .extensions
        .insert(Reason(response.reason.unwrap_or_default().into()));
    Ok(Some((parts, length)))
}

pub fn has_body(method: &Method, status: StatusCode) -> bool {
    method != Method::HEAD && !matches!(status.as_u16(), 100..200 | 204 | 304)
}

/// `method` is the request's.
pub fn response_framing(method: &Method, response: &response::Parts) -> Result<Framing, Fault> {
    match has_body(method, response.status) {
        true => Ok(stated_framing(&response.headers, response.version)
            .map_err(|_| "response")?
            .unwrap_or(Framing::UntilClose)),
        false => Ok(Framing::Length(0)),
    }
}

pub fn write_request(request: &request::Parts, target: &[u8]) -> Vec<u8> {
    let line = [
        request.method.as_str().as_bytes(),
        b" ",
        target,
        b" HTTP/1.1",
    ]
    .concat();
    with_fields(line, &request.headers, &request.extensions)
}

pub fn write_response(response: &response::Parts) -> Vec<u8> {
    let given = response.extensions.get::<Reason>().map(|it| it.0.as_str());
    let reason = given
        .or(response.status.canonical_reason())
        .unwrap_or_default();
    let line = format!(
        "HTTP/1.1 {} {}",
        response.status.as_str(),
        reason.replace(char::is_control, " ")
    );
    with_fields(line.into(), &response.headers, &response.extensions)
}

/// `line`, a line for each header, and an empty line.
pub fn with_fields(mut line: Vec<u8>, headers: &HeaderMap, extensions: &Extensions) -> Vec<u8> {
    let spelling = extensions.get::<Spelling>().map_or("", |it| &it.0);
    for (name, value) in headers {
        let spelled = spelling
            .split(' ')
            .find(|it| it.eq_ignore_ascii_case(name.as_str()));
        line.extend(
            [
                b"\r\n",
                spelled.unwrap_or(name.as_str()).as_bytes(),
                b": ",
                value.as_bytes(),
            ]
            .concat(),
        );
    }
    line.extend(b"\r\n\r\n");
    line
}

pub fn to_map(headers: &[Header]) -> Result<HeaderMap, Fault> {
    let field = |it: &Header| {
        let name = HeaderName::try_from(it.name).map_err(|_| describe(Error::HeaderName))?;
        Ok((
            name,
            HeaderValue::try_from(Vec::from_iter(
                it.value.iter().copied().filter(|it| !b"\r\n".contains(it)),
            ))
            .map_err(|_| describe(Error::HeaderValue))?,
        ))
    };
    headers.iter().map(field).collect()
}

fn spelling(headers: &[Header]) -> Spelling {
    Spelling(Vec::from_iter(headers.iter().map(|it| it.name)).join(" "))
}

fn version(minor: Option<u8>) -> Version {
    if minor == Some(1) {
        Version::HTTP_11
    } else {
        Version::HTTP_10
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

fn stated_framing(headers: &HeaderMap, version: Version) -> Result<Option<Framing>, Fault> {
    let values = |name| headers.get_all(name).iter().map(HeaderValue::as_bytes);
    if let Some(codings) = values(TRANSFER_ENCODING).next_back() {
        let last = codings.rsplit(|byte| *byte == b',').next().unwrap_or(b"");
        let is_chunked = codings.is_ascii() && last.trim_ascii().eq_ignore_ascii_case(b"chunked");
        return match is_chunked && version == Version::HTTP_11 {
            true => Ok(Some(Framing::Chunked)),
            false => Err("request: Transfer-Encoding must end in `chunked`, and needs HTTP/1.1"),
        };
    }
    let mut lengths = values(CONTENT_LENGTH).map(|digits| {
        let length = str::from_utf8(digits).ok()?.parse().ok();
        length.filter(|_| digits.iter().all(u8::is_ascii_digit))
    });
    let Some(first) = lengths.next() else {
        return Ok(None);
    };
    let agreed = first.filter(|_| lengths.all(|other| other == first));
    agreed
        .map(|it| Some(Framing::Length(it)))
        .ok_or("request: Content-Length is not one number")
}
