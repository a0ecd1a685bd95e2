//! Decisions about hosts. `Endpoint::matches` decides here, in the gateway and in the broker alike.

use super::{Cause, Caveat, Decider, Decision};
use crate::Ip;
use policy_format::Rule;
use policy_format::net::Host;
use std::net::Ipv4Addr;

impl<'a> Decider<'a> {
    /// A TCP connection.
    pub fn host(&self, host: &Host, port: u16) -> Decision<'a> {
        let pins = &self.plan.network.resolve;
        let is_pinned = matches!(host, Host::Name(name) if pins.iter().any(|pin| pin.0 == *name));
        let loopback = Host::Ip(Ipv4Addr::LOCALHOST.into());
        let host = match host {
            // The program finds this name in /etc/hosts, and the gateway takes no name to loopback.
            Host::Name(name) if name.as_str() == "localhost" && !is_pinned => &loopback,
            _ => host,
        };
        let mut decision = self.reach(host, port, is_pinned);
        if self.plan.seatbelt.is_some() {
            decision = super::seatbelt::host(self, host, port, decision);
        }
        self.unless_calls_denied(
            &["connect"],
            self.unless_calls_denied(&["socket"], decision),
        )
    }

    /// A connection to an abstract Unix socket of the host.
    pub fn abstract_socket(&self) -> Decision<'a> {
        Decision::denied(Cause::AbstractSocket)
    }

    fn reach(&self, host: &Host, port: u16, is_pinned: bool) -> Decision<'a> {
        let ip = self.plan.network.ip;
        // A host that cannot keep these rules leaves the network closed.
        let rules = self.plan.policy.rules().iter().filter(|_| ip != Ip::Closed);
        let listed = rules.clone().find(|rule| {
            rule.reached()
                .map_or(**rule == Rule::Unrestricted, |it| it.matches(host, port))
        });
        if let Some(rule) = listed {
            return Decision::allowed(Cause::Granted(rule)).with_caveat(match (host, ip) {
                (Host::Name(_), Ip::Brokered) => Some(Caveat::ThroughProxy),
                (Host::Name(_), Ip::Private) if !is_pinned => Some(Caveat::PublicAddress),
                _ => None,
            });
        }
        let is_loopback = matches!(host, Host::Ip(ip) if ip.is_loopback());
        let mut serving = rules.filter(|rule| [Rule::Local, Rule::Listen(port)].contains(rule));
        if let Some(rule) = serving.next().filter(|_| is_loopback) {
            return Decision::allowed(Cause::Granted(rule)).with_caveat(Some(Caveat::OwnServers));
        }
        let entry = match (host, port) {
            (Host::Name(name), 80 | 443) => name.to_string(),
            _ => format!("{host}:{port}"),
        };
        Decision::denied_without(Cause::Ungranted, entry.parse().ok().map(Rule::Allow))
    }
}
