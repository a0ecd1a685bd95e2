//! The Landlock ruleset: every right and scope that the kernel has, and a rule for each grant.

use super::open_exact;
use super::{net, sys};
use crate::error::{Result, Step};
use crate::launch::Job;
use crate::plan::{Access, Grant, Ip, Kind, Plan, abi, within};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::fstat;
use std::io::IsTerminal;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

// The rights of <linux/landlock.h>. Bits 6 and 11 make devices, which nothing grants.
const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const REMOVE_DIR: u64 = 1 << 4;
const REMOVE_FILE: u64 = 1 << 5;
const MAKE_DIR: u64 = 1 << 7;
const MAKE_REG: u64 = 1 << 8;
const MAKE_SOCK: u64 = 1 << 9;
const MAKE_FIFO: u64 = 1 << 10;
const MAKE_SYM: u64 = 1 << 12;
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const IOCTL_DEV: u64 = 1 << 15;
const RESOLVE_UNIX: u64 = 1 << 16;
const FOR_FILES: u64 = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX;

const BIND_TCP: u64 = 1 << 0;
const CONNECT_TCP: u64 = 1 << 1;
const ALL_TCP: u64 = BIND_TCP | CONNECT_TCP;
const ALL_UDP: u64 = 1 << 2 | 1 << 3;

/// Abstract Unix sockets, and signals.
const ALL_SCOPES: u64 = 1 << 0 | 1 << 1;

/// The file rights, the network rights and the scopes that a version of Landlock has.
fn known(version: u32) -> [u64; 3] {
    let since = |first, rights| if version >= first { rights } else { 0 };
    let files = (REFER - 1)
        | since(abi::RENAME, REFER)
        | since(abi::TRUNCATE, TRUNCATE)
        | since(abi::IOCTL, IOCTL_DEV)
        | since(abi::UNIX, RESOLVE_UNIX);
    let network = since(abi::TCP, ALL_TCP) | since(abi::UDP, ALL_UDP);
    [files, network, since(abi::SCOPES, ALL_SCOPES)]
}

fn rights(access: Access) -> u64 {
    let make = MAKE_DIR | MAKE_REG | MAKE_SOCK | MAKE_FIFO | MAKE_SYM;
    let change = WRITE_FILE | TRUNCATE | IOCTL_DEV | REMOVE_DIR | REMOVE_FILE | REFER;
    match access {
        Access::List => READ_DIR,
        Access::Read => READ_FILE | READ_DIR,
        Access::Execute => READ_FILE | READ_DIR | EXECUTE,
        Access::Write => READ_FILE | READ_DIR | make | change,
        Access::Connect => RESOLVE_UNIX,
    }
}

/// A ruleset that still lacks the rules that depend on the view.
pub struct Ruleset {
    fd: OwnedFd,
    denied_on_files: u64,
    denied_on_ports: u64,
    /// The places that the plan does not hold open, with their rights.
    unopened: Vec<(PathBuf, u64)>,
}

impl Ruleset {
    /// Grants the places that the plan holds open.
    pub fn begin(plan: &Plan) -> Result<Ruleset> {
        let [files, network, scopes] = known(plan.landlock);
        let network = network & ports(plan, None).0;
        let fd = sys::landlock_create([files, network, scopes]);
        let mut ruleset = Ruleset {
            fd: fd.step("create the Landlock ruleset")?,
            denied_on_files: files,
            denied_on_ports: network,
            unopened: Vec::new(),
        };
        for (path, handle, rights) in path_rules(plan) {
            match handle {
                Some(fd) => ruleset.allow(fd, rights).step_at("grant", path)?,
                None => ruleset.unopened.push((path.into(), rights)),
            }
        }
        Ok(ruleset)
    }

