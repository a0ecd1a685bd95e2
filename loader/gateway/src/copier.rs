//! Copying a stream of HTTP/1 requests, one head and one body at a time.

use crate::head::{Fault, Framing, Head};
use crate::limits::MAX_HEAD;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::pin;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The size of a TLS record.
const BUFFER: usize = 16 << 10;
/// How much an in-memory pipe between a [`Copier`] and hyper holds.
pub const PIPE: usize = 64 << 10;

/// It has no buffer while it waits for input, since thousands of requests may wait at once.
pub struct Copier<R, W> {
    from: R,
    to: W,
    input: Vec<u8>,
    /// How much of `input` is used.
    consumed: usize,
    output: Vec<u8>,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Copier<R, W> {
    pub fn new(from: R, to: W) -> Self {
        Copier {
            from,
            to,
            input: Vec::new(),
            consumed: 0,
            output: Vec::new(),
        }
    }

    /// Waits for input, and fails at its end. All output is sent before any waiting.
    pub async fn fill(&mut self) -> io::Result<()> {
        if !self.unread().is_empty() {
            return Ok(());
        }
        (self.input, self.consumed) = (Vec::new(), 0);
        if !self.output.is_empty() {
            self.flush().await?;
        }
        let read = poll_fn(|context| {
            let mut input = Vec::with_capacity(BUFFER);
            let polled = pin!(self.from.read_buf(&mut input)).poll(context);
            polled.map_ok(|_| input)
        });
        self.input = read.await?;
        self.input.shrink_to_fit();
        match self.input[..] {
            [] => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    fn unread(&self) -> &[u8] {
        &self.input[self.consumed..]
    }

    /// Consumes a head without copying it.
    pub async fn read_head(&mut self) -> io::Result<Result<Head, Fault>> {
        let mut bytes = Vec::new();
        loop {
            self.fill().await?;
            let consumed = bytes.len();
            bytes.extend(self.unread());
            match Head::parse(&bytes) {
                Ok(None) => self.consumed += bytes.len() - consumed,
                Ok(Some(head)) => {
                    self.consumed += head.length - consumed;
                    return Ok(Ok(head));
                }
                Err(fault) => return Ok(Err(fault)),
            }
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.output.extend(bytes);
        match self.output.len() < BUFFER {
            true => Ok(()),
            false => self.flush().await,
        }
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.to.write_all(&std::mem::take(&mut self.output)).await?;
        self.to.flush().await
    }

    pub async fn copy_body(&mut self, framing: Framing) -> io::Result<()> {
        match framing {
            Framing::Length(length) => self.copy_bytes(length).await?,
            Framing::Chunked => self.copy_chunks().await?,
        }
        self.flush().await
    }

    async fn copy_chunks(&mut self) -> io::Result<()> {
        loop {
            match httparse::parse_chunk_size(&self.copy_line().await?) {
                Ok(httparse::Status::Complete((_, 0))) => break,
                Ok(httparse::Status::Complete((_, size))) => self.copy_bytes(size).await?,
                _ => return Err(ErrorKind::InvalidData.into()),
            }
            self.copy_line().await?;
        }
        // Trailers, up to an empty line.
        while self.copy_line().await? != b"\r\n" {}
        Ok(())
    }

    async fn copy_line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            if line.len() > MAX_HEAD {
                return Err(ErrorKind::InvalidData.into());
            }
            self.fill().await?;
            let input = self.unread();
            let count = memchr::memchr(b'\n', input).map_or(input.len(), |end| end + 1);
            line.extend(&input[..count]);
            self.consumed += count;
        }
        self.write(&line).await.map(|()| line)
    }

    async fn copy_bytes(&mut self, mut remaining: u64) -> io::Result<()> {
        while remaining > 0 {
            self.fill().await?;
            let count = remaining.min(self.unread().len() as u64);
            self.output
                .extend(&self.input[self.consumed..][..count as usize]);
            self.consumed += count as usize;
            remaining -= count;
        }
        Ok(())
    }

    /// Copies all that follows, once the connection no longer carries HTTP.
    pub async fn copy_rest(&mut self) -> io::Result<()> {
        self.copy_bytes(u64::MAX).await
    }

    /// Closes the output, after all that was written to it.
    pub async fn shutdown(&mut self) {
        let _ = self.flush().await;
        let _ = self.to.shutdown().await;
    }

    /// Reads the input to its end, so that its writer gets no error.
    pub async fn discard_rest(&mut self) {
        self.output = Vec::new();
        while self.fill().await.is_ok() {
            self.consumed = self.input.len();
        }
    }
}
