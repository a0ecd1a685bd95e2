//! The runtime and its accept loops.

use crate::limits::PAUSE;
use crate::target::Target;
use crate::{Admitted, Gateway, Inside, OnDemand, Sockets, dns, in_flight, inbound, proxy, tunnel};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::socket::{Backlog, listen};
use policy_format::net::Host;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

const MAX_DESCRIPTORS: u64 = 1 << 16;
/// Left for the loader, listeners, pipes and the resolver.
const RESERVED_DESCRIPTORS: u64 = 256;
const RESOLVER_THREADS: usize = 64;
/// The kernel sends no news of a socket that starts to listen.
const LOOK_FOR_SERVERS: Duration = Duration::from_millis(20);

impl Gateway {
    /// Serves on the calling thread. Returns only if it cannot start.
    ///
    /// Raises this process's soft limit on open files, so start the program first.
    pub fn serve(self, sockets: Sockets) -> io::Result<Infallible> {
        run(self, sockets)
    }
}

fn run(mut gateway: Gateway, mut sockets: Sockets) -> io::Result<Infallible> {
    gateway.own_server = sockets.own_server.take();
    // splice and writev cannot be told to spare a process whose peer has gone.
    SigSet::from(Signal::SIGPIPE).thread_block()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        // Data that has been read is passed on before much more is read.
        .max_io_events_per_tick(16)
        .max_blocking_threads(RESOLVER_THREADS)
        .build()?;
    runtime.block_on(async {
        start(Arc::new(gateway), sockets)?;
        std::future::pending().await
    })
}

fn start(gateway: Arc<Gateway>, sockets: Sockets) -> io::Result<()> {
    let acceptor = Acceptor {
        gateway: gateway.clone(),
        room: Arc::new(Semaphore::new(capacity()?)),
    };
    if let Some(listener) = sockets.proxy {
        let admit = sockets.admit;
        acceptor.spawn(listener, move |gateway, client| {
            let admitted = admit.as_ref().map_or(Some(Admitted::ToProxy), |admit| {
                admit(client.peer_addr().ok()?)
            });
            async move {
                match admitted {
                    Some(Admitted::ToProxy) => proxy::serve(gateway, client).await,
                    Some(Admitted::Toward(address)) => {
                        let (host, port) = (Host::Ip(address.ip()), address.port());
                        Box::pin(tunnel::transparent(gateway, client, Target { host, port })).await
                    }
                    None => Ok(()),
                }
            }
        })?;
    }
    if let Some((udp, tcp)) = sockets.dns {
        udp.set_nonblocking(true)?;
        tokio::spawn(dns::serve_udp(gateway, UdpSocket::from_std(udp)?));
        acceptor.spawn(tcp, dns::serve_tcp)?;
    }
    let inside = sockets.inside.map(Arc::new);
    let inside =
        || (inside.clone()).ok_or_else(|| io::Error::other("inbound listeners need a way inside"));
    let mut inbound_ports = Vec::new();
    for listener in sockets.inbound {
        inbound_ports.push(listener.local_addr()?.port());
        acceptor.spawn_inbound(listener, inside()?)?;
    }
    if let Some(ports) = sockets.on_demand {
        inbound_ports.extend(&ports.ports);
        tokio::spawn(acceptor.clone().follow(ports, inside()?));
    }
    for listener in sockets.transparent {
        acceptor.spawn_transparent(listener, &inbound_ports)?;
    }
    if let Some(mut later) = sockets.later {
        tokio::spawn(async move {
            while let Some(listener) = later.recv().await {
                // That port is then reached only through the proxy.
                let _ = acceptor.spawn_transparent(listener, &inbound_ports);
            }
        });
    }
    Ok(())
}

