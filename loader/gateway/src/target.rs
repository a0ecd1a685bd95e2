//! The host and port of a connection.

use policy_format::net::{Endpoint, Host};
use std::fmt;

/// Where a program asks to go.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    /// Reads `host:port`, or `host` if there is a default port.
    pub fn parse(authority: &str, default_port: Option<u16>) -> Option<Target> {
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => {
                let is_digits = port.bytes().all(|b| b.is_ascii_digit());
                (host, port.parse().ok().filter(|_| is_digits)?)
            }
            _ => (authority, default_port?),
        };
        if port == 0 || host.contains(':') && !host.starts_with('[') {
            return None;
        }
        let host = host.parse().ok()?;
        Some(Target { host, port })
    }

    pub fn is_in(&self, entry: &Endpoint) -> bool {
        entry.matches(&self.host, self.port)
    }

    /// The narrowest entry of `net.allow` that allows this.
    pub fn entry(&self) -> Option<Endpoint> {
        self.to_string().parse().ok()
    }

    /// Whether an HTTP Host or a TLS server name names this target's host.
    pub fn is_named_by(&self, authority: &[u8]) -> bool {
        let claimed = str::from_utf8(authority).ok();
        let claimed = claimed.and_then(|text| Target::parse(text, Some(self.port)));
        claimed.is_some_and(|claimed| claimed.host == self.host)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
