//! Landlock rulesets. Each denies every right and scope that the kernel has, and then has a rule for
//! each exception. All are hard requirements: nothing is left out in silence.

use crate::job::Job;
use landlock::AccessFs::{self, *};
use landlock::AccessNet::{self, BindTcp, ConnectTcp};
use landlock::{
    ABI, Access as _, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, RestrictSelfError,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::fstat;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::platform::open_exact;
use sandbox_plan::{Access, DNS_PORT, FileRules, Grant, Ip, Kind, Plan, within};
use sandbox_sys as sys;
use std::io::IsTerminal;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

type Rights = BitFlags<AccessFs>;

/// The newest version whose rights this loader has been tested with.
const NEWEST: ABI = ABI::V10;

/// Nothing grants making devices.
fn changes() -> Rights {
    let make = MakeDir | MakeReg | MakeSock | MakeFifo | MakeSym;
    make | WriteFile | Truncate | RemoveDir | RemoveFile | Refer
}

fn rights(access: Access) -> Rights {
    match access {
        Access::List => ReadDir.into(),
        Access::Read => ReadFile | ReadDir,
        Access::Execute => ReadFile | ReadDir | Execute,
        Access::Write => ReadFile | ReadDir | IoctlDev | changes(),
        Access::Connect => ResolveUnix.into(),
    }
}

/// The network rights that are denied, and the exceptions.
#[derive(Default)]
pub struct Ports {
    pub denied: BitFlags<AccessNet>,
    pub allowed: Vec<(u16, AccessNet)>,
}

pub struct Ruleset {
    rules: RulesetCreated,
    denied_on_files: Rights,
}

impl Ruleset {
    /// A ruleset that denies all files. `version` is the kernel's.
    pub fn new(version: u32, ports: Ports) -> Result<Ruleset> {
        Ruleset::without(Rights::EMPTY, version, ports)
    }

    /// The same, but it says nothing about the rights that are `left_out`.
    fn without(left_out: Rights, version: u32, ports: Ports) -> Result<Ruleset> {
        let abi = ABI::from(version.cast_signed()).min(NEWEST);
        let files = AccessFs::from_all(abi) & !left_out;
        let network = AccessNet::from_all(abi) & ports.denied;
        let scopes = Scope::from_all(abi);
        let create = || {
            let strict =
                landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let mut ruleset = strict.handle_access(files)?;
            if !network.is_empty() {
                ruleset = ruleset.handle_access(network)?;
            }
            if !scopes.is_empty() {
                ruleset = ruleset.scope(scopes)?;
            }
            let allowed = ports
                .allowed
                .iter()
                .filter(|(_, right)| network.contains(*right));
            let rules =
                allowed.map(|(port, right)| Ok::<_, RulesetError>(NetPort::new(*port, *right)));
            // Each caller forbids new privileges in a step of its own.
            ruleset.create()?.no_new_privs(false).add_rules(rules)
        };
        Ok(Ruleset {
            rules: create().step("create the Landlock ruleset")?,
            denied_on_files: files,
        })
    }

    /// The plan's grants, less the changes that only the file broker may make.
    pub fn for_program(plan: &Plan, job: &Job, proxy_port: Option<u16>) -> Result<Ruleset> {
        let left_out = match is_reading_confined_above(plan) {
            true => rights(Access::Execute),
            false => Rights::EMPTY,
        };
        Ruleset::without(left_out, plan.landlock, program_ports(plan, proxy_port))?.with(
            plan,
            job,
            plan.files.as_ref(),
        )
    }

    /// The plan's grants, as this process sees them: in the view, if there is one.
    pub fn with_grants(self, plan: &Plan, job: &Job) -> Result<Ruleset> {
        self.with(plan, job, None)
    }

    fn with(mut self, plan: &Plan, job: &Job, broker: Option<&FileRules>) -> Result<Ruleset> {
        let mut rules = path_rules(plan, broker);
        rules.retain(|(.., rights)| rights.intersects(self.denied_on_files));
        for (path, kind, rights) in rules {
            self.allow_rights_at(path, kind, rights)?;
        }
        for fd in job.inherited.iter().filter_map(|fd| sys::inherited(*fd)) {
            let rights = reopening_rights(fd).step("look at an inherited descriptor")?;
            // Landlock takes no rule for a file that has no path, such as a memfd, and needs none.
            let _ = self.allow_rights(fd, rights);
        }
        Ok(self)
    }

    /// `path` has no symlink.
    pub fn allow_at(&mut self, path: &Path, kind: Kind, access: Access) -> Result<()> {
        self.allow_rights_at(path, kind, rights(access) & possible_on(kind))
    }

    pub fn allow_directory(&mut self, directory: BorrowedFd, access: Access) -> Result<()> {
        (self.allow_rights(directory, rights(access))).step("grant a directory")
    }

    /// Files can be linked or copied into it and removed again, but not read.
    pub fn allow_saving(&mut self, directory: BorrowedFd) -> Result<()> {
        (self.allow_rights(
            directory,
            MakeReg | WriteFile | Truncate | RemoveFile | Refer,
        ))
        .step("grant a directory")
    }

    /// A directory is renamed before it is removed, and Landlock counts that as making one.
    pub fn allow_removing_directories(&mut self, parent: BorrowedFd) -> Result<()> {
        (self.allow_rights(parent, MakeDir | RemoveDir)).step("grant a directory")
    }

    fn allow_rights_at(&mut self, path: &Path, kind: Kind, rights: Rights) -> Result<()> {
        let is_directory =
            |file: &OwnedFd| Ok::<_, Errno>(fstat(file)?.st_mode & libc::S_IFMT == libc::S_IFDIR);
        let was_file = matches!(kind, Kind::File | Kind::Special);
        let opened = open_exact(path).and_then(|file| match was_file && is_directory(&file)? {
            true => Err(Errno::EISDIR),
            false => Ok(file),
        });
        match opened {
            // It has gone or changed since it was planned, or the view hides it: less is granted.
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EISDIR | Errno::ELOOP | Errno::EACCES) => {
                Ok(())
            }
            opened => {
                (self.allow_rights(opened.step_at("grant", path)?, rights)).step_at("grant", path)
            }
        }
    }

    fn allow_rights(&mut self, file: impl AsFd, rights: Rights) -> Result<(), RulesetError> {
        match rights & self.denied_on_files {
            rights if rights.is_empty() => Ok(()),
            rights => (&mut self.rules)
                .add_rule(PathBeneath::new(file, rights))
                .map(drop),
        }
    }

    /// Confines this thread, and all that it starts, for good.
    pub fn enter(self) -> Result<()> {
        match self.rules.restrict_self() {
            Ok(status) if status.ruleset == RulesetStatus::FullyEnforced => Ok(()),
            Ok(_) => Err(Error::refused(
                "the kernel enforces only a part of the Landlock ruleset",
            )),
            Err(RulesetError::RestrictSelf(RestrictSelfError::RestrictSelfCall {
                source, ..
            })) if source.raw_os_error() == Some(libc::E2BIG) => Err(Error::refused(
                "cannot start inside this many sandboxes: the kernel stacks at most 16 layers of Landlock\n  \
                     each run adds one, or two if it has a broker",
            )),
            Err(error) => Err(error).step("enter the Landlock domain"),
        }
    }
}

