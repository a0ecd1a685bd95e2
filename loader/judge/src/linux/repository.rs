//! Finding git, and a path's repositories. The files that say where those are, are guarded.

use crate::git::Git;
use policy_format::executable::linkage;
use sandbox_plan::guards::questions::Content;
use sandbox_plan::program;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Git, and the user's and the system's files of its configuration.
#[derive(Clone)]
pub struct Programs {
    git: Option<PathBuf>,
    pub configurations: Vec<PathBuf>,
    pub home: Option<PathBuf>,
}

impl Programs {
    /// Takes the first git on the `PATH` that lies where a run cannot write.
    pub fn find(context: &sandbox_plan::Context, is_writable: impl Fn(&Path) -> bool) -> Programs {
        let dirs = std::env::split_paths(context.variable("PATH").unwrap_or_default());
        let dirs = dirs
            .chain(["/usr/bin".into()])
            .filter(|dir| dir.is_absolute() && !is_writable(dir));
        let mut found = dirs.filter_map(|dir| dir.join("git").canonicalize().ok());
        // A version manager's shim is a script, or a link to a program of another name.
        let is_executable = |path: &Path| program::open(path).is_ok_and(|it| linkage(&it).is_ok());
        let git = found.find(|it| it.ends_with("git") && !is_writable(it) && is_executable(it));
        let (variable, home) = (
            |name| context.variable(name).map(PathBuf::from),
            context.home(),
        );
        let xdg = variable("XDG_CONFIG_HOME").or_else(|| Some(home.as_ref()?.join(".config")));
        let configurations = [
            variable("GIT_CONFIG_SYSTEM").or(Some("/etc/gitconfig".into())),
            xdg.map(|dir| dir.join("git/config")),
            variable("GIT_CONFIG_GLOBAL").or_else(|| Some(home.as_ref()?.join(".gitconfig"))),
        ];
        let configurations = configurations.into_iter().flatten().collect();
        Programs {
            git,
            configurations,
            home,
        }
    }

    pub fn path(&self) -> Option<&Path> {
        self.git.as_deref()
    }

    /// Outside any repository, and with no configuration.
    pub fn git(&self) -> io::Result<Git> {
        let path = self
            .git
            .as_ref()
            .ok_or_else(|| io::Error::other("git is not installed"))?;
        let mut command = Command::new(path);
        command.env_clear().current_dir("/");
        let git = Git::new(command)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_DIR", "/dev/null");
        Ok(git.env("LC_ALL", "C").env("PATH", "/usr/bin:/bin"))
    }

    pub(super) fn git_in(&self, git_dir: &Path) -> io::Result<Git> {
        let git = self
            .git()?
            .env("GIT_DIR", git_dir)
            .env("GIT_WORK_TREE", git_dir);
        // Its configuration may include a file by way of `~`.
        let git = git
            .env("HOME", self.home.as_deref().unwrap_or("/".as_ref()))
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        Ok(git.in_directory(git_dir))
    }
}

#[derive(Clone, PartialEq)]
pub struct WorkTree {
    pub root: PathBuf,
    /// The directory with its `HEAD` and index.
    pub git_dir: PathBuf,
}

/// The path in one of git's files that hold nothing else, after `prefix`.
pub(super) fn path_in<'b>(bytes: &'b [u8], prefix: &str) -> Option<&'b Path> {
    let mut rest = bytes.strip_prefix(prefix.as_bytes())?;
    while let [start @ .., b'\n' | b'\r'] = rest {
        rest = start;
    }
    let rest = rest.split(|byte| *byte == 0).next()?;
    (!rest.is_empty()).then(|| OsStr::from_bytes(rest).as_ref())
}

fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    let content = Content::at(file).ok()??;
    file.parent()?
        .join(path_in(&content.bytes, prefix)?)
        .canonicalize()
        .ok()
}

/// The directory with the objects, references and configuration of `git_dir`.
pub(super) fn common_dir(git_dir: &Path) -> PathBuf {
    follow(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.into())
}

impl WorkTree {
    pub fn at(root: &Path) -> Option<WorkTree> {
        let entry = root.join(".git");
        let git_dir = match entry.metadata().ok()?.is_dir() {
            true => entry.canonicalize().ok()?,
            false => follow(&entry, "gitdir: ")?,
        };
        Some(WorkTree {
            root: root.into(),
            git_dir,
        })
    }

    /// Those that hold `path`, nearest first.
    pub fn around(path: &Path) -> impl Iterator<Item = WorkTree> {
        path.ancestors().skip(1).filter_map(WorkTree::at)
    }

    pub(super) fn git(&self, programs: &Programs) -> io::Result<Git> {
        let git = programs
            .git_in(&self.git_dir)?
            .env("GIT_WORK_TREE", &self.root);
        Ok(git.args([OsStr::new("-C"), self.root.as_os_str()]))
    }
}

/// A repository's references at one moment.
#[derive(Clone, Default)]
pub(super) struct References {
    pub head: Option<String>,
    /// `HEAD` and the branches come first.
    pub commits: Vec<String>,
    pub branches: BTreeSet<Vec<u8>>,
}

impl References {
    pub fn of(programs: &Programs, git_dir: &Path) -> io::Result<References> {
        let git = programs
            .git_in(git_dir)?
            .args(["show-ref", "--head", "--dereference"]);
        let (listing, mut found, mut seen) =
            (git.matches()?, References::default(), BTreeSet::new());
        for line in listing.split(|byte| *byte == b'\n') {
            let Some(space) = line.iter().position(|byte| *byte == b' ') else {
                continue;
            };
            let (id, name) = (String::from_utf8_lossy(&line[..space]), &line[space + 1..]);
            if name == b"HEAD" {
                found.head = Some(id.to_string());
            }
            found
                .branches
                .extend(name.strip_prefix(b"refs/heads/").map(Vec::from));
            found
                .commits
                .extend(seen.insert(id.clone()).then(|| id.into()));
        }
        Ok(found)
    }
}
