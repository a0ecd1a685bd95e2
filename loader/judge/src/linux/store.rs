//! What is kept between runs, in the store that every run is denied.
//!
//! ```text
//! STORE/_guards/projects/ID/project    the project's path; it exists once a run has changed something there
//! STORE/_guards/projects/ID/had        the versions that guarded files had at a launch
//! STORE/_guards/projects/ID/held/ID    one held change
//! STORE/_guards/projects/ID/shown      the held changes that `sectool changes diff` has shown
//! STORE/_guards/repositories/ID        a repository's trusted commits, and the branches that it has had
//! ```
//!
//! An ID is a hash of a path. Each file is a magic, a version byte, then `postcard`.

use crate::git::hex;
use policy_format::text::escape;
use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const MAGIC: &[u8] = b"sandbox-load guards\n";
const VERSION: u8 = 1;
const MARKER: &str = "project";

#[derive(Clone)]
pub struct State(PathBuf);

/// A directory in which runs start.
#[derive(Clone)]
pub struct Project {
    pub root: PathBuf,
    dir: PathBuf,
}

pub(super) fn id(path: &Path) -> String {
    hex(&digest(&SHA256, path.as_os_str().as_bytes()).as_ref()[..16])
}

fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", escape(path)))
}

/// There is none if the file is absent.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.map_err(about(path))?,
    };
    let problem = match bytes.strip_prefix(MAGIC) {
        Some([VERSION, payload @ ..]) => match postcard::take_from_bytes(payload) {
            Ok((value, [])) => return Ok(Some(value)),
            _ => "it is damaged".into(),
        },
        Some([version, ..]) if *version > VERSION => {
            format!("it has version {version}, which needs a later release")
        }
        _ => "it is damaged".into(),
    };
    Err(about(path)(io::Error::other(problem)))
}

/// The file is replaced whole or not at all.
pub(super) fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let bytes =
        postcard::to_extend(value, [MAGIC, &[VERSION]].concat()).map_err(io::Error::other)?;
    let draft = path.with_file_name(format!(".{}", std::process::id()));
    let attempt = || {
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&draft)?;
        file.write_all(&bytes)?;
        fs::rename(&draft, path)
    };
    attempt()
        .inspect_err(|_| _ = fs::remove_file(&draft))
        .map_err(about(path))
}

/// The files in `dir`, without drafts.
pub(super) fn list(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries
            .and_then(Iterator::collect::<io::Result<Vec<_>>>)
            .map_err(about(dir))?,
    };
    let entries = entries
        .iter()
        .filter(|it| !it.file_name().as_bytes().starts_with(b"."));
    Ok(entries.map(|it| it.path()).collect())
}

impl State {
    pub fn in_store(store: &Path) -> State {
        State(store.join("_guards"))
    }

    pub fn project(&self, root: &Path) -> Project {
        let dir = self.0.join("projects").join(id(root));
        Project {
            root: root.into(),
            dir,
        }
    }

    /// Those in which a run has changed something.
    pub fn projects(&self) -> io::Result<Vec<Project>> {
        let roots = list(&self.0.join("projects"))?
            .into_iter()
            .map(|dir| read(&dir.join(MARKER)));
        let roots = roots.filter_map(Result::transpose);
        roots
            .map(|root: io::Result<OsString>| Ok(self.project(root?.as_ref())))
            .collect()
    }

    /// Makes the directories that the judge of `project` writes in, and returns them.
    pub fn create(&self, project: &Project) -> io::Result<[PathBuf; 2]> {
        let repositories = self.0.join("repositories");
        for dir in [&project.file("held"), &repositories] {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(dir)
                .map_err(about(dir))?;
        }
        Ok([project.dir.clone(), repositories])
    }

    pub(super) fn repository(&self, common_dir: &Path) -> PathBuf {
        self.0.join("repositories").join(id(common_dir))
    }

    /// Whether a run that started at or above `dir` may have changed it.
    pub(super) fn may_have_been_changed(&self, dir: &Path) -> bool {
        let marker = |root| self.project(root).file(MARKER).try_exists();
        dir.ancestors().any(|root| marker(root).unwrap_or(true))
    }
}

impl Project {
    pub const NAME_PREFIX: &str = "held-";

    /// What `sectool changes` calls its held changes.
    pub fn name(&self) -> String {
        format!("{}{}", Project::NAME_PREFIX, &id(&self.root)[..6])
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub(super) fn note_first_run(&self) -> io::Result<()> {
        match self.file(MARKER) {
            marker if marker.exists() => Ok(()),
            marker => write(&marker, &self.root.as_os_str()),
        }
    }

    /// Keeps other judges and `sectool` from the project's files, until the result is dropped.
    pub fn lock(&self) -> io::Result<File> {
        let dir = File::open(&self.dir).map_err(about(&self.dir))?;
        dir.lock().map(|()| dir)
    }
}
