//! Chooses how `[net]` and `[secrets]` are enforced on this host.

use super::Outcome;
use super::grants::{Access, Grant};
use super::host::{Listener, abi};
use super::planner::Planner;
use policy_format::Rule;
use policy_format::env::Variable;
use policy_format::net::{Endpoint, Name, Request};
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

pub const DNS_PORT: u16 = 53;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ip {
    /// No IP socket can be made.
    #[default]
    Closed,
    Unrestricted,
    /// A network namespace, whose only way out is the gateway.
    Private,
    /// The host's network. Landlock denies every connect, and the broker makes the allowed ones.
    /// On macOS, Seatbelt allows only the gateway and some ports on loopback.
    Brokered,
}

#[derive(Debug, Default)]
pub struct Network {
    pub ip: Ip,
    pub allow: Vec<Endpoint>,
    pub resolve: Vec<(Name, IpAddr)>,
    pub secrets: Vec<Secret>,
    /// The hosts to which only HTTP passes, request by request.
    pub inspected: Vec<Endpoint>,
    /// Where logins are kept, if the policy has one.
    pub logins: Option<PathBuf>,
    /// Whether the user is asked about hosts that are not in `allow`.
    pub asks: bool,
    /// Whether there is a gateway only so that it can say what it refuses.
    shows_targets: bool,
    /// Whether `sectool allow` can add hosts, and a `listen` port is taken on the host only while it is served.
    pub is_adjustable: bool,
    pub local: bool,
    pub listen: Vec<u16>,
    /// Whether Unix sockets other than pairs can be made.
    pub has_unix: bool,
    /// Whether the supervisor makes the program's connections.
    pub has_broker: bool,
}

/// Where a secret may be sent. A plan never contains its value.
#[derive(Debug)]
pub struct Secret {
    pub name: String,
    pub hosts: Vec<Endpoint>,
    pub requests: Vec<Request>,
}

impl Network {
    /// All that can be reached through the gateway.
    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.allow
            .iter()
            .chain(self.secrets.iter().flat_map(|s| &s.hosts))
    }

    /// The hosts whose TLS ends at the gateway.
    pub fn intercepted(&self) -> impl Iterator<Item = &Endpoint> + Clone {
        self.inspected
            .iter()
            .chain(self.secrets.iter().flat_map(|it| &it.hosts))
    }

    pub fn has_gateway(&self) -> bool {
        self.endpoints().next().is_some() || self.asks || self.shows_targets || self.is_adjustable
    }

    /// The ports that lead to the gateway in a network namespace, whatever the address.
    pub fn gateway_ports(&self) -> BTreeSet<u16> {
        let listed = self.endpoints().flat_map(|endpoint| endpoint.ports());
        let asked = [80, 443]
            .into_iter()
            .filter(|_| self.asks || self.is_adjustable);
        listed.copied().chain(asked).collect()
    }

    /// A program that is refused a socket never says where it wanted to go. So this lets it have
    /// one, as a policy with an empty `allow` and `unix` would, and the connection is refused instead.
    pub(super) fn show_targets(&mut self, has_namespace: bool, landlock: u32) {
        self.ip = match self.ip {
            Ip::Closed if has_namespace => Ip::Private,
            Ip::Closed if landlock >= abi::TCP => Ip::Brokered,
            ip => ip,
        };
        self.shows_targets = matches!(self.ip, Ip::Private | Ip::Brokered);
        self.has_unix = true;
        self.choose_broker(landlock);
    }

    fn choose_broker(&mut self, landlock: u32) {
        self.has_broker = self.ip == Ip::Brokered || (self.has_unix && landlock < abi::UNIX);
    }

    pub fn may_serve(&self) -> bool {
        self.local || !self.listen.is_empty() || self.ip == Ip::Unrestricted
    }
}

