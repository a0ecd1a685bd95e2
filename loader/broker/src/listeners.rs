//! Which listening sockets a connection could reach, according to sock_diag(7).

use crate::caller::Caller;
use nix::sys::socket::SockProtocol;
use nix::sys::stat::{FileStat, major, minor};
use sandbox_sys::netlink::{Netlink, find_attribute, u32_at};
use std::fs::read_to_string;
use std::net::{IpAddr, SocketAddr};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const LISTENING: [u8; 4] = (1u32 << 10).to_ne_bytes();

// Attributes of a Unix socket. Bit n of a request asks for attribute n.
const UNIX_NAME: u16 = 0;
const UNIX_FILE: u16 = 1;

/// Whether the host listens at `target`, and nothing in the caller's own network namespace does.
pub fn is_served_outside(host: &Listeners, target: SocketAddr, caller: &Caller) -> bool {
    let outside = host.tcp_listeners(target);
    // In the tables of proc_net(5), an entry's own address is followed by its peer's and its state.
    let port = format!(":{:04X}", target.port());
    let listens = |line: &str| {
        let mut fields = line.split_whitespace();
        fields.nth(1).is_some_and(|own| own.ends_with(&port)) && fields.nth(1) == Some("0A")
    };
    let mut tables = ["net/tcp", "net/tcp6"]
        .iter()
        .flat_map(|it| read_to_string(caller.proc(it)));
    outside.is_ok_and(|found| !found.is_empty()) && !tables.any(|table| table.lines().any(listens))
}

/// Lists the sockets of the network namespace in which it was opened, by their inode numbers.
pub struct Listeners(Netlink);

impl std::os::fd::AsRawFd for Listeners {
    fn as_raw_fd(&self) -> std::os::fd::RawFd {
        self.0.0.as_raw_fd()
    }
}

impl From<std::os::fd::OwnedFd> for Listeners {
    fn from(socket: std::os::fd::OwnedFd) -> Listeners {
        Listeners(Netlink(socket))
    }
}

impl Listeners {
    pub fn open() -> nix::Result<Listeners> {
        Netlink::open(SockProtocol::NetlinkSockDiag).map(Listeners)
    }

    pub fn tcp_listeners(&self, target: SocketAddr) -> nix::Result<Vec<u32>> {
        let mut inodes = Vec::new();
        for family in [libc::AF_INET, libc::AF_INET6] {
            let request = [
                &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
                &LISTENING,
                &[0; 48][..],
            ]
            .concat();
            let listed = self
                .0
                .request(SOCK_DIAG_BY_FAMILY, libc::NLM_F_DUMP, &request, |found| {
                    let Some(fixed) = found.first_chunk::<72>() else {
                        return;
                    };
                    let address: [u8; 16] = std::array::from_fn(|i| fixed[8 + i]);
                    let ip = match family {
                        libc::AF_INET => {
                            IpAddr::from([address[0], address[1], address[2], address[3]])
                        }
                        _ => IpAddr::from(address).to_canonical(),
                    };
                    let takes = ip == target.ip()
                        || (ip.is_unspecified() && (ip.is_ipv6() || target.is_ipv4()));
                    if takes && fixed[4..6] == target.port().to_be_bytes() {
                        inodes.extend(u32_at(fixed, 68));
                    }
                });
            listed?;
        }
        Ok(inodes)
    }

    /// `name` starts with a NUL.
    pub fn abstract_listeners(&self, name: &[u8]) -> nix::Result<Vec<u32>> {
        self.unix_listeners(UNIX_NAME, |found| found == name)
    }

    /// Finds none on btrfs, where `stat` gives another device than the kernel reports here.
    pub fn file_listeners(&self, file: &FileStat) -> nix::Result<Vec<u32>> {
        let device = major(file.st_dev) << 20 | minor(file.st_dev);
        let wanted = [file.st_ino as u32, device as u32]
            .map(u32::to_ne_bytes)
            .concat();
        self.unix_listeners(UNIX_FILE, |found| found == wanted)
    }

    fn unix_listeners(
        &self,
        attribute: u16,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> nix::Result<Vec<u32>> {
        let show = (1u32 << attribute).to_ne_bytes();
        let request = [
            [libc::AF_UNIX as u8, 0, 0, 0],
            LISTENING,
            [0; 4],
            show,
            [0; 4],
            [0; 4],
        ]
        .concat();
        let mut inodes = Vec::new();
        self.0
            .request(SOCK_DIAG_BY_FAMILY, libc::NLM_F_DUMP, &request, |found| {
                if found
                    .get(16..)
                    .and_then(|rest| find_attribute(rest, attribute))
                    .is_some_and(&is_wanted)
                {
                    inodes.extend(u32_at(found, 4));
                }
            })?;
        Ok(inodes)
    }
}
