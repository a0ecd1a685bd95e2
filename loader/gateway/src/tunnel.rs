//! A connection to an allowed target: its first bytes are checked, and the rest passes untouched.

use crate::broken::Broken;
use crate::denial::Denial;
use crate::limits::within;
use crate::parsed::Parsed;
use crate::relay::{self, copy, next_chunk};
use crate::rewind::Rewind;
use crate::sniff::{self, Protocol};
use crate::target::Target;
use crate::{Gateway, in_flight, intercept};
use policy_format::net::Host;
use sandbox_events::Route;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

/// A fatal TLS alert.
const ACCESS_DENIED: &[u8] = &[21, 3, 3, 0, 2, 2, 49];
/// How long a refused program gets to send its first bytes, which show the protocol to refuse it in.
const SNIFF_TIMEOUT: Duration = Duration::from_millis(250);

enum Decision {
    Pass,
    /// TLS to a host that has a secret or rules.
    Intercept,
    /// HTTP without TLS, to a host that has rules.
    InterceptPlain,
    Refuse(Denial),
}

/// Serves a program that believes it is connected to `target`.
pub async fn transparent(
    gateway: Arc<Gateway>,
    mut client: TcpStream,
    target: Target,
) -> io::Result<()> {
    match Box::pin(gateway.dial(&target, Route::Transparent)).await {
        Ok(server) => {
            let server = server.stream;
            run(
                gateway,
                Rewind::new(client),
                server,
                target,
                Route::Transparent,
            )
            .await
        }
        Err(denial) => {
            let sent = within(SNIFF_TIMEOUT, next_chunk(&mut client.split().0)).await;
            let refusal = refusal_for(&sent.unwrap_or_default(), &denial, &target);
            relay::send_and_close(&mut client, &refusal).await
        }
    }
}

pub async fn run(
    gateway: Arc<Gateway>,
    mut client: Rewind,
    mut server: TcpStream,
    target: Target,
    route: Route,
) -> io::Result<()> {
    let dialled = gateway.rules.map_localhost(&target);
    let (has_secret, has_rules) = (
        gateway.secrets.exist_for(&target),
        gateway.hosts.inspects(&dialled),
    );
    let (mut from_client, to_client) = client.stream.split();
    let (from_server, mut to_server) = server.split();
    let mut decision = Decision::Pass;
    let up = async {
        decision = inspect(
            &mut client.unread,
            &mut from_client,
            &mut to_server,
            &target,
            has_secret || has_rules,
            has_rules,
        )
        .await?;
        if !matches!(decision, Decision::Pass) {
            // This ends the other direction too.
            return Err(Broken::Source);
        }
        client.unread = Vec::new();
        let sent = copy(from_client, to_server).await;
        in_flight::all_sent();
        sent
    };
    // The server's bytes are relayed from the start, since in ssh and smtp it speaks first.
    let outcome = relay::both(up, copy(from_server, to_client)).await;
    match decision {
        Decision::Pass if outcome.is_ok() => {}
        Decision::Pass => relay::reset([&client.stream, &server]),
        Decision::Intercept => {
            Box::pin(intercept::tls(gateway, client, server, target, route)).await?
        }
        Decision::InterceptPlain => {
            Box::pin(intercept::plain(gateway, client, server, target, route)).await?
        }
        Decision::Refuse(denial) => {
            drop(server);
            gateway.log.denial("request", Some(&target), route, &denial);
            relay::send_and_close(
                &mut client.stream,
                &refusal_for(&client.unread, &denial, &target),
            )
            .await?;
        }
    }
    Ok(())
}

/// Reads into `seen` until the first bytes can be judged. If they pass, they have been sent on.
async fn inspect(
    seen: &mut Vec<u8>,
    from: &mut ReadHalf<'_>,
    to: &mut WriteHalf<'_>,
    target: &Target,
    ends_tls: bool,
    has_rules: bool,
) -> Result<Decision, Broken> {
    // Allowing an address allows whatever answers there, under any name.
    let is_address = matches!(target.host, Host::Ip(_));
    let is_ours = |name: &Vec<u8>| is_address || target.is_named_by(name);
    let mut sent = 0;
    loop {
        let protocol = match is_address && !ends_tls {
            true => Protocol::Other,
            false => sniff::protocol(seen),
        };
        let is_held = match &protocol {
            Protocol::Tls(Parsed::Done(name)) if !name.iter().all(is_ours) => {
                return Ok(Decision::Refuse(Denial::OtherName));
            }
            Protocol::Http(Parsed::Done(names)) if !names.iter().all(is_ours) => {
                return Ok(Decision::Refuse(Denial::OtherName));
            }
            Protocol::Tls(Parsed::Done(_)) if ends_tls => return Ok(Decision::Intercept),
            Protocol::Http(Parsed::Done(_)) if has_rules => return Ok(Decision::InterceptPlain),
            Protocol::Other if has_rules => {
                return Ok(Decision::Refuse(Denial::Unreadable(
                    "in another protocol than HTTP",
                )));
            }
            Protocol::Undecided if has_rules => true,
            Protocol::Tls(Parsed::Invalid) => {
                return Ok(Decision::Refuse(Denial::Malformed("TLS hello")));
            }
            Protocol::Http(Parsed::Invalid) => {
                return Ok(Decision::Refuse(Denial::Malformed("HTTP/1 request")));
            }
            Protocol::Tls(Parsed::Partial) | Protocol::Http(Parsed::Partial) => true,
            // Another protocol may be waiting for an answer to bytes that are still undecided.
            _ => false,
        };
        if !is_held {
            to.write_all(&seen[sent..])
                .await
                .map_err(|_| Broken::Sink)?;
            sent = seen.len();
            if protocol != Protocol::Undecided {
                return Ok(Decision::Pass);
            }
        }
        match next_chunk(from).await.map_err(|_| Broken::Source)? {
            chunk if !chunk.is_empty() => seen.extend(chunk),
            _ if is_held && !seen.is_empty() => {
                return Ok(Decision::Refuse(Denial::Malformed(
                    "TLS hello or HTTP request: it is cut short",
                )));
            }
            _ => return Ok(Decision::Pass),
        }
    }
}

/// `denial`, in the protocol that the program has begun to speak.
fn refusal_for(seen: &[u8], denial: &Denial, target: &Target) -> Vec<u8> {
    match (sniff::protocol(seen), denial) {
        (Protocol::Http(_), _) => denial.response(Some(target)),
        (Protocol::Tls(_), Denial::Failed(_)) => Vec::new(),
        (Protocol::Tls(_), _) => ACCESS_DENIED.into(),
        _ => Vec::new(),
    }
}
