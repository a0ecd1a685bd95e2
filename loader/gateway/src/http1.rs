//! One HTTP/1 connection, to the program or to a server. A body is decoded as it is read and encoded
//! anew as it is written, so both ends see the framing that the gateway saw.
//!
//! hyper's own HTTP/1 refuses targets that servers accept, cancels a request when its sender closes,
//! and keeps 50 KB for each connection that waits. This one then has no buffer.

use crate::broken::Broken;
use crate::head::{self, Fault, Found, Framing};
use crate::limits::{MAX_HEAD, MAX_HEADERS};
use httparse::Status::{Complete, Partial};
use hyper::body::{Body, Buf, Bytes, Frame};
use hyper::http::Extensions;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

const READ_AT_ONCE: usize = 64 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// Its clones all belong to one task, which may read and write at the same time.
#[derive(Clone)]
pub struct Connection(Arc<Mutex<State>>);

struct State {
    stream: Box<dyn Stream>,
    /// What has been read, and not yet used.
    input: Bytes,
    next: Next,
    /// Whether the peer waits for `100 Continue` before it sends the body.
    is_waiting: bool,
}

/// What the input has next.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Head,
    Rest(u64),
    AllUntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    /// After an error, the start of the next message is unknown.
    Unknown,
}

pub type PolledFrame = Poll<Option<io::Result<Frame<Bytes>>>>;

impl State {
    /// Says whether there was more.
    fn poll_more(&mut self, context: &mut Context) -> Poll<io::Result<bool>> {
        let mut bytes = Vec::with_capacity(self.input.len() + READ_AT_ONCE);
        bytes.extend(&self.input[..]);
        if bytes.is_empty() {
            // An empty slice still holds its allocation.
            self.input = Bytes::new();
        }
        let count = ready!(pin!(self.stream.read_buf(&mut bytes)).poll(context))?;
        self.input = bytes.into_boxed_slice().into();
        Poll::Ready(Ok(count > 0))
    }

    fn poll_frame(&mut self, context: &mut Context) -> PolledFrame {
        while self.next != Next::Head {
            self.is_waiting &= self.input.is_empty();
            let before = self.next;
            if let Some(frame) = self.decode()? {
                return Poll::Ready(Some(Ok(frame)));
            }
            if self.next == before && !ready!(self.poll_more(context))? {
                if self.next != Next::AllUntilClose {
                    return Poll::Ready(Some(Err(ErrorKind::UnexpectedEof.into())));
                }
                self.next = Next::Head;
            }
        }
        Poll::Ready(None)
    }

    /// Takes one step in a body. If that needs more input, `next` stays.
    fn decode(&mut self) -> io::Result<Option<Frame<Bytes>>> {
        let (invalid, input) = (io::Error::from(ErrorKind::InvalidData), &mut self.input);
        let mut take = |most: u64| {
            let data = input.split_to(most.min(input.len() as u64) as usize);
            (most - data.len() as u64, Some(Frame::data(data)))
        };
        let (next, frame) = match self.next {
            Next::Unknown => return Err(invalid),
            Next::Rest(0) => (Next::Head, None),
            Next::Chunk(0) => (Next::ChunkEnd, None),
            Next::Rest(left) | Next::Chunk(left) => {
                let (rest, frame) = take(left);
                let next = if self.next == Next::Rest(left) {
                    Next::Rest(rest)
                } else {
                    Next::Chunk(rest)
                };
                (next, frame.filter(|_| rest < left))
            }
            Next::AllUntilClose => {
                let (rest, frame) = take(u64::MAX);
                (self.next, frame.filter(|_| rest < u64::MAX))
            }
            _ => return self.decode_line().ok_or(invalid),
        };
        self.next = next;
        Ok(frame)
    }

    /// There is nothing if it is invalid.
    fn decode_line(&mut self) -> Option<Option<Frame<Bytes>>> {
        let mut fields = [httparse::EMPTY_HEADER; MAX_HEADERS / 8];
        let (input, mut frame) = (&self.input[..], None);
        let step = match self.next {
            Next::ChunkSize => match httparse::parse_chunk_size(input).ok()? {
                Complete((length, size)) if input[0].is_ascii_hexdigit() => Some((
                    length,
                    if size == 0 {
                        Next::Trailers
                    } else {
                        Next::Chunk(size)
                    },
                )),
                Complete(_) => return None,
                Partial => None,
            },
            Next::Trailers => match httparse::parse_headers(input, &mut fields).ok()? {
                Complete((length, trailers)) => {
                    frame = Some(head::to_map(trailers).ok()?)
                        .filter(|it| !it.is_empty())
                        .map(Frame::trailers);
                    Some((length, Next::Head))
                }
                Partial => None,
            },
            _ if input.len() < 2 => None,
            _ => Some(input.starts_with(b"\r\n").then_some((2, Next::ChunkSize))?),
        };
        let (length, next) = step.or((input.len() < MAX_HEAD).then_some((0, self.next)))?;
        self.input.advance(length);
        self.next = next;
        Some(frame)
    }
}

