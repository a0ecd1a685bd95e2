//! A policy, resolved for this directory, environment and host.
//!
//! Planning looks at the machine and changes nothing on it. The loader enforces the result, and
//! `sectool` reports on the same one.
#![forbid(unsafe_code)]

mod aliases;
mod context;
mod credentials;
pub mod decide;
mod environment;
pub mod error;
mod glob;
mod grants;
mod host;
mod layers;
mod libraries;
mod masks;
mod network;
mod paths;
pub mod platform;
pub mod program;
mod providers;
mod requirement;
mod resolve;
mod restrictions;
mod scratch;
pub mod seatbelt;
mod stand_ins;
mod stored_restrictions;
mod stores;
mod symlinks;
mod view;

pub use context::Context;
pub use context::repository::elsewhere as repository_outside;
pub use environment::Environment;
pub use grants::{Access, Grant};
pub use host::{Host, IdealHost, MissingFeature, Mount, Namespaces, abi};
pub use layers::{Layers, REVIEW, Review, Reviewed, is_review_name};
pub use masks::Effect;
pub use network::{DNS_PORT, Ip, Network};
pub use paths::{in_process_directory, within};
pub use requirement::Requirement;
pub use resolve::Kind;
pub use restrictions::Restriction;
pub use scratch::Scratch;
pub use stored_restrictions::StoredRestriction;
pub use stores::stores;
pub use view::{Bind, RESOLV_CONF, TERMINALS, TMP, View};

use policy_format::{Limit, Policy, Rule};
use resolve::{Place, Resolver};
use std::fmt::Display;
use std::path::PathBuf;

pub struct Plan {
    pub policy: Policy,
    pub level: Level,
    /// Whether seccomp reports each access, so that `--explain` can name the denied ones.
    pub is_explained: bool,
    /// The version of Landlock, or 0.
    pub landlock: u32,
    pub cwd: PathBuf,
    pub grants: Vec<Grant>,
    pub restrictions: Vec<Restriction>,
    pub layers: Layers,
    pub view: Option<View>,
    pub network: Network,
    pub environment: Environment,
    pub scratch: Scratch,
    /// The cgroup in which the run gets its own.
    pub cgroup: Option<PathBuf>,
    /// The part that only a plan for macOS has.
    pub seatbelt: Option<seatbelt::Seatbelt>,
    /// The rules that this plan does not enforce. Most are a reason to refuse the run.
    pub unenforced: Vec<UnenforcedRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Landlock and seccomp, or Seatbelt, then exec.
    Direct,
    /// A user and a mount namespace first, in the same process.
    View,
    /// A process of the loader stays outside the sandbox for as long as the program runs.
    Supervised,
}

/// A rule or an option that this host cannot enforce.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnenforcedRule {
    pub outcome: Outcome,
    pub requirement: Requirement,
    pub reason: String,
    pub remedy: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The run starts, with a warning.
    Warned,
    /// The run starts only with `--best-effort`, which drops the rule.
    Droppable,
    Refused,
}

impl Display for UnenforcedRule {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{}\n  {}\n  {}",
            self.requirement, self.reason, self.remedy
        )
    }
}

struct Planner<'a> {
    policy: &'a Policy,
    context: &'a Context,
    host: &'a dyn Host,
    resolver: Resolver,
    unenforced: Vec<UnenforcedRule>,
}

impl Plan {
    pub fn new(policy: Policy, context: &Context, host: &dyn Host) -> Plan {
        Plan::with_review(policy, context, host, None)
    }

