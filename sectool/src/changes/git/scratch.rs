//! A temporary repository in which git can parse a run's data without obeying any of it.
//!
//! Its configuration is written here. It has no hooks, attributes, grafts or replacements, and of
//! the run's files only the regular ones that are put in one by one.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use ring::digest::{Algorithm, SHA256};
use tempfile::TempDir;

use crate::changes::side::Side;
use crate::git::Git;
use crate::tools::Tools;

/// The most that is copied into one scratch repository.
const CAPACITY: u64 = 256 << 20;

pub struct Scratch<'t> {
    tools: &'t Tools,
    dir: TempDir,
    room: u64,
    pub hash: &'static Algorithm,
}

impl<'t> Scratch<'t> {
    /// It has no references, and can read the objects that the host has in the git directory `dir`.
    pub fn new(tools: &'t Tools, side: &Side, dir: &Path) -> io::Result<Scratch<'t>> {
        let scratch = Scratch {
            tools,
            dir: tempfile::tempdir()?,
            room: CAPACITY,
            hash: super::hash(side, dir),
        };
        let mut extensions = String::new();
        if scratch.hash == &SHA256 {
            extensions += "objectformat = sha256\n";
        }
        let has_reftable = |tree: &_| super::read(tree, &dir.join("reftable/tables.list"));
        if has_reftable(&side.host)
            .or_else(|| has_reftable(&side.upper))
            .is_some()
        {
            extensions += "refstorage = reftable\n";
        }
        // A commit graph or a multi-pack index would be believed without a look at the objects.
        let config = format!(
            "[core]\nrepositoryformatversion = 1\nbare = true\ncommitGraph = false\n\
             multiPackIndex = false\n[extensions]\n{extensions}"
        );
        scratch.write("config", config)?;
        scratch.write("HEAD", "ref: refs/heads/none\n")?;
        fs::create_dir(scratch.path("refs")?)?;
        fs::create_dir(scratch.path("objects")?)?;
        if side.host.directory(dir.join("objects")).is_ok() {
            scratch.link("host-objects", &side.root.join(dir).join("objects"))?;
            scratch.write("objects/info/alternates", "../host-objects\n")?;
        }
        Ok(scratch)
    }

    /// Makes the directories above `name`.
    fn path(&self, name: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.dir.path().join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(path)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) -> io::Result<()> {
        fs::write(self.path(name)?, text)
    }

    pub fn link(&self, name: impl AsRef<Path>, target: &Path) -> io::Result<()> {
        symlink(target, self.path(name)?)
    }

    pub fn copy(&mut self, name: impl AsRef<Path>, from: File) -> io::Result<()> {
        let size = from.metadata()?.len();
        let too_large = || io::Error::other("git's files are too large");
        self.room = self.room.checked_sub(size).ok_or_else(too_large)?;
        io::copy(&mut from.take(size), &mut File::create(self.path(name)?)?).map(drop)
    }

    pub fn git(&self, args: &[&str]) -> io::Result<Git> {
        Ok(crate::git::in_directory(self.tools, self.dir.path())?
            .env("GIT_DIR", ".")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            // A small object can inflate to any size.
            .env("GIT_ALLOC_LIMIT", "64m")
            .args(args))
    }

    /// The answer of a command that reads `lines`.
    pub fn ask(&self, args: &[&str], lines: impl Iterator<Item = String>) -> io::Result<Vec<u8>> {
        self.write("input", lines.map(|line| line + "\n").collect::<String>())?;
        let input = File::open(self.path("input")?)?;
        self.git(args)?.input(input).answer()
    }
}
