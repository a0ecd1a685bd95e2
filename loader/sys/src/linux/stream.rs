//! Messages of any size between two processes of a run: each is a length, and a `postcard` value.

use nix::sys::socket::{MsgFlags, recv};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;

const MAX_SIZE: u32 = 64 << 20;

pub struct Stream(UnixStream);

impl Stream {
    pub fn pair() -> io::Result<(Stream, Stream)> {
        UnixStream::pair().map(|(a, b)| (Stream(a), Stream(b)))
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
        let size = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
        bytes[..4].copy_from_slice(&size.to_le_bytes());
        (&self.0).write_all(&bytes)
    }

    /// Whether the other side has gone, and has left nothing to read.
    pub fn has_ended(&self) -> bool {
        recv(
            self.0.as_raw_fd(),
            &mut [0],
            MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT,
        ) == Ok(0)
    }

    /// The next message, or none once the other side has gone.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        let read = || {
            let mut size = [0; 4];
            (&self.0).read_exact(&mut size)?;
            let mut bytes = match u32::from_le_bytes(size) {
                size @ ..=MAX_SIZE => vec![0; size as usize],
                _ => return Err(io::Error::other("a message is too large")),
            };
            (&self.0).read_exact(&mut bytes)?;
            postcard::from_bytes(&bytes).map_err(io::Error::other)
        };
        match read() {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
                ) =>
            {
                Ok(None)
            }
            message => message.map(Some),
        }
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
