//! Whether one policy is within another.
//!
//! Each rule that only one of the two has must be shown harmless, or it counts as wider. Nothing
//! here looks at a machine: docs/ci.md lists the assumptions that this needs.

mod accounts;
mod files;
mod network;
mod patterns;
mod proof;
mod variables;

pub(crate) use patterns::within;

use crate::syscalls::{Class, Syscall};
use crate::{Fs, Policy, Rule};
use proof::{Pair, Proof, require};
use std::fmt::{self, Display};

/// A rule by which the new policy may allow more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Widening {
    pub rule: Rule,
    /// The rule is the old policy's, and the new one lacks it.
    pub is_dropped: bool,
    pub reason: &'static str,
}

impl Display for Widening {
    /// One line, safe on a terminal.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let dropped = if self.is_dropped { " is missing" } else { "" };
        write!(f, "{}{dropped}: {}", self.rule, self.reason)
    }
}

/// Each way in which `new` may allow more than `old`.
///
/// A launcher's command is not compared: like an executable's code, it runs within the policy.
pub fn widenings(old: &Policy, new: &Policy) -> Vec<Widening> {
    let pair = Pair { old, new };
    let added = new.rules().iter().filter(|rule| !old.has(rule));
    let dropped = old.rules().iter().filter(|rule| !new.has(rule));
    (added.map(|rule| (rule, false, pair.added(rule))))
        .chain(dropped.map(|rule| (rule, true, pair.dropped(rule))))
        .filter_map(|(rule, is_dropped, proof)| {
            proof.err().map(|reason| Widening {
                rule: rule.clone(),
                is_dropped,
                reason,
            })
        })
        .collect()
}

const UNKNOWN: Proof = Err("this release cannot compare such a rule");

impl Pair<'_> {
    fn added(&self, rule: &Rule) -> Proof {
        let is_open = self.old.has(&Rule::Unrestricted);
        match rule {
            // `sectool run` adds an agent's preset, which then shares its state with the host.
            Rule::PrivateHome(false) => require(
                !self.old.has(&Rule::PrivateHome(true)),
                "agents and tools use the host's own state",
            ),
            // Without a private home, its `cache` and `state` have become grants, and are judged as such.
            Rule::Name(_)
            | Rule::ProtectMetadata
            | Rule::PrivateHome(_)
            | Rule::Fs(Fs::State, _) => Ok(()),
            Rule::Fs(Fs::Exempt, path) => self.exemption(path),
            Rule::OpenMetadata => Err("metadata outside the write grants can be changed"),
            Rule::Strict | Rule::DenyCall(_) | Rule::Kill => Ok(()),
            Rule::Fs(kind, _) if kind.is_restriction() => Ok(()),
            Rule::Fs(Fs::Unguard, path) => self.exception(path),
            Rule::Fs(kind, path) => self.grant(*kind, path),
            Rule::Unix(path) => self.socket(path),
            Rule::MacFs(kind, path) => self.mac_grant(*kind, path),
            Rule::MacService(_) => Err("it opens a service of macOS"),
            Rule::MacOpen => Err("on macOS, the program can start applications outside"),
            Rule::MacLoopback => require(is_open, "on macOS, it opens the host's servers"),
            Rule::Allow(endpoint) => self.endpoint(endpoint),
            Rule::Resolve(name, _) => self.pin(name, "it leads an allowed name to this address"),
            Rule::Ask => require(is_open, "any host can be allowed during a run"),
            Rule::Listen(_) => require(is_open, "the host can connect to this port"),
            // `unrestricted` does not cover the Unix sockets that this opens.
            Rule::Local => Err("the program's processes can serve and reach each other"),
            Rule::Unrestricted => Err("it opens the whole network"),
            Rule::Keep(names) => self.kept(names),
            Rule::Set(name, _) => variables::assigned(name),
            Rule::Expand(name, value) => variables::assigned(name).and(self.expanded(value)),
            // Without its value a secret is a plain `allow`, which its hosts imply anyway.
            Rule::SecretOptional(_) => Ok(()),
            Rule::SecretHost(name, host) => self.secret_host(name, host),
            Rule::SecretRequest(name, request) => self.secret_request(name, request),
            // A `false` that replaces a `true` is judged by the rule that is dropped.
            Rule::SecretExclusive(..) => Ok(()),
            Rule::HostRequest(host, request) => self.host_request(host, request),
            Rule::Push(repository, branches) => self.push(repository, branches.as_ref()),
            Rule::LoginUrl(..) | Rule::LoginHost(..) => {
                Err("the program can use your stored login there")
            }
            Rule::AllowCall(call) => require(
                permits(self.old, *call) && call.name() != "unshare" || !permits(self.new, *call),
                "it allows more system calls",
            ),
            Rule::Limit(limit, amount) => require(
                self.old.limit(*limit).is_none_or(|old| *amount <= old),
                "the limit is higher",
            ),
            _ => UNKNOWN,
        }
    }

    fn dropped(&self, rule: &Rule) -> Proof {
        match rule {
            Rule::Name(_) | Rule::Keep(_) | Rule::AllowCall(_) => Ok(()),
            Rule::Allow(_) | Rule::Ask | Rule::Local | Rule::Listen(_) => Ok(()),
            Rule::Unix(_) | Rule::Unrestricted | Rule::SecretOptional(_) => Ok(()),
            Rule::MacFs(..) | Rule::MacService(_) | Rule::MacOpen | Rule::MacLoopback => Ok(()),
            Rule::Fs(kind, path) => self.restriction(*kind, path),
            Rule::ProtectMetadata | Rule::OpenMetadata | Rule::PrivateHome(_) => Ok(()),
            // A pin to another address is judged as an added rule, and so is another limit.
            Rule::Resolve(..) if self.new.rules().iter().any(|r| r.competes_with(rule)) => Ok(()),
            Rule::Resolve(name, _) => self.pin(name, "DNS decides where this allowed name leads"),
            Rule::Limit(limit, _) => require(self.new.limit(*limit).is_some(), "there is no limit"),
            Rule::Set(name, _) | Rule::Expand(name, _) => {
                variables::assigned(name).and(self.still_hidden(name))
            }
            Rule::SecretHost(name, _) => self
                .still_hidden(name)
                .and(self.not_copied(name))
                .and(self.still_exclusive(rule)),
            Rule::LoginUrl(_, url) => self
                .out_of_reach(&url.server)
                .and(self.still_exclusive(rule)),
            Rule::SecretExclusive(..) | Rule::LoginHost(..) => self.still_exclusive(rule),
            Rule::HostRequest(host, _) => self.host_still_limited(host),
            Rule::Push(repository, branches) => {
                self.pushes_still_limited(repository, branches.as_ref())
            }
            Rule::SecretRequest(name, _) => self.requests_still_limited(name),
            Rule::Strict => Err("the default profile allows more system calls"),
            Rule::DenyCall(call) => require(!permits(self.new, *call), "the call is allowed"),
            Rule::Kill => Err("the program outlives a forbidden system call"),
            _ => UNKNOWN,
        }
    }
}

fn permits(policy: &Policy, call: Syscall) -> bool {
    let is_in_profile = match call.class() {
        Class::Start => true,
        Class::Usual => !policy.has(&Rule::Strict),
        Class::Danger | Class::Absent => false,
    };
    (is_in_profile || policy.has(&Rule::AllowCall(call))) && !policy.has(&Rule::DenyCall(call))
}
