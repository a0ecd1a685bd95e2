//! An HTTP/1 connection from the gateway to a server.
//!
//! hyper's client writes each request into a pipe, with `/` as its target. `write_requests` puts
//! the real target in, and closes the sending side after the last request if the program did.

use crate::copier::{Copier, PIPE};
use crate::limits::MAX_HEADERS;
use crate::request_body::RequestBody;
use crate::request_reader::ProgramClosed;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::sync::Mutex;

const MAX_RESPONSE_BUFFER: usize = 256 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

pub struct ServerConnection {
    sender: SendRequest<RequestBody>,
    next: Next,
}

pub struct Outgoing {
    pub request: Request<RequestBody>,
    /// The second word of the request line.
    pub target: Vec<u8>,
    pub program_closed: ProgramClosed,
}

/// The rest of the [`Outgoing`] request that hyper is about to write.
type Next = Arc<Mutex<Option<(Vec<u8>, ProgramClosed)>>>;

pub struct SendError {
    pub error: hyper::Error,
    /// The request, if the connection had closed before any of it was written.
    pub not_sent: Option<Box<Outgoing>>,
}

impl ServerConnection {
    pub async fn new(stream: impl Stream) -> io::Result<ServerConnection> {
        let (from_server, to_server) = tokio::io::split(stream);
        let (pipe, from_hyper) = tokio::io::duplex(PIPE);
        let (sender, connection) = Builder::new()
            .preserve_header_case(true)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_RESPONSE_BUFFER)
            .handshake(TokioIo::new(tokio::io::join(from_server, pipe)))
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        let (mut copier, next) = (Copier::new(from_hyper, to_server), Next::default());
        let shared = next.clone();
        tokio::spawn(async move {
            // hyper learns of a broken connection by reading, after any response that came first.
            let _ = write_requests(&mut copier, &shared).await;
            copier.shutdown().await;
            copier.discard_rest().await;
        });
        Ok(ServerConnection { sender, next })
    }

    pub async fn send(&mut self, outgoing: Outgoing) -> Result<Response<Incoming>, SendError> {
        // A connection that the server has closed hands the request back below.
        let _ = self.sender.ready().await;
        *self.next.lock().await = Some((outgoing.target, outgoing.program_closed));
        let mut failure = match self.sender.try_send_request(outgoing.request).await {
            Ok(response) => return Ok(response),
            Err(failure) => failure,
        };
        let parts = failure.take_message().zip(self.next.lock().await.take());
        Err(SendError {
            error: failure.into_error(),
            not_sent: parts.map(|(request, (target, program_closed))| {
                Box::new(Outgoing {
                    request,
                    target,
                    program_closed,
                })
            }),
        })
    }
}

async fn write_requests(
    copier: &mut Copier<DuplexStream, impl AsyncWrite + Unpin>,
    next: &Next,
) -> io::Result<()> {
    copier.fill().await?;
    let mut current = next.lock().await.take();
    while let Some((target, mut program_closed)) = current {
        let head = copier.read_head().await?.map_err(io::Error::other)?;
        let framing = head.framing.map_err(io::Error::other)?;
        copier.write(&head.with_target(&target)).await?;
        copier.copy_body(framing).await?;
        tokio::select! {
            filled = copier.fill() => filled?,
            // As without a gateway, the server decides whether it still answers.
            Some(()) = program_closed.recv() => break,
        }
        current = next.lock().await.take();
        if current.is_none() {
            // Bytes that belong to no request are a WebSocket's.
            return copier.copy_rest().await;
        }
    }
    Ok(())
}
