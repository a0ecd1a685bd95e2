//! Judging a target and connecting to it. Every connection out of the sandbox is made here.

use crate::denial::Denial;
use crate::limits::{STEP_TIMEOUT, within};
use crate::log::Verdict;
use crate::target::Target;
use crate::upstream::Proxy;
use crate::{Gateway, address};
use policy_format::net::Host;
use sandbox_events::Route;
use std::fmt::Display;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};
use std::time::Duration;
use tokio::net::TcpStream;

/// How long an address gets when there is another to try.
const FALLBACK_DELAY: Duration = Duration::from_secs(4);

pub struct Dialled<'a> {
    pub stream: TcpStream,
    /// Set if `stream` ends at this proxy, which takes whole URLs. Only for plain HTTP.
    pub proxy: Option<&'a Proxy>,
}

impl Gateway {
    /// Connects to `target` if the policy allows it, and logs the outcome.
    pub(crate) async fn dial(&self, target: &Target, route: Route) -> Result<Dialled<'_>, Denial> {
        self.judge_and_connect(target, route, false).await
    }

    /// As `dial`, for requests that a company proxy may read.
    pub(crate) async fn dial_for_plain_http(&self, target: &Target) -> Result<Dialled<'_>, Denial> {
        self.judge_and_connect(target, Route::Http, true).await
    }

    async fn judge_and_connect(
        &self,
        target: &Target,
        route: Route,
        is_plain: bool,
    ) -> Result<Dialled<'_>, Denial> {
        let target = &self.rules.map_localhost(target);
        let attempt = async {
            // Nothing is looked up or sent before this.
            let entry = self.rules.entry(target);
            if entry.is_none()
                && route != Route::Transparent
                && let Some(stream) = Box::pin(self.reach_own(target)).await?
            {
                return Ok(Dialled {
                    stream,
                    proxy: None,
                });
            }
            let rule: &(dyn Display + Sync) = match &entry {
                Some(entry) => entry,
                None if Box::pin(self.is_granted(target)).await => &"the user's answer",
                None if self.ask.is_some() => return Err(Denial::NotGranted),
                None => return Err(Denial::Unlisted),
            };
            let dialled = self.reach(target, is_plain).await?;
            self.log
                .connection(&target.host, target.port, route, Verdict::Allowed(rule));
            Ok(dialled)
        };
        let outcome = attempt.await;
        outcome.inspect_err(|denial| self.log.denial("connection", Some(target), route, denial))
    }

    /// Clients disagree on how `NO_PROXY` spells these addresses, so some ask the proxy for them.
    async fn reach_own(&self, target: &Target) -> io::Result<Option<TcpStream>> {
        let ip = match target.host {
            Host::Ip(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => Ipv4Addr::LOCALHOST.into(),
            Host::Ip(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Ipv6Addr::LOCALHOST.into(),
            Host::Ip(ip) if ip.is_loopback() => ip,
            _ => return Ok(None),
        };
        let address = (ip, target.port).into();
        match self.own_server.as_ref().and_then(|it| it(address)) {
            Some(socket) => crate::inbound::enter(socket, address).await.map(Some),
            None => Ok(None),
        }
    }

    async fn reach(&self, target: &Target, is_plain: bool) -> Result<Dialled<'_>, Denial> {
        let mut addresses = self.rules.fixed_addresses(&target.host);
        let pin = addresses.first().copied();
        if let Some(proxy) = self.upstream.proxy_for(target, pin, is_plain) {
            // Boxed, so that the common path does not carry this one's state.
            return Ok(Box::pin(through_proxy(proxy, target, pin, is_plain)).await?);
        }
        if addresses.is_empty() {
            let (answers, own) = (look_up(&target.host).await?, address::own()?);
            addresses = match self.rules.dialable(&answers, target.port, &own) {
                Err(Denial::Special { literal, kind, .. }) if self.hosts.inspects(target) => {
                    return Err(Denial::Special {
                        literal,
                        kind,
                        needs_pin: true,
                    });
                }
                Err(Denial::Special { literal, .. })
                    if Box::pin(self.is_granted(&literal)).await =>
                {
                    self.rules.fixed_addresses(&literal.host)
                }
                dialable => dialable?,
            };
        }
        let stream = connect(&addresses, target.port).await?;
        Ok(Dialled {
            stream,
            proxy: None,
        })
    }
}

async fn through_proxy<'a>(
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
        let takes_urls = is_plain && host == target.host;
        if !takes_urls {
            let port = target.port;
            within(
                STEP_TIMEOUT,
                proxy.open_tunnel(&mut stream, &Target { host, port }),
            )
            .await?;
        }
        let proxy = takes_urls.then_some(proxy);
        io::Result::Ok(Dialled { stream, proxy })
    };
    let with_context = |error| io::Error::other(format!("upstream proxy: {error}"));
    attempt.await.map_err(with_context)
}

async fn look_up(host: &Host) -> io::Result<Vec<IpAddr>> {
    let name = match host {
        Host::Ip(ip) => return Ok(vec![*ip]),
        Host::Name(name) => name.clone(),
    };
    let lookup = tokio::task::spawn_blocking(move || (name.as_str(), 0).to_socket_addrs());
    let answers = within(STEP_TIMEOUT, async { lookup.await? }).await?;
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
        if let Ok(stream) = attempt(*ip, FALLBACK_DELAY).await {
            return Ok(stream);
        }
    }
    attempt(*last, STEP_TIMEOUT).await
}
