//! One layer of a run, opened together with the host's directory under it.

use std::io;
use std::path::{Path, PathBuf};

use sandbox_changes::{Layer, Run, Scan, Tree};
use sandbox_plan::{StoredRestriction, repository_outside};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Project,
    /// The git repository of a linked worktree or a submodule.
    Repository,
}

pub struct Side {
    kind: Kind,
    pub root: PathBuf,
    pub host: Tree,
    /// What the run wrote.
    pub upper: Tree,
    pub upper_path: PathBuf,
    /// Where below the root git keeps the project's `HEAD` and index.
    pub own_git_dir: PathBuf,
    pub scan: Scan,
    pub guards: Vec<StoredRestriction>,
}

impl Side {
    pub fn open(run: &Run, layer: &Layer, kind: Kind) -> io::Result<Side> {
        let (root, host) = (layer.root(), Tree::at(layer.root())?);
        let own_git_dir = match kind {
            Kind::Project => Some(".git".into()),
            Kind::Repository => repository_outside(run.project.root())
                .and_then(|(_, own)| own.strip_prefix(root).ok().map(PathBuf::from)),
        };
        Ok(Side {
            kind,
            root: root.into(),
            scan: layer.scan(&host)?,
            guards: layer.guards()?,
            host,
            upper: layer.upper()?,
            upper_path: layer.upper_path(),
            own_git_dir: own_git_dir.unwrap_or_default(),
        })
    }

    pub fn is_repository(&self) -> bool {
        self.kind == Kind::Repository
    }

    /// What reports call `path`: it is relative in the project, and absolute outside it.
    pub fn name(&self, path: &Path) -> PathBuf {
        match self.kind {
            Kind::Project => path.into(),
            Kind::Repository => self.root.iter().chain(path).collect(),
        }
    }
}
