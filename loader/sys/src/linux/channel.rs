//! Typed messages between two processes of a run, each with at most one descriptor.
//!
//! A message is one `postcard` value in one packet of a socket pair. The size of the socket's
//! buffer bounds it. The program holds no end of any channel.

use super::descriptors::received;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recv,
    recvmsg, sendmsg, socketpair,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{IoSlice, IoSliceMut};
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

/// One end. It sends values of `Out`, and receives values of `In`.
pub struct Channel<Out, In>(OwnedFd, PhantomData<fn(Out) -> In>);

/// An empty packet looks like the end of the channel, so each starts with this byte.
const START: u8 = b'>';

pub fn pair<A, B>() -> Result<(Channel<A, B>, Channel<B, A>)> {
    let flags = SockFlag::SOCK_CLOEXEC;
    let (a, b) = socketpair(AddressFamily::Unix, SockType::SeqPacket, None, flags)?;
    Ok((Channel(a, PhantomData), Channel(b, PhantomData)))
}

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    pub fn send(&self, message: &Out) -> Result<()> {
        self.send_with(message, None)
    }

    /// As `send`, but it is no error if the other side has gone. A `receive` shows that.
    pub fn notify(&self, message: &Out) -> Result<()> {
        self.notify_with(message, None)
    }

    pub fn notify_with(&self, message: &Out, fd: Option<BorrowedFd>) -> Result<()> {
        match self.send_with(message, fd) {
            Err(Errno::EPIPE | Errno::ECONNRESET) => Ok(()),
            sent => sent,
        }
    }

    pub fn send_with(&self, message: &Out, fd: Option<BorrowedFd>) -> Result<()> {
        let bytes = postcard::to_extend(message, vec![START]).map_err(|_| Errno::EINVAL)?;
        let fds = fd.map(|fd| [fd.as_raw_fd()]);
        let rights = fds.as_ref().map(|fds| ControlMessage::ScmRights(fds));
        let (data, flags) = ([IoSlice::new(&bytes)], MsgFlags::MSG_NOSIGNAL);
        sendmsg::<()>(self.as_raw_fd(), &data, rights.as_slice(), flags, None).map(drop)
    }

    /// The next message, or none once the other side has gone. A descriptor with it is discarded.
    pub fn receive(&self) -> Result<Option<In>> {
        Ok(self.receive_into(None)?.map(|(message, _)| message))
    }

    /// As `receive`, with the descriptor. That is missing if this process has no room for another.
    pub fn receive_with(&self) -> Result<Option<(In, Option<OwnedFd>)>> {
        self.receive_into(Some(&mut nix::cmsg_space!(RawFd)))
    }

    fn receive_into(&self, space: Option<&mut [u8]>) -> Result<Option<(In, Option<OwnedFd>)>> {
        let peek = MsgFlags::MSG_PEEK | MsgFlags::MSG_TRUNC;
        let mut bytes = match recv(self.as_raw_fd(), &mut [], peek) {
            // The other side left messages unread. What it sent is still there.
            Err(Errno::ECONNRESET) => return self.receive_into(space),
            Ok(0) => return Ok(None),
            size => vec![0; size?],
        };
        let (mut data, flags) = ([IoSliceMut::new(&mut bytes)], MsgFlags::MSG_CMSG_CLOEXEC);
        let mut space = space;
        let fd = loop {
            match recvmsg::<()>(self.as_raw_fd(), &mut data, space.as_deref_mut(), flags) {
                Err(Errno::ECONNRESET) => {}
                packet => break packet?.cmsgs().into_iter().flatten().find_map(first_fd),
            }
        };
        let message = postcard::from_bytes(&bytes[1..]).map_err(|_| Errno::EBADMSG)?;
        Ok(Some((message, fd)))
    }

    /// A copy whose descriptor is `least` or higher.
    pub fn renumbered(&self, least: RawFd) -> Result<Self> {
        let copy = fcntl(self, FcntlArg::F_DUPFD_CLOEXEC(least))?;
        Ok(Channel(received(copy), PhantomData))
    }
}

/// It closes any others.
fn first_fd(control: ControlMessageOwned) -> Option<OwnedFd> {
    let ControlMessageOwned::ScmRights(fds) = control else {
        return None;
    };
    Vec::from_iter(fds.into_iter().map(received))
        .into_iter()
        .next()
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl<Out, In> AsRawFd for Channel<Out, In> {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
