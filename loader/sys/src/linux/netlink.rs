//! The few netlink requests that the loader makes: setting up loopback, and listing listeners.

use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
};
use std::os::fd::{AsRawFd, OwnedFd};

/// The number of the loopback interface, in every network namespace.
pub const LOOPBACK_INDEX: [u8; 4] = 1u32.to_ne_bytes();
const HEADER_SIZE: usize = 16;

pub struct Netlink(pub OwnedFd);

impl Netlink {
    pub fn open(protocol: SockProtocol) -> nix::Result<Netlink> {
        socket(
            AddressFamily::Netlink,
            SockType::Raw,
            SockFlag::SOCK_CLOEXEC,
            protocol,
        )
        .map(Netlink)
    }

    /// Sends a request, and gives the body of each reply to `each` until the kernel has finished.
    pub fn request(
        &self,
        kind: u16,
        flags: i32,
        body: &[u8],
        mut each: impl FnMut(&[u8]),
    ) -> nix::Result<()> {
        let (length, flags) = (
            (HEADER_SIZE + body.len()) as u32,
            (libc::NLM_F_REQUEST | flags) as u16,
        );
        let message = [
            &length.to_ne_bytes()[..],
            &kind.to_ne_bytes(),
            &flags.to_ne_bytes(),
            &[0; 8],
            body,
        ];
        send(self.0.as_raw_fd(), &message.concat(), MsgFlags::empty())?;
        let mut buffer = [0; 8192];
        loop {
            let received = recv(self.0.as_raw_fd(), &mut buffer, MsgFlags::empty())?;
            let mut rest = &buffer[..received];
            while let Some(length) = u32_at(rest, 0) {
                let body = rest
                    .get(HEADER_SIZE..length as usize)
                    .ok_or(Errno::EPROTO)?;
                match (
                    i32::from(u16::from_ne_bytes([rest[4], rest[5]])),
                    u32_at(body, 0),
                ) {
                    (libc::NLMSG_ERROR | libc::NLMSG_DONE, Some(0)) => return Ok(()),
                    (libc::NLMSG_ERROR | libc::NLMSG_DONE, code) => {
                        return Err(
                            code.map_or(Errno::EPROTO, |code| Errno::from_raw(-code.cast_signed()))
                        );
                    }
                    _ => each(body),
                }
                rest = rest
                    .get(length.next_multiple_of(4) as usize..)
                    .unwrap_or_default();
            }
        }
    }
}

pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// `value` is a whole number of words.
pub fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    [
        &(4 + value.len() as u16).to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        value,
    ]
    .concat()
}

pub fn find_attribute(mut attributes: &[u8], kind: u16) -> Option<&[u8]> {
    loop {
        let [a, b, c, d] = *attributes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes([c, d]) == kind {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}
