//! What a policy does with variables and hosts, as far as providers are concerned.

use super::selection::Server;
use super::table::{AGENTS, Agent, Provider};
use crate::net::{Endpoint, Host};
use crate::{Policy, Rule};

pub struct Coverage<'a>(pub &'a Policy);

/// How likely it is that the confined program reads a provider's variables.
#[derive(Clone, Copy, PartialEq)]
pub enum Relevance {
    None,
    /// The policy names neither an agent nor the vendor, but its network is open.
    Possible,
    Likely,
}

impl Coverage<'_> {
    fn any(&self, holds: impl Fn(&Rule) -> bool) -> bool {
        self.0.rules().iter().any(holds)
    }

    pub fn relevance(&self, provider: &Provider) -> Relevance {
        let agents = self.agents();
        if provider.agents.iter().any(|agent| agents.contains(agent)) {
            return Relevance::Likely;
        }
        let is_for_another_agent = !provider.agents.is_empty() && !agents.is_empty();
        let Some(vendor) = provider.vendor.filter(|_| !is_for_another_agent) else {
            return Relevance::None;
        };
        let is_listed = (vendor.host.parse()).is_ok_and(|host| self.lists(&host, 443));
        match self.has_open_network() {
            _ if is_listed || self.is_secret(vendor.key) => Relevance::Likely,
            true if self.passes(vendor.key) => Relevance::Likely,
            true => Relevance::Possible,
            false => Relevance::None,
        }
    }

    fn agents(&self) -> Vec<Agent> {
        let is_named = |marker: &str| {
            self.any(|rule| match rule {
                Rule::Set(name, _) | Rule::Expand(name, _) => name.as_str() == marker,
                Rule::Keep(names) => names.as_str() == marker,
                _ => false,
            })
        };
        let found = AGENTS.iter().filter(|(_, marker)| is_named(marker));
        found.map(|(agent, _)| *agent).collect()
    }

    /// The value that `env.set` gives the variable.
    pub fn set_value(&self, variable: &str) -> Option<&str> {
        self.0.rules().iter().find_map(|rule| match rule {
            Rule::Set(name, value) if name.as_str() == variable => Some(value.as_str()),
            _ => None,
        })
    }

    /// Whether `env.set` or `env.expand` gives the variable a value. It then cannot be a secret.
    pub fn assigns(&self, variable: &str) -> bool {
        self.any(|r| matches!(r, Rule::Set(name, _) | Rule::Expand(name, _) if name.as_str() == variable))
    }

    /// Whether `[env]` gives the program the variable.
    pub fn passes(&self, variable: &str) -> bool {
        self.assigns(variable)
            || self.any(|rule| matches!(rule, Rule::Keep(names) if names.contains(variable)))
    }

    fn hosts_of<'a>(&'a self, secret: &'a str) -> impl Iterator<Item = &'a Endpoint> {
        self.0.rules().iter().filter_map(move |rule| match rule {
            Rule::SecretHost(name, host) if name.as_str() == secret => Some(host),
            _ => None,
        })
    }

    pub fn is_secret(&self, variable: &str) -> bool {
        self.hosts_of(variable).next().is_some()
    }

    /// Whether `key` is a secret that may be sent to `server`.
    pub fn binds(&self, key: &str, server: &Server) -> bool {
        (self.hosts_of(key)).any(|entry| entry.matches(&server.host, server.port))
    }

    pub fn is_unrestricted(&self) -> bool {
        self.0.has(&Rule::Unrestricted)
    }

    fn has_open_network(&self) -> bool {
        self.is_unrestricted() || self.0.has(&Rule::Ask)
    }

    pub fn lists(&self, host: &Host, port: u16) -> bool {
        self.any(|rule| rule.reached().is_some_and(|it| it.matches(host, port)))
    }

    /// With `net.local`, a server on loopback may be one that the run starts itself.
    pub fn may_reach(&self, server: &Server) -> bool {
        let is_loopback = matches!(server.host, Host::Ip(ip) if ip.is_loopback());
        self.lists(&server.host, server.port)
            || self.has_open_network()
            || (is_loopback && self.0.has(&Rule::Local))
    }
}
