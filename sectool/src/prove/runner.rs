//! Running the probing copy of sectool, with and without the loader.

use super::attempt::READY;
use super::probe::Probe;
use super::scratch::Scratch;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{OpenptyResult, openpty};
use nix::sys::signal::{SIGKILL, killpg};
use nix::unistd::Pid;
use policy_format::text::escape;
use sandbox_plan::Context;
use sandbox_sys::probes as sys;
use std::error::Error;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

const LOADER: &str = "sandbox-load";
/// Long enough for an emulated machine.
const TIMEOUT: Duration = Duration::from_secs(60);
/// How long a connection that seems to be made gets to arrive.
const ARRIVAL_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Worked,
    Failed(Errno),
    /// The call succeeded, but nothing reached the listener.
    Lost,
    /// `syscalls.on_violation` ended the process.
    Killed,
    NotTried,
}

pub struct Runner<'a> {
    context: &'a Context,
    loader: Vec<OsString>,
    messages: PathBuf,
    terminal: Option<OpenptyResult>,
    inherited: OwnedFd,
}

impl<'a> Runner<'a> {
    pub fn new(scratch: &Scratch, context: &'a Context, best_effort: bool) -> io::Result<Self> {
        let mut loader = vec![find_loader()?.into(), "--policy".into()];
        loader.push(scratch.policy_file().into());
        loader.extend(best_effort.then(|| "--best-effort".into()));
        // Opening several gives the last a higher number than any that the probe opens itself.
        let spare: io::Result<Vec<_>> = (0..8).map(|_| File::open(scratch.policy_file())).collect();
        let inherited = OwnedFd::from(spare?.pop().expect("there are eight"));
        fcntl(&inherited, FcntlArg::F_SETFD(FdFlag::empty()))?;
        Ok(Runner {
            context,
            loader,
            messages: scratch.temp.path().join("messages"),
            terminal: openpty(None, None).ok(),
            inherited,
        })
    }

    /// A descriptor that every child inherits.
    pub fn inherited_descriptor(&self) -> i32 {
        self.inherited.as_raw_fd()
    }

    pub fn unconfined(&self, probes: &[Probe]) -> Result<Vec<Outcome>, Box<dyn Error>> {
        self.run_all(&[], probes.iter().collect())
    }

    /// Tries under the loader each probe that has worked `unconfined`.
    pub fn confined(
        &self,
        probes: &[Probe],
        unconfined: &[Outcome],
    ) -> Result<Vec<Outcome>, Box<dyn Error>> {
        let has_worked = unconfined.iter().map(|outcome| *outcome == Outcome::Worked);
        let tried = probes.iter().zip(has_worked.clone());
        let tried = tried.filter_map(|(probe, has_worked)| has_worked.then_some(probe));
        let mut outcomes = self.run_all(&self.loader, tried.collect())?.into_iter();
        let all = has_worked.map(|has_worked| has_worked.then(|| outcomes.next()).flatten());
        Ok(all.map(|one| one.unwrap_or(Outcome::NotTried)).collect())
    }

    /// If the policy kills the probing process, a new one makes the remaining attempts.
    fn run_all(
        &self,
        loader: &[OsString],
        probes: Vec<&Probe>,
    ) -> Result<Vec<Outcome>, Box<dyn Error>> {
        let mut outcomes = Vec::new();
        while outcomes.len() < probes.len() {
            let (status, stdout) = self.run(loader, &probes[outcomes.len()..])?;
            let mut lines = stdout.lines();
            let has_started = lines.next() == Some(READY);
            outcomes.extend(lines.map(|line| match line.parse() {
                Ok(0) => Outcome::Worked,
                errno => Outcome::Failed(Errno::from_raw(errno.unwrap_or_default())),
            }));
            match status.signal() {
                _ if outcomes.len() >= probes.len() => {}
                Some(libc::SIGSYS) if has_started => outcomes.push(Outcome::Killed),
                _ => return Err(self.failure(status).into()),
            }
        }
        let deadline = Instant::now() + ARRIVAL_TIMEOUT;
        let checked = probes.iter().zip(outcomes).map(|(probe, outcome)| {
            let Some(has_arrived) = &probe.has_arrived else {
                return outcome;
            };
            while !has_arrived() {
                match outcome {
                    Outcome::Worked if Instant::now() < deadline => {
                        thread::sleep(ARRIVAL_TIMEOUT / 20)
                    }
                    Outcome::Worked => return Outcome::Lost,
                    _ => return outcome,
                }
            }
            Outcome::Worked
        });
        Ok(checked.collect())
    }

    fn run(&self, loader: &[OsString], probes: &[&Probe]) -> io::Result<(ExitStatus, String)> {
        let mut line = loader.to_vec();
        line.extend([env::current_exe()?.into(), "prove".into(), "--probe".into()]);
        for probe in probes {
            line.push(serde_json::to_string(&probe.attempt)?.into());
        }
        let mut command = Command::new(&line[0]);
        // No probe may reach the user's own proxy. The loader sets these variables for its gateway.
        let is_proxy = |name: &OsString| escape(name).to_lowercase().ends_with("_proxy");
        let variables = self.context.env.iter().filter(|(name, _)| !is_proxy(name));
        command
            .args(&line[1..])
            .env_clear()
            .envs(variables.cloned());
        command.stdin(match &self.terminal {
            Some(terminal) => terminal.slave.try_clone()?.into(),
            None => Stdio::null(),
        });
        command.stderr(File::create(&self.messages)?);
        sys::start_on_own_terminal(&mut command);
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        // The output is a few bytes for each attempt, so the pipe cannot fill while we wait.
        let status = wait(&mut child)?;
        Ok((
            status,
            io::read_to_string(child.stdout.expect("it is piped"))?,
        ))
    }

    fn failure(&self, status: ExitStatus) -> String {
        let messages = fs::read_to_string(&self.messages).unwrap_or_default();
        let lines = messages.lines().map(|line| format!("\n{}", escape(line)));
        format!("the probe cannot run under this policy ({status})") + &lines.collect::<String>()
    }
}

fn wait(child: &mut Child) -> io::Result<ExitStatus> {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(2));
    }
    killpg(Pid::from_raw(child.id().cast_signed()), SIGKILL)?;
    child.wait()?;
    Err(io::Error::other("the probe did not finish in time"))
}

/// The loader beside this sectool, or else the one on the PATH.
fn find_loader() -> io::Result<PathBuf> {
    let beside = env::current_exe()?.with_file_name(LOADER);
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).filter(|dir| dir.is_absolute());
    let mut candidates = [beside]
        .into_iter()
        .chain(on_path.map(|dir| dir.join(LOADER)));
    let found = candidates.find(|path| path.is_file());
    found.ok_or_else(|| io::Error::other("cannot find sandbox-load beside sectool or on the PATH"))
}
