//! The parsers that read what a program sends, for the fuzz targets. Each panics on a fault.

use crate::head::{self, Framing, Head};
use crate::http1::Connection;
use crate::logins::tokens::{self, Encoding};
use crate::parsed::Parsed;
use crate::receive_pack::Commands;
use crate::request_target::RequestTarget;
use crate::sniff::{self, Protocol};
use crate::target::Target;
use crate::{Config, Gateway, dns, exclusive, graphql, path, proxy, socks};
use hyper::header::{AUTHORIZATION, HeaderValue};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use tokio::io::{AsyncRead, ReadBuf};

pub fn proxy_request(bytes: &[u8]) {
    fn stays_within<T>(parsed: Parsed<(T, usize)>, bytes: &[u8]) {
        assert!(!matches!(parsed, Parsed::Done((_, length)) if length > bytes.len()));
    }
    stays_within(proxy::first_request(bytes), bytes);
    stays_within(socks::methods(bytes), bytes);
    stays_within(socks::request(bytes), bytes);
    let _ = head::parse_response(bytes);
    if let Ok(Some((head, length))) = Head::parse(bytes) {
        // The server gets the very request that was judged.
        let written = head::write_request(&head.parts, &head.target);
        if let Ok(Some((again, used))) = Head::parse(&written) {
            assert!(length <= bytes.len() && used == written.len());
            assert_eq!(
                (&again.parts.method, &again.target, &again.parts.headers),
                (&head.parts.method, &head.target, &head.parts.headers)
            );
        }
        assert_eq!(
            chunks(&bytes[length..], 1),
            chunks(&bytes[length..], usize::MAX)
        );
        if let Ok(target) = RequestTarget::parse(&head.target) {
            assert!(target.origin.is_some() || target.path_and_query() == head.target);
        }
    }
    let text = String::from_utf8_lossy(bytes);
    if let Some(target) = Target::parse(&text, Some(80)) {
        assert_eq!(Target::parse(&target.to_string(), None), Some(target));
    }
    if let Some(normal) = path::normalise(&text) {
        assert_eq!(path::normalise(&normal), Some(normal));
    }
}

/// The content of a whole chunked body, if it arrives `step` bytes at a time.
fn chunks(bytes: &[u8], step: usize) -> Option<Vec<u8>> {
    struct Trickle(std::vec::IntoIter<u8>, usize);
    impl AsyncRead for Trickle {
        fn poll_read(
            mut self: Pin<&mut Self>,
            _: &mut Context,
            to: &mut ReadBuf,
        ) -> Poll<std::io::Result<()>> {
            let count = self.1.min(to.remaining());
            to.put_slice(&Vec::from_iter(self.0.by_ref().take(count)));
            Poll::Ready(Ok(()))
        }
    }
    let start = Vec::from(&bytes[..bytes.len().min(512)]);
    let connection = Connection::new(tokio::io::join(
        Trickle(start.into_iter(), step),
        tokio::io::sink(),
    ));
    connection.start_body(Framing::Chunked, false);
    let mut content = Vec::new();
    while let Poll::Ready(Some(frame)) =
        connection.poll_body(&mut Context::from_waker(Waker::noop()))
    {
        content.extend(frame.ok()?.into_data().unwrap_or_default());
    }
    Some(content)
}

/// A verdict on the first bytes holds whatever follows, so cutting them up changes nothing.
pub fn tunnel_opening(bytes: &[u8]) {
    let whole = sniff::protocol(bytes);
    let early = sniff::protocol(&bytes[..bytes.len() / 2]);
    if let Protocol::Tls(Parsed::Done(_)) | Protocol::Http(Parsed::Done(_)) = early {
        assert_eq!(early, whole);
    }
}

pub fn dns_query(bytes: &[u8]) {
    let config = Config {
        allow: Vec::from_iter("*.test".parse()),
        ..Config::default()
    };
    let gateway = Gateway::with_env(config, &|_| None).expect("it has no setting to get wrong");
    if let Some(reply) = dns::answer(&gateway, bytes) {
        assert!(reply.len() <= bytes.len() + 16 && reply[..2] == bytes[..2]);
    }
}

/// What `git.push`, `exclusive` and `logins` read in a request.
pub fn request_content(bytes: &[u8]) {
    let whole = Commands::parse(bytes);
    if let early @ Parsed::Done(_) = Commands::parse(&bytes[..bytes.len() / 2]) {
        assert_eq!(early, whole);
    }
    for parsed in [whole, Commands::parse_compressed(bytes)] {
        if let Parsed::Done(commands) = parsed {
            commands.report(std::iter::repeat("why".into()));
        }
    }
    let text = String::from_utf8_lossy(bytes);
    graphql::read(&text);
    tokens::stand_in("name", &text);
    if let Some((Encoding::Form, fields)) = Encoding::read(bytes) {
        assert_eq!(
            Encoding::read(&Encoding::Form.write(&fields).1),
            Some((Encoding::Form, fields))
        );
    }
    let headers = HeaderValue::from_bytes(bytes).map(|it| (AUTHORIZATION, it));
    exclusive::foreign_credential(&headers.into_iter().collect(), Some(bytes), |_| false);
}
