//! Enforcing a plan on macOS. This module is type-checked, and has never run: see docs/macos.md.

pub mod markers;

pub use markers::has_confinement_marker;

use crate::arguments::Arguments;
use crate::job::{self, Job};
use crate::{limits, scratch};
use nix::unistd::{Pid, getpid, getppid};
use policy_format::Limit;
use policy_format::text::escape;
use sandbox_plan::error::{Error, Result, Step, tell};
use sandbox_plan::seatbelt::{self, Mac, Run};
use sandbox_plan::{Environment, Host, Listener, MissingFeature, Mount, Namespaces, Plan, decide};
use sandbox_sys as sys;
use std::convert::Infallible;
use std::ffi::CString;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Machine(Mac);

impl Host for Machine {
    fn is_mac(&self) -> bool {
        true
    }

    fn landlock(&self) -> Result<u32, MissingFeature> {
        self.0.landlock()
    }

    fn namespaces(&self) -> &Result<Namespaces, MissingFeature> {
        self.0.namespaces()
    }

    fn listener(&self) -> &Result<Listener, MissingFeature> {
        self.0.listener()
    }

    fn cgroup(&self, limits: &[Limit]) -> Result<PathBuf, MissingFeature> {
        self.0.cgroup(limits)
    }

    fn mounts(&self) -> &Result<Vec<Mount>, String> {
        self.0.mounts()
    }
}

impl Machine {
    pub fn probed() -> Machine {
        Machine::default()
    }

    pub fn assume_namespaces() -> Machine {
        Machine::default()
    }

    /// Nothing is probed on a Mac.
    pub fn probe_error(&self) -> Option<&Error> {
        None
    }

    /// Seatbelt takes one profile for a process, and no second.
    pub fn is_in_sandbox(&self) -> bool {
        markers::is_confined(getpid())
    }

    /// Whether this process may look up a Mach service. It asks the kernel, and not the service.
    pub fn may_look_up(service: &std::ffi::CStr) -> bool {
        sys::may_look_up(getpid(), service) != Some(false)
    }
}

pub fn own_executable(name: &Path) -> &Path {
    name
}

pub fn has_one_thread() -> bool {
    // Rosetta adds a thread of its own.
    sys::thread_count() == Some(1 + i32::from(sys::is_translated()))
}

pub fn apparmor_loader_path() -> Option<&'static Path> {
    None
}

/// What the profile needs besides the plan. `marker` is this run's own.
pub fn prepare(plan: &Plan, job: &Job, marker: &str) -> Run {
    let of_stamp = job.confinement_marker.iter().map(markers::of_stamp);
    Run {
        gateway: None,
        taken: taken_ports(plan),
        marks: of_stamp.chain([marker.into()]).collect(),
    }
}

/// Confines this process and execs the program. Both levels end here, and any error is final.
pub fn confine(
    plan: &Plan,
    job: &Job,
    environment: &Environment,
    run: &Run,
    supervisor: Option<Pid>,
) -> Result<Infallible> {
    job::warn(plan);
    let profile = CString::new(seatbelt::profile(plan, run)).step("write the profile")?;
    let path = match &job.stamped {
        Some(_) => (job.path.canonicalize()).map_err(|e| Error::cannot_run(&job.path, e))?,
        None => job.path.clone(),
    };
    let arguments = Arguments::new(job, &path, environment)?;
    scratch::write_summary(plan, &decide::summary(plan));
    if markers::is_confined(getpid()) {
        return Err(Error::refused(
            "cannot start inside another sandbox: macOS gives a process one Seatbelt profile",
        ));
    }
    sys::enter(&profile)
        .map_err(escape)
        .step("apply the Seatbelt profile")?;
    // The watchdog finds only processes that have the profile, so it may have missed this one.
    if supervisor.is_some_and(|pid| pid != getppid()) {
        return Err(Error::refused("the run's supervisor is gone"));
    }
    // Only now, because compiling the profile opens files and takes time.
    limits::set(plan)?;
    // macOS cannot exec a descriptor, so the look at the path comes as late as it can.
    if let Some(file) = &job.stamped {
        job.check_unchanged()?;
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
