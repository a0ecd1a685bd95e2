//! What a plan needs to know about the machine. Each fact is found out when it is first asked for.

use policy_format::{Fs, Limit};
use std::path::PathBuf;

pub trait Host {
    fn is_mac(&self) -> bool {
        false
    }
    /// Whether the search for a `**` pattern's matches may wait until the file broker needs it.
    fn may_defer_search(&self) -> bool {
        false
    }
    /// The version of Landlock's interface.
    fn landlock(&self) -> Result<u32, MissingFeature>;
    fn namespaces(&self) -> &Result<Namespaces, MissingFeature>;
    /// Whether a broker can hear of a run's system calls, and read their arguments.
    fn listener(&self) -> &Result<Listener, MissingFeature>;
    /// A cgroup in which this user can make one with `limits`.
    fn cgroup(&self, limits: &[Limit]) -> Result<PathBuf, MissingFeature>;
    fn mounts(&self) -> &Result<Vec<Mount>, String>;
}

/// The host allows a user namespace in which mounts work. These are the further namespaces it allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Namespaces {
    pub pid: bool,
    pub net: bool,
}

/// A process tree has one seccomp listener.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Free,
    /// The file broker of an outer run has it, and can enforce this run's rules on the calls that it hears of.
    Outer(Reported),
}

/// The calls on files that a broker hears of. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reported {
    Metadata = 1,
    Writes,
    Reads,
}

impl Reported {
    pub(super) fn for_restriction(kind: Fs) -> Reported {
        match kind.hides() {
            true => Reported::Reads,
            false => Reported::Writes,
        }
    }
}

/// A kernel feature that the host does not offer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingFeature {
    /// Completes the sentence "it takes …".
    pub what: String,
    pub remedy: &'static str,
}

#[derive(Debug)]
pub struct Mount {
    /// The file system's major and minor number.
    pub device: (u32, u32),
    /// The directory of the file system that is shown.
    pub root: PathBuf,
    pub point: PathBuf,
    pub is_cgroup2: bool,
}

/// The version of Landlock that brought each feature.
pub mod abi {
    pub const RENAME: u32 = 2;
    pub const TRUNCATE: u32 = 3;
    pub const TCP: u32 = 4;
    pub const IOCTL: u32 = 5;
    pub const SCOPES: u32 = 6;
    pub const UNIX: u32 = 9;
    pub const UDP: u32 = 10;
}

/// An imaginary host that can enforce every rule, so that a plan for it shows what the policy means.
pub struct IdealHost(
    Result<Namespaces, MissingFeature>,
    Result<Vec<Mount>, String>,
);

impl Default for IdealHost {
    fn default() -> IdealHost {
        IdealHost(
            Ok(Namespaces {
                pid: true,
                net: true,
            }),
            Ok(Vec::new()),
        )
    }
}

impl Host for IdealHost {
    fn landlock(&self) -> Result<u32, MissingFeature> {
        Ok(abi::UNIX)
    }

    fn namespaces(&self) -> &Result<Namespaces, MissingFeature> {
        &self.0
    }

    fn listener(&self) -> &Result<Listener, MissingFeature> {
        &Ok(Listener::Free)
    }

    fn cgroup(&self, _: &[Limit]) -> Result<PathBuf, MissingFeature> {
        Ok(PathBuf::new())
    }

    fn mounts(&self) -> &Result<Vec<Mount>, String> {
        &self.1
    }
}
