//! Messages between the supervisor and the keeper. The program holds neither end.

use super::super::sys;
use crate::error::{Result, Step};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg,
    sendmsg, socketpair,
};
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    // From the keeper.
    NoNamespaces,
    /// A socket of the network namespace. The value is its role.
    Socket,
    /// The program's process exists.
    Started,
    /// The seccomp listener.
    Listener,
    /// The supervisor sends this back, so that it stops only once the keeper has dealt with its signals.
    Stopping,
    /// The value is the signal, and the descriptor the program's `stat` file.
    Stopped,
    Continued,
    /// The value is a wait status. No other process of the run is left.
    Ended,
    // From the supervisor.
    Signal,
    /// Asks for an unconnected socket of the network namespace: IPv6 if the value is 1.
    NewSocket,
}

const TAGS: [Tag; 10] = {
    use Tag::*;
    [
        NoNamespaces,
        Socket,
        Started,
        Listener,
        Stopping,
        Stopped,
        Continued,
        Ended,
        Signal,
        NewSocket,
    ]
};

pub struct Message {
    pub tag: Tag,
    pub value: i32,
    pub fd: Option<OwnedFd>,
}

pub struct Channel(OwnedFd);

impl Channel {
    pub fn pair() -> Result<(Channel, Channel)> {
        let pair = socketpair(
            AddressFamily::Unix,
            SockType::SeqPacket,
            None,
            SockFlag::SOCK_CLOEXEC,
        );
        pair.map(|(a, b)| (Channel(a), Channel(b)))
            .step("make the supervisor's socket")
    }

    pub fn send(&self, tag: Tag, value: i32, fd: Option<BorrowedFd>) -> Result<()> {
        let [a, b, c, d] = value.to_ne_bytes();
        let (bytes, fds) = ([tag as u8, a, b, c, d], fd.map(|fd| [fd.as_raw_fd()]));
        let rights = fds.as_ref().map(|fds| ControlMessage::ScmRights(fds));
        let data = [IoSlice::new(&bytes)];
        let sent = sendmsg::<()>(
            self.0.as_raw_fd(),
            &data,
            rights.as_slice(),
            MsgFlags::MSG_NOSIGNAL,
            None,
        );
        sent.map(drop).step("reach the supervisor")
    }

    /// Installs `filter`, and hands over the calls that it reports.
    pub fn send_listener(&self, filter: &[libc::sock_filter]) -> Result<()> {
        let step = "have seccomp report calls (one listener per process tree)";
        let listener = sys::install_listener(filter).step(step)?;
        self.send(Tag::Listener, 0, Some(listener.as_fd()))
    }

    /// A copy whose descriptor is `least` or higher.
    pub fn renumbered(&self, least: i32) -> Result<Channel> {
        let copy = fcntl(self, FcntlArg::F_DUPFD_CLOEXEC(least)).step("copy a descriptor")?;
        Ok(Channel(sys::received(copy)))
    }

    /// The next message, or none once the other side has gone.
    pub fn receive(&self) -> Result<Option<Message>> {
        let (mut bytes, mut space) = ([0; 5], nix::cmsg_space!(i32));
        let mut data = [IoSliceMut::new(&mut bytes)];
        let received = match recvmsg::<()>(
            self.0.as_raw_fd(),
            &mut data,
            Some(&mut space),
            MsgFlags::MSG_CMSG_CLOEXEC,
        ) {
            // The other side left messages unread. What it sent is still there.
            Err(Errno::ECONNRESET) => return self.receive(),
            received => received.step("hear from the run")?,
        };
        // Without room for another descriptor, the message comes without its own.
        let fd = received
            .cmsgs()
            .into_iter()
            .flatten()
            .find_map(|control| match control {
                ControlMessageOwned::ScmRights(fds) => fds.first().copied().map(sys::received),
                _ => None,
            });
        let is_whole = received.bytes == 5;
        let [tag, value @ ..] = bytes;
        let tag = TAGS
            .into_iter()
            .find(|known| is_whole && *known as u8 == tag);
        Ok(tag.map(|tag| Message {
            tag,
            value: i32::from_ne_bytes(value),
            fd,
        }))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
