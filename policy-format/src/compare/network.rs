//! Comparing hosts, `net.resolve` entries, and where secrets may be sent.

use super::proof::{Pair, Proof, require};
use super::variables::{is_secret, reveals};
use crate::env::Variable;
use crate::net::{Endpoint, Host, Hosts, Name, Request};
use crate::{Policy, Rule};

/// All that the gateway lets a program reach.
pub(super) fn endpoints(policy: &Policy) -> impl Iterator<Item = &Endpoint> + Clone {
    policy.rules().iter().filter_map(Rule::reached)
}

fn requests<'a>(policy: &'a Policy, secret: &Variable) -> Vec<&'a Request> {
    let requests = policy.rules().iter().filter_map(|rule| match rule {
        Rule::SecretRequest(name, request) if name == secret => Some(request),
        _ => None,
    });
    requests.collect()
}

impl Pair<'_> {
    pub(super) fn endpoint(&self, endpoint: &Endpoint) -> Proof {
        require(
            self.old.has(&Rule::Unrestricted) || is_among(endpoint, endpoints(self.old)),
            "it reaches another host or port",
        )
    }

    /// A `net.resolve` entry, added or dropped, matters only if its name can be reached.
    pub(super) fn pin(&self, name: &Name, otherwise: &'static str) -> Proof {
        let host = Host::Name(name.clone());
        let is_used =
            self.new.has(&Rule::Ask) || endpoints(self.new).any(|e| e.hosts.contains(&host));
        require(self.old.has(&Rule::Unrestricted) || !is_used, otherwise)
    }

    pub(super) fn secret_host(&self, secret: &Variable, host: &Endpoint) -> Proof {
        // A program that held the value itself could send it wherever it could reach.
        if reveals(self.old, secret.as_str()) {
            return self.endpoint(host);
        }
        let hosts = self.old.rules().iter().filter_map(|rule| match rule {
            Rule::SecretHost(name, host) if name == secret => Some(host),
            _ => None,
        });
        require(
            is_among(host, hosts),
            "the secret is sent to another host or port",
        )
    }

    pub(super) fn secret_request(&self, secret: &Variable, request: &Request) -> Proof {
        let before = requests(self.old, secret);
        require(
            before.is_empty() || before.iter().any(|outer| request_within(request, outer)),
            "the secret is sent with another request",
        )
    }

    pub(super) fn requests_still_limited(&self, secret: &Variable) -> Proof {
        require(
            !is_secret(self.new, secret.as_str()) || !requests(self.new, secret).is_empty(),
            "without `requests`, the secret is sent with any request",
        )
    }
}

pub(super) fn is_among<'a>(
    inner: &Endpoint,
    all: impl Iterator<Item = &'a Endpoint> + Clone,
) -> bool {
    inner.ports().iter().all(|port| {
        all.clone()
            .any(|outer| outer.ports().contains(port) && hosts_within(&inner.hosts, &outer.hosts))
    })
}

/// Names and addresses never cover each other: only a literal opens a private address.
pub(super) fn hosts_within(inner: &Hosts, outer: &Hosts) -> bool {
    match (inner, outer) {
        (Hosts::Name(name) | Hosts::Below(name), Hosts::Below(parent)) if name.is_below(parent) => {
            true
        }
        (Hosts::Range(inner), Hosts::Range(outer)) => {
            inner.prefix >= outer.prefix && outer.contains(inner.first)
        }
        _ => inner == outer,
    }
}

/// A `*` in `inner` is matched as text, which only a `*` in `outer` fits.
pub(super) fn request_within(inner: &Request, outer: &Request) -> bool {
    let inner = inner.to_string();
    let (fixed, is_open_ended) = match inner.strip_suffix("/**") {
        Some(fixed) => (fixed, true),
        None => (inner.as_str(), false),
    };
    (!is_open_ended || outer.to_string().ends_with("/**"))
        && (fixed.split_once(' ')).is_some_and(|(method, path)| outer.matches(method, path))
}
