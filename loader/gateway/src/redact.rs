//! A response body in which secrets are replaced by asterisks, for a server that quotes a key in an error.

use hyper::body::{Body, Bytes, Frame, Incoming};
use memchr::memmem::Finder;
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
    release: Pin<Box<Sleep>>,
}

impl RedactedBody {
    pub fn new<'a>(body: Incoming, hidden: impl Iterator<Item = &'a [u8]>) -> RedactedBody {
        let hidden = hidden.filter(|value| value.len() >= SHORTEST);
        RedactedBody {
            body,
            hidden: hidden.map(|v| Finder::new(v).into_owned()).collect(),
            held: Vec::new(),
            release: Box::pin(sleep(HOLD)),
        }
    }

    pub fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.body.is_end_stream()
    }

    /// Trailers are dropped.
    pub fn poll_data(&mut self, context: &mut Context) -> Poll<Option<hyper::Result<Bytes>>> {
        loop {
            let passed = match Pin::new(&mut self.body).poll_frame(context)? {
                Poll::Ready(Some(frame)) => self.redact(frame),
                Poll::Ready(None) if self.held.is_empty() => return Poll::Ready(None),
                Poll::Pending if self.held.is_empty() => return Poll::Pending,
                Poll::Ready(None) => std::mem::take(&mut self.held),
                Poll::Pending => {
                    ready!(self.release.as_mut().poll(context));
                    std::mem::take(&mut self.held)
                }
            };
            if !passed.is_empty() {
                return Poll::Ready(Some(Ok(passed.into())));
            }
        }
    }

    /// Returns the bytes that can be passed on. Redacting keeps their number, so Content-Length stays true.
    fn redact(&mut self, frame: Frame<Bytes>) -> Vec<u8> {
        let mut text = [&self.held, &frame.into_data().unwrap_or_default()[..]].concat();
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
        self.release.as_mut().reset(Instant::now() + HOLD);
        text
    }
}
