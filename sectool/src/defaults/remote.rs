//! A server that the user's settings name by URL, in the terms of a policy.

use policy_format::net::{Host, Name};
use std::net::{IpAddr, ToSocketAddrs};
use url::Url;

pub struct Remote {
    /// The URL without its login and query.
    pub plain: String,
    /// Without a final slash.
    pub path: String,
    pub host: Host,
    pub port: Option<u16>,
    pub has_login: bool,
}

impl Remote {
    /// Takes an http or https URL, also with cargo's `sparse+` before it.
    pub fn parse(text: &str) -> Option<Remote> {
        let text = text.trim().trim_start_matches("sparse+");
        let given = Url::parse(text).ok()?;
        matches!(given.scheme(), "http" | "https").then_some(())?;
        let mut url = given.clone();
        url.set_username("").and(url.set_password(None)).ok()?;
        url.set_query(None);
        // A tool may append to the URL, so it gets no final slash that the user did not write.
        let has_slash = url.path() != "/" || text.ends_with('/');
        Some(Remote {
            plain: match has_slash {
                true => url.to_string(),
                false => url.as_str().trim_end_matches('/').into(),
            },
            path: url.path().trim_end_matches('/').into(),
            host: url.host_str()?.parse().ok()?,
            port: url.port(),
            has_login: url != given,
        })
    }

    /// Its entry in `net.allow`. No name leads to loopback, so `localhost` becomes an address.
    pub fn endpoint(&self) -> String {
        let host = match &self.host {
            Host::Name(name) if name.as_str() == "localhost" => "127.0.0.1".into(),
            host => host.to_string(),
        };
        self.port
            .map_or(host.clone(), |port| format!("{host}:{port}"))
    }
}

/// The address to pin, if `name` has only private ones, as a company's server may.
pub fn private_address(name: &Name) -> Option<IpAddr> {
    if name.as_str() == "localhost" {
        return None;
    }
    let addresses = (name.as_str(), 0).to_socket_addrs().ok()?;
    pin(addresses.map(|address| address.ip()).collect())
}

/// Never a link-local address, where clouds serve their credentials.
fn pin(addresses: Vec<IpAddr>) -> Option<IpAddr> {
    let is_private = |ip: &IpAddr| match ip {
        // The second is the shared range, which overlay networks use.
        IpAddr::V4(ip) => {
            ip.is_private() || matches!(ip.octets(), [100, 64..=127, ..]) || ip.is_loopback()
        }
        IpAddr::V6(ip) => ip.is_unique_local() || ip.is_loopback(),
    };
    addresses
        .iter()
        .all(is_private)
        .then(|| addresses.into_iter().min())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_endpoint_and_loses_its_login() {
        for (text, endpoint, plain) in [
            ("https://a.test/x/", "a.test", "https://a.test/x/"),
            (
                "sparse+http://u:p@ss@a.test:81/@x?key=k",
                "a.test:81",
                "http://a.test:81/@x",
            ),
            (
                "http://localhost:4873",
                "127.0.0.1:4873",
                "http://localhost:4873",
            ),
            ("http://[::1]:81/", "[::1]:81", "http://[::1]:81/"),
        ] {
            let url = Remote::parse(text).unwrap();
            assert_eq!(
                (url.endpoint().as_str(), url.plain.as_str()),
                (endpoint, plain)
            );
        }
        for text in [
            "direct",
            "file:///x",
            "ssh://a.test",
            "https://*.test",
            "https://",
        ] {
            assert!(Remote::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn only_a_name_with_nothing_but_private_addresses_is_pinned() {
        let pin = |text: &str| {
            pin(text
                .split_whitespace()
                .map(|ip| ip.parse().unwrap())
                .collect())
        };
        assert_eq!(pin("fd00::1 10.0.0.2"), "10.0.0.2".parse().ok());
        assert_eq!(
            [pin("10.0.0.2 192.0.2.1"), pin("169.254.0.1"), pin("")],
            [None; 3]
        );
    }
}
