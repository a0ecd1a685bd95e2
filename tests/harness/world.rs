//! A scratch home with dummy secrets, and a project in it.

use crate::promise::Need;
use crate::{Output, Run, Session, binaries, binary, cannot_run, host};
use std::cell::Cell;
use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// The text of `~/.ssh/id_ed25519`, and the value of `$API_KEY`.
pub const SECRET: &str = "dummy-s3cret";

const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// ```text
/// ROOT/home/.ssh/id_ed25519   ~ is ROOT/home
/// ROOT/home/project/          the working directory, and the base of relative paths
/// ROOT/tmp/                   the host's TMPDIR
/// ROOT/policies/              out of every grant
/// ```
///
/// The loader's environment also has `$BIN`, the directory of the binaries, and `$API_KEY`.
pub struct World {
    root: PathBuf,
    policies: Cell<u32>,
    pub(crate) need: Option<Need>,
}

impl World {
    pub(crate) fn new() -> World {
        World::below(Path::new(
            &env::var_os("SANDBOX_TEST_DIR").unwrap_or("/var/tmp".into()),
        ))
    }

    pub(crate) fn below(parent: &Path) -> World {
        let root = nix::unistd::mkdtemp(&parent.join("world.XXXXXX")).expect("a scratch directory");
        let world = World {
            root: root.canonicalize().unwrap(),
            policies: Cell::new(0),
            need: None,
        };
        world
            .dir("~/project")
            .dir("~/../tmp")
            .file("~/.ssh/id_ed25519", SECRET);
        world
    }

    /// Resolves `~/…`, or a path relative to the project.
    pub fn path(&self, path: &str) -> PathBuf {
        match path {
            "~" => self.root.join("home"),
            "." => self.root.join("home/project"),
            _ if path.starts_with("~/../") => self.root.join(&path[5..]),
            _ if path.starts_with("~/") => self.path("~").join(&path[2..]),
            _ => self.path(".").join(path),
        }
    }

    /// As [`World::path`], as text for a command or a policy.
    pub fn absolute(&self, path: &str) -> String {
        self.path(path).display().to_string()
    }

    /// `text` with each `~/` spelled out, since a run with a private home has another.
    pub fn on_host(&self, text: &str) -> String {
        text.replace("~/", &(self.absolute("~") + "/"))
    }

    /// A run of `sectool run`, to be given its command.
    pub fn everyday(&self) -> Run<'_> {
        Run::everyday(self)
    }

    pub fn dir(&self, path: &str) -> &World {
        fs::create_dir_all(self.path(path)).unwrap();
        self
    }

    pub fn file(&self, path: &str, contents: impl AsRef<[u8]>) -> &World {
        fs::write(self.with_parents(path), contents).unwrap();
        self
    }

    pub fn symlink(&self, path: &str, target: &str) -> &World {
        symlink(self.path(target), self.with_parents(path)).unwrap();
        self
    }

    pub fn executable(&self, path: &str, contents: impl AsRef<[u8]>) -> &World {
        // A file that this process writes can still be open in another test's fork, and exec would
        // then give ETXTBSY. So a child writes it.
        self.file("~/../draft", contents);
        fs::set_permissions(self.path("~/../draft"), Permissions::from_mode(0o755)).unwrap();
        self.with_parents(path);
        self.unconfined(&format!("copy ~/../draft {path}"))
            .assert_ok();
        self
    }

    /// Puts a copy of the probe at `path`.
    pub fn probe_at(&self, path: &str) -> &World {
        self.with_parents(path);
        self.unconfined(&format!("copy $BIN/probe {path}"))
            .assert_ok();
        self
    }

    /// Puts a copy of the probe at `path`, stamped with `policy`.
    pub fn stamp(&self, path: &str, policy: &str) -> &World {
        let (probe, out) = (
            binary("probe").display().to_string(),
            self.with_parents(path),
        );
        let embed = [
            "embed",
            &self.policy(policy),
            &probe,
            "-o",
            out.to_str().unwrap(),
        ];
        self.sectool(&embed).assert_status(0);
        self
    }

    /// Saves a policy where no test grants anything, and gives its path.
    pub fn policy(&self, text: &str) -> String {
        let path = format!(
            "~/../policies/{}.toml",
            self.policies.replace(self.policies.get() + 1)
        );
        self.file(&path, text).absolute(&path)
    }

    pub fn contents(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// Every path below a directory, sorted.
    pub fn tree(&self, path: &str) -> Vec<String> {
        let mut found = Vec::new();
        for entry in fs::read_dir(self.path(path)).unwrap().map(Result::unwrap) {
            let name = format!("{path}/{}", entry.file_name().display());
            if entry.file_type().unwrap().is_dir() {
                found.extend(self.tree(&name));
            }
            found.push(name);
        }
        found.sort();
        found
    }

    /// Ends the test as not run unless the system has this program.
    pub fn require(&self, program: &str) -> &World {
        if !SYSTEM_PATH
            .iter()
            .any(|directory| Path::new(directory).join(program).exists())
        {
            cannot_run(&format!("{program} is not installed"));
        }
        self
    }

    /// For [`Run::after`]: `~/../etc` as `/etc`, in a mount namespace of the run's own.
    pub fn own_etc(&self, account_home: &str) -> String {
        let (uid, home) = (nix::unistd::getuid(), self.absolute(account_home));
        let passwd =
            format!("other:x:{uid}1:{uid}::/other:/bin/sh\nme:x:{uid}:1::{home}:/bin/sh\n");
        self.file("~/../etc/passwd", passwd);
        let etc = self.absolute("~/../etc");
        format!("{}; bind {etc} /etc", host().own_mounts())
    }

    /// A run of `sandbox-load --policy`, to be given its command.
    pub fn under(&self, policy: &str) -> Run<'_> {
        Run::confined(self, Some(policy))
    }

    /// A run of `sandbox-load` with no policy file.
    pub fn loader(&self) -> Run<'_> {
        Run::confined(self, None)
    }

    /// A run without the loader.
    pub fn direct(&self) -> Run<'_> {
        Run::direct(self)
    }

    /// Tries the probe's `operations`, separated by `;`, under `policy`.
    pub fn probe(&self, policy: &str, operations: &str) -> Output {
        self.under(policy).probe(operations).output()
    }

    pub fn unconfined(&self, operations: &str) -> Output {
        self.direct().probe(operations).output()
    }

    /// Runs a shell script under `policy`.
    pub fn sh(&self, policy: &str, script: &str) -> Output {
        self.under(policy).sh(script).output()
    }

    pub fn sectool(&self, args: &[&str]) -> Output {
        self.direct().args(&["sectool"]).args(args).output()
    }

    /// Another process of the same user, outside any sandbox, with `$API_KEY` in its environment.
    pub fn bystander(&self) -> Session {
        self.direct().serve()
    }

    pub(crate) fn environment(&self) -> Vec<(String, String)> {
        let bin = binaries::DIRECTORY.display().to_string();
        let variables = [
            ("PATH", format!("{bin}:{}", SYSTEM_PATH.join(":"))),
            ("HOME", self.absolute("~")),
            ("TMPDIR", self.absolute("~/../tmp")),
            ("BIN", bin),
            ("API_KEY", SECRET.to_owned()),
        ];
        variables
            .map(|(name, value)| (name.to_owned(), value))
            .into()
    }

    fn with_parents(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.root) {
            eprintln!("cannot remove {}: {error}", self.root.display());
        }
    }
}
