//! Connecting for the program, where the kernel cannot tell a wanted connection from another:
//! for IP without a network namespace, and for Unix sockets before Landlock covers them.

use crate::caller::{Answer, Caller};
use crate::dial::{Dial, family, ip_target, lead_to_loopback, port, specify};
use crate::gateway::{GatewayLink, GatewayRequest};
use crate::listeners::Listeners;
use nix::errno::Errno;
use nix::fcntl::readlink;
use nix::sys::socket::{
    AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, getsockname, getsockopt, listen,
    setsockopt, socket, sockopt,
};
use nix::sys::stat::fstat;
use policy_format::net::{Endpoint, Host};
use policy_format::syscalls::Syscall;
use sandbox_events::{Reporter, Route, Verdict};
use sandbox_plan::error::{Result, Step};
use sandbox_plan::{Access, Ip, Network, Plan, abi, within};
use sandbox_sys as sys;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Which calls the broker makes for the program on this host, and how.
#[derive(Clone, Default)]
pub struct Brokering {
    calls: Vec<&'static str>,
    /// Whether `pidfd_getfd` works. Docker's seccomp profile denies it.
    can_take_sockets: bool,
}

impl Brokering {
    pub fn of(network: &Network) -> Result<Brokering> {
        if !network.has_broker {
            return Ok(Brokering::default());
        }
        let own = sys::pidfd_open(nix::unistd::getpid());
        let can_take_sockets = match own.and_then(|own| sys::pidfd_getfd(&own, own.as_raw_fd())) {
            Err(Errno::EPERM | Errno::EACCES | Errno::ENOSYS) => false,
            taken => taken.map(|_| true).step("try out pidfd_getfd")?,
        };
        let mut calls = vec!["connect"];
        if network.ip != Ip::Private && network.may_serve() {
            calls.push("listen");
        }
        if network.ip == Ip::Brokered && network.may_serve() && !can_take_sockets {
            calls.push("socket");
        }
        Ok(Brokering {
            calls,
            can_take_sockets,
        })
    }

    pub fn makes(&self, call: Syscall) -> bool {
        self.calls.contains(&call.name())
    }
}

pub struct Connector {
    brokering: Brokering,
    ip: Ip,
    local: bool,
    is_adjustable: bool,
    listen: Vec<u16>,
    endpoints: Vec<Endpoint>,
    /// Only the gateway may reach these.
    intercepted: Vec<Endpoint>,
    /// The paths of `net.unix`.
    unix: Vec<PathBuf>,
    landlock_covers_unix: bool,
    proxy: Option<(u16, GatewayLink)>,
    listeners: Option<Listeners>,
    /// The inodes of the sockets on which the run has called `listen`.
    own: BTreeSet<u32>,
    reporter: Reporter,
}

impl Connector {
    /// It is made in the program's network namespace.
    pub fn new(
        plan: &Plan,
        brokering: Brokering,
        proxy: Option<(u16, GatewayLink)>,
        reporter: Reporter,
    ) -> Result<Connector> {
        let network = &plan.network;
        let unix = plan
            .grants
            .iter()
            .filter(|grant| grant.access == Access::Connect);
        let step =
            "keep net.local or net.listen inside another sandbox, which forbids listing sockets";
        let has_listeners = network.may_serve() || network.ip == Ip::Private;
        let listeners = has_listeners.then(Listeners::open).transpose().step(step)?;
        // A socket of the broker's own making would lack what the program has done with its own, such as `bind`.
        if network.ip == Ip::Private && !brokering.can_take_sockets {
            return Err(Errno::EPERM).step("connect for the program without pidfd_getfd");
        }
        Ok(Connector {
            brokering,
            ip: network.ip,
            local: network.local,
            is_adjustable: network.is_adjustable,
            listen: network.listen.clone(),
            endpoints: network.endpoints().cloned().collect(),
            intercepted: network.intercepted().cloned().collect(),
            unix: unix.map(|grant| grant.place.path.clone()).collect(),
            landlock_covers_unix: plan.landlock >= abi::UNIX,
            proxy,
            listeners,
            own: BTreeSet::new(),
            reporter,
        })
    }

    pub fn descriptor(&self) -> Option<RawFd> {
        self.listeners.as_ref().map(AsRawFd::as_raw_fd)
    }

    /// Answers the call, unless it is not the broker's.
    pub fn serve(&mut self, caller: Caller) -> Option<Caller> {
        match caller.call.data.nr.into() {
            _ if !caller
                .syscall()
                .is_some_and(|call| self.brokering.makes(call)) =>
            {
                return Some(caller);
            }
            libc::SYS_socket if [libc::AF_INET, libc::AF_INET6].contains(&caller.int(0)) => {
                caller.answer(loopback_socket(&caller))
            }
            libc::SYS_socket => return Some(caller),
            libc::SYS_listen => caller.answer(self.listen(&caller)),
            _ => match self.judge(&caller) {
                Ok(Some(dial)) => dial.start(caller, self.brokering.can_take_sockets),
                Ok(None) => caller.answer(Ok(Answer::Continue)),
                Err(errno) => caller.answer(Err(errno)),
            },
        }
        None
    }

    /// Nothing to dial means that the kernel decides.
    fn judge(&self, caller: &Caller) -> nix::Result<Option<Dial>> {
        let mut dial = Dial {
            address: caller.address()?,
            file: None,
            to_proxy: None,
            meant: None,
        };
        match family(&dial.address) {
            // Landlock also denies every TCP connect, so changed arguments gain nothing.
            libc::AF_UNIX if self.landlock_covers_unix => return Ok(None),
            libc::AF_UNIX => self.judge_unix(caller, &mut dial)?,
            // A Unix socket takes no other family, so these cannot reach one.
            _ if matches!(self.ip, Ip::Private | Ip::Unrestricted) => {}
            _ => self.judge_ip(&mut dial)?,
        }
        Ok(Some(dial))
    }

