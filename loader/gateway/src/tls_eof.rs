//! A TLS stream whose server may close the connection without a `close_notify` alert, as many do.
//!
//! HTTP itself notices a truncated response that has a length or chunks. A response with neither ends
//! with its connection, and clients accept that without the alert too.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub struct AllowUncleanEof<T>(pub T);

type Polled<T> = Poll<io::Result<T>>;

impl<T: AsyncRead + Unpin> AsyncRead for AllowUncleanEof<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, to: &mut ReadBuf) -> Polled<()> {
        match Pin::new(&mut self.0).poll_read(cx, to) {
            Poll::Ready(Err(end)) if end.kind() == ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            other => other,
        }
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for AllowUncleanEof<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
