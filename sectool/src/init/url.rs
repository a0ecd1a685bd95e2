//! A registry's URL, taken apart.

use policy_format::net::{Endpoint, Host};
use std::net::{IpAddr, ToSocketAddrs};

pub struct Url {
    /// The whole, without a login or a query.
    pub plain: String,
    pub host: Host,
    pub port: Option<u16>,
    pub has_login: bool,
}

impl Url {
    pub fn parse(text: &str) -> Option<Url> {
        let (scheme, rest) = text
            .trim()
            .trim_start_matches("sparse+")
            .split_once("://")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let place = authority.rsplit('@').next()?;
        let Endpoint { port, .. } = place.parse().ok()?;
        let host = match port {
            Some(_) => place.rsplit_once(':')?.0,
            None => place,
        };
        matches!(scheme, "http" | "https").then_some(())?;
        Some(Url {
            plain: format!("{scheme}://{place}{path}"),
            host: host.parse().ok()?,
            port,
            has_login: place != authority || !query.is_empty(),
        })
    }

    /// Its entry in `net.allow`. No name leads to loopback, so `localhost` becomes an address.
    pub fn endpoint(&self) -> String {
        let host = match &self.host {
            Host::Name(name) if name.as_str() == "localhost" => "127.0.0.1".into(),
            Host::Name(name) => name.to_string(),
            Host::Ip(IpAddr::V6(ip)) => format!("[{ip}]"),
            Host::Ip(ip) => ip.to_string(),
        };
        self.port
            .map_or(host.clone(), |port| format!("{host}:{port}"))
    }

    /// The address to pin, if the name has only private ones, as a company's mirror may.
    pub fn private_address(&self) -> Option<IpAddr> {
        let name = match &self.host {
            Host::Name(name) if name.as_str() != "localhost" => name.as_str(),
            _ => return None,
        };
        pin((name, 0)
            .to_socket_addrs()
            .ok()?
            .map(|address| address.ip())
            .collect())
    }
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
            let url = Url::parse(text).unwrap();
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
            assert!(Url::parse(text).is_none(), "{text}");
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
