//! `net.listen`: from the host's loopback to the same port on the sandbox's.

use crate::limits::{STEP_TIMEOUT, within};
use crate::log::Verdict;
use crate::{Gateway, Inside, relay};
use policy_format::net::Host;
use sandbox_events::Route;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use tokio::net::{TcpSocket, TcpStream};

pub async fn serve(
    gateway: Arc<Gateway>,
    inside: Arc<Inside>,
    mut client: TcpStream,
) -> io::Result<()> {
    let local = client.local_addr()?;
    let (host, port) = (Host::Ip(local.ip().to_canonical()), local.port());
    let log = |verdict: Verdict| gateway.log.connection(&host, port, Route::Inbound, verdict);
    let through = async |address: SocketAddr| enter(inside(address.is_ipv6())?, address).await;
    let server = match through((Ipv4Addr::LOCALHOST, port).into()).await {
        Ok(server) => Ok(server),
        Err(error) => through((Ipv6Addr::LOCALHOST, port).into())
            .await
            .or(Err(error)),
    };
    let mut server = server.inspect_err(|error| log(Verdict::Failed(error)))?;
    log(Verdict::Allowed(&"net.listen"));
    relay::relay(&mut client, &mut server).await;
    Ok(())
}

pub async fn enter(socket: std::os::fd::OwnedFd, address: SocketAddr) -> io::Result<TcpStream> {
    let socket = std::net::TcpStream::from(socket);
    socket.set_nonblocking(true)?;
    socket.set_nodelay(true)?;
    let stream = within(
        STEP_TIMEOUT,
        TcpSocket::from_std_stream(socket).connect(address),
    )
    .await?;
    // With nothing listening, the kernel may pick this very port and connect the socket to itself.
    match stream.local_addr()? == address {
        true => Err(io::ErrorKind::ConnectionRefused.into()),
        false => Ok(stream),
    }
}
