//! How a helper process reports what it has decided or seen.

use crate::denial::{Denial, Program};
use crate::traffic::{Route, Traffic, UNLISTED, Verdict};
use policy_format::Rule;
use policy_format::net::Host;
use serde::{Deserialize, Serialize};
use std::fmt::Display;
use std::sync::Arc;

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Traffic(Traffic),
    Denial(Box<Denial>),
    /// This program is about to connect. The gateway cannot tell who calls it.
    Client(Program),
    /// Something that `--explain` cannot see in this run.
    BlindSpot(String),
    /// A first login of this name has been stored, for this account.
    Login(String, Option<String>),
}

/// The default reports to nobody.
#[derive(Clone, Default)]
pub struct Reporter {
    sink: Option<Arc<dyn Fn(Event) + Send + Sync>>,
    wants_traffic: bool,
}

impl Reporter {
    /// Only a log `wants_traffic`. Without one, an allowed connection costs no message.
    pub fn new(wants_traffic: bool, sink: impl Fn(Event) + Send + Sync + 'static) -> Reporter {
        Reporter {
            sink: Some(Arc::new(sink)),
            wants_traffic,
        }
    }

    fn report(&self, event: Event) {
        if let Some(sink) = &self.sink {
            sink(event)
        }
    }

    pub fn record(&self, denial: Denial) {
        self.report(Event::Denial(denial.into()))
    }

    pub fn note_client(&self, program: Program) {
        self.report(Event::Client(program))
    }

    pub fn note_login(&self, name: String, account: Option<String>) {
        self.report(Event::Login(name, account))
    }

    pub fn note_blind_spot(&self, what: String) {
        self.report(Event::BlindSpot(what))
    }

    pub fn connection(&self, host: &Host, port: u16, route: Route, verdict: Verdict<&dyn Display>) {
        self.traffic("connection", Some(host), Some(port), route, verdict);
    }

    /// Reports a connection that no entry allows.
    pub fn unlisted(&self, host: &Host, port: u16, route: Route) {
        self.connection(host, port, route, Verdict::Refused(&UNLISTED));
        let target = format!("{host}:{port}");
        self.record(Denial {
            operation: "connect".into(),
            reason: UNLISTED.into(),
            add: target.parse().ok().map(Rule::Allow),
            target,
            ..Denial::default()
        });
    }

    pub fn traffic(
        &self,
        event: &str,
        host: Option<&Host>,
        port: Option<u16>,
        route: Route,
        verdict: Verdict<&dyn Display>,
    ) {
        if self.wants_traffic {
            self.report(Event::Traffic(Traffic {
                event: event.into(),
                host: host.map(|host| match host {
                    Host::Name(name) => name.to_string(),
                    Host::Ip(ip) => ip.to_string(),
                }),
                port,
                route,
                verdict: verdict.into_owned(),
            }));
        }
    }
}
