//! SOCKS5 (RFC 1928): CONNECT only, without authentication.

use crate::denial::Denial;
use crate::limits::{STEP_TIMEOUT, within};
use crate::parsed::Parsed;
use crate::rewind::Rewind;
use crate::target::Target;
use crate::{Gateway, relay};
use policy_format::net::Host;
use sandbox_events::Route;
use std::io;
use std::net::IpAddr;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

pub const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const NO_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

const SUCCEEDED: u8 = 0;
const NOT_ALLOWED: u8 = 2;
const UNREACHABLE: u8 = 4;
const REFUSED: u8 = 5;
const UNSUPPORTED: u8 = 7;

pub fn methods(bytes: &[u8]) -> Parsed<((), usize)> {
    let offered = bytes.get(1).and_then(|n| bytes.get(2..2 + usize::from(*n)));
    match offered {
        Some(list) if list.contains(&NO_AUTHENTICATION) => Parsed::Done(((), 2 + list.len())),
        Some(_) => Parsed::Invalid,
        None => Parsed::Partial,
    }
}

pub fn request(bytes: &[u8]) -> Parsed<(Target, usize)> {
    let (kind, start, length) = match *bytes {
        [VERSION, CONNECT, 0, IPV4, ..] => (IPV4, 4, 4),
        [VERSION, CONNECT, 0, IPV6, ..] => (IPV6, 4, 16),
        [VERSION, CONNECT, 0, NAME, length, ..] => (NAME, 5, usize::from(length)),
        _ if bytes.len() < 5 => return Parsed::Partial,
        _ => return Parsed::Invalid,
    };
    let end = start + length + 2;
    let Some((address, port)) = bytes.get(start..end).and_then(<[u8]>::split_last_chunk) else {
        return Parsed::Partial;
    };
    let literal = |ip: IpAddr| Host::Ip(ip.to_canonical());
    let host = match kind {
        IPV4 => <[u8; 4]>::try_from(address)
            .ok()
            .map(|ip| literal(ip.into())),
        IPV6 => <[u8; 16]>::try_from(address)
            .ok()
            .map(|ip| literal(ip.into())),
        _ => str::from_utf8(address)
            .ok()
            .and_then(|text| text.parse().ok()),
    };
    let port = u16::from_be_bytes(*port);
    host.map_or(Parsed::Invalid, |host| {
        Parsed::Done((Target { host, port }, end))
    })
}

/// The bound address in the reply is zero, so that the program does not learn the host's.
fn reply(code: u8) -> [u8; 10] {
    [VERSION, code, 0, IPV4, 0, 0, 0, 0, 0, 0]
}

/// Conducts the handshake. `None` means that the program was refused.
pub async fn open(
    gateway: &Gateway,
    client: &mut Rewind,
) -> io::Result<Option<(Target, TcpStream)>> {
    let log_malformed = |what| {
        gateway
            .log
            .denial("connection", None, Route::Socks, &Denial::Malformed(what))
    };
    if within(STEP_TIMEOUT, client.parse(methods)).await?.is_none() {
        log_malformed("SOCKS greeting: it insists on authentication");
        relay::send_and_close(&mut client.stream, &[VERSION, NO_METHOD]).await?;
        return Ok(None);
    }
    client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;
    let target = within(STEP_TIMEOUT, client.parse(request)).await?;
    let code = match target.map(|target| gateway.names.restore(target)) {
        Some(target) => match gateway.dial(&target, Route::Socks).await {
            Ok(server) => {
                client.write_all(&reply(SUCCEEDED)).await?;
                return Ok(Some((target, server.stream)));
            }
            Err(Denial::Failed(e)) if e.kind() == io::ErrorKind::ConnectionRefused => REFUSED,
            Err(Denial::Failed(_)) => UNREACHABLE,
            Err(_) => NOT_ALLOWED,
        },
        None => {
            log_malformed("SOCKS request: it is not a CONNECT to a host");
            UNSUPPORTED
        }
    };
    relay::send_and_close(&mut client.stream, &reply(code)).await?;
    Ok(None)
}
