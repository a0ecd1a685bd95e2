//! Making a plan: the steps of the planner, in order.

use crate::file_rules::is_shared_directory;
use crate::planner::Planner;
use crate::resolve::{Place, Resolver};
use crate::{
    Access, Context, Environment, Grant, Host, Ip, Kind, Level, Outcome, Plan, Review, View,
};
use crate::{Listener, Reported, abi, masks, seatbelt};
use policy_format::{Limit, Policy, Rule};

impl Plan {
    pub fn new(policy: Policy, context: &Context, host: &dyn Host) -> Plan {
        Plan::with_review(policy, context, host, None)
    }

    /// The plan that a Mac would make, on any host.
    pub fn for_mac(policy: Policy, context: &Context) -> Plan {
        seatbelt::plan(policy, context, None)
    }

    pub fn with_review(
        policy: Policy,
        context: &Context,
        host: &dyn Host,
        review: Option<&Review>,
    ) -> Plan {
        // The loader for Linux holds no code for Seatbelt.
        if cfg!(target_os = "macos") && host.is_mac() {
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
        let mut grants = planner.grants();
        let home = planner.home(&mut grants);
        let mut environment = Environment::new(&policy, context, home.as_ref());
        grants.extend(planner.program_files(&grants, &environment.0));
        let mut restrictions = planner.restrictions(&grants);
        restrictions.extend(planner.loader_restrictions(&grants));
        let layers = planner.layers(review, &mut grants, &mut restrictions);
        masks::shrink(&mut grants, &restrictions);
        let guards = planner.guards(&grants, &mut restrictions, &layers);
        let mut files = planner.restrict_by_name(&grants, &mut restrictions);
        files.guards = guards;
        let is_recorded = context.recording.is_some();
        files.recorded =
            (is_recorded && host.listener() == &Ok(Listener::Free)).then(|| context.cwd.clone());
        let masks = planner.masks(&grants, &restrictions, layers.store.as_ref());

        let mut network = planner.network(&grants, landlock);
        let cgroup = planner.cgroup();
        // Before Linux 6.12 it takes a pid namespace or the broker to keep signals inside the run.
        let is_unscoped = (1..abi::SCOPES).contains(&landlock);
        let has_pid_namespace = || host.namespaces().as_ref().is_ok_and(|have| have.pid);
        let brokers_signals =
            is_unscoped && !has_pid_namespace() && host.listener() == &Ok(Listener::Free);
        let is_supervised = network.ip == Ip::Private
            || network.has_broker
            || (files.has_names() && !files.is_handed_over)
            || brokers_signals
            || (is_unscoped && has_pid_namespace())
            || home.is_some()
            || is_recorded
            || cgroup.is_some()
            || layers.need_supervisor()
            || policy.limit(Limit::WallTime).is_some()
            || ((context.log.is_some() || context.is_reported) && !context.is_explained);

        let wants_view = is_supervised
            || !policy.has(&Rule::OpenMetadata)
            || !masks.is_empty()
            || !layers.throwaway.is_empty()
            || grants.iter().any(|it| is_shared_directory(&it.place.path));
        let namespaces = wants_view.then(|| host.namespaces().as_ref());
        if let Some(Err(missing)) = namespaces {
            planner.split(&mut grants, &restrictions, &masks, missing);
            planner.stand_in_for_view(&grants, &mut files);
        }
        let namespaces = namespaces.and_then(Result::ok);
        // This run takes the only listener, so a run inside it needs this one's broker for its metadata.
        files.protects_metadata |= network.has_broker && !policy.has(&Rule::OpenMetadata);
        let has_file_broker = files.protects_metadata || files.reported() > Reported::Metadata;
        // `--explain` counts only after the view is chosen, so that it does not change the run's files.
        let is_supervised =
            is_supervised || (has_file_broker && !files.is_handed_over) || context.is_explained;
        if context.is_explained {
            network.show_targets(namespaces.is_some_and(|have| have.net), landlock);
        }
        let scratch = planner.scratch(
            &mut grants,
            &mut environment,
            home.as_ref(),
            &network,
            namespaces.is_some(),
        );
        let view = namespaces.map(|have| View {
            has_ipc_namespace: network.local && is_supervised,
            ..View::new(&grants, &masks, is_supervised && have.pid)
        });
        if home.is_some() && files.reported() == Reported::Reads {
            files.ease(context);
        }
        if view.as_ref().is_some_and(|view| view.has_own_terminals) {
            // `ttyname` searches it for the terminal that the run started on.
            let devices = Place::new("/dev".into(), Kind::Directory);
            grants.push(Grant::implied(devices, Access::List));
        }
        if has_file_broker {
            // A view leaves open the files that the program inherits.
            files.protects_metadata |= !policy.has(&Rule::OpenMetadata);
            files.divide(&grants, view.as_ref(), &scratch);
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
            is_reported: context.is_reported,
            landlock,
            cwd,
            start: context.start().into(),
            home,
            grants,
            restrictions,
            files: has_file_broker.then_some(files),
            brokers_signals,
            layers,
            view,
            network,
            dropped_variables: if context.is_explained {
                environment.dropped(context)
            } else {
                Vec::new()
            },
            environment,
            scratch,
            cgroup,
            seatbelt: None,
            unenforced,
        }
    }
}
