//! What the policy allows. Nothing here touches the system.

use crate::address;
use crate::denial::Denial;
use crate::target::Target;
use policy_format::net::{Endpoint, Host, Name};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, PoisonError, RwLock};

/// The entries that connections are judged by. `sectool allow` adds to them while the gateway serves.
#[derive(Clone)]
pub struct AllowList(Arc<RwLock<Vec<Endpoint>>>);

impl AllowList {
    pub fn add(&self, entry: Endpoint) {
        self.0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .push(entry);
    }

    /// The entry that allows this host and port.
    pub fn entry(&self, host: &Host, port: u16) -> Option<Endpoint> {
        self.find(|entry| entry.matches(host, port))
    }

    fn find(&self, is_wanted: impl Fn(&&Endpoint) -> bool) -> Option<Endpoint> {
        let entries = self.0.read().unwrap_or_else(PoisonError::into_inner);
        entries.iter().find(is_wanted).cloned()
    }
}

pub struct Rules {
    pub allow: AllowList,
    pins: Vec<(Name, IpAddr)>,
}

impl Rules {
    pub fn new(allow: Vec<Endpoint>, pins: Vec<(Name, IpAddr)>) -> Rules {
        let allow = AllowList(Arc::new(allow.into()));
        Rules { allow, pins }
    }

    /// The entry that allows `target`.
    pub fn entry(&self, target: &Target) -> Option<Endpoint> {
        self.allow.entry(&target.host, target.port)
    }

    /// A program that dials `localhost` itself means 127.0.0.1, and so does one that asks the proxy.
    pub fn map_localhost(&self, target: &Target) -> Target {
        let is_localhost = matches!(&target.host, Host::Name(name) if name.as_str() == "localhost");
        let is_in_policy =
            || self.lists(&target.host) || !self.fixed_addresses(&target.host).is_empty();
        let host = match is_localhost && !is_in_policy() {
            true => Host::Ip(Ipv4Addr::LOCALHOST.into()),
            false => target.host.clone(),
        };
        Target { host, ..*target }
    }

    /// Whether `host` is allowed on any port.
    pub fn lists(&self, host: &Host) -> bool {
        self.allow
            .find(|entry| entry.hosts.contains(host))
            .is_some()
    }

    /// The addresses that the policy itself gives for `host`. A name without a pin has none.
    pub fn fixed_addresses(&self, host: &Host) -> Vec<IpAddr> {
        match host {
            Host::Ip(ip) => vec![*ip],
            Host::Name(name) => {
                let pins = self.pins.iter().filter(|(pinned, _)| pinned == name);
                pins.map(|(_, ip)| ip.to_canonical()).collect()
            }
        }
    }

    /// The addresses among a resolver's `answers` that may be dialled, or a denial if there are none.
    pub fn dialable(
        &self,
        answers: &[IpAddr],
        port: u16,
        own: &[IpAddr],
    ) -> Result<Vec<IpAddr>, Denial> {
        let (mut usable, mut denial) = (Vec::new(), None);
        for ip in answers.iter().map(IpAddr::to_canonical) {
            let host = Host::Ip(ip);
            let literal = Target { host, port };
            match address::special(ip, own) {
                Some(kind) if self.entry(&literal).is_none() => {
                    denial.get_or_insert(Denial::Special {
                        literal,
                        kind,
                        needs_pin: false,
                    });
                }
                _ => usable.push(ip),
            }
        }
        denial.filter(|_| usable.is_empty()).map_or(Ok(usable), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_authority_has_one_reading_or_none() {
        let read = |text| Target::parse(text, Some(80)).map(|t| t.to_string());
        assert_eq!(read("A.test.").unwrap(), "a.test:80");
        assert_eq!(read("[::1]").unwrap(), "[::1]:80");
        assert_eq!(read("[::ffff:127.0.0.1]:8").unwrap(), "127.0.0.1:8");
        for text in "a: a:0 a:+1 a:65536 ::1 ::1:80 u@a:1 a:1:2 127.1 a/b :1".split(' ') {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn a_private_answer_is_kept_only_under_a_literal_for_its_port() {
        let rules = Rules::new(vec!["10.0.0.0/8:22".parse().unwrap()], vec![]);
        let answers = ["10.0.0.1", "192.0.2.1"].map(|ip| ip.parse().unwrap());
        assert_eq!(rules.dialable(&answers, 22, &[]).unwrap(), answers);
        assert_eq!(rules.dialable(&answers, 443, &[]).unwrap(), answers[1..]);
        assert!(rules.dialable(&answers, 443, &answers[1..]).is_err());
    }
}
