//! A body as it arrives, in either version of HTTP.

use crate::head::Framing;
use crate::http1::{Connection, PolledFrame};
use hyper::body::{Body, Bytes, SizeHint};
use std::io;
use std::pin::Pin;
use std::task::Context;

pub enum Incoming {
    Http1(Connection),
    Http2(hyper::body::Incoming),
}

impl Incoming {
    /// What `connection` has next.
    pub fn on(connection: &Connection, framing: Framing, expects: bool) -> Incoming {
        connection.start_body(framing, expects);
        Incoming::Http1(connection.clone())
    }
}

impl Body for Incoming {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> PolledFrame {
        match self.get_mut() {
            Incoming::Http1(connection) => connection.poll_body(context),
            Incoming::Http2(body) => Pin::new(body).poll_frame(context).map_err(io::Error::other),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Incoming::Http2(body) if body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Incoming::Http1(_) => SizeHint::new(),
            Incoming::Http2(body) => body.size_hint(),
        }
    }
}
