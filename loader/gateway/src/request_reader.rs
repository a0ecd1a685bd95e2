//! Reads the program's requests and feeds them to hyper's server, which parses them in full.
//!
//! It exists for what hyper cannot do: accept any request target, give a reason for a malformed
//! request, and report that the program has closed its end without cancelling the last request.

use crate::copier::Copier;
use crate::head::{Fault, Framing, Head};
use crate::request_target::RequestTarget;
use std::io;
use tokio::io::{AsyncRead, DuplexStream};
use tokio::sync::{mpsc, oneshot, watch};

/// What hyper gets in place of a malformed request, so that the refusal is its connection's last response.
const LAST_REQUEST: &[u8] = b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n";

/// What hyper's `Request` lacks. One is queued before each request that hyper gets.
pub struct Details {
    pub target: RequestTarget,
    /// Becomes true when the program starts to send the body.
    pub body_started: watch::Sender<bool>,
    /// To be sent on if the connection becomes a WebSocket, and dropped if not.
    pub upgraded: oneshot::Sender<()>,
    pub program_closed: ProgramClosed,
}

/// Gets a message if the program closes its end after this request. Dropping it tells the reader
/// that nothing of the request is left to send.
pub type ProgramClosed = mpsc::Receiver<()>;

/// A channel allocates room for 32 entries at once, so each is a box.
pub type Queue = mpsc::Sender<Box<Result<Details, Fault>>>;

/// Returns when the program has closed its end, and what it sent has left the gateway.
pub async fn run(program: impl AsyncRead + Unpin, hyper: DuplexStream, queue: Queue) {
    let mut reader = Reader {
        copier: Copier::new(program, hyper),
        queue,
        last_request: None,
        is_upgraded: false,
    };
    // The end of the input is an error too. hyper notices for itself if a request is cut short.
    let _ = reader.read_all().await;
    reader.copier.shutdown().await;
    reader.copier.discard_rest().await;
    if let Some(request) = reader.last_request {
        // A WebSocket's end travels behind its data instead.
        if !reader.is_upgraded {
            let _ = request.send(()).await;
        }
        request.closed().await;
    }
}

struct Reader<R> {
    copier: Copier<R, DuplexStream>,
    queue: Queue,
    /// The other end of the latest request's [`ProgramClosed`].
    last_request: Option<mpsc::Sender<()>>,
    is_upgraded: bool,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    async fn read_all(&mut self) -> io::Result<()> {
        while !self.is_upgraded {
            match self.copier.read_head().await?.and_then(check) {
                Ok((head, target, framing)) => self.pass_on(&head, target, framing).await?,
                Err(fault) => {
                    self.last_request = None;
                    self.announce(Err(fault)).await?;
                    return self.copier.write(LAST_REQUEST).await;
                }
            }
        }
        self.copier.copy_rest().await
    }

    async fn pass_on(
        &mut self,
        head: &Head,
        target: RequestTarget,
        framing: Framing,
    ) -> io::Result<()> {
        let body_started = watch::Sender::new(false);
        let (upgraded, is_upgraded) = oneshot::channel();
        let (last_request, program_closed) = mpsc::channel(1);
        self.last_request = Some(last_request);
        self.announce(Ok(Details {
            target,
            body_started: body_started.clone(),
            upgraded,
            program_closed,
        }))
        .await?;
        self.copier.write(&head.with_target(b"/")).await?;
        if !matches!(framing, Framing::Length(0)) {
            // If the input ends instead, whoever waits for the body must learn that too.
            let filled = self.copier.fill().await;
            body_started.send_replace(true);
            filled?;
        }
        self.copier.copy_body(framing).await?;
        // The response decides whether the next bytes are a request.
        self.copier.fill().await?;
        self.is_upgraded = is_upgraded.await.is_ok();
        Ok(())
    }

    async fn announce(&self, details: Result<Details, Fault>) -> io::Result<()> {
        let sent = self.queue.send(details.into()).await;
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

fn check(head: Head) -> Result<(Head, RequestTarget, Framing), Fault> {
    if head.method == "CONNECT" {
        return Err("request: CONNECT must be the first request of a connection to the proxy");
    }
    let (target, framing) = (RequestTarget::parse(&head.target)?, head.framing?);
    Ok((head, target, framing))
}
