//! Host names, addresses and requests. The policy and the gateway read them with this one parser.

use crate::wildcard;
use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

/// A DNS name in lower case, without a final dot, that no resolver can mistake for an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this name lies at any depth below `parent`.
    pub fn is_below(&self, parent: &Name) -> bool {
        let rest = self.0.strip_suffix(&parent.0);
        rest.is_some_and(|rest| rest.ends_with('.'))
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.is_ascii() {
            return Err("a host name is ASCII: write an international one as xn--…".into());
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let legal = |b: u8| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_' | b'.');
        if !name.bytes().all(legal) {
            return Err("a host name holds only letters, digits, `-`, `_` and dots".into());
        }
        if name.len() > 253 || name.split('.').any(|l| l.is_empty() || l.len() > 63) {
            return Err("a host name has parts of 1 to 63 characters, and 253 in all".into());
        }
        // Resolvers read 127.1, 2130706433 and 0x7f000001 as addresses.
        let last = name.rsplit('.').next().unwrap_or_default();
        let is_number = match last.strip_prefix("0x") {
            Some(digits) => digits.bytes().all(|b| b.is_ascii_hexdigit()),
            None => last.bytes().all(|b| b.is_ascii_digit()),
        };
        if is_number {
            return Err("this is neither a host name nor an address such as 192.0.2.7".into());
        }
        Ok(Name(name))
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a program asks to reach.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Name(Name),
    Ip(IpAddr),
}

impl FromStr for Host {
    type Err = String;

    /// Takes IPv6 with or without brackets. An IPv4-mapped address becomes IPv4.
    fn from_str(text: &str) -> Result<Self, String> {
        let ip = match text.strip_prefix('[').and_then(|t| t.strip_suffix(']')) {
            Some(inner) => inner.parse::<Ipv6Addr>().map(IpAddr::V6),
            None => text.parse(),
        };
        match ip {
            Ok(ip) => Ok(Host::Ip(ip.to_canonical())),
            Err(_) if text.contains(':') => Err("this is not an IPv6 address".into()),
            Err(_) => text.parse().map(Host::Name),
        }
    }
}

impl Display for Host {
    /// Puts IPv6 in brackets, so that a port can follow.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Host::Name(name) => name.fmt(f),
            Host::Ip(IpAddr::V4(ip)) => ip.fmt(f),
            Host::Ip(IpAddr::V6(ip)) => write!(f, "[{ip}]"),
        }
    }
}

/// A block of addresses. One address is a range with the longest prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    pub first: IpAddr,
    pub prefix: u8,
}

impl Range {
    pub fn contains(&self, ip: IpAddr) -> bool {
        let ip = ip.to_canonical();
        let differing = left_aligned(ip) ^ left_aligned(self.first);
        ip.is_ipv4() == self.first.is_ipv4() && differing.leading_zeros() >= self.prefix.into()
    }
}

fn left_aligned(ip: IpAddr) -> u128 {
    match ip {
        IpAddr::V4(ip) => u128::from(ip.to_bits()) << 96,
        IpAddr::V6(ip) => ip.to_bits(),
    }
}

fn width(ip: IpAddr) -> u8 {
    if ip.is_ipv4() { 32 } else { 128 }
}

/// The hosts that one entry of a policy names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hosts {
    Name(Name),
    /// `*.name`
    Below(Name),
    Range(Range),
}

impl Hosts {
    pub fn contains(&self, host: &Host) -> bool {
        match (self, host) {
            (Hosts::Name(listed), Host::Name(name)) => listed == name,
            (Hosts::Below(parent), Host::Name(name)) => name.is_below(parent),
            (Hosts::Range(range), Host::Ip(ip)) => range.contains(*ip),
            _ => false,
        }
    }
}

impl FromStr for Hosts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(parent) = text.strip_prefix("*.") {
            return parent.parse().map(Hosts::Below);
        }
        if text.contains('*') {
            return Err("a wildcard is a leading `*.`; for every host, \
                        write net.unrestricted = true"
                .into());
        }
        let (host, prefix) = match text.split_once('/') {
            Some((host, prefix)) => (host, Some(prefix)),
            None => (text, None),
        };
        let first = match (host.parse()?, prefix) {
            (Host::Name(name), None) => return Ok(Hosts::Name(name)),
            (Host::Name(name), Some(_)) => return Err(format!("write only the host: \"{name}\"")),
            (Host::Ip(ip), _) => ip,
        };
        let prefix = prefix
            .map_or(Some(width(first)), number)
            .filter(|prefix| *prefix <= width(first))
            .ok_or_else(|| format!("the prefix length is a number up to {}", width(first)))?;
        if left_aligned(first).trailing_zeros() < u32::from(128 - prefix) {
            return Err(format!("{first} is not the first address of a /{prefix}"));
        }
        Ok(Hosts::Range(Range { first, prefix }))
    }
}

impl Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Hosts::Name(name) => name.fmt(f),
            Hosts::Below(parent) => write!(f, "*.{parent}"),
            Hosts::Range(r) if r.prefix == width(r.first) => Host::Ip(r.first).fmt(f),
            Hosts::Range(r) => write!(f, "{}/{}", Host::Ip(r.first), r.prefix),
        }
    }
}

/// Digits only: `FromStr` for integers would also take a sign.
fn number<T: FromStr>(text: &str) -> Option<T> {
    let is_digits = text.bytes().all(|b| b.is_ascii_digit());
    is_digits.then(|| text.parse().ok()).flatten()
}

/// An entry of `net.allow` or of a secret's `hosts`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub hosts: Hosts,
    pub port: Option<u16>,
}

impl Endpoint {
    pub fn ports(&self) -> &[u16] {
        self.port.as_ref().map_or(&[80, 443], std::slice::from_ref)
    }

