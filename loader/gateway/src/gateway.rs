//! The state that all of a run's connections share.

use crate::ask::{self, Ask};
use crate::config::{Config, Env, Error};
use crate::host_rules::HostRules;
use crate::in_flight::{Busy, InFlight};
use crate::log::Log;
use crate::logins::Logins;
use crate::names::Names;
use crate::target::Target;
use crate::{rules, secrets, tls, upstream};
use sandbox_events::TIME_TO_ANSWER;

pub struct Gateway {
    pub(crate) rules: rules::Rules,
    pub(crate) ask: Option<Ask>,
    pub(crate) names: Names,
    pub(crate) in_flight: InFlight,
    pub(crate) upstream: upstream::Upstream,
    pub(crate) secrets: secrets::Secrets,
    pub(crate) hosts: HostRules,
    pub(crate) logins: Logins,
    pub(crate) busy: Busy,
    pub(crate) own_server: Option<crate::config::OwnServer>,
    pub(crate) tls: tls::Tls,
    pub(crate) log: Log,
}

impl Gateway {
    /// Reads the proxy and trust settings of this process. Starts no thread, so a fork may follow.
    pub fn new(config: Config) -> Result<Gateway, Error> {
        Gateway::with_env(config, &|name| std::env::var_os(name))
    }

    /// As `new`, with the settings taken from `env`.
    pub fn with_env(config: Config, env: Env) -> Result<Gateway, Error> {
        let secret_hosts: Vec<_> = config
            .secrets
            .iter()
            .flat_map(|s| s.hosts.clone())
            .collect();
        let allow = [config.allow.as_slice(), &secret_hosts].concat();
        let dials_nothing = allow.is_empty() && config.ask.is_none() && !config.is_adjustable;
        let hosts = HostRules::new(&config.policy);
        let intercepted = [hosts.inspected(), &secret_hosts].concat();
        Ok(Gateway {
            // A run that dials nothing has no use for a proxy, so no setting can stop it.
            upstream: match dials_nothing {
                true => upstream::Upstream::default(),
                false => upstream::Upstream::from_env(env)?,
            },
            secrets: secrets::Secrets::new(config.secrets)?,
            tls: tls::Tls::new(&intercepted, config.more_roots, env)?,
            hosts,
            logins: Logins::open(&config.policy, config.logins.as_deref()),
            busy: Busy::default(),
            own_server: None,
            rules: rules::Rules::new(allow, config.resolve),
            ask: config.ask,
            names: Names::default(),
            in_flight: InFlight::default(),
            log: Log(config.reporter),
        })
    }

    /// Each secret's name, and what the program gets in place of its value.
    pub fn stand_ins(&self) -> impl Iterator<Item = (&str, &str)> {
        self.secrets.stand_ins()
    }

    /// The table stays current while the gateway serves.
    pub fn names(&self) -> Names {
        self.names.clone()
    }

    pub fn allow_list(&self) -> rules::AllowList {
        self.rules.allow.clone()
    }

    /// Call it once.
    pub fn in_flight(&self) -> InFlight {
        self.in_flight.clone()
    }

    pub fn busy(&self) -> Busy {
        self.busy.clone()
    }

    /// The files that it needs to keep open.
    pub fn descriptors(&self) -> impl Iterator<Item = std::os::fd::RawFd> {
        let roots = self
            .tls
            .unread
            .as_ref()
            .map(std::os::fd::AsRawFd::as_raw_fd);
        self.logins.descriptors().chain(roots)
    }

    /// This run's CA, if it has one, and the loader's trust roots, as PEM.
    pub fn ca_bundle(&self) -> [&[u8]; 2] {
        self.tls.bundle()
    }

    pub(crate) async fn is_granted(&self, target: &Target) -> bool {
        match (&self.ask, target.entry()) {
            (Some(ask), Some(entry)) => ask::answer(ask, entry, TIME_TO_ANSWER).await,
            _ => false,
        }
    }
}
