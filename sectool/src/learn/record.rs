//! Runs a command unconfined, and records its accesses.

use super::hosts::{self, Traffic};
use super::trace::{Seen, trace};
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use policy_format::credentials::{self, Kind};
use policy_format::syscalls::Syscall;
use sandbox_broker::Attempt;
use sandbox_plan::decide::{Credentials, Decider, Operation};
use sandbox_plan::{Context, Plan, within};
use std::collections::{BTreeSet, HashSet};
use std::error::Error;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Default)]
pub struct Record {
    pub status: i32,
    /// With symlinks resolved, and without the run's temporary directory.
    pub accesses: BTreeSet<(PathBuf, Operation)>,
    /// The directories whose entries were read.
    listed: HashSet<OsString>,
    /// The directories that were opened and not read.
    unlisted: HashSet<OsString>,
    /// The entries that did not exist before.
    pub made: BTreeSet<PathBuf>,
    /// The file names by which programs were started.
    pub programs: BTreeSet<String>,
    pub calls: BTreeSet<Syscall>,
    pub traffic: Traffic,
    /// The programs whose accesses could not be seen.
    pub hidden: BTreeSet<String>,
    /// The credentials that it tried to open.
    pub closed: BTreeSet<PathBuf>,
    temp: PathBuf,
    /// The accesses as the program named them, to skip the many that repeat.
    seen: HashSet<(OsString, Operation)>,
}

pub fn run(
    program: &Path,
    words: &[OsString],
    so_far: &Plan,
    context: &Context,
    every_call: bool,
) -> Result<Record, Box<dyn Error>> {
    // A confined run has a temporary directory of its own too, so nothing in this one needs a rule.
    let temp = tempfile::Builder::new()
        .prefix("sectool-learn-")
        .tempdir()?;
    let mut record = Record {
        temp: temp.path().canonicalize()?,
        ..Record::default()
    };
    let mut command = Command::new(Path::new(".").join(program));
    command
        .arg0(&words[0])
        .args(&words[1..])
        .env("TMPDIR", temp.path());
    let mut proxy = hosts::Proxy::prepare(&mut command, &so_far.policy)?;
    let (decider, known) = (
        Decider::new(so_far, context),
        Credentials::new(context).locations,
    );
    let is_closed = |operation, path: &Path| {
        let is_known = |real: &PathBuf| {
            let mut locations = known.iter().filter(|it| it.kind != Kind::Settings);
            locations.any(|it| within(real, &it.path))
                && !credentials::is_public(real)
                && real.is_file()
        };
        real_path(path).is_ok_and(|it| is_known(&it))
            && !decider.path(operation, path).is_ok_and(|it| it.is_allowed)
    };
    let status = trace(command, every_call, &is_closed, |seen| match seen {
        Seen::Closed(path) => _ = record.closed.insert(path),
        Seen::Start => proxy.start(),
        Seen::Call(call) => _ = record.calls.insert(call),
        Seen::Hidden(program) => _ = record.hidden.insert(program),
        Seen::Lookup(name) => _ = record.traffic.lookups.insert(name),
        // A listing takes two calls or more, and only the first tells anything.
        Seen::Listing(_) if record.unlisted.is_empty() => {}
        Seen::Listing(which) => {
            let dir = which().and_then(|dir| record.unlisted.take(dir.as_os_str()));
            record.listed.extend(dir)
        }
        Seen::Listen(socket) => _ = record.traffic.listeners.insert(socket),
        Seen::Attempt(Attempt::Connect(target)) if proxy.expects(target) => {}
        Seen::Attempt(attempt) => record.add(attempt),
    })?;
    record.traffic.proxied = proxy.entries();
    Ok(Record { status, ..record })
}

impl Record {
    fn add(&mut self, attempt: Attempt) {
        match attempt {
            Attempt::Path(operation, path) => self.access(operation, path),
            Attempt::Metadata(path) => self.access(Operation::Write, path),
            Attempt::Rename(from, to) => {
                self.access(Operation::Remove, from);
                match to.symlink_metadata() {
                    Ok(_) => self.access(Operation::Remove, to),
                    Err(_) => self.access(Operation::Create, to),
                }
            }
            Attempt::Connect(target) => self.traffic.connect(target),
            Attempt::Abstract(_) | Attempt::Aim(_) | Attempt::Bind(_) => {}
        }
    }

    fn access(&mut self, operation: Operation, named: PathBuf) {
        if !self.seen.insert((named.clone().into(), operation)) {
            return;
        }
        let real = match (operation.is_on_entry(), named.parent(), named.file_name()) {
            (true, Some(dir), Some(name)) => real_path(dir).map(|dir| dir.join(name)),
            _ => real_path(&named),
        };
        let Some(path) = real.ok().filter(|path| !within(path, &self.temp)) else {
            return;
        };
        match operation {
            Operation::Create | Operation::MakeDirectory => _ = self.made.insert(path.clone()),
            Operation::Execute => {
                let name = named.file_name().unwrap_or_default();
                self.programs.insert(name.to_string_lossy().into());
            }
            _ => {}
        }
        let is_listing = operation == Operation::Read && path.is_dir();
        let operation = if is_listing {
            Operation::List
        } else {
            operation
        };
        if operation == Operation::List && !self.is_listed(&path) {
            self.unlisted.insert(path.clone().into());
        }
        self.accesses.insert((path, operation));
    }

    /// Whether the entries of `dir` were read.
    pub fn is_listed(&self, dir: &Path) -> bool {
        self.listed.contains(dir.as_os_str())
    }

    /// The outermost entry on the way to `path` that the run made.
    pub fn made_above<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.ancestors().filter(|it| self.made.contains(*it)).last()
    }
}

/// A faster `canonicalize`, since the program waits meanwhile. Most paths have no symlink, which one
/// system call confirms; `canonicalize` makes one for each component.
fn real_path(absolute: &Path) -> io::Result<PathBuf> {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC);
    let is_real = !absolute.iter().any(|part| part == "..")
        && openat2(
            AT_FDCWD,
            absolute,
            how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS),
        )
        .is_ok();
    match is_real {
        true => Ok(absolute.components().collect()),
        false => absolute.canonicalize(),
    }
}
