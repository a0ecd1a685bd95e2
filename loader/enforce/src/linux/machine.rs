//! What this machine offers.

use super::{cgroup, listener, namespaces};
use crate::job::Stop;
use nix::errno::Errno;
use policy_format::Limit;
use sandbox_plan::error::Error;
use sandbox_plan::{Host, Listener, MissingFeature, Mount, Namespaces};
use sandbox_sys as sys;
use std::cell::OnceCell;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Machine {
    assumes_namespaces: bool,
    namespaces: OnceCell<Result<Namespaces, MissingFeature>>,
    listener: OnceCell<Result<Listener, MissingFeature>>,
    /// Why trying a feature out gave no answer.
    probe_error: OnceCell<Error>,
    mounts: OnceCell<Result<Vec<Mount>, String>>,
}

impl Machine {
    /// Finds out everything by trying it. The process must have only one thread.
    pub fn probed() -> Machine {
        Machine::default()
    }

    /// Counts on namespaces without trying them, unless a failure could leave this process in one
    /// that it cannot use.
    pub fn assume_namespaces() -> Machine {
        Machine {
            assumes_namespaces: true,
            ..Machine::default()
        }
    }

    /// A plan for this machine must not run if there is one: it may be weaker than the host allows.
    pub fn probe_error(&self) -> Option<&Error> {
        self.probe_error.get()
    }

    fn missing_namespaces(&self, why: Stop) -> MissingFeature {
        let (what, remedy) = match why {
            Stop::Failed(error) => (
                format!(
                    "a user namespace, and {}",
                    self.probe_error.get_or_init(|| error)
                ),
                "try again",
            ),
            Stop::NoNamespaces(_) if namespaces::apparmor_restricts() => (
                "a user namespace, and AppArmor forbids those here".into(),
                "allow them for this loader once: see `sectool doctor`",
            ),
            Stop::NoNamespaces(_) => (
                "a user namespace, and this host, container or sandbox forbids those".into(),
                "see `sectool doctor` for how to allow them; --best-effort runs without the rule",
            ),
        };
        MissingFeature { what, remedy }
    }

    pub fn has_seccomp(&self) -> bool {
        sys::knows_filter_action(libc::SECCOMP_RET_KILL_PROCESS)
    }

    pub fn apparmor_restricts_namespaces(&self) -> bool {
        namespaces::apparmor_restricts()
    }
}

/// It leads to the file that runs, whatever has become of `_name`.
pub fn own_executable(_name: &Path) -> &Path {
    Path::new("/proc/self/exe")
}

pub fn has_one_thread() -> bool {
    // The directory has two links of its own, and one for each thread.
    std::fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() == 3)
}

/// AppArmor gives user namespaces to the installed loader alone, so a launcher starts through that.
pub fn apparmor_loader_path() -> Option<&'static Path> {
    let has_profile = || Path::new("/etc/apparmor.d/sandbox-load").exists();
    let installed = ["/usr/local/bin/sandbox-load", "/usr/bin/sandbox-load"].map(Path::new);
    let is_needed = namespaces::apparmor_restricts() && has_profile();
    installed
        .into_iter()
        .find(|path| is_needed && path.is_file())
}

fn looks_confined() -> bool {
    nix::sys::prctl::get_no_new_privs() != Ok(false)
        || sys::has_seccomp_filter()
        || namespaces::apparmor_restricts()
        || namespaces::limit_is("user", "0")
}

impl Host for Machine {
    fn may_defer_search(&self) -> bool {
        true
    }

    fn landlock(&self) -> Result<u32, MissingFeature> {
        sys::landlock_version().map_err(|errno| {
            let (why, remedy) = match errno {
                Errno::EOPNOTSUPP => (
                    "is turned off in this kernel",
                    "add `landlock` to the `lsm=` boot parameter",
                ),
                _ => (
                    "this kernel lacks or a seccomp filter blocks",
                    "use Linux 6.1 or later with CONFIG_SECURITY_LANDLOCK, and allow the landlock_* calls",
                ),
            };
            MissingFeature {
                what: format!("Landlock, which {why}"),
                remedy,
            }
        })
    }

    fn namespaces(&self) -> &Result<Namespaces, MissingFeature> {
        self.namespaces
            .get_or_init(|| match self.assumes_namespaces && !looks_confined() {
                true => Ok(Namespaces {
                    pid: true,
                    net: true,
                }),
                false => namespaces::probe().map_err(|why| self.missing_namespaces(why)),
            })
    }

    fn listener(&self) -> &Result<Listener, MissingFeature> {
        let unknown = |error| MissingFeature {
            what: format!(
                "a seccomp listener, and {}",
                self.probe_error.get_or_init(|| error)
            ),
            remedy: "try again",
        };
        (self.listener)
            .get_or_init(|| listener::find(|| self.namespaces().is_ok()).map_err(unknown)?)
    }

    fn cgroup(&self, limits: &[Limit]) -> Result<PathBuf, MissingFeature> {
        let mounts = self.mounts().as_deref().unwrap_or_default();
        cgroup::delegated(mounts, limits).ok_or(MissingFeature {
            what: "a delegated cgroup v2 with that controller, and this process has none".into(),
            remedy: "start it with `systemd-run --user --scope sandbox-load …`; --best-effort runs without the limit",
        })
    }

    fn mounts(&self) -> &Result<Vec<Mount>, String> {
        self.mounts.get_or_init(|| {
            mounts().map_err(|error| format!("cannot read /proc/self/mountinfo: {error}"))
        })
    }
}

fn mounts() -> std::io::Result<Vec<Mount>> {
    let mut table = Vec::with_capacity(16 << 10);
    File::open("/proc/self/mountinfo")?.read_to_end(&mut table)?;
    Ok(table
        .split(|byte| *byte == b'\n')
        .filter_map(mount)
        .collect())
}

/// One line of proc_pid_mountinfo(5).
fn mount(line: &[u8]) -> Option<Mount> {
    let mut fields = line.split(|byte| *byte == b' ').skip(2);
    let (major, minor) = str::from_utf8(fields.next()?).ok()?.split_once(':')?;
    Some(Mount {
        device: (major.parse().ok()?, minor.parse().ok()?),
        root: unescape(fields.next()?)?,
        point: unescape(fields.next()?)?,
        is_cgroup2: fields.skip_while(|field| *field != b"-").nth(1)? == b"cgroup2",
    })
}

/// Every backslash starts three octal digits.
fn unescape(field: &[u8]) -> Option<PathBuf> {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next()?.to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(3)?;
        path.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
        path.extend(rest);
    }
    Some(OsString::from_vec(path).into())
}
