//! Enforcing a plan on macOS. This module is type-checked, and has never run: see docs/macos.md.

mod files;
mod keeper;
mod marks;
mod supervisor;
#[allow(unsafe_code)]
mod sys;

pub use crate::plan::seatbelt::Mac as Machine;
pub use files::{close_range, open_exact, respell};
pub use marks::{temp_dirs_in_use, wears_badge};

use crate::error::{Error, Result, Step, tell};
use crate::launch::{self, Job, Stop};
use crate::plan::seatbelt::{self, Run};
use crate::plan::{Environment, Level, Plan, decide};
use crate::unix::exec::Arguments;
use crate::unix::{limits, scratch};
use nix::unistd::{Pid, User, getpid, getppid, getuid};
use policy_format::text::escape;
use std::convert::Infallible;
use std::ffi::CString;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

impl Machine {
    pub fn tried() -> Machine {
        Machine::default()
    }

    pub(crate) fn hopeful() -> Machine {
        Machine::default()
    }

    /// Seatbelt takes one profile for a process, and no second.
    pub fn is_in_sandbox(&self) -> bool {
        marks::is_confined(getpid())
    }

    /// Whether this process may look up a Mach service. It asks the kernel, and not the service.
    pub fn may_look_up(service: &std::ffi::CStr) -> bool {
        sys::may_look_up(getpid(), service) != Some(false)
    }
}

pub fn own_executable(name: &Path) -> &Path {
    name
}

/// A Mac's users are not in /etc/passwd.
pub fn home_of_account() -> Result<Option<PathBuf>> {
    let user = User::from_uid(getuid()).step("look up this user's home directory")?;
    Ok(user.map(|user| user.dir).filter(|home| home.is_absolute()))
}

pub fn has_one_thread() -> bool {
    // Rosetta adds a thread of its own.
    sys::thread_count() == Some(1 + i32::from(sys::is_translated()))
}

pub fn favoured_loader() -> Option<&'static Path> {
    None
}

/// Runs the job. Only a supervised run returns a status; any other takes this process's place.
pub fn enforce(plan: &mut Plan, job: &Job) -> Result<u8, Stop> {
    scratch::create_granted(plan)?;
    let mark = marks::of_run(plan);
    let run = Run {
        gateway: None,
        taken: taken_ports(plan),
        marks: (job.badge.iter().map(marks::of_stamp))
            .chain([mark.clone()])
            .collect(),
    };
    if plan.level == Level::Supervised {
        return Ok(supervisor::run(plan, job, run, mark)?);
    }
    scratch::create(&plan.scratch, None)?;
    match confine(plan, job, &plan.environment, &run, None)? {}
}

/// Confines this process and execs the program. Both levels end here, and any error is final.
fn confine(
    plan: &Plan,
    job: &Job,
    environment: &Environment,
    run: &Run,
    supervisor: Option<Pid>,
) -> Result<Infallible> {
    launch::warn(plan);
    let profile = CString::new(seatbelt::profile(plan, run)).step("write the profile")?;
    let path = match &job.stamped {
        Some(_) => (job.path.canonicalize()).map_err(|e| Error::cannot_run(&job.path, e))?,
        None => job.path.clone(),
    };
    let arguments = Arguments::new(job, &path, environment)?;
    scratch::write_summary(plan, &decide::summary(plan));
    if marks::is_confined(getpid()) {
        return Err(Error::refused(
            "cannot start inside another sandbox: macOS gives a process one Seatbelt profile",
        ));
    }
    sys::enter(&profile).step("apply the Seatbelt profile")?;
    // The keeper finds only processes that have the profile, so it may have missed this one.
    if supervisor.is_some_and(|pid| pid != getppid()) {
        return Err(Error::refused("the run's supervisor is gone"));
    }
    // Only now, because compiling the profile opens files and takes time.
    limits::set(plan)?;
    // macOS cannot exec a descriptor, so the look at the path comes as late as it can.
    if let Some(file) = &job.stamped {
        job.admission.check_unchanged(file)?;
        let identity = |found: io::Result<std::fs::Metadata>| {
            (found.map(|found| (found.dev(), found.ino()))).step_at("look at", &path)
        };
        if identity(file.metadata())? != identity(path.metadata())? {
            return Err(Error::refused(format_args!(
                "{} was replaced after its stamp was read",
                escape(&path)
            )));
        }
    }
    Err(arguments.exec())
}

/// The run shares the host's loopback, and `net.listen` must not lead it to a server of the host.
fn taken_ports(plan: &Plan) -> Vec<u16> {
    let is_taken = |port: &u16| {
        let v4 = [Ipv4Addr::LOCALHOST, Ipv4Addr::UNSPECIFIED].map(std::net::IpAddr::from);
        let v6 = [Ipv6Addr::LOCALHOST, Ipv6Addr::UNSPECIFIED].map(std::net::IpAddr::from);
        v4.into_iter().chain(v6).any(|ip| {
            TcpListener::bind((ip, *port)).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
        })
    };
    let taken: Vec<_> = (plan.network.listen.iter().copied())
        .filter(is_taken)
        .collect();
    for port in &taken {
        tell(format_args!(
            "warning: net.listen = {port} is in use on the host, so the run cannot connect to it"
        ));
    }
    taken
}