/// Whether the broker's layer, which the program is in too, lets it read and run just what it may.
/// The program's own layer then needs no rule for most grants, which shortens the start.
fn is_reading_confined_above(plan: &Plan) -> bool {
    let reads_proc = |it: &Grant| it.access == Access::Read && it.place.path == Path::new("/proc");
    plan.has_listener()
        && !plan.is_explained
        && plan.grants.iter().any(reads_proc)
        && !plan
            .files
            .as_ref()
            .is_some_and(FileRules::has_shared_directories)
}

fn possible_on(kind: Kind) -> Rights {
    match kind {
        Kind::Directory | Kind::Absent => AccessFs::from_all(NEWEST),
        Kind::File | Kind::Special => AccessFs::from_file(NEWEST),
    }
}

/// Each place once, without those whose rights a directory above has: every rule slows start-up.
fn path_rules<'a>(plan: &'a Plan, broker: Option<&FileRules>) -> Vec<(&'a Path, Kind, Rights)> {
    let mut rules = Vec::with_capacity(plan.grants.len() + 4);
    for Grant { place, access, .. } in &plan.grants {
        rules.push((
            place.path.as_path(),
            place.kind,
            rights(*access) & possible_on(place.kind),
        ));
    }
    let in_private = plan
        .scratch
        .access
        .iter()
        .flat_map(|it| rights(*it))
        .collect();
    let private = plan.view.iter().flat_map(|view| &view.private);
    rules.extend(private.map(|dir| (Path::new(*dir), Kind::Directory, in_private)));
    for (path, _, rights) in &mut rules {
        if broker.is_some_and(|it| it.is_brokered(path) && !it.is_direct(path)) {
            *rights &= !changes();
        }
        if broker
            .and_then(|it| it.shared_directory(path))
            .is_some_and(|dir| *path == Path::new(dir))
        {
            *rights &= ReadDir;
        }
    }
    rules.sort_unstable_by_key(|(path, ..)| path.as_os_str());
    rules.dedup_by(|(path, _, rights), (above, _, held)| {
        if path.as_os_str() == above.as_os_str() {
            *held |= *rights;
        }
        within(path, above) && held.contains(*rights)
    });
    rules
}

fn program_ports(plan: &Plan, proxy_port: Option<u16>) -> Ports {
    let (network, all) = (&plan.network, AccessNet::from_all(NEWEST));
    // Port 0 is how a client binds before it connects.
    let binds = network
        .listen
        .iter()
        .chain([&0])
        .map(|port| (*port, BindTcp));
    let (denied, allowed) = match (network.ip, network.local) {
        (Ip::Closed, _) => (all, Vec::new()),
        (Ip::Unrestricted, _) | (Ip::Private, true) => return Ports::default(),
        (Ip::Brokered, true) => (all & !BindTcp, vec![(0, AccessNet::BindUdp)]),
        (Ip::Brokered, false) => (all, binds.collect()),
        (Ip::Private, false) => {
            let served = network.gateway_ports().into_iter();
            let served = served.chain(network.listen.iter().copied());
            let served = served.chain(proxy_port).chain([DNS_PORT]);
            let connects = served.map(|port| (port, ConnectTcp));
            (BindTcp | ConnectTcp, binds.chain(connects).collect())
        }
    };
    Ports { denied, allowed }
}

/// `/dev/stderr` opens the file or terminal behind a descriptor again. This allows what the
/// descriptor itself allows.
fn reopening_rights(fd: BorrowedFd) -> nix::Result<Rights> {
    let extra = match fstat(fd)?.st_mode & libc::S_IFMT {
        libc::S_IFREG | libc::S_IFIFO => Rights::EMPTY,
        libc::S_IFCHR if fd.is_terminal() => IoctlDev.into(),
        _ => return Ok(Rights::EMPTY),
    };
    let flags = OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL)?);
    Ok(match flags & (OFlag::O_ACCMODE | OFlag::O_PATH) {
        OFlag::O_RDONLY => extra | ReadFile,
        OFlag::O_WRONLY => extra | WriteFile | Truncate,
        OFlag::O_RDWR => extra | ReadFile | WriteFile | Truncate,
        _ => Rights::EMPTY,
    })
}
