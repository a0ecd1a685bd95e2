//! The parsers that read what a program sends, for the fuzz targets. Each panics on a fault.

use crate::opening::{self, Opening};
use crate::rules::Target;
use crate::{Config, Gateway, Parsed, dns, path, proxy, socks};

pub fn proxy_request(bytes: &[u8]) {
    fn stays_within<T>(parsed: Parsed<(T, usize)>, bytes: &[u8]) {
        assert!(!matches!(parsed, Parsed::Done((_, length)) if length > bytes.len()));
    }
    stays_within(proxy::greeting(bytes), bytes);
    stays_within(socks::methods(bytes), bytes);
    stays_within(socks::request(bytes), bytes);
    let text = String::from_utf8_lossy(bytes);
    if let Some(target) = Target::parse(&text, Some(80)) {
        assert_eq!(Target::parse(&target.to_string(), None), Some(target));
    }
    if let Some(normal) = path::normalise(&text) {
        assert_eq!(path::normalise(&normal), Some(normal));
    }
}

/// A verdict on the first bytes holds whatever follows, so cutting them up changes nothing.
pub fn tunnel_opening(bytes: &[u8]) {
    let whole = opening::read(bytes);
    let early = opening::read(&bytes[..bytes.len() / 2]);
    if let Opening::Tls(Parsed::Done(_)) | Opening::Http(Parsed::Done(_)) = early {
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
