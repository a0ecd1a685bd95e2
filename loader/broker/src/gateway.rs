//! What the broker tells and asks the gateway.

use policy_format::net::{Host, Name};
use sandbox_sys::channel::Channel;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
pub enum GatewayRequest {
    /// The broker is connecting a socket of the program to the proxy, and `Connected` follows at
    /// once. The gateway may accept the connection before the broker knows its source port.
    Connecting,
    /// With the source of that connection, unless it failed. The proxy serves no other.
    Connected(Option<SocketAddr>),
    /// Asks for the name that the gateway's DNS has answered with this address.
    NameAt(IpAddr),
}

/// The run ends when its gateway does, so a message that cannot be sent is dropped.
#[derive(Clone)]
pub struct GatewayLink(pub Arc<Channel<GatewayRequest, Option<Name>>>);

impl GatewayLink {
    pub(crate) fn tell(&self, request: GatewayRequest) {
        let _ = self.0.send(&request);
    }

    pub(crate) fn host_at(&self, ip: IpAddr) -> Host {
        let answer = (self.0.send(&GatewayRequest::NameAt(ip))).and_then(|()| self.0.receive());
        answer
            .ok()
            .flatten()
            .flatten()
            .map_or(Host::Ip(ip), Host::Name)
    }
}
