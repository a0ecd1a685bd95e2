//! The body of a request on its way to the server, of which the gateway may have read the start.

use crate::denial::Denial;
use crate::http1::PolledFrame;
use crate::incoming::Incoming;
use hyper::body::{Body, Bytes, Frame, SizeHint};
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// The most of a body that is held in order to judge it.
pub const MAX_JUDGED: usize = 1 << 20;
pub const CUT_SHORT: &str = "request: its body is cut short, or has an invalid chunk";

pub struct RequestBody {
    /// What the gateway has read ahead, or has written itself.
    start: Vec<u8>,
    body: Option<Incoming>,
}

impl From<Incoming> for RequestBody {
    fn from(body: Incoming) -> Self {
        RequestBody {
            body: Some(body),
            ..Vec::new().into()
        }
    }
}

impl From<Vec<u8>> for RequestBody {
    fn from(start: Vec<u8>) -> Self {
        RequestBody { start, body: None }
    }
}

impl RequestBody {
    /// For a refused request: many clients read no response until they have sent their whole body.
    pub async fn discard(mut self) {
        while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut self).poll_frame(context)).await {}
    }

    /// What `read_more` has read. It is still to be sent.
    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// Says whether there was more.
    pub async fn read_more(&mut self) -> Result<bool, Denial> {
        if let Some(Incoming::Http1(program)) = &self.body {
            program.let_continue().await?;
        }
        if self.start.len() > MAX_JUDGED {
            return Err(Denial::Unreadable("with over 1 MiB that must be judged"));
        }
        let data = poll_fn(|context| self.poll_data(context)).await.transpose();
        let data = data.map_err(|_| Denial::Malformed(CUT_SHORT))?;
        Ok(data.map(|it| self.start.extend(it)).is_some())
    }

    pub async fn read_all(&mut self) -> Result<&[u8], Denial> {
        while self.read_more().await? {}
        Ok(&self.start)
    }

    /// Trailers are dropped: no rule has seen them.
    fn poll_data(&mut self, context: &mut Context) -> Poll<Option<io::Result<Bytes>>> {
        let Some(body) = &mut self.body else {
            return Poll::Ready(None);
        };
        let data = ready!(Pin::new(body).poll_frame(context)?).and_then(|it| it.into_data().ok());
        if data.is_none() {
            self.body = None;
        }
        Poll::Ready(data.map(Ok))
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> PolledFrame {
        match self.start.is_empty() {
            true => self.poll_data(context).map_ok(Frame::data),
            false => Poll::Ready(Some(Ok(Frame::data(
                std::mem::take(&mut self.start).into(),
            )))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty() && self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self
            .body
            .as_ref()
            .map_or(Some(0), |it| it.size_hint().exact());
        rest.map_or_else(SizeHint::new, |rest| {
            SizeHint::with_exact(rest + self.start.len() as u64)
        })
    }
}
