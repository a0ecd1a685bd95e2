//! Moving bytes both ways between two sockets. An idle connection holds no buffer.

use crate::broken::Broken;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

const CHUNK: usize = 64 << 10;
/// How long a peer that is being dropped may go on sending.
pub const LINGER: Duration = Duration::from_secs(2);

/// Relays until both directions have ended.
pub async fn relay(client: &mut TcpStream, server: &mut TcpStream) {
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let outcome = both(copy(from_client, to_server), copy(from_server, to_client)).await;
    if outcome.is_err() {
        reset([client, server]);
    }
}

/// Makes closing send a reset, so that a stream that broke does not look complete.
pub fn reset(streams: [&TcpStream; 2]) {
    for stream in streams {
        let _ = stream.set_zero_linger();
    }
}

/// Runs two directions, either of which may outlast the other.
pub async fn both(
    up: impl Future<Output = Result<(), Broken>>,
    down: impl Future<Output = Result<(), Broken>>,
) -> Result<(), Broken> {
    let (mut up, mut down) = (pin!(up), pin!(down));
    tokio::select! {
        biased;
        first = &mut up => finish(first, down).await,
        first = &mut down => finish(first, up).await,
    }
}

async fn finish(
    first: Result<(), Broken>,
    other: impl Future<Output = Result<(), Broken>>,
) -> Result<(), Broken> {
    match first {
        Ok(()) => other.await,
        // A peer that stopped reading may have said why, and that is still to be passed on.
        Err(Broken::Sink) => tokio::time::timeout(LINGER, other).await.unwrap_or(first),
        Err(Broken::Source) => first,
    }
}

/// Copies until `from` ends, and then closes `to`.
pub async fn copy(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> Result<(), Broken> {
    loop {
        let chunk = next_chunk(&mut from).await.map_err(|_| Broken::Source)?;
        if chunk.is_empty() {
            return to.shutdown().await.map_err(|_| Broken::Sink);
        }
        to.write_all(&chunk).await.map_err(|_| Broken::Sink)?;
        #[cfg(target_os = "linux")]
        if chunk.len() >= CHUNK / 2 {
            drop(chunk);
            crate::splice::copy_ready(from.as_ref(), to.as_ref()).await?;
        }
    }
}

/// The next bytes, or none at the end. The buffer exists only once there is something to read.
pub async fn next_chunk(from: &mut ReadHalf<'_>) -> io::Result<Vec<u8>> {
    poll_fn(|context| {
        ready!(from.as_ref().poll_read_ready(context))?;
        let mut chunk = Vec::with_capacity(CHUNK);
        ready!(pin!(from.read_buf(&mut chunk)).poll(context))?;
        Poll::Ready(Ok(chunk))
    })
    .await
}

/// Sends `reply` and reads to the end: closing with input unread would reset the connection, and
/// might lose the reply.
pub async fn send_and_close(client: &mut TcpStream, reply: &[u8]) -> io::Result<()> {
    crate::limits::within(LINGER, async {
        client.write_all(reply).await?;
        client.shutdown().await?;
        while !next_chunk(&mut client.split().0).await?.is_empty() {}
        Ok(())
    })
    .await
}
