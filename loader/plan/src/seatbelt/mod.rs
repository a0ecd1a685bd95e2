//! Planning for macOS. It works on any host, and docs/macos.md describes the result.

mod dylibs;
mod pins;
mod profile;
mod syntax;
mod unnameable;

pub use pins::{Pin, Seatbelt};
pub use profile::{Run, profile};

use super::grants::{Access, Grant};
use super::host::{Host, Listener, MissingFeature, Mount, Namespaces, abi};
use super::planner::Planner;
use super::resolve::{Kind, Place, Resolver};
use super::restrictions::Restriction;
use super::{Context, Environment, Ip, Layers, Level, Outcome, Plan};
use super::{Network, Requirement, Review, masks};
use policy_format::{Fs, Limit, Policy, Rule};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;

/// What every program needs to start: the dynamic linker, and the cache that holds the system's libraries.
const LINKER: [&str; 3] = [
    "/usr/lib",
    "/System/Library/dyld",
    "/System/Volumes/Preboot/Cryptexes/OS",
];

/// The host for planning on macOS, where every machine offers the same features.
pub struct Mac {
    namespaces: Result<Namespaces, MissingFeature>,
    listener: Result<Listener, MissingFeature>,
    mounts: Result<Vec<Mount>, String>,
}

impl Default for Mac {
    fn default() -> Mac {
        Mac {
            namespaces: Err(only_linux_has("namespaces")),
            listener: Err(only_linux_has("seccomp")),
            mounts: Ok(Vec::new()),
        }
    }
}

fn only_linux_has(what: &str) -> MissingFeature {
    MissingFeature {
        what: format!("{what}, which macOS lacks"),
        remedy: "remove the rule; --best-effort runs without it",
    }
}

impl Host for Mac {
    fn is_mac(&self) -> bool {
        true
    }

    fn landlock(&self) -> Result<u32, MissingFeature> {
        Err(only_linux_has("Landlock"))
    }

    fn namespaces(&self) -> &Result<Namespaces, MissingFeature> {
        &self.namespaces
    }

    fn listener(&self) -> &Result<Listener, MissingFeature> {
        &self.listener
    }

    fn cgroup(&self, _: &[Limit]) -> Result<PathBuf, MissingFeature> {
        Err(only_linux_has("a cgroup"))
    }

    fn mounts(&self) -> &Result<Vec<Mount>, String> {
        &self.mounts
    }
}

pub(crate) fn plan(policy: Policy, context: &Context, review: Option<&Review>) -> Plan {
    let mut planner = Planner {
        policy: &policy,
        context,
        host: &Mac::default(),
        resolver: Resolver::default(),
        unenforced: Vec::new(),
    };
    planner.refuse_linux_only_rules(review);
    let mut grants = planner.grants();
    let home = planner.home(&mut grants);
    let mut environment = Environment::new(&policy, context, home.as_ref());
    let linker = LINKER.map(|dir| Place::new(dir.into(), Kind::Directory));
    grants.extend(linker.map(|place| Grant::implied(place, Access::Read)));
    grants.extend(planner.mach_o_files(&environment));
    let mut restrictions = planner.restrictions(&grants);
    restrictions.extend(planner.loader_restrictions(&grants));
    planner.keep_throwaway_unchanged(&mut restrictions);
    masks::shrink(&mut grants, &restrictions);

    // Seatbelt has rules for ports and for Unix sockets, as the latest Landlock does, and needs no broker.
    let mut network = planner.network(&grants, abi::UNIX);
    network.has_broker = false;
    let scratch = planner.scratch(
        &mut grants,
        &mut environment,
        home.as_ref(),
        &network,
        false,
    );
    let ways = planner.resolve_patterns(&mut restrictions);
    planner.except_from_guards(&mut restrictions);
    let exempt = planner.exceptions(Fs::Exempt);
    restrictions
        .iter_mut()
        .filter(|it| it.has_exemptions())
        .for_each(|it| it.exceptions.clone_from(&exempt));
    planner.leave_out_unnameable(&mut grants, &mut restrictions);
    let pins = planner.pins(&grants, &restrictions, &ways);

    let is_supervised = network.has_gateway()
        || context.is_reported
        || policy.limit(Limit::WallTime).is_some()
        || context.log.is_some()
        || context.recording.is_some();
    let unenforced = planner.unenforced;
    Plan {
        policy,
        level: match is_supervised {
            true => Level::Supervised,
            false => Level::Direct,
        },
        is_explained: false,
        is_reported: context.is_reported,
        landlock: 0,
        cwd: context.cwd.clone(),
        start: context.start().into(),
        home,
        grants,
        restrictions,
        files: None,
        brokers_signals: false,
        layers: Layers::default(),
        view: None,
        network,
        environment,
        scratch,
        cgroup: None,
        dropped_variables: Vec::new(),
        seatbelt: Some(Seatbelt { pins }),
        unenforced,
    }
}

