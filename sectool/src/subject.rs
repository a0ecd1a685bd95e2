//! A FILE argument: a policy file or a stamped executable.

use crate::project::Project;
use policy_format::executable::{self, Kind};
use policy_format::text::escape;
use policy_format::{Loaded, Policy, Rule, presets};
use sandbox_enforce::Machine;
use sandbox_plan::{Context, Plan};
use std::env;
use std::error::Error;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The value that `supply_secrets` gives.
pub const DUMMY: &str = "sectool-canary";

pub enum Subject {
    Policy(Loaded),
    /// `.`: the policy that `sectool run` has here, and where it would start.
    Project(Loaded, Box<Context>),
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
        if path == Path::new(".") {
            let found = Project::find()
                .and_then(|it| Ok(Subject::Project(it.policy()?, it.context.into())));
            return found.map_err(|error| Failure::Invalid(error.to_string()));
        }
        // A program may be named as it is to the loader.
        let on_path =
            || sandbox_plan::program::find(path.as_os_str(), env::var_os("PATH").as_deref());
        let found = path.symlink_metadata().is_err().then(on_path);
        let path = &found.and_then(Result::ok).unwrap_or(path.into());
        let unreadable = |error| Failure::Unreadable(format!("cannot read {name}: {error}"));
        let metadata = path.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            return Err(unreadable(std::io::ErrorKind::IsADirectory.into()));
        }
        // A pipe can be read only once, and only as a policy.
        if metadata.is_file() {
            let file = File::open(path).map_err(unreadable)?;
            if executable::kind(&file).map_err(unreadable)? != Kind::Other {
                return match sandbox_plan::program::read_policy(&file) {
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
            Subject::Policy(loaded) | Subject::Project(loaded, _) => &loaded.policy,
            Subject::Stamped(_, policy) => policy,
        }
    }

    /// `file:line` for a policy file's rule; a stamp keeps no such record.
    pub fn origin(&self, rule: &Rule) -> Option<String> {
        match self {
            Subject::Policy(loaded) | Subject::Project(loaded, _) => loaded.origin(rule),
            Subject::Stamped(..) => None,
        }
    }

    /// The preset that states `rule`. For a stamp, it is the smallest built-in one that has it.
    pub fn preset(&self, rule: &Rule) -> Option<&'static str> {
        if let Some(origin) = self.origin(rule) {
            let name = origin.strip_prefix("preset ")?.split(':').next()?;
            return presets::ALL
                .iter()
                .map(|p| p.0)
                .find(|known| *known == name);
        }
        let candidates = presets::ALL.iter().filter_map(|&(name, ..)| {
            let text = format!("base = false\nextends = '{name}'");
            let preset = policy_format::parse(name, &text).ok()?.policy;
            // A rule that a stamp shares with a preset by chance does not come from it.
            let is_included = |rule: &Rule| self.policy().has(rule) || is_overridable(rule);
            (preset.has(rule) && preset.rules().iter().all(is_included))
                .then(|| (preset.rules().len(), name))
        });
        candidates.min().map(|(_, name)| name)
    }

    /// Where and how the loader would start this file.
    pub fn context(&self) -> std::io::Result<Context> {
        let mut context = Context::here()?;
        match self {
            Subject::Policy(loaded) => context.sources.clone_from(&loaded.files),
            Subject::Project(_, own) => context = (**own).clone(),
            Subject::Stamped(path, policy) => {
                // A launcher runs its command, not itself.
                let program = match policy.command().first() {
                    Some(name) => sandbox_launch::find_command(OsStr::from_bytes(name)).ok(),
                    None => Some(path.clone()),
                };
                context.program = program.map(|program| context.cwd.join(program));
                context.sources.push(path.clone());
            }
        }
        Ok(context)
    }

    /// Gives each secret a dummy value. No boundary depends on the real one, which may be unset.
    pub fn supply_secrets(&self, context: &mut Context) {
        for rule in self.policy().rules() {
            if let Rule::SecretHost(name, _) = rule {
                context.env.retain(|(other, _)| other != name.as_str());
                context.env.push((name.as_str().into(), DUMMY.into()));
            }
        }
    }

    /// The plan that the loader would make for this file, here and now.
    pub fn plan(&self, machine: &Machine) -> std::io::Result<(Plan, Context)> {
        let context = self.context()?;
        Ok((Plan::new(self.policy().clone(), &context, machine), context))
    }

    /// The plan, or why the loader would refuse it.
    pub fn runnable_plan(
        &self,
        context: &Context,
        machine: &Machine,
        best_effort: bool,
    ) -> Result<Plan, String> {
        let plan = Plan::new(self.policy().clone(), context, machine);
        let refusals = plan.refusals(best_effort);
        let refusals: String = refusals.map(|r| format!("\ncannot enforce {r}")).collect();
        match refusals.is_empty() {
            true => Ok(plan),
            false => Err(format!("the loader refuses this policy here{refusals}")),
        }
    }
}

/// Whether a policy that extends a preset can replace or turn off this rule of it.
fn is_overridable(rule: &Rule) -> bool {
    !matches!(
        rule,
        Rule::Fs(..) | Rule::Allow(_) | Rule::Unix(_) | Rule::Keep(_)
    )
}

impl From<Failure> for Box<dyn Error> {
    fn from(failure: Failure) -> Self {
        let (Failure::Unreadable(text) | Failure::Unstamped(text) | Failure::Invalid(text)) =
            failure;
        text.into()
    }
}
