//! A FILE argument: a policy file or a stamped executable.

use policy_format::executable::{self, Kind};
use policy_format::text::escape;
use policy_format::{Loaded, Policy, Rule};
use sandbox_load::internal::{self as loader, Context, Machine, Plan};
use std::error::Error;
use std::fs::File;
use std::path::{Path, PathBuf};

pub enum Subject {
    Policy(Loaded),
    Stamped(PathBuf, Policy),
}

pub enum Failure {
    /// The file cannot be opened.
    Unreadable(String),
    Unstamped(String),
    Invalid(String),
}

impl Subject {
    pub fn read(path: &Path) -> Result<Subject, Failure> {
        let name = escape(path);
        let unreadable = |error| Failure::Unreadable(format!("cannot read {name}: {error}"));
        let metadata = path.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            return Err(unreadable(std::io::ErrorKind::IsADirectory.into()));
        }
        // A pipe can be read only once, and only as a policy.
        if metadata.is_file() {
            let file = File::open(path).map_err(unreadable)?;
            if executable::kind(&file).map_err(unreadable)? != Kind::Other {
                return match loader::read_policy(&file) {
                    Ok(Some(policy)) => Ok(Subject::Stamped(path.into(), policy)),
                    Ok(None) => Err(Failure::Unstamped(format!("{name} has no stamp"))),
                    Err(error) => Err(Failure::Invalid(format!("{name}: {error}"))),
                };
            }
        }
        let loaded = policy_format::load(path);
        loaded
            .map(Subject::Policy)
            .map_err(|error| Failure::Invalid(error.to_string()))
    }

    pub fn policy(&self) -> &Policy {
        match self {
            Subject::Policy(loaded) => &loaded.policy,
            Subject::Stamped(_, policy) => policy,
        }
    }

    /// `file:line` for a policy file's rule; a stamp keeps no such record.
    pub fn origin(&self, rule: &Rule) -> Option<String> {
        match self {
            Subject::Policy(loaded) => loaded.origin(rule),
            Subject::Stamped(..) => None,
        }
    }

    /// The plan that the loader would make for this file, here and now.
    pub fn plan(&self, machine: &Machine) -> std::io::Result<(Plan, Context)> {
        let mut context = Context::here()?;
        match self {
            Subject::Policy(loaded) => context.sources.clone_from(&loaded.files),
            Subject::Stamped(path, _) => {
                context.program = Some(context.cwd.join(path));
                context.sources.push(path.clone());
            }
        }
        Ok((Plan::new(self.policy().clone(), &context, machine), context))
    }
}

impl From<Failure> for Box<dyn Error> {
    fn from(failure: Failure) -> Self {
        let (Failure::Unreadable(text) | Failure::Unstamped(text) | Failure::Invalid(text)) =
            failure;
        text.into()
    }
}
