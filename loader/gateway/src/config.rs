//! What the loader hands to the gateway.

use crate::Ask;
use policy_format::net::{Endpoint, Name, Request};
use sandbox_events::Reporter;
use std::ffi::OsString;
use std::fmt;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use tokio::sync::mpsc::UnboundedReceiver;

/// Looks up a variable of the loader's environment.
pub type Env<'a> = &'a dyn Fn(&str) -> Option<OsString>;

#[derive(Clone, Default)]
pub struct Config {
    pub allow: Vec<Endpoint>,
    /// Names pinned to addresses. A pin allows nothing by itself.
    pub resolve: Vec<(Name, IpAddr)>,
    pub secrets: Vec<Secret>,
    /// For its rules on requests, pushes, exclusive hosts and logins. They allow no host by themselves.
    pub policy: policy_format::Policy,
    /// Where logins are kept.
    pub logins: Option<std::path::PathBuf>,
    /// Variables that name files of further trusted certificates.
    pub more_roots: &'static [&'static str],
    /// Decides on what is not allowed. Without it, that is refused.
    pub ask: Option<Ask>,
    /// Whether entries may be added later.
    pub is_adjustable: bool,
    pub reporter: Reporter,
}

#[derive(Clone)]
pub struct Secret {
    pub name: String,
    pub value: Vec<u8>,
    /// These are allowed too.
    pub hosts: Vec<Endpoint>,
    /// Empty means any.
    pub requests: Vec<Request>,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Secret")
            .field("name", &self.name)
            .field("hosts", &self.hosts)
            .field("requests", &self.requests)
            .finish_non_exhaustive()
    }
}

/// Makes an unconnected TCP socket in the sandbox's network namespace: IPv6 if asked, else IPv4.
pub type Inside = Box<dyn Fn(bool) -> io::Result<OwnedFd> + Send + Sync>;

/// Says whether the connection from this peer comes from the run.
pub type Admit = Box<dyn Fn(SocketAddr) -> Option<Admitted> + Send + Sync>;

#[derive(Clone, Copy)]
pub enum Admitted {
    ToProxy,
    /// The program has dialled this address, and was led to the proxy's port.
    Toward(SocketAddr),
}

/// Makes an unconnected socket for this address on loopback, if that can only lead to the run's own server.
pub type OwnServer = Box<dyn Fn(SocketAddr) -> Option<OwnedFd> + Send + Sync>;

/// Ports that are taken on the host, as for `Sockets::inbound`, only while the run serves them.
pub struct OnDemand {
    pub ports: Vec<u16>,
    pub is_served: Box<dyn Fn(u16) -> bool + Send>,
    /// It gives no socket while the port is taken.
    pub bind: Box<dyn FnMut(u16) -> Vec<TcpListener> + Send>,
}

/// The sockets to serve, bound and listening. The gateway makes them non-blocking and deepens
/// their backlog. Both callbacks run on the gateway's only thread, so they must be quick.
#[derive(Default)]
pub struct Sockets {
    /// HTTP proxy, CONNECT and SOCKS5 on one port.
    pub proxy: Option<TcpListener>,
    /// The local address of a connection accepted here is where the program wants to go.
    pub transparent: Vec<TcpListener>,
    pub dns: Option<(UdpSocket, TcpListener)>,
    /// On the host's loopback. Each leads to the same port on the sandbox's, through `inside`.
    pub inbound: Vec<TcpListener>,
    pub on_demand: Option<OnDemand>,
    /// More sockets for `transparent`.
    pub later: Option<UnboundedReceiver<TcpListener>>,
    pub inside: Option<Inside>,
    /// For a program that asks the proxy for its own server.
    pub own_server: Option<OwnServer>,
    /// Guards `proxy`.
    pub admit: Option<Admit>,
}

/// Why the gateway cannot start. The text is safe on a terminal, and holds no secret.
#[derive(Debug)]
pub struct Error(pub(crate) String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
