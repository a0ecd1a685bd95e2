//! The network gateway: the one way out for a program whose policy lists hosts.
//!
//! A connection arrives in `serve`, names its target (`proxy`, `socks`, or an address from `dns`),
//! is judged by `rules` and dialled by `dial`. Then `tunnel` relays its bytes, or `forward` its
//! HTTP requests. Only `secrets` reads a secret's value.
#![forbid(unsafe_code)]

mod address;
mod ask;
mod client_hello;
mod config;
mod copier;
mod denial;
mod dial;
mod dns;
mod forward;
mod head;
mod in_flight;
mod inbound;
mod log;
mod message;
mod names;
#[doc(hidden)]
pub mod parsers;
mod path;
mod proxy;
mod redact;
mod relay;
mod request_body;
mod request_reader;
mod request_target;
mod rewind;
mod roots;
mod rules;
mod secrets;
mod serve;
mod server_connection;
mod sniff;
mod socks;
#[cfg(target_os = "linux")]
mod splice;
mod stand_in;
mod tls;
mod tls_eof;
mod tunnel;
mod upstream;

pub use address::special;
pub use ask::{Ask, Waiting};
pub use config::{Admit, Config, Error, Inside, Secret, Sockets};
pub use dns::queried_name;
pub use in_flight::InFlight;
pub use names::Names;
pub use stand_in::StandIn;

use log::{Log, Verdict};
use policy_format::net::Range;
use sandbox_events::Route;
use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

/// The addresses that the gateway's DNS hands out for listed names.
pub const NAMED: Range = Range {
    first: IpAddr::V4(Ipv4Addr::new(198, 18, 0, 0)),
    prefix: 15,
};

/// The most bytes held of an HTTP head or a TLS hello.
const MAX_HEAD: usize = 64 << 10;
const MAX_HEADERS: usize = 256;
/// How long a peer gets for a step that should be prompt, such as a handshake.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);

/// Looks up a variable of the loader's environment.
type Env<'a> = &'a dyn Fn(&str) -> Option<OsString>;

pub struct Gateway {
    rules: rules::Rules,
    ask: Option<Ask>,
    names: Names,
    in_flight: InFlight,
    upstream: upstream::Upstream,
    secrets: secrets::Secrets,
    tls: tls::Tls,
    log: Log,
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
        let dials_nothing = allow.is_empty() && config.ask.is_none();
        Ok(Gateway {
            // A run that dials nothing has no use for a proxy, so no setting can stop it.
            upstream: match dials_nothing {
                true => upstream::Upstream::default(),
                false => upstream::Upstream::from_env(env)?,
            },
            secrets: secrets::Secrets::new(config.secrets)?,
            tls: match dials_nothing {
                true => tls::Tls::default(),
                false => tls::Tls::new(&secret_hosts, env)?,
            },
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

    /// Call it once.
    pub fn in_flight(&self) -> InFlight {
        self.in_flight.clone()
    }

    /// This run's CA and the loader's trust roots, as PEM. There is none without secrets.
    pub fn ca_bundle(&self) -> Option<[&[u8]; 2]> {
        self.tls.bundle()
    }

    /// Serves on the calling thread. Returns only if it cannot start.
    ///
    /// Raises this process's soft limit on open files, so start the program first.
    pub fn serve(self, sockets: Sockets) -> io::Result<Infallible> {
        serve::run(self, sockets)
    }
}

/// `step`, or `TimedOut`.
async fn within<T>(limit: Duration, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(limit, step).await?
}

/// What a parser makes of the bytes so far.
#[derive(Debug, PartialEq)]
enum Parsed<T> {
    Done(T),
    Partial,
    Invalid,
}
