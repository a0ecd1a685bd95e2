//! Running the probing copy of sectool, with and without the loader.

use super::attempt::READY;
use super::probe::Probe;
use super::stage::Stage;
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
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a connection that seems to be made gets to arrive.
const TRANSIT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Worked,
    Failed(Errno),
    /// It seemed to work, but its listener heard nothing.
    Lost,
    /// By `syscalls.on_violation`.
    Killed,
    NotTried,
}

pub struct Runner<'a> {
    context: &'a Context,
    loader: Vec<OsString>,
    messages: PathBuf,
    terminal: Option<OpenptyResult>,
    stray: OwnedFd,
}

impl<'a> Runner<'a> {
    pub fn new(stage: &Stage, context: &'a Context, best_effort: bool) -> io::Result<Self> {
        let mut loader = vec![find_loader()?.into(), "--policy".into()];
        loader.push(stage.policy_file().into());
        loader.extend(best_effort.then(|| "--best-effort".into()));
        // The spare ones keep its number above any that the probe opens.
        let spare: io::Result<Vec<_>> = (0..8).map(|_| File::open(stage.policy_file())).collect();
        let stray = OwnedFd::from(spare?.pop().expect("there are eight"));
        fcntl(&stray, FcntlArg::F_SETFD(FdFlag::empty()))?;
        Ok(Runner {
            context,
            loader,
            messages: stage.office.path().join("messages"),
            terminal: openpty(None, None).ok(),
            stray,
        })
    }

    /// A descriptor that every child inherits.
    pub fn stray_descriptor(&self) -> i32 {
        self.stray.as_raw_fd()
    }

    pub fn unconfined(&self, probes: &[Probe]) -> Result<Vec<Outcome>, Box<dyn Error>> {
        self.run_all(&[], probes.iter().collect())
    }

    /// Only what has worked `unconfined` is tried.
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

    /// A probe that is killed takes its process along, so a new one makes the remaining attempts.
    fn run_all(
        &self,
        loader: &[OsString],
        probes: Vec<&Probe>,
    ) -> Result<Vec<Outcome>, Box<dyn Error>> {
        let mut outcomes = Vec::new();
        while outcomes.len() < probes.len() {
            let (status, said) = self.run(loader, &probes[outcomes.len()..])?;
            let mut lines = said.lines();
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
        let deadline = Instant::now() + TRANSIT;
        let heard = probes.iter().zip(outcomes).map(|(probe, outcome)| {
            let Some(has_heard) = &probe.witness else {
                return outcome;
            };
            while !has_heard() {
                match outcome {
                    Outcome::Worked if Instant::now() < deadline => thread::sleep(TRANSIT / 20),
                    Outcome::Worked => return Outcome::Lost,
                    _ => return outcome,
                }
            }
            Outcome::Worked
        });
        Ok(heard.collect())
    }

    fn run(&self, loader: &[OsString], probes: &[&Probe]) -> io::Result<(ExitStatus, String)> {
        let mut line = loader.to_vec();
        line.extend([env::current_exe()?.into(), "prove".into(), "--probe".into()]);
        for probe in probes {
            line.push(serde_json::to_string(&probe.attempt)?.into());
        }
        let mut command = Command::new(&line[0]);
        // The user's own proxy is no canary. The loader names its gateway by itself.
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
        // Its few bytes for each attempt fit in the pipe.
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
    let deadline = Instant::now() + PATIENCE;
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

/// The one that was installed with this sectool, or else the one that a shell would run.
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