    /// Grants the other places, as this process sees them, and the ports.
    pub fn finish(&self, plan: &Plan, job: &Job, proxy_port: Option<u16>) -> Result<&OwnedFd> {
        for (path, rights) in &self.unopened {
            match open_exact(path) {
                // It has gone or changed since it was planned, or the view hides it: less is granted.
                Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP | Errno::EACCES) => Ok(()),
                opened => opened.and_then(|fd| self.allow(fd, *rights)),
            }
            .step_at("grant", path)?;
        }
        for fd in job.inherited.iter().filter_map(|fd| sys::inherited(*fd)) {
            let rights = reopening_rights(fd).step("look at an inherited descriptor")?;
            // Landlock takes no rule for a file that has no path, such as a memfd, and needs none.
            let _ = self.allow(fd, rights);
        }
        for (port, right) in ports(plan, proxy_port).1 {
            if self.denied_on_ports & right != 0 {
                sys::landlock_allow_port(&self.fd, port, right).step("grant a port")?;
            }
        }
        Ok(&self.fd)
    }

    fn allow(&self, file: impl AsFd, rights: u64) -> nix::Result<()> {
        match rights & self.denied_on_files {
            0 => Ok(()),
            rights => sys::landlock_allow_path(&self.fd, file.as_fd(), rights),
        }
    }
}

/// Each place once, without those whose rights a directory above has: every rule slows start-up.
fn path_rules(plan: &Plan) -> Vec<(&Path, Option<&OwnedFd>, u64)> {
    let mut rules = Vec::with_capacity(plan.grants.len() + 4);
    for Grant { place, access, .. } in &plan.grants {
        let possible = match place.kind {
            Kind::Directory | Kind::Absent => u64::MAX,
            Kind::File | Kind::Special => FOR_FILES,
        };
        let handle = place.handle.as_deref();
        rules.push((place.path.as_path(), handle, rights(*access) & possible));
    }
    let in_private = plan
        .scratch
        .access
        .iter()
        .fold(0, |all, one| all | rights(*one));
    let private = plan.view.iter().flat_map(|view| &view.private);
    rules.extend(private.map(|dir| (Path::new(*dir), None, in_private)));
    rules.sort_unstable_by_key(|(path, ..)| path.as_os_str());
    rules.dedup_by(|(path, _, rights), (above, _, held)| {
        if path.as_os_str() == above.as_os_str() {
            *held |= *rights;
        }
        within(path, above) && *rights & !*held == 0
    });
    rules
}

/// The network rights that are denied, and the exceptions.
fn ports(plan: &Plan, proxy_port: Option<u16>) -> (u64, Vec<(u16, u64)>) {
    let network = &plan.network;
    // Port 0 is how a client binds before it connects.
    let binds = network
        .listen
        .iter()
        .chain([&0])
        .map(|port| (*port, BIND_TCP));
    match (network.ip, network.local) {
        (Ip::Closed, _) => (ALL_TCP | ALL_UDP, Vec::new()),
        (Ip::Unrestricted, _) | (Ip::Private, true) => (0, Vec::new()),
        (Ip::Brokered, true) => (CONNECT_TCP | ALL_UDP, Vec::new()),
        (Ip::Brokered, false) => (ALL_TCP | ALL_UDP, binds.collect()),
        (Ip::Private, false) => {
            let served = network.gateway_ports().into_iter();
            let served = served.chain(network.listen.iter().copied());
            let served = served.chain(proxy_port).chain([net::DNS_PORT]);
            (
                ALL_TCP,
                binds
                    .chain(served.map(|port| (port, CONNECT_TCP)))
                    .collect(),
            )
        }
    }
}

/// `/dev/stderr` opens the file or terminal behind a descriptor again. This allows what the
/// descriptor itself allows.
fn reopening_rights(fd: BorrowedFd) -> nix::Result<u64> {
    let extra = match fstat(fd)?.st_mode & libc::S_IFMT {
        libc::S_IFREG | libc::S_IFIFO => 0,
        libc::S_IFCHR if fd.is_terminal() => IOCTL_DEV,
        _ => return Ok(0),
    };
    let flags = OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL)?);
    Ok(match flags & (OFlag::O_ACCMODE | OFlag::O_PATH) {
        OFlag::O_RDONLY => extra | READ_FILE,
        OFlag::O_WRONLY => extra | WRITE_FILE | TRUNCATE,
        OFlag::O_RDWR => extra | READ_FILE | WRITE_FILE | TRUNCATE,
        _ => 0,
    })
}