    pub fn with_review(
        policy: Policy,
        context: &Context,
        host: &dyn Host,
        review: Option<&Review>,
    ) -> Plan {
        if host.is_mac() {
            return seatbelt::plan(policy, context, review);
        }
        let (resolver, unenforced) = (Resolver::default(), Vec::new());
        let mut planner = Planner {
            policy: &policy,
            context,
            host,
            resolver,
            unenforced,
        };
        let landlock = host.landlock().unwrap_or_else(|missing| {
            planner.needs_feature(Outcome::Refused, "any policy", &missing);
            0
        });
        let mut environment = Environment::new(&policy, context);

        let mut grants = planner.grants();
        grants.extend(planner.program_files(&grants, &environment.0));
        let mut restrictions = planner.restrictions();
        restrictions.extend(planner.loader_restrictions(&grants));
        let layers = planner.layers(review, &mut grants, &mut restrictions);
        masks::shrink(&mut grants, &restrictions);
        let masks = planner.masks(&grants, &restrictions, &layers.made_stores);

        let mut network = planner.network(&grants, landlock);
        let cgroup = planner.cgroup();
        let is_supervised = network.ip == Ip::Private
            || network.has_broker
            || cgroup.is_some()
            || layers.need_supervisor()
            || policy.limit(Limit::WallTime).is_some()
            || (context.log.is_some() && !context.is_explained);

        let protects_metadata = policy.has(&Rule::ProtectMetadata);
        let wants_view =
            is_supervised || protects_metadata || !masks.is_empty() || !layers.throwaway.is_empty();
        let namespaces = wants_view.then(|| host.namespaces().as_ref());
        if let Some(Err(missing)) = namespaces {
            planner.split(&mut grants, &restrictions, &masks, missing);
            if protects_metadata {
                planner.needs_feature(Outcome::Droppable, &Rule::ProtectMetadata, missing);
            }
        }
        let namespaces = namespaces.and_then(Result::ok);
        // `--explain` counts only after the view is chosen, so that it does not change the run's files.
        let is_supervised = is_supervised || context.is_explained;
        if context.is_explained {
            network.show_targets(namespaces.is_some_and(|have| have.net), landlock);
        }
        let scratch = planner.scratch(
            &mut grants,
            &mut environment,
            &network,
            namespaces.is_some(),
        );
        let view = namespaces.map(|have| View::new(&grants, &masks, is_supervised && have.pid));
        if view.as_ref().is_some_and(|view| view.has_own_terminals) {
            // `ttyname` searches it for the terminal that the run started on.
            let devices = Place::new("/dev".into(), Kind::Directory);
            grants.push(Grant::implied(devices, Access::List));
        }
        let level = match view {
            _ if is_supervised => Level::Supervised,
            Some(_) => Level::View,
            None => Level::Direct,
        };
        let (cwd, unenforced) = (context.cwd.clone(), planner.unenforced);
        Plan {
            policy,
            level,
            is_explained: context.is_explained,
            landlock,
            cwd,
            grants,
            restrictions,
            layers,
            view,
            network,
            environment,
            scratch,
            cgroup,
            seatbelt: None,
            unenforced,
        }
    }

    /// Whether seccomp reports calls to the supervisor.
    pub fn has_listener(&self) -> bool {
        self.network.has_broker || self.is_explained
    }

    /// The unenforced rules for which the loader refuses to start the program.
    pub fn refusals(&self, best_effort: bool) -> impl Iterator<Item = &UnenforcedRule> {
        self.unenforced
            .iter()
            .filter(move |unenforced| match unenforced.outcome {
                Outcome::Warned => false,
                Outcome::Droppable => !best_effort,
                Outcome::Refused => true,
            })
    }
}

impl Planner<'_> {
    fn cgroup(&mut self) -> Option<PathBuf> {
        let mut limits = vec![Limit::Memory, Limit::Processes];
        limits.retain(|limit| self.policy.limit(*limit).is_some());
        if limits.is_empty() {
            return None;
        }
        let found = self.host.cgroup(&limits);
        for rule in self.policy.rules() {
            if let (Rule::Limit(Limit::Memory | Limit::Processes, _), Err(missing)) = (rule, &found)
            {
                self.needs_feature(Outcome::Droppable, rule, missing);
            }
        }
        found.ok()
    }

    fn needs_feature(
        &mut self,
        outcome: Outcome,
        requirement: impl Into<Requirement>,
        missing: &MissingFeature,
    ) {
        self.cannot_enforce(
            outcome,
            requirement,
            format!("it takes {}", missing.what),
            missing.remedy,
        );
    }

    fn cannot_enforce(
        &mut self,
        outcome: Outcome,
        requirement: impl Into<Requirement>,
        reason: impl Into<String>,
        remedy: &'static str,
    ) {
        let (requirement, reason) = (requirement.into(), reason.into());
        let unenforced = UnenforcedRule {
            outcome,
            requirement,
            reason,
            remedy,
        };
        if self.unenforced.last() != Some(&unenforced) {
            self.unenforced.push(unenforced);
        }
    }
}
