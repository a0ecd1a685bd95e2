//! Which providers an environment selects, and where their servers are.

use super::table::{IRREGULAR_HOSTS, OFF, PROVIDERS, Provider};
use crate::net::{Endpoint, Host, Hosts};
use crate::wildcard;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;

/// The variables that are set and not empty.
pub type Values = BTreeMap<String, String>;

/// A provider that the environment selects.
pub struct Selection {
    pub provider: &'static Provider,
    /// Those of its `urls` and `switches` that select it.
    pub selectors: Vec<&'static str>,
    /// Empty if the variables do not show them.
    pub servers: Vec<Server>,
    /// Whether `servers` come from URLs. Otherwise they are the provider's usual ones.
    pub has_url: bool,
}

pub struct Server {
    pub host: Host,
    pub port: u16,
    pub is_https: bool,
}

pub fn names(list: &'static str) -> impl Iterator<Item = &'static str> + Clone {
    list.split_ascii_whitespace()
}

pub fn is_off(value: &str) -> bool {
    OFF.iter().any(|off| off.eq_ignore_ascii_case(value.trim()))
}

impl Selection {
    pub fn all(values: &Values) -> Vec<Selection> {
        let selection = |provider| Selection::new(provider, values);
        PROVIDERS.iter().filter_map(selection).collect()
    }

    fn new(provider: &'static Provider, values: &Values) -> Option<Selection> {
        let is_on = |name: &&str| values.get(*name).is_some_and(|value| !is_off(value));
        let urls: Vec<_> = names(provider.urls).filter(is_on).collect();
        let switches: Vec<_> = names(provider.switches).filter(is_on).collect();
        let server = |name: &&str| Server::at(&values[*name]);
        // A URL that names the vendor itself changes nothing.
        let is_vendors = |name| {
            let both = server(name).zip(provider.vendor);
            both.is_some_and(|(server, vendor)| {
                vendor
                    .host
                    .parse()
                    .is_ok_and(|host: Endpoint| host == server.endpoint())
            }) && names(provider.keys).any(|key| provider.vendor.is_some_and(|it| it.key == key))
        };
        if switches.is_empty() && urls.iter().all(is_vendors) {
            return None;
        }
        Some(Selection {
            provider,
            servers: match urls.is_empty() {
                true => usual_servers(provider, values),
                false => urls.iter().filter_map(server).collect(),
            },
            has_url: !urls.is_empty(),
            selectors: [urls, switches].concat(),
        })
    }

    /// The variables that the program must get as they are, with their values.
    pub fn variables<'a>(&self, values: &'a Values) -> impl Iterator<Item = (&'a str, &'a str)> {
        let it = self.provider;
        let patterns = [it.urls, it.switches, it.regions, it.settings].map(names);
        let patterns = patterns.into_iter().flatten();
        let variables = values.iter().map(|(name, value)| (&**name, &**value));
        variables.filter(move |(name, _)| {
            patterns
                .clone()
                .any(|pattern| wildcard::matches(pattern, name))
                && !names(it.keys).any(|key| key == *name)
        })
    }
}

fn usual_servers(provider: &Provider, values: &Values) -> Vec<Server> {
    let region = names(provider.regions).find_map(|name| values.get(name));
    let region = region.map_or(provider.default_region, |region| region.trim());
    let server = |pattern: &str| {
        let host = pattern.replace("{}", region);
        let irregular = IRREGULAR_HOSTS.iter().find(|(given, _)| *given == host);
        Server::at(&format!("https://{}", irregular.map_or(&*host, |it| it.1)))
    };
    names(provider.hosts).filter_map(server).collect()
}

impl Server {
    /// The server of an http or https URL.
    fn at(url: &str) -> Option<Server> {
        let (scheme, rest) = url.trim().split_once("://")?;
        let is_https = scheme.eq_ignore_ascii_case("https");
        (is_https || scheme.eq_ignore_ascii_case("http")).then_some(())?;
        let authority = rest.split(['/', '\\', '?', '#']).next()?;
        let Endpoint { hosts, port } = authority.rsplit('@').next()?.parse().ok()?;
        Some(Server {
            // No name leads to loopback; the gateway takes `localhost` for this address.
            host: match hosts {
                Hosts::Name(name) if name.as_str() == "localhost" => {
                    Host::Ip(Ipv4Addr::LOCALHOST.into())
                }
                hosts => hosts.to_string().parse().ok()?,
            },
            port: port.unwrap_or(if is_https { 443 } else { 80 }),
            is_https,
        })
    }

    /// Its entry in a policy.
    pub fn endpoint(&self) -> Endpoint {
        Endpoint {
            hosts: (self.host.to_string().parse()).expect("a host is a valid entry"),
            port: (![80, 443].contains(&self.port)).then_some(self.port),
        }
    }
}
