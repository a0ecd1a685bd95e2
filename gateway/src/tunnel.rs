//! A connection to an allowed target: its opening is checked, and the rest passes untouched.

use crate::denial::Denial;
use crate::opening::{self, Opening};
use crate::relay::{self, Broken, next_chunk, pump};
use crate::rewind::Rewind;
use crate::rules::Target;
use crate::{Gateway, Parsed, Route, forward, unsent, within};
use policy_format::net::Host;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

/// A fatal TLS alert.
const ACCESS_DENIED: &[u8] = &[21, 3, 3, 0, 2, 2, 49];
/// How long a refused program gets to show which protocol to tell it in.
const GLANCE: Duration = Duration::from_millis(250);

enum Finding {
    Pass,
    /// TLS to a host that has a secret.
    Intercept,
    Refuse(Denial),
}

/// Serves a program that believes it is connected to `target`.
pub async fn transparent(
    gateway: Arc<Gateway>,
    mut client: TcpStream,
    target: Target,
) -> io::Result<()> {
    match gateway.dial(&target, Route::Transparent).await {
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
            let sent = within(GLANCE, next_chunk(&mut client.split().0)).await;
            let words = last_words(&sent.unwrap_or_default(), &denial, &target);
            relay::part(&mut client, &words).await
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
    let has_secret = gateway.secrets.exist_for(&target);
    let (mut from_client, to_client) = client.stream.split();
    let (from_server, mut to_server) = server.split();
    let mut finding = Finding::Pass;
    let up = async {
        finding = vet(
            &mut client.unread,
            &mut from_client,
            &mut to_server,
            &target,
            has_secret,
        )
        .await?;
        if !matches!(finding, Finding::Pass) {
            // This ends the other direction too.
            return Err(Broken::Source);
        }
        client.unread = Vec::new();
        let sent = pump(from_client, to_server).await;
        unsent::all_sent();
        sent
    };
    // The server is heard from the start, since in ssh and smtp it speaks first.
    let outcome = relay::both(up, pump(from_server, to_client)).await;
    match finding {
        Finding::Pass if outcome.is_ok() => {}
        Finding::Pass => relay::reset([&client.stream, &server]),
        Finding::Intercept => {
            Box::pin(forward::intercept(gateway, client, server, target, route)).await?
        }
        Finding::Refuse(denial) => {
            drop(server);
            gateway.log.denial("request", Some(&target), route, &denial);
            relay::part(
                &mut client.stream,
                &last_words(&client.unread, &denial, &target),
            )
            .await?;
        }
    }
    Ok(())
}

/// Reads into `seen` until the opening can be judged. If it passes, all of it has been sent on.
async fn vet(
    seen: &mut Vec<u8>,
    from: &mut ReadHalf<'_>,
    to: &mut WriteHalf<'_>,
    target: &Target,
    has_secret: bool,
) -> Result<Finding, Broken> {
    // Allowing an address allows whatever answers there, under any name.
    let is_address = matches!(target.host, Host::Ip(_));
    let is_ours = |name: &Vec<u8>| is_address || target.is_named_by(name);
    let mut sent = 0;
    loop {
        let opening = match is_address && !has_secret {
            true => Opening::Other,
            false => opening::read(seen),
        };
        let is_held = match &opening {
            Opening::Tls(Parsed::Done(name)) if !name.iter().all(is_ours) => {
                return Ok(Finding::Refuse(Denial::OtherName));
            }
            Opening::Http(Parsed::Done(names)) if !names.iter().all(is_ours) => {
                return Ok(Finding::Refuse(Denial::OtherName));
            }
            Opening::Tls(Parsed::Done(_)) if has_secret => return Ok(Finding::Intercept),
            Opening::Tls(Parsed::Invalid) => {
                return Ok(Finding::Refuse(Denial::Malformed("TLS hello")));
            }
            Opening::Http(Parsed::Invalid) => {
                return Ok(Finding::Refuse(Denial::Malformed("HTTP/1 request")));
            }
            Opening::Tls(Parsed::Partial) | Opening::Http(Parsed::Partial) => true,
            // Another protocol may be waiting for an answer to bytes that are still undecided.
            _ => false,
        };
        if !is_held {
            to.write_all(&seen[sent..])
                .await
                .map_err(|_| Broken::Sink)?;
            sent = seen.len();
            if opening != Opening::Undecided {
                return Ok(Finding::Pass);
            }
        }
        match next_chunk(from).await.map_err(|_| Broken::Source)? {
            chunk if !chunk.is_empty() => seen.extend(chunk),
            _ if is_held => {
                return Ok(Finding::Refuse(Denial::Malformed(
                    "opening: it is cut short",
                )));
            }
            _ => return Ok(Finding::Pass),
        }
    }
}

/// `denial`, in the protocol that the program has begun to speak.
fn last_words(seen: &[u8], denial: &Denial, target: &Target) -> Vec<u8> {
    match (opening::read(seen), denial) {
        (Opening::Http(_), _) => denial.response(Some(target)),
        (Opening::Tls(_), Denial::Failed(_)) => Vec::new(),
        (Opening::Tls(_), _) => ACCESS_DENIED.into(),
        _ => Vec::new(),
    }
}
