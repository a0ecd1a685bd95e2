//! Copying a stream of HTTP/1 requests, one head and one body at a time.

use crate::head::{Fault, Framing, Head};
use crate::limits::MAX_HEAD;
use std::io::{self, ErrorKind};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

/// The size of a TLS record.
const BUFFER: usize = 16 << 10;
/// How much an in-memory pipe between a [`Copier`] and hyper holds.
pub const PIPE: usize = 64 << 10;

pub struct Copier<R, W> {
    from: BufReader<R>,
    to: BufWriter<W>,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Copier<R, W> {
    pub fn new(from: R, to: W) -> Self {
        Copier {
            from: BufReader::with_capacity(BUFFER, from),
            to: BufWriter::with_capacity(BUFFER, to),
        }
    }

    /// Waits for input, and fails at its end. All output is sent before any waiting.
    pub async fn fill(&mut self) -> io::Result<()> {
        if self.from.buffer().is_empty() {
            self.flush().await?;
        }
        match self.from.fill_buf().await? {
            [] => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    /// Consumes a head without copying it.
    pub async fn read_head(&mut self) -> io::Result<Result<Head, Fault>> {
        let mut bytes = Vec::new();
        loop {
            self.fill().await?;
            let consumed = bytes.len();
            bytes.extend(self.from.buffer());
            match Head::parse(&bytes) {
                Ok(None) => self.from.consume(bytes.len() - consumed),
                Ok(Some(head)) => {
                    self.from.consume(head.length - consumed);
                    return Ok(Ok(head));
                }
                Err(fault) => return Ok(Err(fault)),
            }
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.to.write_all(bytes).await
    }

    pub async fn flush(&mut self) -> io::Result<()> {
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
            let input = self.from.buffer();
            let count = memchr::memchr(b'\n', input).map_or(input.len(), |end| end + 1);
            line.extend(&input[..count]);
            self.from.consume(count);
        }
        self.write(&line).await.map(|()| line)
    }

    async fn copy_bytes(&mut self, mut remaining: u64) -> io::Result<()> {
        while remaining > 0 {
            self.fill().await?;
            let input = self.from.buffer();
            let count = remaining.min(input.len() as u64);
            self.to.write_all(&input[..count as usize]).await?;
            self.from.consume(count as usize);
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
        let _ = self.to.shutdown().await;
    }

    /// Reads the input to its end, so that its writer gets no error.
    pub async fn discard_rest(&mut self) {
        let _ = tokio::io::copy_buf(&mut self.from, &mut tokio::io::sink()).await;
    }
}
