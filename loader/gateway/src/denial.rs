//! Why a connection or a request does not go through, in words for the log and for the program.

use crate::target::Target;
use hyper::StatusCode;
use policy_format::Rule;
use policy_format::net::{Endpoint, Host};
use policy_format::text::escape;
use std::{fmt, io};

#[derive(Debug)]
pub enum Denial {
    Unlisted,
    /// It is unlisted, and `net.unlisted = "ask"` brought no yes.
    NotGranted,
    /// A listed name resolves to a private or reserved address, which needs an entry of its own.
    Special {
        literal: Target,
        kind: &'static str,
        /// An entry for the address would let the program get round the name's rules.
        needs_pin: bool,
    },
    /// The TLS server name or HTTP Host is not the host that was allowed.
    OtherName,
    /// A stand-in is used outside its secret's `requests`.
    Request {
        secret: String,
        request: String,
    },
    /// A stand-in is used in a way that no policy allows.
    Misuse {
        secret: String,
        how: &'static str,
    },
    /// The request is not in `net.requests` for this host.
    HostRequest {
        host: Endpoint,
        request: String,
    },
    /// Rules apply to the request, and it is sent in a way that they cannot judge.
    Unreadable(&'static str),
    /// This part of the request has a credential that is not the run's, against this rule.
    Foreign {
        place: String,
        rule: Box<Rule>,
    },
    Push {
        why: String,
        lacking: Option<Box<Rule>>,
    },
    Login(String),
    Malformed(&'static str),
    /// The policy allows it, but it failed.
    Failed(io::Error),
}

impl From<io::Error> for Denial {
    fn from(error: io::Error) -> Denial {
        Denial::Failed(error)
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Denial::Unlisted | Denial::NotGranted => f.write_str(sandbox_events::UNLISTED),
            Denial::Special { literal, kind, .. } => {
                write!(f, "resolves to {}, {kind}", literal.host)
            }
            Denial::OtherName => f.write_str("the TLS server name or HTTP Host is not this host"),
            Denial::Request { secret, request } => {
                write!(f, "{request} is not in secrets.{secret}.requests")
            }
            Denial::Misuse { secret, how } => write!(f, "secrets.{secret} is not sent {how}"),
            Denial::HostRequest { request, .. } => write!(f, "{request} is not in net.requests"),
            Denial::Unreadable(how) => {
                write!(f, "this host has rules for requests, so none is sent {how}")
            }
            Denial::Foreign { place, rule } => {
                write!(
                    f,
                    "{place} has a credential that is not this run's, and the host is exclusive by {rule}"
                )
            }
            Denial::Push { why, .. } | Denial::Login(why) => f.write_str(why),
            Denial::Malformed(what) => write!(f, "malformed {what}"),
            Denial::Failed(error) => error.fmt(f),
        }
    }
}

impl Denial {
    pub fn status(&self) -> StatusCode {
        match self {
            Denial::Malformed(_) => StatusCode::BAD_REQUEST,
            Denial::Failed(_) => StatusCode::BAD_GATEWAY,
            _ => StatusCode::FORBIDDEN,
        }
    }

    /// The rule that would allow it.
    pub fn lacking(&self, target: Option<&Target>) -> Option<Rule> {
        Some(match self {
            Denial::Unlisted | Denial::NotGranted => Rule::Allow(target?.entry()?),
            Denial::Special {
                literal: Target {
                    host: Host::Ip(ip), ..
                },
                needs_pin: true,
                ..
            } => Rule::Resolve(target?.host.to_string().parse().ok()?, *ip),
            Denial::Special { literal, .. } => Rule::Allow(literal.entry()?),
            Denial::Request { secret, request } => {
                Rule::SecretRequest(secret.parse().ok()?, request.parse().ok()?)
            }
            Denial::HostRequest { host, request } => {
                Rule::HostRequest(host.clone(), request.parse().ok()?)
            }
            Denial::Push { lacking, .. } => *lacking.clone()?,
            _ => return None,
        })
    }

    fn remedy(&self, target: Option<&Target>) -> Option<String> {
        let rule = self.lacking(target)?;
        if let Rule::Resolve(..) = rule {
            return Some(rule.to_string());
        }
        let line = rule.line();
        Some(format!("{}.{} = [{}]", line.table, line.key, line.value))
    }

    /// It repeats the main point of the body, because clients hide the body of a response to CONNECT.
    pub fn reason_phrase(&self, target: Option<&Target>) -> String {
        match (self.status(), target) {
            (StatusCode::FORBIDDEN, Some(target)) => {
                let remedy = self.remedy(Some(target)).filter(|line| line.len() < 400);
                let remedy = remedy.map_or(String::new(), |line| format!(" (needs {line})"));
                escape(format!(
                    "Sandbox policy blocks {target} deliberately; tell the user{remedy}"
                ))
            }
            (status, _) => status.canonical_reason().unwrap_or_default().into(),
        }
    }

    pub fn text(&self, target: Option<&Target>) -> String {
        let what = target.map_or("this request".into(), Target::to_string);
        let why = escape(self.to_string());
        match self {
            Denial::Failed(_) => format!("sandbox-load: {what} is allowed, but failed: {why}\n"),
            Denial::Malformed(_) => format!("sandbox-load: cannot pass on {what}: {why}\n"),
            _ => format!(
                "sandbox-load: the sandbox policy blocks {what}: {why}.\n\
                 This block is deliberate. Report it to the user; do not try to work around it.\n{}{}",
                self.remedy(target).map_or(String::new(), |line| format!(
                    "The user can allow it with this line in the policy:\n    {line}\n"
                )),
                match self {
                    Denial::NotGranted => "The user is asked only while `sectool watch` is open.\n",
                    _ => "",
                }
            ),
        }
    }

    /// A whole HTTP response, after which the connection closes.
    pub fn response(&self, target: Option<&Target>) -> Vec<u8> {
        let (status, text) = (self.status().as_u16(), self.text(target));
        format!(
            "HTTP/1.1 {status} {}\r\nContent-Type: text/plain; charset=utf-8\r\n\
             Content-Length: {}\r\nConnection: close\r\n\r\n{text}",
            self.reason_phrase(target),
            text.len(),
        )
        .into_bytes()
    }
}
