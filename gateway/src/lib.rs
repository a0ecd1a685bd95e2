//! The network gateway.
#![forbid(unsafe_code)]

mod config;
mod log;

pub use config::{Admit, Config, Error, Inside, Secret, Sockets};
pub use log::{Log, Route, Verdict};

use policy_format::net::Range;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr};

/// The addresses that the gateway's DNS hands out for listed names.
pub const NAMED: Range = Range {
    first: IpAddr::V4(Ipv4Addr::new(198, 18, 0, 0)),
    prefix: 15,
};

pub struct Gateway(());

impl Gateway {
    pub fn new(_: Config) -> Result<Gateway, Error> {
        Err(Error("this build has no network gateway".into()))
    }

    /// Each secret's name, and what the program gets in place of its value.
    pub fn stand_ins(&self) -> impl Iterator<Item = (&str, &str)> {
        std::iter::empty()
    }

    /// This run's CA and the loader's trust roots, as PEM. There is none without secrets.
    pub fn ca_bundle(&self) -> Option<Vec<u8>> {
        None
    }

    /// Serves on the calling thread. Returns only if it cannot start.
    pub fn serve(self, _: Sockets) -> io::Result<Infallible> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
