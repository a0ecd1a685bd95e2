//! Decisions on network traffic. docs/network.md lists their fields in the log.

use crate::json::json_line;
use policy_format::text::quote;
use serde::{Deserialize, Serialize};
use std::fmt::Display;

/// The reason for refusing a host that no entry allows.
pub const UNLISTED: &str = "not in net.allow";

/// How a program asked for a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// A `connect` call that the broker judged itself.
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

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Verdict<Text> {
    /// With the entry of the policy that allows it.
    Allowed(Text),
    /// With the reason.
    Refused(Text),
    /// The policy allows it, but it could not be done. With the reason.
    Failed(Text),
}

impl Verdict<&dyn Display> {
    pub(crate) fn into_owned(self) -> Verdict<String> {
        match self {
            Verdict::Allowed(rule) => Verdict::Allowed(rule.to_string()),
            Verdict::Refused(reason) => Verdict::Refused(reason.to_string()),
            Verdict::Failed(reason) => Verdict::Failed(reason.to_string()),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Traffic {
    /// `connection`, `request` or `lookup`.
    pub(crate) event: String,
    pub(crate) host: Option<String>,
    pub(crate) port: Option<u16>,
    pub(crate) route: Route,
    pub(crate) verdict: Verdict<String>,
}

impl Traffic {
    pub fn line(&self) -> String {
        let (verdict, key, why) = match &self.verdict {
            Verdict::Allowed(rule) => ("allowed", "rule", rule),
            Verdict::Refused(reason) => ("refused", "reason", reason),
            Verdict::Failed(reason) => ("failed", "reason", reason),
        };
        let fields = [
            ("host", self.host.as_deref().map(quote)),
            ("port", self.port.map(|port| port.to_string())),
            ("route", Some(quote(self.route.name()))),
            ("verdict", Some(quote(verdict))),
            (key, Some(quote(why))),
        ];
        json_line(&self.event, &fields)
    }
}
