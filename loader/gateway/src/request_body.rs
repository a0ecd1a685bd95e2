//! The body of a request on its way to the server, with `Expect: 100-continue` left to the server.
//!
//! hyper tells the program to continue as soon as the body is first read. So the body is not read
//! until the server has said the same, or the program has stopped waiting for that.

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

pub struct RequestBody {
    body: Incoming,
    /// Completes when `body` may be read.
    may_continue: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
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
    let request = request.map(|body| RequestBody { body, may_continue });
    (request, expectation)
}

impl RequestBody {
    /// For a refused request: many clients read no response until they have sent their whole body.
    pub async fn discard(mut self) {
        while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut self).poll_frame(context)).await {}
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
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
