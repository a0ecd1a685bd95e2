//! HTTP messages on their way through: what is taken off them, and the gateway's own answers.

use crate::denial::Denial;
use crate::head::Reason;
use crate::incoming::Incoming;
use crate::redact::RedactedBody;
use crate::target::Target;
use hyper::body::{Body, Bytes, Frame, SizeHint};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Response, Version};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

const HOP_BY_HOP: [&str; 6] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "upgrade",
];

/// Removes the headers that concern one connection. Says whether a WebSocket upgrade is kept.
///
/// No other upgrade is: after one to HTTP/2, requests would pass unchecked.
pub fn strip_hop_by_hop(headers: &mut HeaderMap) -> bool {
    let upgrade = headers.get(header::UPGRADE);
    let is_websocket = upgrade.is_some_and(|v| v.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let lists = headers
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|v| v.to_str().ok());
    let named: Vec<_> = (lists.flat_map(|list| list.split(',')))
        .map(|name| name.trim().to_ascii_lowercase())
        .filter(|name| {
            !matches!(
                name.as_str(),
                "host" | "content-length" | "transfer-encoding"
            )
        })
        .collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    // The next hop must not get to choose between two framings.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    if is_websocket {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
    is_websocket
}

/// Whether another message may follow this one on its connection.
pub fn keeps_alive(version: Version, headers: &HeaderMap) -> bool {
    let mut options = headers
        .get_all(header::CONNECTION)
        .iter()
        .flat_map(|it| it.as_bytes().split(|byte| *byte == b','));
    version == Version::HTTP_11 && !options.any(|it| it.trim_ascii().eq_ignore_ascii_case(b"close"))
}

pub fn refusal(denial: &Denial, target: Option<&Target>) -> Response<Content> {
    let mut response = Response::new(Content::Own(denial.text(target).into()));
    *response.status_mut() = denial.status();
    let plain_text = HeaderValue::from_static("text/plain; charset=utf-8");
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, plain_text);
    response
        .extensions_mut()
        .insert(Reason(denial.reason_phrase(target)));
    response
}

/// An answer that the gateway gives in the server's place.
pub fn own(kind: &'static str, body: Vec<u8>) -> Response<Content> {
    let mut response = Response::new(Content::Own(body.into()));
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

/// The body of a response.
pub enum Content {
    Relayed(Incoming),
    Redacted(RedactedBody),
    Own(Bytes),
}

impl Body for Content {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Content::Relayed(body) => Pin::new(body).poll_frame(context),
            Content::Redacted(redacted) => redacted.poll_frame(context),
            Content::Own(text) if text.is_empty() => Poll::Ready(None),
            Content::Own(text) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(text))))),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Content::Relayed(body) => body.is_end_stream(),
            Content::Redacted(redacted) => redacted.is_end_stream(),
            Content::Own(text) => text.is_empty(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Content::Relayed(body) => body.size_hint(),
            // hyper asks only before the first frame, when no bytes are held back.
            Content::Redacted(redacted) => redacted.body.size_hint(),
            Content::Own(text) => SizeHint::with_exact(text.len() as u64),
        }
    }
}
