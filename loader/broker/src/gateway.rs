//! What the broker tells and asks the gateway.

use policy_format::net::{Endpoint, Host, Name};
use sandbox_sys::channel::Channel;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
pub enum GatewayRequest {
    /// The broker is connecting a socket of the program to the proxy, and `Connected` follows at
    /// once. The gateway may accept the connection before the broker knows its source port.
    Connecting,
    /// With the source of that connection, unless it failed; the proxy serves no other. And with the
    /// address that the program had dialled, if that was not the proxy's.
    Connected(Option<SocketAddr>, Option<SocketAddr>),
    /// The inode of a socket on which the program is calling `listen`.
    Listening(u32),
    /// Asks for the name that the gateway's DNS has answered with this address.
    NameAt(IpAddr),
    /// Asks for an entry that allows this, since `sectool allow` may have added one.
    EntryFor(SocketAddr),
}

#[derive(Serialize, Deserialize)]
pub enum GatewayAnswer {
    None,
    Name(Name),
    Entry(Endpoint),
}

/// The run ends when its gateway does, so a message that cannot be sent is dropped.
#[derive(Clone)]
pub struct GatewayLink(pub Arc<Channel<GatewayRequest, GatewayAnswer>>);

impl GatewayLink {
    pub(crate) fn tell(&self, request: GatewayRequest) {
        let _ = self.0.send(&request);
    }

    pub(crate) fn host_at(&self, ip: IpAddr) -> Host {
        match self.ask(GatewayRequest::NameAt(ip)) {
            Some(GatewayAnswer::Name(name)) => Host::Name(name),
            _ => Host::Ip(ip),
        }
    }

    pub(crate) fn entry_for(&self, target: SocketAddr) -> Option<Endpoint> {
        match self.ask(GatewayRequest::EntryFor(target))? {
            GatewayAnswer::Entry(entry) => Some(entry),
            _ => None,
        }
    }

    fn ask(&self, request: GatewayRequest) -> Option<GatewayAnswer> {
        self.0.send(&request).and_then(|()| self.0.receive()).ok()?
    }
}
