//! The network gateway: the one way out for a program whose policy lists hosts.
//!
//! A connection arrives in `serve`, names its target (`proxy`, `socks`, or an address from `dns`),
//! is judged by `rules` and dialled by `dial`. Then `tunnel` relays its bytes, or `forward` its
//! HTTP requests, which `inspect` judges. Only `secrets` and `logins` read a credential's value.
#![forbid(unsafe_code)]

mod address;
mod ask;
mod broken;
mod call;
mod client_hello;
mod config;
mod denial;
mod dial;
mod dns;
mod exclusive;
mod forward;
mod gateway;
mod github;
mod graphql;
mod head;
mod host_rules;
mod http1;
mod http2;
mod in_flight;
mod inbound;
mod incoming;
mod inspect;
mod intercept;
mod limits;
mod log;
mod logins;
mod message;
mod names;
mod parsed;
#[doc(hidden)]
pub mod parsers;
mod path;
mod post;
mod proxy;
mod push;
mod receive_pack;
mod redact;
mod relay;
mod request_body;
mod request_target;
mod rewind;
mod roots;
mod rules;
mod secrets;
mod serve;
mod sniff;
mod socks;
#[cfg(target_os = "linux")]
mod splice;
mod stand_in;
mod target;
mod tls;
mod tls_eof;
mod tunnel;
mod upstream;

pub use address::special;
pub use ask::{Ask, Waiting};
pub use config::{Admit, Admitted, Config, Error, Inside, OnDemand, Secret, Sockets};
pub use denial::Denial;
pub use dns::queried_name;
pub use gateway::Gateway;
pub use host_rules::HostRules;
pub use in_flight::{Busy, InFlight};
pub use logins::{Shown, Store as LoginStore};
pub use names::{NAMED, Names};
pub use roots::{read as read_roots, to_keystore};
pub use rules::AllowList;
pub use stand_in::StandIn;
pub use target::Target;
pub use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
