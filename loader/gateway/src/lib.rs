//! The network gateway: the one way out for a program whose policy lists hosts.
//!
//! A connection arrives in `serve`, names its target (`proxy`, `socks`, or an address from `dns`),
//! is judged by `rules` and dialled by `dial`. Then `tunnel` relays its bytes, or `forward` its
//! HTTP requests. Only `secrets` reads a secret's value.
#![forbid(unsafe_code)]

mod address;
mod ask;
mod broken;
mod client_hello;
mod config;
mod copier;
mod denial;
mod dial;
mod dns;
mod forward;
mod gateway;
mod head;
mod in_flight;
mod inbound;
mod limits;
mod log;
mod message;
mod names;
mod parsed;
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
mod target;
mod tls;
mod tls_eof;
mod tunnel;
mod upstream;

pub use address::special;
pub use ask::{Ask, Waiting};
pub use config::{Admit, Config, Error, Inside, OnDemand, Secret, Sockets};
pub use dns::queried_name;
pub use gateway::Gateway;
pub use in_flight::InFlight;
pub use names::{NAMED, Names};
pub use rules::AllowList;
pub use stand_in::StandIn;
pub use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
