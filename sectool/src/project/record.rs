//! What the user has approved for a project. docs/format.md describes the file.
//!
//! The records lie in the store, which every run is denied. Each is replaced whole.

use policy_format::sealed::sha256;
use policy_format::text::escape;
use policy_format::{Loaded, Policy};
use sandbox_judge::git::hex;
use sandbox_plan::{Context, stores};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::error::Error;
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub source: Source,
    /// Beside the default, the file that was approved before. Some branches may still have it.
    file: Option<Source>,
    /// A line of `git.push` for the project's remote, as that was at the approval.
    pub push: Option<String>,
    /// The SHA-256 of each setting with a credential that runs may have.
    pub credentials: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The project has no policy file.
    Default { toml: String },
    /// The SHA-256 of the file and of each that it extends, and the policy that they gave.
    File { digests: Vec<String>, toml: String },
}

impl Source {
    pub fn file(digests: &[[u8; 32]], policy: &Policy) -> Source {
        let digests = digests.iter().map(|it| hex(it)).collect();
        Source::File {
            digests,
            toml: policy.to_toml(),
        }
    }

    pub fn of(file: &Loaded) -> Source {
        Source::file(&file.digests, &file.policy)
    }
}

impl Record {
    /// It keeps what else the `earlier` one has.
    pub fn new(source: Source, earlier: Option<Record>) -> Record {
        let file = earlier.clone().and_then(|it| {
            if it.has_file() {
                Some(it.source)
            } else {
                it.file
            }
        });
        let (push, credentials) = earlier
            .map(|it| (it.push, it.credentials))
            .unwrap_or_default();
        let file = file.filter(|_| matches!(source, Source::Default { .. }));
        Record {
            version: VERSION,
            source,
            file,
            push,
            credentials,
        }
    }

    pub fn has_file(&self) -> bool {
        matches!(self.source, Source::File { .. })
    }

    pub fn is_of(&self, file: &Loaded) -> bool {
        matches!(self.file.as_ref().unwrap_or(&self.source), Source::File { digests, .. } if digests.iter().cloned().eq(file.digests.iter().map(|it| hex(it))))
    }

    pub fn policy(&self) -> Result<Loaded> {
        let (Source::Default { toml } | Source::File { toml, .. }) = &self.source;
        Ok(policy_format::parse("the default policy", toml)?)
    }
}

/// There is no directory for them without `HOME`.
pub struct Records(Option<PathBuf>);

impl Records {
    pub fn of(context: &Context) -> Records {
        Records(stores(context).next().map(|store| store.join("_trust")))
    }

    fn dir(&self) -> Result<&Path> {
        Ok(self
            .0
            .as_deref()
            .ok_or("neither HOME nor XDG_STATE_HOME is set")?)
    }

    fn path(&self, project: &Path) -> Result<PathBuf> {
        let name = hex(&sha256(project.as_os_str().as_bytes())[..16]);
        Ok(self.dir()?.join(name + ".json"))
    }

    pub fn exists(&self, project: &Path) -> bool {
        self.path(project).is_ok_and(|it| it.exists())
    }

    pub fn read(&self, project: &Path) -> Result<Option<Record>> {
        let path = self.path(project)?;
        let unusable = |why: &dyn std::fmt::Display| {
            format!(
                "cannot read {}, the record of what you trusted here: {why}\n  `sectool trust` writes a new one",
                escape(&path)
            )
        };
        let record: Record = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes.map_err(|it| unusable(&it))?)
                .map_err(|it| unusable(&it))?,
        };
        match record.version {
            VERSION => Ok(Some(record)),
            _ => Err(unusable(&"a later release wrote it").into()),
        }
    }

    pub fn lock(&self) -> Result<File> {
        let dir = self.dir()?;
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            let file = File::open(dir)?;
            file.lock().map(|()| file)
        };
        Ok(lock().map_err(|error| format!("cannot write to {}: {error}", escape(dir)))?)
    }

    /// The caller holds the lock.
    pub fn write(&self, project: &Path, record: &Record) -> Result<()> {
        let (path, draft) = (self.path(project)?, self.dir()?.join("draft"));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(record)?)?;
            file.sync_all()?;
            fs::rename(&draft, &path)
        };
        Ok(write().map_err(|error| format!("cannot write {}: {error}", escape(&path)))?)
    }
}
