//! Seatbelt profiles, on any host. None of this shows what a Mac's kernel makes of them.

mod agreement;
mod evaluator;
mod profiles;
mod refusals;

use evaluator::Profile;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

/// A home directory with a project in it.
struct World {
    _directory: tempfile::TempDir,
    root: PathBuf,
}

impl World {
    fn new() -> World {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = directory.path().canonicalize().unwrap();
        for dir in ["home/project", "tmp"] {
            fs::create_dir_all(root.join(dir)).unwrap();
        }
        World {
            _directory: directory,
            root,
        }
    }

    /// `name` starts in the project.
    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        match name.as_ref().strip_prefix("~") {
            Ok(rest) => self.root.join("home").join(rest),
            Err(_) => self.root.join("home/project").join(name),
        }
    }

    fn file(&self, name: impl AsRef<Path>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
        self
    }

    fn sectool(&self, args: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sectool"));
        command.args(args).current_dir(self.path("")).env_clear();
        command.env("HOME", self.path("~"));
        command.env("TMPDIR", self.root.join("tmp"));
        command.output().unwrap()
    }

    fn show(&self, policy: &str) -> Output {
        let file = self.root.join("policy.toml");
        fs::write(&file, policy).unwrap();
        self.sectool(&["show", "--seatbelt", file.to_str().unwrap()])
    }

    #[track_caller]
    fn text(&self, policy: &str) -> String {
        let output = self.show(policy);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn profile(&self, policy: &str) -> Profile {
        Profile::read(&self.text(policy))
    }

    fn may(&self, profile: &Profile, operation: &str, name: &str) -> bool {
        profile.allows(operation, &[("path", self.path(name).to_str().unwrap())])
    }
}
