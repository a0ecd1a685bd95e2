//! The benchmark's files, and the commands that run among them.

use crate::{Result, sample};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
pub const DIRECT: &str = "fs.write = '$CWD'\n";
pub const PATTERN: &str = "fs.write = '$CWD'\nfs.deny = '$CWD/**/.env*'\n";
/// The variable that a policy may take a secret from.
pub const SECRET: &str = "BENCH_KEY";

pub struct Lab {
    /// This program.
    pub own: PathBuf,
    /// Every subject's `$TMPDIR`.
    pub temp: PathBuf,
    binaries: PathBuf,
    peers: PathBuf,
    files: PathBuf,
}

impl Lab {
    pub fn enter(binaries: &Path, peers: &Path, files: &Path, temp: &Path) -> Result<Lab> {
        let real = |path: &Path| {
            path.canonicalize()
                .map_err(|e| format!("{}: {e}", path.display()))
        };
        let lab = Lab {
            own: std::env::current_exe()?,
            binaries: real(files)?.join("bin"),
            peers: real(peers)?,
            files: real(files)?,
            temp: real(temp)?,
        };
        fs::create_dir(lab.files.join("home"))?;
        // Nothing here lies in a write grant, where the loader would guard it with a broker.
        fs::create_dir(lab.files.join("programs"))?;
        // Installed executables were copied, and those map faster than a linker's own output.
        fs::create_dir(&lab.binaries)?;
        for name in ["sandbox-load", "sectool"] {
            fs::copy(real(&binaries.join(name))?, lab.binaries.join(name))?;
        }
        Ok(lab)
    }

    /// Makes a project with a `.env` and a `.git`, in which all later commands run.
    ///
    /// This process moves there, so that spawning needs no `chdir` and stays a plain `posix_spawn`.
    pub fn new_project(&self, name: &str) -> Result<PathBuf> {
        let project = self.files.join(name);
        fs::create_dir_all(project.join(".git"))?;
        fs::write(project.join(".env"), "KEY=value\n")?;
        std::env::set_current_dir(&project)?;
        Ok(project)
    }

    /// Every subject gets the same small environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", PATH)
            .env(SECRET, "made-up-value");
        command
            .env("HOME", self.files.join("home"))
            .env("TMPDIR", &self.temp);
        command
    }

    pub fn loader(&self) -> Command {
        self.command(self.binaries.join("sandbox-load"))
    }

    pub fn sectool(&self) -> Command {
        self.command(self.binaries.join("sectool"))
    }

    /// What `bench/run` has built or installed to compare with.
    pub fn peer(&self, name: &str) -> PathBuf {
        self.peers.join(name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.files.join("programs").join(name)
    }

    pub fn policy(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path(&format!("{name}.toml"));
        fs::write(&path, text)?;
        Ok(path)
    }

    /// A copy of `program` under its own name, which a multi-call binary goes by.
    pub fn copy(&self, name: &str, program: &Path) -> Result<PathBuf> {
        fs::create_dir(self.path(name))?;
        let copy = self
            .path(name)
            .join(program.file_name().unwrap_or_default());
        fs::copy(program, &copy)?;
        Ok(copy)
    }

    /// The command that runs a copy of `program`, stamped with `policy`.
    pub fn confined(&self, name: &str, program: &Path, policy: &str) -> Result<Command> {
        let copy = self.copy(name, program)?;
        let mut sectool = self.sectool();
        sample::output(
            sectool
                .arg("embed")
                .arg(self.policy(name, policy)?)
                .arg(&copy),
        )?;
        let mut command = self.loader();
        command.arg(copy);
        Ok(command)
    }

    /// Runs the arguments that follow in a new user namespace, as the same user.
    pub fn in_user_namespace(&self) -> Result<Command> {
        let mut command = self.command(find("unshare")?);
        command.args(["--user", "--map-current-user"]);
        Ok(command)
    }

    /// Runs the arguments that follow where no user namespace can be made.
    pub fn without_namespaces(&self) -> Result<Command> {
        // The limit belongs to the namespace just made, not to the host.
        let script = r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$@""#;
        let mut command = self.command(find("unshare")?);
        command.args(["--user", "--map-root-user", "sh", "-c", script, "sh"]);
        Ok(command)
    }

    /// Writes out what was set up, so that the kernel does not do it during a measurement.
    pub fn settle(&self) -> Result<()> {
        sample::output(self.command(find("sync")?).arg("-f").arg(&self.files)).map(drop)
    }
}

/// A command's full path, so that no subject pays for a search.
pub fn find(name: &str) -> Result<PathBuf> {
    let mut candidates = std::env::split_paths(PATH).map(|dir| dir.join(name));
    Ok(candidates
        .find(|path| path.is_file())
        .ok_or(format!("{name} is not in {PATH}"))?)
}

/// The program and its arguments.
pub fn words(command: &Command) -> impl Iterator<Item = &OsStr> {
    [command.get_program()]
        .into_iter()
        .chain(command.get_args())
}