impl Planner<'_> {
    pub(super) fn network(&mut self, grants: &[Grant], landlock: u32) -> Network {
        let mut network = Network::default();
        let mut needs_ip = Vec::new();
        for rule in self.policy.rules() {
            match rule {
                Rule::Resolve(name, ip) => network.resolve.push((name.clone(), *ip)),
                Rule::Allow(endpoint) => network.allow.push(endpoint.clone()),
                Rule::Ask => network.asks = true,
                Rule::Local => network.local = true,
                Rule::Listen(port) => network.listen.push(*port),
                Rule::SecretHost(name, host) if self.is_left_out(name) => {
                    network.allow.push(host.clone())
                }
                Rule::SecretHost(name, _)
                    if network
                        .secrets
                        .last()
                        .is_none_or(|s| s.name != name.as_str()) =>
                {
                    network.secrets.push(self.secret(name.as_str()));
                }
                Rule::HostRequest(..) | Rule::LoginUrl(..) | Rule::LoginHost(..) => {
                    network.allow.extend(rule.reached().cloned())
                }
                _ => continue,
            }
            if !matches!(rule, Rule::Resolve(..)) {
                needs_ip.push(rule);
            }
        }
        network.inspected = Vec::from_iter(self.policy.inspected_hosts());
        let has_login = self
            .policy
            .rules()
            .iter()
            .any(|it| matches!(it, Rule::LoginUrl(..)));
        network.logins = super::stores::logins_directory(self.context).filter(|_| has_login);
        self.check_providers();
        self.unbind_redirected_keys(&mut network);
        let (host, is_unrestricted) = (self.host, self.policy.has(&Rule::Unrestricted));
        let is_nested = || matches!(host.listener(), Ok(Listener::Outer(_)));
        let has_namespace = || host.namespaces().as_ref().is_ok_and(|it| it.net);
        let needs_broker = || landlock < abi::UNIX || !(is_unrestricted || has_namespace());
        // Presets ask for it, and a run inside another is safe and useful without.
        if network.local && needs_broker() && is_nested() {
            let reason = "inside another run it is not granted, so the program's own servers may be out of reach";
            let remedy = "with net.local = false, this is not said";
            self.cannot_enforce(Outcome::Warned, &Rule::Local, reason, remedy);
            network.local = false;
            needs_ip.retain(|it| **it != Rule::Local);
        }
        if is_unrestricted {
            network.ip = Ip::Unrestricted;
        } else if !needs_ip.is_empty() {
            match host.namespaces() {
                Ok(namespaces) if namespaces.net => network.ip = Ip::Private,
                _ if is_nested() => {
                    for rule in needs_ip {
                        let reason = "it takes a broker for the network, and the outer run has the only seccomp listener";
                        let remedy = "move it to the outer policy, and here write net.unrestricted = true and env.keep = [\"*_PROXY\", \"*_proxy\"]";
                        self.cannot_enforce(Outcome::Droppable, rule, reason, remedy);
                    }
                    network = Network::default();
                }
                _ if landlock >= abi::TCP => network.ip = Ip::Brokered,
                _ => {
                    for rule in needs_ip {
                        let reason = "it takes a network namespace or Landlock's TCP rules, and this host has neither";
                        let remedy = "use Linux 6.7 or later, or allow user namespaces: see `sectool doctor`";
                        self.cannot_enforce(Outcome::Droppable, rule, reason, remedy);
                    }
                    network = Network::default();
                }
            }
        }
        network.is_adjustable = self.context.start.is_some()
            && matches!(network.ip, Ip::Private | Ip::Brokered)
            && !self.host.is_mac();
        network.has_unix = network.local || grants.iter().any(|g| g.access == Access::Connect);
        network.choose_broker(landlock);
        network
    }

    fn is_left_out(&self, secret: &Variable) -> bool {
        self.context.variable(secret.as_str()).is_none()
            && self.policy.has(&Rule::SecretOptional(secret.clone()))
    }

    fn secret(&mut self, name: &str) -> Secret {
        let mut secret = Secret {
            name: name.into(),
            hosts: Vec::new(),
            requests: Vec::new(),
        };
        for rule in self.policy.rules() {
            match rule {
                Rule::SecretHost(of, host) if of.as_str() == name => {
                    secret.hosts.push(host.clone())
                }
                Rule::SecretRequest(of, r) if of.as_str() == name => {
                    secret.requests.push(r.clone())
                }
                _ => {}
            }
        }
        if self.context.variable(name).is_none() {
            let (subject, reason) = (format!("secrets.{name}"), format!("${name} is not set"));
            self.cannot_enforce(
                Outcome::Refused,
                &*subject,
                reason,
                "set it in the loader's environment",
            );
        }
        secret
    }
}
