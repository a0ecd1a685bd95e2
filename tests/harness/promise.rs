//! The promises that the loader makes: the rows of the table of hosts.

use crate::Host;

#[derive(Clone, Copy)]
pub struct Promise {
    pub(crate) title: &'static str,
    /// The key that a host must refuse by name, and which hosts are exempt because they can keep it.
    pub(crate) need: Option<Need>,
}

#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub key: &'static str,
    pub met: fn(&Host) -> bool,
}

/// A promise that takes nothing but Landlock.
pub const fn always(title: &'static str) -> Promise {
    Promise { title, need: None }
}

/// A promise that a host which has not `met` its need must refuse, naming `key`.
pub const fn needing(met: fn(&Host) -> bool, key: &'static str, title: &'static str) -> Promise {
    Promise {
        title,
        need: Some(Need { key, met }),
    }
}

pub fn namespaces(host: &Host) -> bool {
    host.namespaces
}

fn cgroup(host: &Host) -> bool {
    host.cgroup.is_some()
}

pub const COMMAND: Promise = always("Command line: arguments and exit status of a direct run");
pub const STAMP: Promise = always("Command line: only a sound stamp runs");
pub const FAIL_CLOSED: Promise = always("Command line: what cannot be kept is refused");
pub const BEST_EFFORT: Promise = always("Command line: `--best-effort` keeps the default denials");
pub const DOCTOR: Promise = always("Command line: `sectool doctor` agrees with the loader");

pub const GRANTS: Promise = always("Files: grants, and nothing else");
pub const BASE: Promise = always("Files: `base` runs everyday tools and exposes no secret");
pub const TRUNCATION: Promise = always("Files: no truncation outside write grants");
pub const DEVICES: Promise = always("Files: no ioctl on a device granted for reading");
pub const TEMP: Promise = always("Files: a private `TMPDIR`");
pub const DENY_IN_READ: Promise = always("Files: `deny` inside a read grant");
pub const DENY: Promise = always("Files: `deny` inside a write grant");
pub const REDACT: Promise = always("Files: `redact`");
pub const READ_ONLY: Promise = always("Files: `read_only` inside a write grant");
pub const BY_NAME: Promise =
    always("Files: restrictions hold for names that are absent, added or replaced");
pub const DENIED_LISTING: Promise =
    always("Files: a denied directory inside a write grant cannot be listed");
pub const BROKERED: Promise = always("Files: beside a restriction, calls work as in a direct run");
pub const GUARD: Promise =
    always("Files: a change to a guarded file is held, and nothing planted runs outside");
pub const GUARDED_GIT: Promise =
    always("Files: beside guards, git gives what it gives in a direct run");
pub const OWN_FILES: Promise =
    always("Files: the run's own stamp, policy, loader and host configuration");
pub const PROTECT_METADATA: Promise =
    always("Files: no `chmod`, `utimes` or `setxattr` outside write grants");

pub const NO_NETWORK: Promise = always("Network: no TCP, UDP or other protocol without `[net]`");
pub const HOST_SOCKETS: Promise = always("Network: the host's Unix sockets are closed");
pub const UNRESTRICTED: Promise = always("Network: `unrestricted`");

pub const ENVIRONMENT: Promise = always("Process: environment and descriptors are scrubbed");
pub const PRIVILEGES: Promise = always("Process: no capabilities, no reach into other processes");
pub const SYSCALLS: Promise = always("Process: `[syscalls]`");
pub const SIGNALS: Promise = always("Process: no signals to other processes");
pub const OWN_TERMINALS: Promise =
    always("Process: `/dev/pts` and `/dev/shm` open only what the run has made");
pub const NESTED: Promise = always("Process: a second loader, or a Landlock layer, only narrows");
pub const HIDDEN: Promise = always("Process: other processes are out of sight, supervised");
pub const TERMINAL: Promise = always("Process: terminal, signals and job control of a direct run");
pub const CLEAN_END: Promise = always("Process: nothing outlives a supervised run");
pub const CLEAN_END_IF_KILLED: Promise =
    always("Process: nothing outlives SIGKILL to all of the loader's processes at once");
pub const HELPERS: Promise = always("Process: the helpers are confined, and a run ends with them");

pub const PROCESS_LIMITS: Promise = always("Limits: `open_files`, `file_size`, `cpu_time`");
pub const WALL_TIME: Promise = always("Limits: `wall_time`");
pub const MEMORY: Promise = needing(cgroup, "limits.memory", "Limits: `memory`");
pub const PROCESSES: Promise = needing(cgroup, "limits.processes", "Limits: `processes`");
