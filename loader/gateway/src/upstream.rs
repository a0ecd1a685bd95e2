//! A company's proxy, from the loader's own `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.

use crate::Error;
use crate::config::Env;
use crate::limits::MAX_HEAD;
use crate::path::percent_decode;
use crate::target::Target;
use base64::prelude::{BASE64_STANDARD, Engine};
use policy_format::net::{Endpoint, Host, Hosts};
use std::io;
use std::net::IpAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[derive(Default)]
pub struct Upstream {
    for_tunnels: Option<Proxy>,
    for_plain_http: Option<Proxy>,
    /// Here, an entry without a port covers every port.
    bypass: Vec<Endpoint>,
}

impl Upstream {
    pub fn from_env(env: Env) -> Result<Upstream, Error> {
        // Lower case wins, as in curl.
        let setting = |name: &str| {
            [name.to_ascii_lowercase(), name.into()]
                .into_iter()
                .find_map(|name| {
                    let value = env(&name)?.to_string_lossy().trim().to_owned();
                    (!value.is_empty()).then_some((name, value))
                })
        };
        let no_proxy = setting("NO_PROXY").unwrap_or_default().1;
        let entries = no_proxy.split([',', ' ']);
        if entries.clone().any(|entry| entry == "*") {
            return Ok(Upstream::default());
        }
        let proxy = |name| {
            // The value stays out of the message: it may hold a password.
            let parsed = setting(name).map(|(name, url)| {
                Proxy::parse(&url).ok_or(Error(format!(
                    "cannot use the proxy in ${name}\n  \
                     write it as http://[USER:PASSWORD@]HOST[:PORT], or unset it"
                )))
            });
            parsed.transpose()
        };
        // NO_PROXY has no standard. An entry that cannot be parsed is ignored, so its hosts use the proxy.
        let bypass = entries.filter_map(|e| e.trim_start_matches(['*', '.']).parse().ok());
        Ok(Upstream {
            for_tunnels: proxy("HTTPS_PROXY")?,
            for_plain_http: proxy("HTTP_PROXY")?,
            bypass: bypass.collect(),
        })
    }

    /// The encoded login that goes along with plain requests.
    pub fn plain_login(&self) -> Option<&str> {
        let authorization = self.for_plain_http.as_ref()?.authorization.as_ref()?;
        Some(authorization.strip_prefix("Basic ")?.trim_end_matches('='))
    }

    /// The proxy on the way to `target`, whose address is `pin` if the policy gives one.
    pub fn proxy_for(
        &self,
        target: &Target,
        pin: Option<IpAddr>,
        is_plain: bool,
    ) -> Option<&Proxy> {
        let proxy = match is_plain {
            true => self.for_plain_http.as_ref(),
            false => self.for_tunnels.as_ref(),
        }?;
        // To the proxy, loopback would mean its own machine.
        let is_local = pin.is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
            || matches!(&target.host, Host::Name(n) if n.as_str().rsplit('.').next() == Some("localhost"));
        let is_bypassed = self.bypass.iter().any(|entry| {
            let is_below = matches!((&entry.hosts, &target.host),
                (Hosts::Name(parent), Host::Name(name)) if name.is_below(parent));
            entry.port.is_none_or(|port| port == target.port)
                && (is_below
                    || entry.hosts.contains(&target.host)
                    || pin.is_some_and(|ip| entry.hosts.contains(&Host::Ip(ip))))
        });
        (!is_local && !is_bypassed).then_some(proxy)
    }
}

pub struct Proxy {
    pub address: Target,
    /// The value of `Proxy-Authorization`.
    pub authorization: Option<String>,
}

impl Proxy {
    fn parse(url: &str) -> Option<Proxy> {
        let rest = match url.split_once("://") {
            Some((scheme, rest)) => scheme.eq_ignore_ascii_case("http").then_some(rest)?,
            None => url,
        };
        let (authorization, authority) = match rest.rsplit_once('@') {
            Some((login, authority)) => {
                let mut pair = percent_decode(login)?;
                pair.extend((!login.contains(':')).then_some(b':'));
                (
                    Some(format!("Basic {}", BASE64_STANDARD.encode(pair))),
                    authority,
                )
            }
            None => (None, rest),
        };
        let address = Target::parse(authority.trim_end_matches('/'), Some(80))?;
        Some(Proxy {
            address,
            authorization,
        })
    }

    pub async fn open_tunnel(&self, stream: &mut TcpStream, target: &Target) -> io::Result<()> {
        let login = self.authorization.as_ref();
        let login = login.map_or(String::new(), |v| format!("Proxy-Authorization: {v}\r\n"));
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n");
        stream.write_all(request.as_bytes()).await?;
        // Byte by byte, since a server's greeting may follow at once and is the program's to read.
        let mut head = Vec::new();
        while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
            if head.len() == MAX_HEAD {
                return Err(io::Error::other("its answer is too long"));
            }
            head.push(stream.read_u8().await?);
        }
        match status(&head) {
            Some(200..=299) => Ok(()),
            Some(status) => Err(io::Error::other(format!("it answered {status}"))),
            None => Err(io::Error::other("its answer is not HTTP")),
        }
    }
}

fn status(head: &[u8]) -> Option<u16> {
    let code = head.strip_prefix(b"HTTP/1.")?.get(2..5)?;
    str::from_utf8(code).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_covers_names_suffixes_ports_and_ranges() {
        let upstream = Upstream::from_env(&|name| match name {
            "HTTPS_PROXY" => Some("proxy.test:3128".into()),
            "no_proxy" => Some("a.test, .b.test,c.test:22,10.0.0.0/8,<local>".into()),
            _ => None,
        });
        let upstream = upstream.unwrap();
        let is_proxied = |text| {
            let target = Target::parse(text, Some(443)).unwrap();
            let pin = target.host.to_string().parse().ok();
            upstream.proxy_for(&target, pin, false).is_some()
        };
        for direct in "a.test x.a.test:8 x.b.test c.test:22 10.1.1.1 127.0.0.1 localhost".split(' ')
        {
            assert!(!is_proxied(direct), "{direct}");
        }
        assert!(
            ["xa.test", "c.test", "192.0.2.1"]
                .into_iter()
                .all(is_proxied)
        );
    }
}
