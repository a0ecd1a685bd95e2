//! A response body in which secrets are replaced by asterisks, for a server that quotes a key in an error.

use crate::incoming::Incoming;
use hyper::body::{Body, Bytes, Frame};
use hyper::header::{HeaderMap, HeaderValue};
use memchr::memmem::Finder;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep};

/// A shorter value would turn up by chance, and replacing it would damage the body.
const SHORTEST: usize = 8;
/// How long the end of an unfinished line waits for its rest.
const HOLD: Duration = Duration::from_millis(20);

pub struct RedactedBody {
    pub body: Incoming,
    hidden: Vec<Finder<'static>>,
    /// The last bytes so far, in which a value may have begun.
    held: Vec<u8>,
    /// There is none if no byte may wait.
    release: Option<Pin<Box<Sleep>>>,
    /// They follow what is held.
    trailers: Option<HeaderMap>,
}

impl RedactedBody {
    pub fn new<'a>(
        body: Incoming,
        hidden: impl Iterator<Item = &'a [u8]>,
        may_wait: bool,
    ) -> RedactedBody {
        let hidden = hidden.filter(|value| value.len() >= SHORTEST);
        RedactedBody {
            body,
            hidden: hidden.map(|v| Finder::new(v).into_owned()).collect(),
            held: Vec::new(),
            release: may_wait.then(|| Box::pin(sleep(HOLD))),
            trailers: None,
        }
    }

    pub fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.trailers.is_none() && self.body.is_end_stream()
    }

    pub fn poll_frame(&mut self, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        loop {
            if let Some(trailers) = self.trailers.take() {
                return Poll::Ready(Some(Ok(Frame::trailers(trailers))));
            }
            let passed = match Pin::new(&mut self.body)
                .poll_frame(context)?
                .map(|it| it.map(Frame::into_data))
            {
                Poll::Ready(Some(Ok(data))) => self.redact(data),
                Poll::Ready(Some(Err(frame))) => {
                    self.trailers = frame.into_trailers().ok().map(|it| self.without_values(it));
                    std::mem::take(&mut self.held).into()
                }
                Poll::Ready(None) if self.held.is_empty() => return Poll::Ready(None),
                Poll::Pending if self.held.is_empty() => return Poll::Pending,
                Poll::Ready(None) => std::mem::take(&mut self.held).into(),
                Poll::Pending => {
                    if let Some(release) = &mut self.release {
                        ready!(release.as_mut().poll(context));
                    }
                    std::mem::take(&mut self.held).into()
                }
            };
            if !passed.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(passed))));
            }
        }
    }

    fn without_values(&self, mut trailers: HeaderMap) -> HeaderMap {
        let shows = |text: &HeaderValue| {
            self.hidden
                .iter()
                .any(|it| it.find(text.as_bytes()).is_some())
        };
        trailers
            .values_mut()
            .filter(|it| shows(it))
            .for_each(|it| *it = HeaderValue::from_static("********"));
        trailers
    }

    /// Returns the bytes that can be passed on. Redacting keeps their number, so Content-Length stays true.
    fn redact(&mut self, data: Bytes) -> Bytes {
        let mut text = [&self.held, &data[..]].concat();
        let mut longest = 0;
        for value in &self.hidden {
            let (length, mut at) = (value.needle().len(), 0);
            while let Some(found) = value.find(&text[at..]) {
                at += found + length;
                text[at - length..at].fill(b'*');
            }
            longest = longest.max(length);
        }
        // No value holds a control character, so a whole line never waits. Holding back only what
        // looks like the start of a value would tell the program whether a guess is right.
        let last = text.iter().rev().take(longest);
        let unfinished = last.take_while(|byte| !byte.is_ascii_control()).count();
        self.held = text.split_off(text.len() - unfinished);
        self.release
            .iter_mut()
            .for_each(|it| it.as_mut().reset(Instant::now() + HOLD));
        text.into()
    }
}
