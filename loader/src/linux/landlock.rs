//! The Landlock ruleset: every right and scope that the kernel has, and a rule for each grant.

use super::descriptors::open_exact;
use super::{net, sys};
use crate::error::{Error, Result, Step};
use crate::launch::Job;
use crate::plan::{Access, Ip, Kind, Plan, abi};
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope, make_bitflags,
};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::fstat;
use std::io::IsTerminal;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

fn rights(access: Access) -> BitFlags<AccessFs> {
    match access {
        Access::List => AccessFs::ReadDir.into(),
        Access::Read => make_bitflags!(AccessFs::{ReadFile | ReadDir}),
        Access::Execute => make_bitflags!(AccessFs::{ReadFile | ReadDir | Execute}),
        Access::Write => make_bitflags!(AccessFs::{
            ReadFile | ReadDir | WriteFile | Truncate | IoctlDev | RemoveDir | RemoveFile
                | MakeDir | MakeReg | MakeSock | MakeFifo | MakeSym | Refer
        }),
        Access::Connect => AccessFs::ResolveUnix.into(),
    }
}

pub fn ruleset(plan: &Plan, job: &Job, proxy_port: Option<u16>) -> Result<RulesetCreated> {
    let version = ABI::from(plan.landlock.cast_signed());
    let (ports, port_rules) = ports(plan, proxy_port);
    let ports = ports & AccessNet::from_all(version);
    let mut ruleset = create(version, ports).step("create the Landlock ruleset")?;
    for (port, right) in port_rules
        .into_iter()
        .filter(|(_, right)| ports.contains(*right))
    {
        (&mut ruleset)
            .add_rule(NetPort::new(port, right))
            .step("grant a port")?;
    }

    let mut allow = |fd: BorrowedFd, is_directory, rights: BitFlags<AccessFs>| {
        let possible = if is_directory {
            AccessFs::from_all(version)
        } else {
            AccessFs::from_file(version)
        };
        match rights & possible {
            rights if rights.is_empty() => Ok(()),
            rights => (&mut ruleset)
                .add_rule(PathBeneath::new(fd, rights))
                .map(drop),
        }
    };
    let grants = plan
        .grants
        .iter()
        .map(|g| (g.place.path.as_path(), g.place.kind, g.access));
    let private = plan
        .view
        .iter()
        .flat_map(|view| &view.private)
        .flat_map(|dir| {
            plan.scratch
                .access
                .iter()
                .map(|access| (Path::new(*dir), Kind::Directory, *access))
        });
    for (path, kind, access) in grants.chain(private) {
        match open_exact(path) {
            // It has gone or changed since it was planned, or the view hides it: less is granted.
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP | Errno::EACCES) => {}
            fd => {
                let is_directory = matches!(kind, Kind::Directory | Kind::Absent);
                let fd = fd.step_at("open", path)?;
                allow(fd.as_fd(), is_directory, rights(access)).step_at("grant", path)?;
            }
        }
    }
    for fd in job.inherited.iter().filter_map(|fd| sys::inherited(*fd)) {
        // Landlock takes no rule for a file that has no path, such as a memfd, and needs none.
        let _ = allow(
            fd,
            false,
            reopening_rights(fd).step("look at an inherited descriptor")?,
        );
    }
    Ok(ruleset)
}

fn create(
    version: ABI,
    ports: BitFlags<AccessNet>,
) -> Result<RulesetCreated, landlock::RulesetError> {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let mut ruleset = strict.handle_access(AccessFs::from_all(version))?;
    if !ports.is_empty() {
        ruleset = ruleset.handle_access(ports)?;
    }
    if version as u32 >= abi::SCOPES {
        ruleset = ruleset.scope(Scope::from_all(version))?;
    }
    ruleset.create()
}

/// The network rights that are denied, and the exceptions.
fn ports(plan: &Plan, proxy_port: Option<u16>) -> (BitFlags<AccessNet>, Vec<(u16, AccessNet)>) {
    let network = &plan.network;
    // Port 0 is how a client binds before it connects.
    let binds = network
        .listen
        .iter()
        .chain([&0])
        .map(|port| (*port, AccessNet::BindTcp));
    match (network.ip, network.local) {
        (Ip::Closed, _) => (BitFlags::all(), Vec::new()),
        (Ip::Unrestricted, _) | (Ip::Private, true) => (BitFlags::empty(), Vec::new()),
        (Ip::Brokered, true) => (!AccessNet::BindTcp, Vec::new()),
        (Ip::Brokered, false) => (BitFlags::all(), binds.collect()),
        (Ip::Private, false) => {
            let served = network
                .endpoints()
                .flat_map(|endpoint| endpoint.ports())
                .chain(&network.listen);
            let served = served.copied().chain(proxy_port).chain([net::DNS_PORT]);
            let connects = served.map(|port| (port, AccessNet::ConnectTcp));
            (
                AccessNet::BindTcp | AccessNet::ConnectTcp,
                binds.chain(connects).collect(),
            )
        }
    }
}

/// `/dev/stderr` opens the file or terminal behind a descriptor again. This allows what the
/// descriptor itself allows.
fn reopening_rights(fd: BorrowedFd) -> nix::Result<BitFlags<AccessFs>> {
    let extra = match fstat(fd)?.st_mode & libc::S_IFMT {
        libc::S_IFREG | libc::S_IFIFO => BitFlags::empty(),
        libc::S_IFCHR if fd.is_terminal() => AccessFs::IoctlDev.into(),
        _ => return Ok(BitFlags::empty()),
    };
    let (read, write) = (AccessFs::ReadFile, AccessFs::WriteFile | AccessFs::Truncate);
    let flags = OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL)?);
    Ok(match flags & (OFlag::O_ACCMODE | OFlag::O_PATH) {
        OFlag::O_RDONLY => extra | read,
        OFlag::O_WRONLY => extra | write,
        OFlag::O_RDWR => extra | read | write,
        _ => BitFlags::empty(),
    })
}

pub fn restrict(ruleset: RulesetCreated) -> Result<()> {
    match ruleset
        .restrict_self()
        .step("enter the Landlock domain")?
        .ruleset
    {
        RulesetStatus::FullyEnforced => Ok(()),
        _ => Err(Error::refused("Landlock did not enforce the whole ruleset")),
    }
}
