//! Runs the user's own package managers and git, in a way that the project cannot influence.
//!
//! Started in a project, a package manager runs what the project names: `yarnPath`, a rustup
//! toolchain, `.mvn/jvm.config`, a module called `pip`. So these start in `/`, and without the
//! variables and PATH entries that lead into the project, such as an active virtual environment's.

use sandbox_launch::find_command;
use sandbox_plan::Context;
use std::env;
use std::ffi::OsString;
use std::io::{Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(60);
/// These keep version managers from downloading, and their output free of colours and translations.
const SETTINGS: [(&str, &str); 7] = [
    ("RUSTUP_AUTO_INSTALL", "0"),
    ("COREPACK_ENABLE_NETWORK", "0"),
    ("GOTOOLCHAIN", "local"),
    ("MISE_AUTO_INSTALL", "false"),
    ("npm_config_update_notifier", "false"),
    ("NO_COLOR", "1"),
    ("LC_ALL", "C"),
];

pub struct Tools {
    project: PathBuf,
    path: Vec<PathBuf>,
    env: Vec<(OsString, OsString)>,
}

impl Tools {
    pub fn new(context: &Context) -> Tools {
        let project = context.cwd.clone();
        let path = env::split_paths(context.variable("PATH").unwrap_or_default());
        let path = path.filter(|dir| dir.is_absolute() && !leads_into(dir, &project));
        let mentions_project = |value: &OsString| {
            value
                .to_string_lossy()
                .contains(&*project.to_string_lossy())
                || env::split_paths(value).any(|path| leads_into(&path, &project))
        };
        let env = context
            .env
            .iter()
            .filter(|(_, value)| !mentions_project(value));
        Tools {
            path: path.collect(),
            env: env.cloned().collect(),
            project,
        }
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        let (_, value) = self.env.iter().find(|(key, _)| key == name)?;
        value.to_str().filter(|value| !value.is_empty())
    }

    /// `None` if `program` is not installed outside the project.
    pub fn command(&self, program: &str) -> Option<Command> {
        let is_executable = |path: &PathBuf| {
            let found = path.metadata();
            found.is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
        };
        let mut candidates = self.path.iter().map(|dir| dir.join(program));
        let found = candidates.find(|path| is_executable(path) && !leads_into(path, &self.project));
        let mut command = Command::new(found?);
        command
            .current_dir("/")
            .env_clear()
            .envs(self.env.iter().cloned())
            .envs(SETTINGS);
        command.env("PATH", env::join_paths(&self.path).ok()?);
        Some(command)
    }

    /// What `program` prints on either output, whatever its status.
    pub fn ask(&self, program: &str, args: &[&str]) -> Option<String> {
        let answer = answer(self.command(program)?.args(args))?;
        Some(String::from_utf8_lossy(&answer).into_owned())
    }
}

fn leads_into(path: &Path, project: &Path) -> bool {
    let real = || Path::new("/").join(path).canonicalize();
    path.starts_with(project) || real().is_ok_and(|real| real.starts_with(project))
}

/// The output goes to a file, because a daemon that the command leaves would hold a pipe open.
pub fn answer(command: &mut Command) -> Option<Vec<u8>> {
    let mut file = tempfile::tempfile().ok()?;
    command.stdin(Stdio::null());
    command
        .stdout(file.try_clone().ok()?)
        .stderr(file.try_clone().ok()?);
    let (mut child, start) = (command.spawn().ok()?, Instant::now());
    while child.try_wait().ok()?.is_none() {
        if start.elapsed() > TIMEOUT {
            let _ = child.kill().and_then(|()| child.wait());
            return None;
        }
        thread::sleep(Duration::from_millis(5));
    }
    let mut bytes = Vec::new();
    file.rewind()
        .and_then(|()| file.read_to_end(&mut bytes))
        .ok()?;
    Some(bytes)
}

pub fn find_loader() -> Result<PathBuf, Box<dyn std::error::Error>> {
    let beside = env::current_exe()?.with_file_name("sandbox-load");
    let loader = find_command(beside.as_ref()).or_else(|_| find_command("sandbox-load".as_ref()));
    Ok(loader.map_err(|_| "cannot find sandbox-load, beside sectool or on the PATH")?)
}
