//! One command line, from its parts to a running process.

use crate::{Output, Session, Terminal, World, binary, host, signals, verdict};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone)]
#[must_use]
pub struct Run<'w> {
    world: &'w World,
    confined: bool,
    is_through_sectool: bool,
    policy: Option<String>,
    setup: Option<String>,
    args: Vec<OsString>,
    environment: Vec<(String, String)>,
    directory: PathBuf,
}

impl<'w> Run<'w> {
    pub(crate) fn direct(world: &'w World) -> Self {
        Run {
            world,
            confined: false,
            is_through_sectool: false,
            policy: None,
            setup: None,
            args: Vec::new(),
            environment: world.environment(),
            directory: world.path("."),
        }
    }

    pub(crate) fn confined(world: &'w World, policy: Option<&str>) -> Self {
        Run {
            confined: true,
            policy: policy.map(str::to_owned),
            ..Run::direct(world)
        }
    }

    pub(crate) fn everyday(world: &'w World) -> Self {
        Run {
            is_through_sectool: true,
            ..Run::confined(world, None)
        }
    }

    /// Appends to the command line: the loader's options, then the program and its arguments.
    pub fn args(mut self, args: &[impl AsRef<OsStr>]) -> Self {
        self.args
            .extend(args.iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// As [`Run::args`], split at spaces.
    pub fn words(self, line: &str) -> Self {
        self.args(&line.split_whitespace().collect::<Vec<_>>())
    }

    pub fn probe(self, operations: &str) -> Self {
        self.args(&["probe", operations])
    }

    pub fn sh(self, script: &str) -> Self {
        self.args(&["sh", "-ec", script])
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn cwd(mut self, path: &str) -> Self {
        self.directory = self.world.path(path);
        self
    }

    /// Has the probe carry out `operations` in the process that then becomes the loader.
    pub fn after(mut self, operations: &str) -> Self {
        self.setup = Some(operations.to_owned());
        self
    }

    /// Runs to the end, with nothing on standard input.
    pub fn output(self) -> Output {
        self.spawn().finish()
    }

    pub fn spawn(self) -> Session {
        self.end_if_host_must_refuse();
        Session::start(self.command(&[]))
    }

    /// Starts a probe that answers [`Session::ask`], and waits until it runs.
    pub fn serve(self) -> Session {
        let mut session = self.args(&["probe", "--serve"]).spawn();
        session.expect("ready");
        session
    }

    /// Starts as the foreground job of a shell on a new pseudo-terminal.
    pub fn on_terminal(self) -> Terminal {
        self.end_if_host_must_refuse();
        Terminal::start(self.command(&[binary("probe").into(), "--shell".into()]))
    }

    fn command(&self, wrapper: &[OsString]) -> Command {
        signals::stop_passing_on_ignored();
        let mut line = wrapper.to_vec();
        if let Some(setup) = &self.setup {
            line.extend([binary("probe").into(), "--after".into(), setup.into()]);
        }
        if self.is_through_sectool {
            line.extend([binary("sectool").into(), "run".into()]);
        } else if self.confined {
            line.push(binary("sandbox-load").into());
        }
        if let Some(policy) = &self.policy {
            line.extend(["--policy".into(), self.world.policy(policy).into()]);
        }
        line.extend_from_slice(&self.args);
        let mut command = Command::new(&line[0]);
        command.args(&line[1..]).current_dir(&self.directory);
        command.env_clear().envs(self.environment.clone());
        command
    }

    /// Where the host cannot keep the test's promise, the refusal is all there is to check.
    fn end_if_host_must_refuse(&self) {
        if !self.confined {
            return;
        }
        let finish = |run: &Run| Session::start(run.command(&[])).finish();
        if host().landlock == 0 {
            let output = finish(self);
            if !self.is_through_sectool {
                output.assert_not_started();
            }
            // A run may be refused for a reason that comes first; the test then judges that.
            if output.stderr.contains("Landlock") {
                output.assert_refused("Landlock");
                verdict::refused();
            }
        } else if let (Some(need), Some(policy)) = (self.world.need, &self.policy)
            && policy.contains(need.key)
            && !(need.met)(host())
        {
            // This program cannot start without showing it.
            let run = Run {
                setup: None,
                args: Vec::new(),
                ..self.clone()
            };
            finish(&run.probe("print started")).assert_refused(need.key);
            verdict::refused();
        }
    }
}
