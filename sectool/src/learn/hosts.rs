//! The hosts that a run reached. A program names them to a proxy, or in a DNS query before it dials.

use policy_format::net::{Endpoint, Host, Hosts, Name};
use policy_format::{Policy, Rule};
use sandbox_gateway::{Admitted, Config, Gateway, Sockets};
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

const DNS_PORT: u16 = 53;

/// The same gateway as a confined run has, set to allow and record every host.
pub struct Proxy {
    address: SocketAddr,
    unstarted: Option<(Gateway, Sockets)>,
    /// How many connections the run has begun that the gateway has yet to accept.
    expected: Arc<AtomicUsize>,
    asked: mpsc::Receiver<Endpoint>,
}

impl Proxy {
    pub fn prepare(command: &mut Command, policy: &Policy) -> Result<Proxy, Box<dyn Error>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
            let value = match name {
                "NO_PROXY" => "localhost,127.0.0.1,::1".into(),
                _ => format!("http://{address}"),
            };
            command.env(name, &value).env(name.to_lowercase(), value);
        }
        command.env("NODE_USE_ENV_PROXY", "1");
        let (sender, asked) = mpsc::channel();
        let pins = policy.rules().iter().filter_map(|rule| match rule {
            Rule::Resolve(name, ip) => Some((name.clone(), *ip)),
            _ => None,
        });
        let gateway = Gateway::new(Config {
            resolve: pins.collect(),
            ask: Some(Arc::new(move |entry, connection| {
                let _ = sender.send(entry);
                connection.allow();
            })),
            ..Config::default()
        })?;
        let expected = Arc::new(AtomicUsize::new(0));
        // Other users can reach the port too, and must not get to use this one's company proxy.
        let left = expected.clone();
        let admit = move |_| {
            left.fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1))
                .ok()
                .map(|_| Admitted::ToProxy)
        };
        let sockets = Sockets {
            proxy: Some(listener),
            admit: Some(Box::new(admit)),
            ..Sockets::default()
        };
        Ok(Proxy {
            address,
            unstarted: Some((gateway, sockets)),
            expected,
            asked,
        })
    }

    pub fn start(&mut self) {
        if let Some((gateway, sockets)) = self.unstarted.take() {
            std::thread::spawn(move || {
                let Err(error) = gateway.serve(sockets);
                eprintln!("sectool: cannot serve the proxy: {error}");
            });
        }
    }

    /// Whether a connection to `target` is one to the proxy, which then awaits it.
    pub fn expects(&self, target: SocketAddr) -> bool {
        let is_own = target == self.address;
        self.expected.fetch_add(is_own.into(), SeqCst);
        is_own
    }

    pub fn entries(&self) -> BTreeSet<Endpoint> {
        self.asked.try_iter().collect()
    }
}

#[derive(Default)]
pub struct Traffic {
    pub proxied: BTreeSet<Endpoint>,
    pub lookups: BTreeSet<Name>,
    /// The inodes of the sockets on which the run listened.
    pub listeners: BTreeSet<u32>,
    /// The addresses that the run connected to, except its own servers.
    dialled: BTreeSet<SocketAddr>,
}

impl Traffic {
    pub fn connect(&mut self, mut target: SocketAddr) {
        if target.ip().is_unspecified() {
            target.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let is_the_hosts = || listening_on(target).any(|it| !self.listeners.contains(&it));
        if target.port() != DNS_PORT && (!target.ip().is_loopback() || is_the_hosts()) {
            self.dialled.insert(target);
        }
    }

    /// The entries of `net.allow` that the recorded traffic needs.
    pub fn entries(&self) -> BTreeSet<Endpoint> {
        let resolve = |name: &Name| {
            let found = (name.as_str(), 0).to_socket_addrs().into_iter().flatten();
            found.map(|address| address.ip().to_canonical()).collect()
        };
        let entries = self.proxied.iter().cloned().chain(self.named(resolve));
        let shorten = |entry: Endpoint| match (&entry.hosts, entry.port) {
            (Hosts::Name(_), Some(80 | 443)) => Endpoint {
                port: None,
                ..entry
            },
            _ => entry,
        };
        entries.map(shorten).collect()
    }

    /// What was dialled, by name where a name that the run looked up leads there.
    fn named(&self, resolve: impl Fn(&Name) -> Vec<IpAddr>) -> Vec<Endpoint> {
        let is_remote = |target: &SocketAddr| !target.ip().is_loopback();
        let names = self
            .lookups
            .iter()
            .filter(|_| self.dialled.iter().any(is_remote));
        let answers: BTreeMap<_, _> = names.map(|name| (name, resolve(name))).collect();
        let is_dialled = |ips: &[IpAddr]| self.dialled.iter().any(|it| ips.contains(&it.ip()));
        let mut entries = Vec::new();
        for target in &self.dialled {
            let (ip, all) = (target.ip(), answers.iter());
            let mut names: Vec<_> = all.clone().filter(|it| it.1.contains(&ip)).collect();
            // A name's addresses may change from one lookup to the next.
            if names.is_empty() && is_public(ip) {
                names.extend(all.filter(|(_, ips)| !ips.is_empty() && !is_dialled(ips)));
            }
            let literal = (names.is_empty() || !is_public(ip)).then(|| Host::Ip(ip).to_string());
            let hosts = names
                .iter()
                .map(|(name, _)| name.to_string())
                .chain(literal);
            entries.extend(hosts.flat_map(|host| format!("{host}:{}", target.port()).parse()));
        }
        entries
    }
}

/// Whether `ip` is public. The gateway connects a name to any other address only if that is listed too.
fn is_public(ip: IpAddr) -> bool {
    sandbox_gateway::special(ip, &[]).is_none()
}

/// The inodes of this machine's sockets that listen on the port of `target`.
fn listening_on(target: SocketAddr) -> impl Iterator<Item = u32> {
    const LISTEN: &str = "0A";
    let port = format!(":{:04X}", target.port());
    let tables = ["tcp", "tcp6"].map(|name| std::fs::read_to_string(format!("/proc/net/{name}")));
    let tables: String = tables.into_iter().flatten().collect();
    let inode = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, _, _, _, _, _, inode, ..] if local.ends_with(&port) => {
            inode.parse().ok()
        }
        _ => None,
    };
    Vec::from_iter(tables.lines().filter_map(inode)).into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_the_name_that_led_to_it() {
        let dialled = [
            "192.0.2.1:22",
            "192.0.2.9:443",
            "10.0.0.1:5432",
            "10.0.0.2:80",
        ];
        let names = ["git.test", "moved.test", "db.test", "db.test.corp.test"];
        let traffic = Traffic {
            dialled: dialled.map(|it| it.parse().unwrap()).into(),
            lookups: names.map(|it| it.parse().unwrap()).into(),
            ..Traffic::default()
        };
        let entries = traffic.named(|name| match name.as_str() {
            "git.test" => vec![[192, 0, 2, 1].into()],
            "moved.test" => vec![[192, 0, 2, 8].into()],
            "db.test" => vec![[10, 0, 0, 1].into()],
            _ => vec![],
        });
        let entries: Vec<_> = entries.iter().map(Endpoint::to_string).collect();
        let expected = "db.test:5432 10.0.0.1:5432 10.0.0.2:80 git.test:22 moved.test:443";
        assert_eq!(entries.join(" "), expected);
    }
}
