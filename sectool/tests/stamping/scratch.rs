//! A directory to stamp files in, and the programs that run there.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use policy_format::{executable, sealed};
use tempfile::TempDir;

pub struct Scratch(TempDir);

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    /// Holds the policies `small.toml` and `large.toml`.
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        scratch.write("small.toml", "name = 'small'\nbase = false\n");
        scratch.write(
            "large.toml",
            "name = 'large'\nfs.read = ['/srv/a', '/srv/b']\n",
        );
        scratch
    }

    /// As `new`, with `bytes` as the executable `app`.
    pub fn with(bytes: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        scratch.write("app", bytes);
        scratch
    }

    /// As `new`, with an `app` that prints "hello", built by the C compiler.
    pub fn compiled(flags: &str) -> Self {
        let scratch = Self::new();
        scratch.write(
            "app.c",
            "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n",
        );
        scratch.sh(&format!("cc app.c -o app {flags}")).ok();
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn open(&self, name: &str) -> File {
        File::open(self.path(name)).unwrap()
    }

    pub fn names(&self) -> Vec<PathBuf> {
        let mut names: Vec<_> = fs::read_dir(&self.0)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        names.sort();
        names
    }

    /// Runs sectool with `args`, split at spaces.
    pub fn sectool(&self, args: &str) -> Run {
        self.run(Command::new(env!("CARGO_BIN_EXE_sectool")).args(args.split(' ')))
    }

    /// Runs `script`, in which `$SECTOOL` is sectool.
    pub fn sh(&self, script: &str) -> Run {
        self.run(Command::new("sh").args(["-ec", script]))
    }

    /// As `sh`, in a new user and mount namespace. `None` where the host has none to give.
    pub fn sh_with_mounts(&self, script: &str) -> Option<Run> {
        let available = self.sh("unshare -rm mount -t tmpfs none .").code == Some(0);
        can_run(available, "a user namespace")
            .then(|| self.run(Command::new("unshare").args(["-rm", "sh", "-ec", script])))
    }

    fn run(&self, command: &mut Command) -> Run {
        command
            .current_dir(&self.0)
            .env("SECTOOL", env!("CARGO_BIN_EXE_sectool"));
        let output = command.env("LC_ALL", "C").output().unwrap();
        Run {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// The sealed form of the policy file `name`.
    pub fn sealed(&self, name: &str) -> Vec<u8> {
        sealed::seal(&policy_format::load(&self.path(name)).unwrap().policy)
    }

    pub fn stamp(&self, name: &str) -> Option<Vec<u8>> {
        executable::read_stamp(&self.open(name)).unwrap()
    }

    /// Stamps `app`, stamps it again, and takes the stamp off.
    #[track_caller]
    pub fn assert_round_trip(&self) {
        let original = self.read("app");
        self.sectool("embed small.toml app -o once").ok();
        self.sectool("embed large.toml app").ok();
        assert_eq!(self.stamp("app"), Some(self.sealed("large.toml")));
        assert!(
            self.read("app")[64..].starts_with(&original[64..]),
            "original bytes changed"
        );
        self.sectool("embed small.toml app").ok();
        assert!(
            self.read("app") == self.read("once"),
            "the first stamp left a trace"
        );
        self.sectool("remove app").ok();
        assert!(self.read("app") == original, "remove gave other bytes");
    }

    /// Checks that sectool exits 2 with `reason`, and changes neither `app` nor the directory.
    #[track_caller]
    pub fn assert_refused(&self, args: &str, reason: &str) {
        let before = (self.read("app"), self.names());
        let run = self.sectool(args);
        assert!(
            run.code == Some(2) && run.stderr.contains(reason),
            "{run:?}"
        );
        assert!((self.read("app"), self.names()) == before, "files changed");
    }
}

impl Run {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:?}");
        self
    }
}

/// Returns `available`. A test that lacks what it `needs` says so, and fails in CI.
#[track_caller]
pub fn can_run(available: bool, needs: &str) -> bool {
    if !available {
        let test = std::thread::current();
        let message = format!(
            "NOT RUN: {}: it needs {needs}",
            test.name().unwrap_or_default()
        );
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{message}");
        // The test runner hides what `eprintln!` writes.
        writeln!(std::io::stderr().lock(), "{message}").unwrap();
    }
    available
}
