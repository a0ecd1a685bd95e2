//! The body of a request on its way to the server, with `Expect: 100-continue` left to the server.
//!
//! hyper tells the program to continue as soon as the body is first read. So the body is not read
//! until the server has said the same, or the program has stopped waiting for that.

use crate::denial::Denial;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::header::EXPECT;
use hyper::{Request, StatusCode};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::timeout;

/// How long a server gets to answer the expectation. Some ignore it and wait for the body.
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);

/// The most of a body that is held in order to judge it.
pub const MAX_JUDGED: usize = 1 << 20;
pub const CUT_SHORT: &str = "request: its body is cut short, or has an invalid chunk";

pub struct RequestBody {
    /// What the gateway has read ahead, or has written itself.
    start: Vec<u8>,
    body: Option<Incoming>,
    /// Completes when `body` may be read.
    may_continue: Option<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
}

/// Whether the program is waiting for `100 Continue`.
pub struct Expectation(Option<watch::Receiver<bool>>);

impl Expectation {
    pub fn is_waiting(&self) -> bool {
        self.0.as_ref().is_some_and(|started| !*started.borrow())
    }
}

/// `started` becomes true when the program starts to send the body.
pub fn wrap(
    mut request: Request<Incoming>,
    started: watch::Sender<bool>,
) -> (Request<RequestBody>, Expectation) {
    let (mut may_continue, mut expectation) = (None, Expectation(None));
    if request.headers().contains_key(EXPECT) && !request.body().is_end_stream() {
        expectation = Expectation(Some(started.subscribe()));
        let by_server = started.clone();
        hyper::ext::on_informational(&mut request, move |response| {
            if response.status() == StatusCode::CONTINUE {
                by_server.send_replace(true);
            }
        });
        may_continue = Some(Box::pin(async move {
            let _ = timeout(CONTINUE_TIMEOUT, started.subscribe().wait_for(|it| *it)).await;
            started.send_replace(true);
        }) as _);
    }
    let request = request.map(|body| RequestBody {
        may_continue,
        ..body.into()
    });
    (request, expectation)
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
        RequestBody {
            start,
            body: None,
            may_continue: None,
        }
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
        self.may_continue = None;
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
    fn poll_data(&mut self, context: &mut Context) -> Poll<Option<hyper::Result<Bytes>>> {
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
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if let Some(may_continue) = &mut self.may_continue {
            ready!(may_continue.as_mut().poll(context));
            self.may_continue = None;
        }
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