    pub fn matches(&self, host: &Host, port: u16) -> bool {
        self.ports().contains(&port) && self.hosts.contains(host)
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((_, rest)) = text.split_once("://") {
            let host = rest.split('/').next().unwrap_or_default();
            return Err(format!("this is a URL; write only the host: \"{host}\""));
        }
        // Without brackets, the colons of an IPv6 address do not start a port.
        let (hosts, port) = match text.rsplit_once(':') {
            Some((hosts, port))
                if !hosts.contains(':') || hosts.contains(']') || hosts.contains('/') =>
            {
                let port = number(port).filter(|port| *port != 0);
                (
                    hosts,
                    Some(port.ok_or("a port is a number from 1 to 65535")?),
                )
            }
            _ => (text, None),
        };
        let hosts = hosts.parse()?;
        Ok(Endpoint { hosts, port })
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.hosts.fmt(f)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// An entry of a secret's `requests`, such as `POST /v1/messages` or `* /repos/*/issues/**`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    method: String,
    path: String,
}

impl Request {
    /// Whether it has no wildcard.
    pub fn is_exact(&self) -> bool {
        self.method != "*" && !self.path.contains('*')
    }

    /// Whether it matches `method` with any path, however a server reads that.
    pub fn matches_any_path(&self, method: &str) -> bool {
        self.path == "/**" && self.matches(method, "/")
    }

    /// `path` is normalised and has no query. `*` stays within a segment; a final `/**` is any rest.
    pub fn matches(&self, method: &str, path: &str) -> bool {
        let mut segments = path.split('/');
        let (fixed, any_rest) = match self.path.strip_suffix("/**") {
            Some(fixed) => (fixed, true),
            None => (self.path.as_str(), false),
        };
        (self.method == "*" || self.method == method)
            && (fixed.split('/'))
                .all(|part| segments.next().is_some_and(|s| wildcard::matches(part, s)))
            && (any_rest || segments.next().is_none())
    }
}

impl FromStr for Request {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = "write a method in capitals, or `*`, and a path: \"POST /v1/messages\"";
        let (method, path) = text.split_once(' ').ok_or(form)?;
        let is_method = !method.is_empty() && method.bytes().all(|b| b.is_ascii_uppercase());
        if !(is_method || method == "*") || !path.starts_with('/') {
            return Err(form.into());
        }
        if path.contains(|c: char| !c.is_ascii_graphic() || "?#\\".contains(c)) {
            return Err("a request is matched by its path alone: ASCII, with no query".into());
        }
        if path.contains("//") || path.split('/').any(|part| matches!(part, "." | "..")) {
            return Err("a request is matched by its normalised path: no `//`, `.` or `..`".into());
        }
        if path.strip_suffix("/**").unwrap_or(path).contains("**") {
            return Err("`**` can only be the last part of a request's path".into());
        }
        let (method, path) = (method.into(), path.into());
        Ok(Request { method, path })
    }
}

impl Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(entry: &str, host: &str, port: u16) -> bool {
        let entry: Endpoint = entry.parse().unwrap();
        assert_eq!(entry.to_string().parse(), Ok(entry.clone()));
        entry.matches(&host.parse().unwrap(), port)
    }

    #[test]
    fn an_entry_without_a_port_means_80_and_443() {
        assert!(allows("A.example", "a.EXAMPLE.", 80) && allows("a.example", "a.example", 443));
        assert!(!allows("a.example", "a.example", 22) && !allows("a.example:22", "a.example", 80));
    }

    #[test]
    fn a_wildcard_matches_any_depth_below_but_not_the_name_itself() {
        assert!(allows("*.x.example", "a.b.x.example", 443));
        assert!(!allows("*.x.example", "x.example", 443));
        assert!(!allows("*.x.example", "ax.example", 443));
    }

    #[test]
    fn ranges_hold_their_own_family_only() {
        assert!(allows("10.0.0.0/8:22", "10.255.0.1", 22) && !allows("10.0.0.0/8", "11.0.0.0", 80));
        assert!(allows("[::1]:22", "::1", 22) && allows("::1", "[::1]", 80));
        assert!(allows("2001:db8::/32:22", "2001:db8::5", 22));
        assert!(allows("127.0.0.1", "::ffff:127.0.0.1", 80));
        assert!(!allows("::/0", "::ffff:127.0.0.1", 80) && !allows("0.0.0.0/0", "::1", 80));
    }

    #[test]
    fn text_that_a_resolver_could_read_another_way_is_no_host() {
        let odd =
            "127.1 2130706433 0x7f000001 010.0.0.1 a..b a\0.b a%2eb u@a é.fr fe80::1%lo [a] .";
        for text in odd.split(' ') {
            assert!(text.parse::<Host>().is_err(), "{text}");
        }
    }

    #[test]
    fn malformed_entries_are_errors() {
        let bad =
            "* a.*.b https://a.example a.example/x a:0 a:+1 a:65536 a: 10.0.0.1/8 10.0.0.0/33";
        for text in bad.split(' ') {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }

    #[test]
    fn requests_match_by_method_and_whole_segments() {
        let matches =
            |entry: &str, method, path| entry.parse::<Request>().unwrap().matches(method, path);
        assert!(matches("POST /v1/m", "POST", "/v1/m") && !matches("POST /v1/m", "GET", "/v1/m"));
        assert!(!matches("POST /v1/m", "POST", "/v1/m/x") && !matches("* /v1/m", "GET", "/v1/mx"));
        assert!(matches("* /r/*/i", "GET", "/r/a/i") && !matches("* /r/*/i", "GET", "/r/a/b/i"));
        assert!(matches("* /r/**", "GET", "/r/a/b") && !matches("* /r/**", "GET", "/rx"));
    }
}
