//! A rule: one fact of a policy, and the line of TOML that states it.

use crate::accounts::{Branches, LoginName, Repository, TokenUrl};
use crate::env::{Template, Variable, Variables};
use crate::macos::Service;
use crate::net::{Endpoint, Name, Request};
use crate::path::{PathPattern, TEMP_DIR};
use crate::syscalls::{Class, Syscall};
use crate::text::quote;
use crate::units;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::net::IpAddr;

/// Stamps store variants by position, so this enum and those in it only ever grow at the end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rule {
    Name(String),
    Fs(Fs, PathPattern),
    /// The default, stated.
    ProtectMetadata,
    Allow(Endpoint),
    Resolve(Name, IpAddr),
    Ask,
    Local,
    Listen(u16),
    Unix(PathPattern),
    Unrestricted,
    Keep(Variables),
    Set(Variable, String),
    SecretHost(Variable, Endpoint),
    SecretRequest(Variable, Request),
    Strict,
    AllowCall(Syscall),
    DenyCall(Syscall),
    Kill,
    /// In bytes, milliseconds or plain numbers.
    Limit(Limit, u64),
    /// What a launcher runs. Only a stamp has it; `Policy::rules` leaves it out.
    Command(Vec<Vec<u8>>),
    SecretOptional(Variable),
    Expand(Variable, Template),
    /// A grant that only a Mac looks at: `Read`, `Execute` or `Write`.
    MacFs(Fs, PathPattern),
    MacService(Service),
    MacOpen,
    MacLoopback,
    /// `fs.protect_metadata = false`
    OpenMetadata,
    /// `fs.home`: whether it is private.
    PrivateHome(bool),
    /// The files that a launcher was made from, and their SHA-256. It is kept as `Command` is.
    Sources(Vec<(Vec<u8>, [u8; 32])>),
    /// Each secret has one, except in a stamp of release 0.1.0, where that means false.
    SecretExclusive(Variable, bool),
    /// `net.requests`
    HostRequest(Endpoint, Request),
    /// `git.push`. Each key has a rule without branches, and one for each item.
    Push(Repository, Option<Branches>),
    LoginUrl(LoginName, TokenUrl),
    LoginHost(LoginName, Endpoint),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fs {
    Read,
    Execute,
    Write,
    Create,
    Throwaway,
    ReadOnly,
    Deny,
    Guard,
    Redact,
    /// An exception to the guards that match more than this path.
    Unguard,
    /// These three fill a private home. Without one, they become grants when the policy is read.
    Copy,
    Cache,
    State,
    /// An exception to each `deny` and `redact` that has a `**`.
    Exempt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limit {
    Memory,
    Processes,
    OpenFiles,
    FileSize,
    CpuTime,
    WallTime,
}

impl Fs {
    pub fn key(self) -> &'static str {
        match self {
            Fs::Read => "read",
            Fs::Execute => "execute",
            Fs::Write => "write",
            Fs::Create => "create",
            Fs::Throwaway => "throwaway",
            Fs::ReadOnly => "read_only",
            Fs::Deny => "deny",
            Fs::Guard => "guard",
            Fs::Redact => "redact",
            Fs::Unguard => "unguard",
            Fs::Copy => "copy",
            Fs::Cache => "cache",
            Fs::State => "state",
            Fs::Exempt => "exempt",
        }
    }

    pub fn is_restriction(self) -> bool {
        matches!(self, Fs::ReadOnly | Fs::Deny | Fs::Guard | Fs::Redact)
    }

    /// Whether it is a restriction that stops reading too.
    pub fn hides(self) -> bool {
        matches!(self, Fs::Deny | Fs::Redact)
    }
}

impl Limit {
    pub fn key(self) -> &'static str {
        match self {
            Limit::Memory => "memory",
            Limit::Processes => "processes",
            Limit::OpenFiles => "open_files",
            Limit::FileSize => "file_size",
            Limit::CpuTime => "cpu_time",
            Limit::WallTime => "wall_time",
        }
    }

    pub(crate) fn units(self) -> Option<units::Units> {
        match self {
            Limit::Memory | Limit::FileSize => Some(units::BYTES),
            Limit::CpuTime | Limit::WallTime => Some(units::MILLISECONDS),
            Limit::Processes | Limit::OpenFiles => None,
        }
    }
}

