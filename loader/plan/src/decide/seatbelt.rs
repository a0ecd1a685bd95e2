//! Decisions for macOS, where rules apply to names, whether or not they exist at launch.

use super::index::restrictors;
use super::walk::Walk;
use super::{Cause, Caveat, Decider, Decision, Fix, Operation, Restrictor};
use crate::seatbelt::direct_ports;
use crate::{Ip, within};
use policy_format::net::Host;
use policy_format::{Fs, Rule};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;

pub(super) fn path<'a>(
    decider: &Decider<'a>,
    operation: Operation,
    walk: &Walk<'a>,
) -> Decision<'a> {
    let (plan, path) = (decider.plan, walk.path.as_path());
    let restrictor = decider.covering(operation, path);
    if let Some(by) = restrictor.or_else(|| decider.matching(operation, path)) {
        let denied = Decision::denied(Cause::Restricted(by));
        return match by {
            Restrictor::Rule(Rule::Fs(Fs::Guard, _)) => Decision {
                fix: (decider.pattern(path)).map(|it| Fix::Add(Rule::Fs(Fs::Unguard, it))),
                ..denied
            },
            _ => denied,
        };
    }
    let mut pins = plan.seatbelt.iter().flat_map(|seatbelt| &seatbelt.pins);
    let pin = pins.find(|pin| pin.path == path && operation.is_on_entry());
    if let Some(pin) = pin.filter(|pin| pin.is_sealed || operation == Operation::Remove) {
        return Decision::denied(Cause::Pinned(restrictors(plan)[pin.restriction]));
    }
    let mut rights = decider.rights(walk, operation.is_on_entry().into());
    let right = rights.find(|right| operation.is_given_by(right.access));
    let is_in_temp = plan.scratch.temp.iter().any(|temp| within(path, temp));
    let local = decider.stated(&Rule::Local).filter(|_| is_in_temp);
    Decision::allowed(match (right, operation, local) {
        (Some(right), ..) => right.rule.map_or(Cause::OwnFile, Cause::Granted),
        (_, Operation::Connect, Some(local)) => Cause::Granted(local),
        (_, Operation::List, _) if path == Path::new("/") => Cause::OwnFile,
        (_, Operation::Read | Operation::Write, _) if within(path, "/dev/fd") => Cause::Descriptor,
        _ => return decider.ungranted(operation, walk, Cause::Ungranted),
    })
}

/// `usual` is the answer for a run on the host's network on Linux.
pub(super) fn host<'a>(
    decider: &Decider<'a>,
    host: &Host,
    port: u16,
    usual: Decision<'a>,
) -> Decision<'a> {
    let ip = decider.plan.network.ip;
    let is_localhost = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].map(Host::Ip);
    let is_localhost = is_localhost.contains(host);
    let mut rules = decider.plan.policy.rules().iter();
    let direct = rules.find(|rule| {
        **rule == Rule::MacLoopback || direct_ports(rule, &decider.plan.network).contains(&port)
    });
    match direct.filter(|_| is_localhost) {
        _ if ip == Ip::Unrestricted => usual,
        Some(rule) => Decision::allowed(Cause::Granted(rule)),
        // Seatbelt cannot tell the run's servers from the host's.
        None if usual.caveat == Some(Caveat::OwnServers) => Decision {
            fix: is_localhost.then_some(Fix::Add(Rule::MacLoopback)),
            ..Decision::denied(Cause::Ungranted)
        },
        None if usual.is_allowed => usual.with_caveat(Some(Caveat::ThroughProxy)),
        None => usual,
    }
}
