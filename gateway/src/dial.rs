//! Judging a target and connecting to it. Every connection out of the sandbox is made here.

use crate::denial::Denial;
use crate::rules::Target;
use crate::upstream::Proxy;
use crate::{Gateway, PATIENCE, Route, Verdict, address, within};
use policy_format::net::Host;
use std::fmt::Display;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::time::Duration;
use tokio::net::TcpStream;

/// How long an address gets when there is another to try.
const TURN: Duration = Duration::from_secs(4);

pub struct Dialled<'a> {
    pub stream: TcpStream,
    /// Set if `stream` ends at this proxy, which takes whole URLs. Only for `Route::Http`.
    pub relay: Option<&'a Proxy>,
}

impl Gateway {
    /// Connects to `target` if the policy allows it, and logs the outcome.
    pub(crate) async fn dial(&self, target: &Target, route: Route) -> Result<Dialled<'_>, Denial> {
        let target = &self.rules.as_meant(target);
        let attempt = async {
            // Nothing is looked up or sent before this.
            let rule: &(dyn Display + Sync) = match self.rules.entry(target) {
                Some(entry) => entry,
                None if Box::pin(self.is_granted(target)).await => &"the user's answer",
                None if self.ask.is_some() => return Err(Denial::NotGranted),
                None => return Err(Denial::Unlisted),
            };
            let dialled = self.reach(target, route).await?;
            self.log
                .connection(&target.host, target.port, route, Verdict::Allowed(rule));
            Ok(dialled)
        };
        let outcome = attempt.await;
        outcome.inspect_err(|denial| self.log.denial("connection", Some(target), route, denial))
    }

    async fn reach(&self, target: &Target, route: Route) -> Result<Dialled<'_>, Denial> {
        let mut addresses = self.rules.fixed_addresses(&target.host);
        let pin = addresses.first().copied();
        let is_plain = route == Route::Http;
        if let Some(proxy) = self.upstream.proxy_for(target, pin, is_plain) {
            // Boxed, so that the common path does not carry this one's state.
            return Ok(Box::pin(through(proxy, target, pin, is_plain)).await?);
        }
        if addresses.is_empty() {
            let (answers, own) = (look_up(&target.host).await?, address::own()?);
            addresses = match self.rules.sift(&answers, target.port, &own) {
                Err(Denial::Special { literal, .. })
                    if Box::pin(self.is_granted(&literal)).await =>
                {
                    self.rules.fixed_addresses(&literal.host)
                }
                sifted => sifted?,
            };
        }
        let stream = connect(&addresses, target.port).await?;
        Ok(Dialled {
            stream,
            relay: None,
        })
    }
}

async fn through<'a>(
    proxy: &'a Proxy,
    target: &Target,
    pin: Option<IpAddr>,
    is_plain: bool,
) -> io::Result<Dialled<'a>> {
    let attempt = async {
        let addresses = look_up(&proxy.address.host).await?;
        let mut stream = connect(&addresses, proxy.address.port).await?;
        // Given a URL, the proxy would resolve the name and ignore a pin.
        let host = pin.map_or_else(|| target.host.clone(), Host::Ip);
        let relay = (is_plain && host == target.host).then_some(proxy);
        if relay.is_none() {
            let port = target.port;
            within(
                PATIENCE,
                proxy.open_tunnel(&mut stream, &Target { host, port }),
            )
            .await?;
        }
        io::Result::Ok(Dialled { stream, relay })
    };
    let blame = |error| io::Error::other(format!("upstream proxy: {error}"));
    attempt.await.map_err(blame)
}

async fn look_up(host: &Host) -> io::Result<Vec<IpAddr>> {
    let name = match host {
        Host::Ip(ip) => return Ok(vec![*ip]),
        Host::Name(name) => name.clone(),
    };
    let lookup = tokio::task::spawn_blocking(move || (name.as_str(), 0).to_socket_addrs());
    let answers = within(PATIENCE, async { lookup.await? }).await?;
    Ok(answers.map(|address| address.ip()).collect())
}

async fn connect(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let (last, others) = addresses
        .split_last()
        .ok_or(io::ErrorKind::HostUnreachable)?;
    let attempt = async |ip: IpAddr, limit| {
        let stream = within(limit, TcpStream::connect((ip, port))).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    };
    for ip in others {
        if let Ok(stream) = attempt(*ip, TURN).await {
            return Ok(stream);
        }
    }
    attempt(*last, PATIENCE).await
}