/// Where a rule stands in a policy file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub table: String,
    pub key: String,
    /// As TOML.
    pub value: String,
    pub in_list: bool,
}

impl Rule {
    /// Whether the rule makes sense alone, beyond what its types ensure.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let is_temp = |path: &PathPattern| path.as_str() == TEMP_DIR;
        Err(match self {
            Rule::Fs(Fs::Write | Fs::Execute, _) => return Ok(()),
            Rule::MacFs(_, path) if is_temp(path) => "grant $TMPDIR in [fs]",
            Rule::MacFs(Fs::Read | Fs::Execute | Fs::Write, _) => return Ok(()),
            Rule::MacFs(..) => "[macos] has only `read`, `execute` and `write`",
            Rule::Fs(_, path) | Rule::Unix(path) if is_temp(path) => {
                "$TMPDIR is the run's own, empty directory: only `write` and `execute` apply"
            }
            Rule::Fs(Fs::Create | Fs::Cache | Fs::State, path)
                if path.parts().flatten().any(|t| t.is_wildcard()) =>
            {
                "a directory to create cannot have a wildcard"
            }
            Rule::Command(_) | Rule::Sources(_) => "a launcher has one command",
            Rule::Push(repository, Some(_)) if repository.path.is_empty() => {
                "branches need a repository: write HOST/PATH"
            }
            Rule::Listen(0) => "a port is a number from 1 to 65535",
            Rule::Set(_, value) if value.contains('\0') => "a variable cannot hold a NUL",
            Rule::Set(name, _) | Rule::Expand(name, _) if name.as_str() == "TMPDIR" => {
                "the loader sets TMPDIR itself"
            }
            Rule::DenyCall(call)
                if call.class() == Class::Start && call.name().contains("exec") =>
            {
                "the loader starts the program with this call; grant less in fs.execute instead"
            }
            Rule::Limit(Limit::FileSize, 0) => return Ok(()),
            Rule::Limit(_, 0) => "a limit is greater than zero; leave it out for none",
            Rule::Limit(_, amount) if *amount > 1 << 53 => "this limit is too large",
            _ => return Ok(()),
        })
    }

    /// The hosts that it lets a program reach.
    pub fn reached(&self) -> Option<&Endpoint> {
        match self {
            Rule::Allow(it)
            | Rule::SecretHost(_, it)
            | Rule::HostRequest(it, _)
            | Rule::LoginHost(_, it) => Some(it),
            Rule::LoginUrl(_, url) => Some(&url.server),
            _ => None,
        }
    }

    pub(crate) fn needs_gateway(&self) -> bool {
        self.reached().is_some() || matches!(self, Rule::Resolve(..) | Rule::Ask | Rule::Push(..))
    }

    /// Whether the two set the same single value, so that the later one replaces the earlier.
    pub(crate) fn competes_with(&self, other: &Rule) -> bool {
        match (self, other) {
            (Rule::Name(_), Rule::Name(_)) | (Rule::PrivateHome(_), Rule::PrivateHome(_)) => true,
            (
                Rule::ProtectMetadata | Rule::OpenMetadata,
                Rule::ProtectMetadata | Rule::OpenMetadata,
            ) => true,
            (Rule::Resolve(a, _), Rule::Resolve(b, _)) => a == b,
            (Rule::Set(a, _), Rule::Set(b, _)) => a == b,
            (Rule::SecretExclusive(a, _), Rule::SecretExclusive(b, _)) => a == b,
            (Rule::LoginUrl(a, _), Rule::LoginUrl(b, _)) => a == b,
            (Rule::Expand(a, _), Rule::Expand(b, _)) => a == b,
            (Rule::Limit(a, _), Rule::Limit(b, _)) => a == b,
            _ => self == other,
        }
    }

    pub fn line(&self) -> Line {
        let text = |value: &dyn Display| quote(&value.to_string());
        let one = |table: &str, key: &str, value: String| Line {
            table: table.into(),
            key: key.into(),
            value,
            in_list: false,
        };
        let item = |table: &str, key, value| Line {
            in_list: true,
            ..one(table, key, value)
        };
        match self {
            Rule::Name(name) => one("", "name", quote(name)),
            Rule::Fs(fs, path) => item("fs", fs.key(), text(path)),
            Rule::ProtectMetadata => one("fs", "protect_metadata", "true".into()),
            Rule::OpenMetadata => one("fs", "protect_metadata", "false".into()),
            Rule::PrivateHome(true) => one("fs", "home", quote("private")),
            Rule::PrivateHome(false) => one("fs", "home", quote("host")),
            Rule::Sources(files) => one("", "sources", files.len().to_string()),
            Rule::Allow(endpoint) => item("net", "allow", text(endpoint)),
            Rule::Resolve(name, ip) => one("net.resolve", &text(name), text(ip)),
            Rule::Ask => one("net", "unlisted", quote("ask")),
            Rule::Local => one("net", "local", "true".into()),
            Rule::Listen(port) => item("net", "listen", port.to_string()),
            Rule::Unix(path) => item("net", "unix", text(path)),
            Rule::Unrestricted => one("net", "unrestricted", "true".into()),
            Rule::Keep(names) => item("env", "keep", text(names)),
            Rule::Set(name, value) => one("env.set", name.as_str(), quote(value)),
            Rule::SecretHost(name, host) => item(&format!("secrets.{name}"), "hosts", text(host)),
            Rule::SecretRequest(name, request) => {
                item(&format!("secrets.{name}"), "requests", text(request))
            }
            Rule::SecretOptional(name) => {
                one(&format!("secrets.{name}"), "optional", "true".into())
            }
            Rule::SecretExclusive(name, is_on) => {
                one(&format!("secrets.{name}"), "exclusive", is_on.to_string())
            }
            Rule::HostRequest(host, request) => item("net.requests", &text(host), text(request)),
            Rule::Push(repository, None) => one("git.push", &text(repository), "[]".into()),
            Rule::Push(repository, Some(branches)) => {
                item("git.push", &text(repository), text(branches))
            }
            Rule::LoginUrl(name, url) => one(&format!("logins.{name}"), "token_url", text(url)),
            Rule::LoginHost(name, host) => item(&format!("logins.{name}"), "hosts", text(host)),
            Rule::Expand(name, value) => one("env.expand", name.as_str(), text(value)),
            Rule::MacFs(fs, path) => item("macos", fs.key(), text(path)),
            Rule::MacService(name) => item("macos", "services", text(name)),
            Rule::MacOpen => one("macos", "open", "true".into()),
            Rule::MacLoopback => one("macos", "loopback", "true".into()),
            Rule::Strict => one("syscalls", "profile", quote("strict")),
            Rule::AllowCall(call) => item("syscalls", "allow", text(call)),
            Rule::DenyCall(call) => item("syscalls", "deny", text(call)),
            Rule::Kill => one("syscalls", "on_violation", quote("kill")),
            Rule::Limit(limit, amount) => match limit.units() {
                Some(units) => one("limits", limit.key(), text(&units::print(*amount, units))),
                None => one("limits", limit.key(), amount.to_string()),
            },
            Rule::Command(words) => {
                let words = words
                    .iter()
                    .map(|word| text(&String::from_utf8_lossy(word)));
                one(
                    "",
                    "command",
                    format!("[{}]", words.collect::<Vec<_>>().join(", ")),
                )
            }
        }
    }
}

impl Display for Rule {
    /// The line that states this rule, such as `fs.deny = "$CWD/.env"`. It is safe on a terminal.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.line().fmt(f)
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let dot = if self.table.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{} = {}", self.table, self.key, self.value)
    }
}

/// Stamps hold these as their text, and reading one goes through the same parser as TOML does.
macro_rules! stored_as_text {
    ($($name:ty),*) => {$(
        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(&self.to_string())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                <&str>::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

stored_as_text!(
    PathPattern,
    Endpoint,
    Name,
    Request,
    Variable,
    Variables,
    Template,
    Service,
    Repository,
    Branches,
    LoginName,
    TokenUrl,
    Syscall
);