/// How many connections can be open at two descriptors each, once the usual 1,024 is lifted.
fn capacity() -> io::Result<usize> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // macOS refuses anything above a maximum of its own, which is at least 10,240.
    let wanted = [MAX_DESCRIPTORS, 10_240].map(|limit| limit.min(hard));
    let is_granted =
        |limit: &u64| *limit <= soft || setrlimit(Resource::RLIMIT_NOFILE, *limit, hard).is_ok();
    let limit = wanted.into_iter().find(is_granted).unwrap_or(soft);
    Ok(((limit - RESERVED_DESCRIPTORS.min(limit / 2)) / 2) as usize)
}

#[derive(Clone)]
struct Acceptor {
    gateway: Arc<Gateway>,
    /// When it runs out, new connections wait in the backlog, rather than fail for want of a descriptor.
    room: Arc<Semaphore>,
}

impl Acceptor {
    fn spawn_transparent(
        &self,
        listener: std::net::TcpListener,
        inbound_ports: &[u16],
    ) -> io::Result<JoinHandle<()>> {
        let port = listener.local_addr()?.port();
        let is_inbound = inbound_ports.contains(&port);
        self.spawn(listener, move |gateway, client| async move {
            let ip = client.local_addr()?.ip().to_canonical();
            // The host's end of this port leads back here, without end.
            if is_inbound && ip.is_loopback() {
                return Ok(());
            }
            let host = gateway.names.host_at(ip);
            tunnel::transparent(gateway, client, Target { host, port }).await
        })
    }

    fn spawn_inbound(
        &self,
        listener: std::net::TcpListener,
        inside: Arc<Inside>,
    ) -> io::Result<JoinHandle<()>> {
        self.spawn(listener, move |gateway, client| {
            let serving = inbound::serve(gateway, inside.clone(), client);
            async {
                // A browser keeps such a connection open long after the program has gone.
                in_flight::all_sent();
                serving.await
            }
        })
    }

    /// Opens and closes the host's end of each port as the run's own server comes and goes.
    async fn follow(self, mut demand: OnDemand, inside: Arc<Inside>) {
        let mut ports = Vec::from_iter(
            demand
                .ports
                .iter()
                .map(|port| (*port, Vec::<JoinHandle<()>>::new())),
        );
        loop {
            for (port, accepting) in &mut ports {
                if !(demand.is_served)(*port) {
                    accepting.drain(..).for_each(|task| task.abort());
                } else if accepting.is_empty() {
                    let listeners = (demand.bind)(*port).into_iter();
                    accepting
                        .extend(listeners.flat_map(|it| self.spawn_inbound(it, inside.clone())));
                }
            }
            tokio::time::sleep(LOOK_FOR_SERVERS).await;
        }
    }

    fn spawn<F: Future<Output = io::Result<()>> + Send + 'static>(
        &self,
        listener: std::net::TcpListener,
        serve: impl Fn(Arc<Gateway>, TcpStream) -> F + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        listener.set_nonblocking(true)?;
        listen(&listener, Backlog::MAXCONN)?;
        let listener = TcpListener::from_std(listener)?;
        let (gateway, room) = (self.gateway.clone(), self.room.clone());
        Ok(tokio::spawn(async move {
            loop {
                // The token comes first, so that no moment has a connection in neither place.
                let accepted = poll_fn(|context| {
                    let token = gateway.in_flight.token();
                    listener.poll_accept(context).map_ok(|it| (it, token))
                });
                let Ok(((client, _), token)) = accepted.await else {
                    tokio::time::sleep(PAUSE).await;
                    continue;
                };
                let _ = client.set_nodelay(true);
                let permit = room.clone().acquire_owned().await;
                let connection = Box::pin(serve(gateway.clone(), client));
                tokio::spawn(async move {
                    // An error here is the peer's going away, and costs only this connection.
                    let _ = in_flight::holding(token, connection).await;
                    drop(permit);
                });
                // This connection gets under way before the search for one that is seldom there.
                tokio::task::yield_now().await;
            }
        }))
    }
}
