//! A connection together with the bytes that were read from it ahead of their user.

use crate::limits::MAX_HEAD;
use crate::parsed::Parsed;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

pub struct Rewind {
    pub stream: TcpStream,
    pub unread: Vec<u8>,
}

impl Rewind {
    pub fn new(stream: TcpStream) -> Rewind {
        let unread = Vec::new();
        Rewind { stream, unread }
    }

    /// Reads until `parse` gives a value and the number of bytes that it takes. `None` if invalid.
    pub async fn parse<T>(
        &mut self,
        parse: fn(&[u8]) -> Parsed<(T, usize)>,
    ) -> io::Result<Option<T>> {
        loop {
            match parse(&self.unread) {
                Parsed::Done((value, used)) => {
                    self.unread = self.unread.split_off(used);
                    return Ok(Some(value));
                }
                Parsed::Partial if self.unread.len() < MAX_HEAD => {}
                _ => return Ok(None),
            }
            self.unread.reserve(1024);
            if self.stream.read_buf(&mut self.unread).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Rewind {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buf: &mut ReadBuf) -> Polled<()> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buf);
        }
        let count = self.unread.len().min(buf.remaining());
        buf.put_slice(&self.unread[..count]);
        self.unread = self.unread.split_off(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Rewind {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, buf: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bufs: &[IoSlice],
    ) -> Polled<usize> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