impl Planner<'_> {
    fn refuse_linux_only_rules(&mut self, review: Option<&Review>) {
        let (policy, context) = (self.policy, self.context);
        let mut refuse = |requirement: Requirement, what: &str| {
            let reason = format!("it takes {}", only_linux_has(what).what);
            self.cannot_enforce(
                Outcome::Refused,
                requirement,
                reason,
                "leave it out on a Mac",
            );
        };
        if review.is_some() {
            refuse(Requirement::Review, "copy-on-write layers");
        }
        if context.is_explained {
            refuse("--explain".into(), "seccomp");
        }
        for rule in policy.rules() {
            match rule {
                Rule::Strict | Rule::DenyCall(_) | Rule::Kill => refuse(rule.into(), "seccomp"),
                Rule::Ask => refuse(rule.into(), "`sectool watch`"),
                _ => {}
            }
        }
        self.cgroup();
    }

    /// macOS has no layers, so under `--best-effort` a directory of `fs.throwaway` is read-only.
    fn keep_throwaway_unchanged(&mut self, restrictions: &mut [Restriction]) {
        for restriction in restrictions.iter_mut().filter(|r| r.kind == Fs::Throwaway) {
            let missing = MissingFeature {
                remedy: "use `write`; with --best-effort the place is read-only",
                ..only_linux_has("copy-on-write layers")
            };
            self.needs_feature(Outcome::Droppable, &restriction.requirement, &missing);
            restriction.kind = Fs::ReadOnly;
        }
    }

    /// Resolves the symlinks in each pattern's root, since Seatbelt matches real paths. Returns those roots.
    fn resolve_patterns(&mut self, restrictions: &mut [Restriction]) -> Vec<Option<Place>> {
        let resolve = |restriction: &mut Restriction| {
            let glob = restriction.glob.as_mut()?;
            let root = self.resolver.resolve(&glob.root).ok();
            let root = root.filter(|root| !root.is_blocked);
            glob.root = match &root {
                Some(root) => root.path.clone(),
                None => glob.root.components().collect(),
            };
            root
        };
        restrictions.iter_mut().map(resolve).collect()
    }
}

/// The ports on loopback that `rule` lets the program connect to without the gateway. Seatbelt
/// knows no address but "localhost".
pub(super) fn direct_ports(rule: &Rule, network: &Network) -> Vec<u16> {
    let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let loopback = loopback.map(policy_format::net::Host::Ip);
    let mut ports = match rule {
        _ if network.ip == Ip::Unrestricted => Vec::new(),
        Rule::Listen(port) => vec![*port],
        Rule::Allow(entry) if loopback.iter().any(|host| entry.hosts.contains(host)) => {
            entry.port.map_or(vec![80, 443], |port| vec![port])
        }
        _ => Vec::new(),
    };
    // The gateway must see each request to a host that has rules for them.
    ports.retain(|port| {
        !network
            .inspected
            .iter()
            .any(|it| loopback.iter().any(|host| it.matches(host, *port)))
    });
    ports
}
