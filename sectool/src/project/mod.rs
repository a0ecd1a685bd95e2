//! The project that a directory belongs to, and the policy that the user has approved for it.

mod approval;
mod credentials;
mod record;

pub use approval::{Standing, widening};
pub use credentials::Found;
pub use record::{Record, Source};

use crate::defaults::{self, Origin};
use crate::tools::Tools;
use policy_format::text::escape;
use policy_format::{Loaded, Policy, Rule};
use record::Records;
use sandbox_plan::{Context, repository_outside};
use std::error::Error;
use std::path::{Path, PathBuf};

pub const FILE: &str = "sandbox.toml";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub struct Project {
    /// Its `cwd` is the project's directory, and its `start` is where the user is.
    pub context: Context,
    /// Where its policy file and its record belong. A worktree that has neither uses its main checkout's.
    holder: PathBuf,
    records: Records,
}

fn exists(path: PathBuf) -> bool {
    path.symlink_metadata().is_ok()
}

impl Project {
    /// The project in `context.cwd` itself.
    pub fn at(context: Context) -> Project {
        Project {
            records: Records::of(&context),
            holder: context.cwd.clone(),
            context,
        }
    }

    /// The project of the working directory.
    pub fn find() -> Result<Project> {
        let mut project = Project::at(Context::here()?);
        let start = project.context.cwd.clone();
        let above = Vec::from_iter(
            start
                .ancestors()
                .take_while(|dir| !defaults::holds_home(dir, &project.context)),
        );
        let top = above.iter().position(|dir| exists(dir.join(".git")));
        let (inside, outside) = above.split_at(top.map_or(above.len(), |at| at + 1));
        let is_known = |dir: &Path| project.records.exists(dir);
        let has_file = |dir: &Path| {
            exists(dir.join(FILE))
                || project
                    .records
                    .read(dir)
                    .is_ok_and(|it| it.is_some_and(|it| it.has_file()))
        };
        // Runs may have made this repository, so the project around it decides.
        let around = || {
            outside
                .iter()
                .find(|dir| is_known(dir) && (exists(dir.join(".git")) || has_file(dir)))
        };
        let nearest = match top {
            Some(_) => inside.iter().find(|dir| has_file(dir) || is_known(dir)),
            None => (inside.iter().find(|dir| has_file(dir))).or(inside.first()),
        };
        let root = nearest
            .or_else(around)
            .or(inside.last())
            .map_or(start.clone(), PathBuf::from);
        let main = main_checkout(&root)
            .filter(|main| is_known(main) && !is_known(&root) && !exists(root.join(FILE)));
        (project.holder, project.context.cwd) = (main.unwrap_or(root.clone()), root);
        project.context.start = Some(start);
        Ok(project)
    }

    /// It is for the user's sake: inside, a command would only change a record in the private home.
    pub fn refuse_inside_run(command: &str) -> Result<()> {
        match std::env::var_os("SANDBOX_POLICY") {
            Some(_) => Err(format!(
                "`sectool {command}` does not work inside a run; ask the user to run it outside"
            )
            .into()),
            None => Ok(()),
        }
    }

    /// The policy that `run` would use or ask about. It stores nothing.
    pub fn policy(&self) -> Result<Loaded> {
        match (self.load_file()?, self.record()?) {
            (Some(file), _) => Ok(file),
            (None, Some(record)) => record.policy(),
            (None, None) => Record::new(self.draft()?, None).policy(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.context.cwd
    }

    pub fn file(&self) -> PathBuf {
        self.holder.join(FILE)
    }

    /// The project's policy file, with all that it extends.
    pub fn load_file(&self) -> Result<Option<Loaded>> {
        let file = self.file();
        // Opening a FIFO would wait for ever.
        if exists(file.clone()) && !file.is_file() {
            return Err(format!("{} is not a regular file", escape(&file)).into());
        }
        Ok(file
            .is_file()
            .then(|| policy_format::load(&file))
            .transpose()?)
    }

    /// A new worktree starts with the record of its main checkout.
    pub fn record(&self) -> Result<Option<Record>> {
        match (self.records.read(&self.holder)?, main_checkout(self.root())) {
            (None, Some(main)) => self.records.read(&main),
            (record, _) => Ok(record),
        }
    }

    /// Keeps other `sectool` commands from changing any record.
    pub fn lock(&self) -> Result<std::fs::File> {
        self.records.lock()
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        self.records.write(&self.holder, record)
    }

    /// A policy under which runs may have changed this project.
    pub fn earlier_policy(&self) -> Option<Policy> {
        let has_outer = || self.root().ancestors().any(|dir| self.records.exists(dir));
        match self.record() {
            Ok(Some(record)) => Some(record.policy().map(|it| it.policy).unwrap_or_default()),
            _ => has_outer().then(Policy::default),
        }
    }

    /// The default policy as the project is now.
    pub fn draft(&self) -> Result<Source> {
        let draft = defaults::draft(&self.context, &[], self.earlier_policy().as_ref())?;
        Ok(Source::Default {
            toml: draft.to_toml(),
        })
    }

    /// The record that approves `source`. If that lets no repository on GitHub be pushed, the project's own is noted.
    pub fn approve(&self, source: Source, earlier: Option<Record>) -> Result<Record> {
        let before = earlier
            .as_ref()
            .and_then(|it| policy_format::parse(FILE, it.push.as_ref()?).ok());
        let mut record = Record::new(source, earlier);
        let policy = record.policy()?.policy;
        let keys = policy.rules().iter().filter_map(|it| {
            if let Rule::Push(key, _) = it {
                Some(key)
            } else {
                None
            }
        });
        let on_github = Vec::from_iter(keys.filter(|it| it.is_on_github()));
        let is_wanted = matches!(on_github[..], [key] if key.path.is_empty());
        let origin = || {
            Origin::find(
                &Tools::new(&self.context),
                self.root(),
                before.as_ref().map(|it| &it.policy),
            )
        };
        record.push = is_wanted.then(origin).flatten().map(|it| it.line());
        Ok(record)
    }

    /// Approves a new file that has this `text`, and extends only presets.
    pub fn approve_written(&self, text: &str, policy: &Policy) -> Result<()> {
        let _lock = self.lock()?;
        let source = Source::file(&[policy_format::sealed::sha256(text.as_bytes())], policy);
        self.save(&Record::new(source, self.record().ok().flatten()))
    }
}

fn main_checkout(dir: &Path) -> Option<PathBuf> {
    let (repository, own) = repository_outside(dir)?;
    (repository != own && repository.ends_with(".git"))
        .then(|| repository.with_file_name("").components().collect())
}
