//! The memory of sandbox-load's own processes while the program is idle.
//!
//! Those processes are not dumpable, so reading their memory figures needs `CAP_SYS_PTRACE` in the
//! user namespace where the loader was executed. Each run therefore starts in a user namespace of
//! the benchmark's own, whose owner has that capability without being root.

use crate::lab::{Lab, SECRET, words};
use crate::machine::field;
use crate::report::Target::AtMost;
use crate::report::{Baseline, MEBIBYTES, Row};
use crate::{Result, server};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

const LIMIT: f64 = (8 << 20) as f64;
/// Ample for the last connection to close.
const REST: Duration = Duration::from_millis(500);

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    lab.new_project("memory")?;
    let server = format!("127.0.0.1:{}", server::start()?);
    let policy = format!("net.allow = '{server}'\nsecrets.{SECRET}.hosts = 'secret.test'\n");
    let mut client = lab.confined("idle", &lab.own, &policy)?;
    client.args(["client", "idle", "connect", &server]);
    let limit = Baseline::new("the limit", LIMIT, MEBIBYTES);
    let row = |what: &str, mut launcher: Command| -> Result<Row> {
        let bytes = when_idle(
            launcher.args(words(&client)),
            client.get_program(),
            ("smaps_rollup", "Pss"),
        )?;
        Ok(limit.row(what, bytes, AtMost(1.0)))
    };
    Ok(vec![
        row("Idle memory, with a secret", lab.in_user_namespace()?)?,
        row(
            "Idle memory, with a secret, no user namespaces",
            lab.without_namespaces()?,
        )?,
    ])
}

/// The sum of the most that each of the loader's processes has had resident.
pub fn peak(command: &mut Command, loader: &OsStr) -> Result<f64> {
    when_idle(command, loader, ("status", "VmHWM"))
}

pub fn allow_many_files() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}

/// A file in a process's directory of /proc, and a field in it.
type Figure = (&'static str, &'static str);

fn when_idle(command: &mut Command, loader: &OsStr, figure: Figure) -> Result<f64> {
    let mut run = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(run.stdout.take().ok_or("no pipe")?).lines();
    lines.next().ok_or("the client ended early")??;
    std::thread::sleep(REST);
    let bytes = our_memory(run.id(), loader, figure);
    // This closes the client's input, which ends it.
    match run.wait()? {
        status if status.success() => bytes,
        status => Err(format!("{command:?}: {status}").into()),
    }
}

/// The memory of `supervisor` and of all its descendants but the program.
fn our_memory(supervisor: u32, loader: &OsStr, figure: Figure) -> Result<f64> {
    let (mut bytes, mut programs) = (0.0, 0);
    for pid in with_descendants(supervisor)? {
        if fs::read_link(format!("/proc/{pid}/exe"))? == loader {
            bytes += read(pid, figure)?;
        } else {
            programs += 1;
        }
    }
    if programs != 1 || bytes == 0.0 {
        return Err("the run is not the loader's processes and one program".into());
    }
    Ok(bytes)
}

fn with_descendants(pid: u32) -> Result<Vec<u32>> {
    let mut pids = vec![pid];
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        for child in fs::read_to_string(thread?.path().join("children"))?.split_whitespace() {
            pids.extend(with_descendants(child.parse()?)?);
        }
    }
    Ok(pids)
}

fn read(pid: u32, (file, name): Figure) -> Result<f64> {
    let path = format!("/proc/{pid}/{file}");
    let text = fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
    let kibibytes = field(&text, name).and_then(|value| value.strip_suffix(" kB"));
    Ok(kibibytes
        .ok_or(format!("{path} has no {name}"))?
        .parse::<f64>()?
        * 1024.0)
}