impl Connection {
    pub fn new(stream: impl Stream) -> Connection {
        let state = State {
            stream: Box::new(stream),
            input: Bytes::new(),
            next: Next::Head,
            is_waiting: false,
        };
        Connection(Arc::new(state.into()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It fails at the end of the input, and if the last body has not been read. Cancelling it loses nothing.
    pub async fn read_head<T>(&self, parse: fn(&[u8]) -> Found<T>) -> io::Result<Result<T, Fault>> {
        poll_fn(|context| {
            let mut state = self.state();
            while matches!(state.next, Next::Head | Next::Rest(0)) {
                if let Some(found) = parse(&state.input).transpose() {
                    state.input.advance(found.as_ref().map_or(0, |it| it.1));
                    return Poll::Ready(Ok(found.map(|it| it.0)));
                }
                if !ready!(state.poll_more(context))? {
                    break;
                }
            }
            Poll::Ready(Err(io::Error::new(
                ErrorKind::UnexpectedEof,
                "the connection closed before a whole message",
            )))
        })
        .await
    }

    /// What follows is a body. `expects` is whether its head has asked for `100 Continue`.
    pub fn start_body(&self, framing: Framing, expects: bool) {
        let mut state = self.state();
        state.next = match framing {
            Framing::Length(length) => Next::Rest(length),
            Framing::Chunked => Next::ChunkSize,
            Framing::UntilClose => Next::AllUntilClose,
        };
        state.is_waiting = expects && framing != Framing::Length(0) && state.input.is_empty();
    }

    /// Says whether the body has come to its end.
    pub async fn skip_body(&self) -> bool {
        loop {
            match poll_fn(|context| self.poll_body(context)).await {
                Some(Ok(_)) => {}
                end => return end.is_none(),
            }
        }
    }

    pub fn poll_body(&self, context: &mut Context) -> PolledFrame {
        let mut state = self.state();
        let polled = state.poll_frame(context);
        if let Poll::Ready(Some(Err(_))) = polled {
            state.next = Next::Unknown;
        }
        polled
    }

    /// Waits for more input, and leaves it unread. There is none once the peer has closed its end.
    pub async fn has_input(&self) -> bool {
        poll_fn(|context| self.poll_input(context)).await
    }

    /// Whether the peer has neither closed nor said anything since its last message.
    pub async fn is_idle(&self) -> bool {
        poll_fn(|context| Poll::Ready(self.poll_input(context).is_pending())).await
    }

    fn poll_input(&self, context: &mut Context) -> Poll<bool> {
        let mut state = self.state();
        Poll::Ready(!state.input.is_empty() || ready!(state.poll_more(context)).unwrap_or(false))
    }

    pub fn is_waiting(&self) -> bool {
        self.state().is_waiting
    }

    pub async fn let_continue(&self) -> io::Result<()> {
        let is_waiting = std::mem::take(&mut self.state().is_waiting);
        self.write(if is_waiting {
            b"HTTP/1.1 100 Continue\r\n\r\n"
        } else {
            b""
        })
        .await
    }

    pub async fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        poll_fn(|context| {
            let stream = &mut self.state().stream;
            while !bytes.is_empty() {
                match ready!(Pin::new(&mut *stream).poll_write(context, bytes))? {
                    0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                    count => bytes = &bytes[count..],
                }
            }
            Pin::new(stream).poll_flush(context)
        })
        .await
    }

    /// Each part of `body` goes out as it comes.
    pub async fn write_message(
        &self,
        head: Vec<u8>,
        body: impl Body<Data = Bytes>,
        is_chunked: bool,
    ) -> Result<(), Broken> {
        let write = async |bytes: Bytes| self.write(&bytes).await.map_err(|_| Broken::Sink);
        let (mut body, mut trailers) = (pin!(body), Default::default());
        write(head.into()).await?;
        while let Some(frame) = poll_fn(|context| {
            body.as_mut()
                .poll_frame(context)
                .map_err(|_| Broken::Source)
        })
        .await
        {
            let bytes = match frame?.into_data() {
                Ok(data) if is_chunked && !data.is_empty() => {
                    [format!("{:x}\r\n", data.len()).as_bytes(), &data, b"\r\n"]
                        .concat()
                        .into()
                }
                Ok(data) => data,
                Err(frame) => {
                    trailers = frame.into_trailers().unwrap_or_default();
                    continue;
                }
            };
            write(bytes).await?;
        }
        match is_chunked {
            true => {
                write(head::with_fields(b"0".into(), &trailers, &Extensions::new()).into()).await
            }
            false => Ok(()),
        }
    }

    /// Closes the sending side.
    pub async fn shutdown(&self) {
        let _ = poll_fn(|context| Pin::new(&mut self.state().stream).poll_shutdown(context)).await;
    }
}