    fn judge_ip(&self, dial: &mut Dial) -> nix::Result<()> {
        specify(&mut dial.address);
        let target = ip_target(&dial.address).ok_or(Errno::EACCES)?;
        let (host, port) = (Host::Ip(target.ip()), target.port());
        if let Some((proxy, gateway)) = &self.proxy
            && target == (Ipv4Addr::LOCALHOST, *proxy).into()
        {
            dial.to_proxy = Some(gateway.clone());
            return Ok(());
        }
        let listed = self
            .endpoints
            .iter()
            .find(|it| it.matches(&host, port))
            .cloned();
        let added = || {
            self.proxy
                .as_ref()
                .filter(|_| self.is_adjustable)?
                .1
                .entry_for(target)
        };
        if let Some(endpoint) = &listed.or_else(added) {
            if self.intercepted.iter().any(|it| it.matches(&host, port)) {
                let (proxy, gateway) = self.proxy.clone().ok_or(Errno::EACCES)?;
                lead_to_loopback(&mut dial.address, proxy);
                (dial.to_proxy, dial.meant) = (Some(gateway), Some(target));
                return Ok(());
            }
            self.reporter
                .connection(&host, port, Route::Broker, Verdict::Allowed(endpoint));
            return Ok(());
        }
        let verdict = match target.ip().is_loopback() && (self.local || self.listen.contains(&port))
        {
            true => self.only_own(|listeners| listeners.tcp_listeners(target)),
            false => Err(Errno::EACCES),
        };
        if verdict == Err(Errno::EACCES) {
            self.reporter.unlisted(&host, port, Route::Broker);
        }
        verdict
    }

    fn judge_unix(&self, caller: &Caller, dial: &mut Dial) -> nix::Result<()> {
        let name = &dial.address[2..];
        let path = name.split(|byte| *byte == 0).next().unwrap_or_default();
        if path.is_empty() {
            return self.only_own(|listeners| listeners.abstract_listeners(name));
        }
        // The file is held open from here on, so that its path cannot come to mean another.
        let file = caller.open(OsStr::from_bytes(path).as_ref())?;
        let held = format!("/proc/self/fd/{}", file.as_raw_fd());
        let real = readlink(held.as_str())?;
        if !self.unix.iter().any(|granted| within(&real, granted)) {
            let found = fstat(&file)?;
            // A socket of another network namespace is not listed, so "none" may be the host's.
            self.only_own(|listeners| listeners.file_listeners(&found))
                .map_err(|errno| match errno {
                    Errno::ECONNREFUSED if !self.local => Errno::EACCES,
                    errno => errno,
                })?;
        }
        dial.address = [&dial.address[..2], held.as_bytes()].concat();
        dial.file = Some(file);
        Ok(())
    }

    /// Passes if there is a listener, and all of them are the run's own.
    fn only_own(&self, list: impl FnOnce(&Listeners) -> nix::Result<Vec<u32>>) -> nix::Result<()> {
        let found = self
            .listeners
            .as_ref()
            .and_then(|listeners| list(listeners).ok())
            .ok_or(Errno::EACCES)?;
        match found
            .iter()
            .all(|inode| self.ip == Ip::Private || self.own.contains(inode))
        {
            true if found.is_empty() => Err(Errno::ECONNREFUSED),
            true => Ok(()),
            false => Err(Errno::EACCES),
        }
    }

    fn listen(&mut self, caller: &Caller) -> nix::Result<Answer> {
        let inode = caller.socket_inode()?;
        if let (true, Some((_, gateway))) = (
            self.own.insert(inode) && self.ip == Ip::Brokered,
            &self.proxy,
        ) {
            gateway.tell(GatewayRequest::Listening(inode));
        }
        // Either any address is allowed, or every IP socket was tied to loopback when it was made.
        if self.ip != Ip::Brokered || !self.brokering.can_take_sockets {
            return Ok(Answer::Continue);
        }
        let socket = caller.socket()?;
        let address: SockaddrStorage = getsockname(socket.as_raw_fd())?;
        if !self.local && !port(&address).is_some_and(|port| self.listen.contains(&port)) {
            return Err(Errno::EACCES);
        }
        if port(&address).is_some() {
            tie_to_loopback(&socket)?;
        }
        listen(
            &socket,
            Backlog::new(caller.int(1)).unwrap_or(Backlog::MAXCONN),
        )?;
        Ok(Answer::Value(0))
    }
}

/// Where the broker cannot get at a socket later, it makes the socket itself.
fn loopback_socket(caller: &Caller) -> nix::Result<Answer> {
    let flags = caller.int(1) & (libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
    let family = AddressFamily::from_i32(caller.int(0)).ok_or(Errno::EAFNOSUPPORT)?;
    let socket = socket(
        family,
        SockType::Stream,
        SockFlag::from_bits_truncate(flags),
        None,
    )?;
    tie_to_loopback(&socket)?;
    caller.give(&socket, None, flags).map(Answer::Value)
}

/// A server on 0.0.0.0 then hears only this machine. Undoing it takes a capability.
fn tie_to_loopback(socket: &OwnedFd) -> nix::Result<()> {
    match getsockopt(socket, sockopt::BindToDevice) {
        Ok(device) if device == "lo" => Ok(()),
        _ => setsockopt(socket, sockopt::BindToDevice, &"lo".into()),
    }
}
