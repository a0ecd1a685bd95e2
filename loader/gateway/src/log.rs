//! Reporting the gateway's decisions.

use crate::denial::Denial;
use crate::target::Target;
use policy_format::Rule;
use policy_format::net::Host;
use policy_format::text::escape;
use sandbox_events::{self as events, Reporter, Route, UNLISTED};
use std::fmt::Display;

pub type Verdict<'a> = events::Verdict<&'a dyn Display>;

pub struct Log(pub Reporter);

impl Log {
    pub fn connection(&self, host: &Host, port: u16, route: Route, verdict: Verdict) {
        self.0.connection(host, port, route, verdict);
    }

    pub fn unlisted_lookup(&self, host: Option<&Host>) {
        (self.0).traffic(
            "lookup",
            host,
            None,
            Route::Dns,
            Verdict::Refused(&UNLISTED),
        );
        if let Some(name) = host.map(Host::to_string) {
            self.0.record(events::Denial {
                operation: "look up".into(),
                reason: UNLISTED.into(),
                add: name.parse().ok().map(Rule::Allow),
                target: name,
                ..events::Denial::default()
            });
        }
    }

    pub fn denial(&self, event: &str, target: Option<&Target>, route: Route, denial: &Denial) {
        let (host, port) = target.map(|t| (&t.host, t.port)).unzip();
        if let Denial::Failed(_) = denial {
            return (self.0).traffic(event, host, port, route, Verdict::Failed(denial));
        }
        (self.0).traffic(event, host, port, route, Verdict::Refused(denial));
        self.0.record(events::Denial {
            operation: "connect".into(),
            target: target.map_or("the gateway".into(), Target::to_string),
            reason: escape(denial.to_string()),
            add: denial.lacking(target),
            ..events::Denial::default()
        });
    }
}
