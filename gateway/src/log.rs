//! The `--log` file: one JSON object a line. docs/network.md lists the fields.

use crate::denial::Denial;
use crate::rules::Target;
use policy_format::Rule;
use policy_format::net::Host;
use policy_format::text::{escape, quote};
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use time::OffsetDateTime;

/// How a program asked for a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// A plain HTTP request to the proxy.
    Http,
    Connect,
    Socks,
    /// A connection that the network namespace led to the gateway.
    Transparent,
    Dns,
    /// From the host to a `net.listen` port.
    Inbound,
    /// A `connect` call that the loader judged itself.
    Broker,
}

impl Route {
    fn name(self) -> &'static str {
        match self {
            Route::Http => "http",
            Route::Connect => "connect",
            Route::Socks => "socks",
            Route::Transparent => "transparent",
            Route::Dns => "dns",
            Route::Inbound => "inbound",
            Route::Broker => "broker",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Verdict<'a> {
    /// With the entry of the policy that allows it.
    Allowed(&'a dyn Display),
    /// With the reason.
    Refused(&'a dyn Display),
    /// The policy allows it, but it could not be done. With the reason.
    Failed(&'a dyn Display),
}

/// Something that the policy does not allow.
pub struct Refusal {
    pub operation: &'static str,
    pub target: String,
    pub reason: String,
    pub lacking: Option<Rule>,
}

/// Where decisions go. The default keeps none.
#[derive(Clone, Default)]
pub struct Log {
    file: Option<Arc<File>>,
    listener: Option<Arc<dyn Fn(Refusal) + Send + Sync>>,
}

impl Log {
    /// `file` is open for appending, so that lines from several writers do not mix.
    pub fn new(file: Option<File>) -> Log {
        Log {
            file: file.map(Arc::new),
            listener: None,
        }
    }

    /// The same log, which also tells `listener` of each refusal.
    pub fn telling(self, listener: impl Fn(Refusal) + Send + Sync + 'static) -> Log {
        Log {
            listener: Some(Arc::new(listener)),
            ..self
        }
    }

    /// Adds a line that [`json_line`] made.
    pub fn write(&self, line: &str) {
        if let Some(mut file) = self.file.as_deref() {
            // The log enforces nothing, so a full disk costs the line and not the connection.
            let _ = file.write_all(line.as_bytes());
        }
    }

    /// Records the decision on one connection.
    pub fn connection(&self, host: &Host, port: u16, route: Route, verdict: Verdict) {
        self.decision("connection", Some(host), Some(port), route, verdict);
    }

    /// Records a connection that no entry allows.
    pub fn unlisted(&self, host: Host, port: u16, route: Route) {
        let target = Target { host, port };
        self.denial("connection", Some(&target), route, &Denial::Unlisted);
    }

    pub(crate) fn unlisted_lookup(&self, host: Option<&Host>) {
        let verdict = Verdict::Refused(&Denial::Unlisted);
        self.decision("lookup", host, None, Route::Dns, verdict);
        if let (Some(listener), Some(name)) = (&self.listener, host.map(Host::to_string)) {
            listener(Refusal {
                operation: "look up",
                reason: Denial::Unlisted.to_string(),
                lacking: name.parse().ok().map(Rule::Allow),
                target: name,
            });
        }
    }

    pub(crate) fn denial(
        &self,
        event: &str,
        target: Option<&Target>,
        route: Route,
        denial: &Denial,
    ) {
        let (host, port) = target.map(|t| (&t.host, t.port)).unzip();
        if let Denial::Failed(_) = denial {
            return self.decision(event, host, port, route, Verdict::Failed(denial));
        }
        self.decision(event, host, port, route, Verdict::Refused(denial));
        if let Some(listener) = &self.listener {
            listener(Refusal {
                operation: "connect",
                target: target.map_or("the gateway".into(), Target::to_string),
                reason: escape(denial.to_string()),
                lacking: denial.lacking(target),
            });
        }
    }

    fn decision(
        &self,
        event: &str,
        host: Option<&Host>,
        port: Option<u16>,
        route: Route,
        verdict: Verdict,
    ) {
        if self.file.is_none() {
            return;
        }
        let (verdict, key, why) = match verdict {
            Verdict::Allowed(rule) => ("allowed", "rule", rule),
            Verdict::Refused(reason) => ("refused", "reason", reason),
            Verdict::Failed(reason) => ("failed", "reason", reason),
        };
        let host = host.map(|host| match host {
            Host::Name(name) => quote(name.as_str()),
            Host::Ip(ip) => quote(&ip.to_string()),
        });
        let fields = [
            ("host", host),
            ("port", port.map(|port| port.to_string())),
            ("route", Some(quote(route.name()))),
            ("verdict", Some(quote(verdict))),
            (key, Some(quote(&why.to_string()))),
        ];
        self.write(&json_line(event, &fields));
    }
}

/// An event that happens now. Each value is JSON already; none is `null`.
pub fn json_line(event: &str, fields: &[(&str, Option<String>)]) -> String {
    let time = rfc3339(OffsetDateTime::now_utc());
    let mut line = format!("{{\"time\":\"{time}\",\"event\":\"{event}\"");
    for (key, value) in fields {
        line += &format!(",\"{key}\":{}", value.as_deref().unwrap_or("null"));
    }
    line + "}\n"
}

fn rfc3339(time: OffsetDateTime) -> String {
    let (hour, minute, second, milli) = time.to_hms_milli();
    let date = time.date();
    format!("{date}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z")
}
