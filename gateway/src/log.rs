//! The `--log` file: one JSON object a line. docs/network.md lists the fields.

use policy_format::net::Host;
use policy_format::text::quote;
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

/// Where decisions are written. The default writes nothing.
#[derive(Clone, Debug, Default)]
pub struct Log(Option<Arc<File>>);

impl Log {
    /// `file` is open for appending, so that lines from several writers do not mix.
    pub fn new(file: Option<File>) -> Log {
        Log(file.map(Arc::new))
    }

    /// Records the decision on one connection.
    pub fn connection(&self, host: &Host, port: u16, route: Route, verdict: Verdict) {
        self.decision("connection", Some(host), Some(port), route, verdict);
    }

    pub(crate) fn decision(
        &self,
        event: &str,
        host: Option<&Host>,
        port: Option<u16>,
        route: Route,
        verdict: Verdict,
    ) {
        let Some(mut file) = self.0.as_deref() else {
            return;
        };
        let (verdict, key, why) = match verdict {
            Verdict::Allowed(rule) => ("allowed", "rule", rule),
            Verdict::Refused(reason) => ("refused", "reason", reason),
            Verdict::Failed(reason) => ("failed", "reason", reason),
        };
        let host = match host {
            Some(Host::Name(name)) => quote(name.as_str()),
            Some(Host::Ip(ip)) => quote(&ip.to_string()),
            None => "null".into(),
        };
        let line = format!(
            "{{\"time\":\"{time}\",\"event\":\"{event}\",\"host\":{host},\"port\":{port},\
             \"route\":\"{route}\",\"verdict\":\"{verdict}\",\"{key}\":{why}}}\n",
            time = rfc3339(OffsetDateTime::now_utc()),
            port = port.map_or("null".into(), |port| port.to_string()),
            route = route.name(),
            why = quote(&why.to_string()),
        );
        // The log enforces nothing, so a full disk costs the line and not the connection.
        let _ = file.write_all(line.as_bytes());
    }
}

fn rfc3339(time: OffsetDateTime) -> String {
    let (hour, minute, second, milli) = time.to_hms_milli();
    let date = time.date();
    format!("{date}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z")
}
