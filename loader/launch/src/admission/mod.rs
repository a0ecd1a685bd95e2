//! What the host admits: `signers` and `ceiling`. docs/signing.md describes them.

mod ceiling;
mod config;

use ceiling::Ceiling;
pub use ceiling::beyond;
use config::{Config, refusal};
use policy_format::signature::{self, Signers};
use policy_format::{Policy, executable, sealed};
use sandbox_enforce::Hold;
use sandbox_plan::error::Result;
use sandbox_plan::{Context, Plan};
use std::fmt::Display;
use std::fs::File;

/// What is left to check of a run that the host has admitted so far.
#[derive(Default)]
pub struct Admission {
    ceilings: Vec<Ceiling>,
    pub(crate) hold: Option<Hold>,
    pub(crate) retention: crate::retention::Retention,
}

/// Refuses a run that the host's configuration does not admit, and has the files of that
/// configuration guarded. `stamped` is the file that holds `policy`; there is none with `--policy`.
pub fn admit(
    context: &mut Context,
    policy: &Policy,
    stamped: Option<&File>,
    best_effort: bool,
) -> Result<Admission> {
    let mut admission = Admission::default();
    let mut lists = Vec::new();
    let configs = config::find(context)?;
    for config in &configs {
        let retention = &mut admission.retention;
        retention.bytes = config.undo_limit.unwrap_or(retention.bytes);
        retention.time = config
            .keep_runs
            .map_or(retention.time, std::time::Duration::from_millis);
        if best_effort && (config.signers.is_some() || config.ceiling.is_some()) {
            return Err(refusal(
                &config.path,
                "--best-effort would drop rules that it relies on",
            ));
        }
        if let Some(path) = &config.signers {
            let signers = Signers::load(path).map_err(|why| config::unusable(&config.path, why))?;
            context.sources.push(path.clone());
            lists.push((config, signers));
        }
        if let Some(path) = &config.ceiling {
            let ceiling = Ceiling::load(config, path, context)?;
            ceiling.check_policy(policy)?;
            admission.ceilings.push(ceiling);
        }
    }
    // Last, because it reads the whole file.
    if let Some((first, _)) = lists.first() {
        let why = "only signed executables run here, and --policy, --preset or a grant would replace the stamp";
        let file = stamped.ok_or_else(|| refusal(&first.path, why))?;
        admission.hold = Some(check_signature(file, policy, &lists)?);
    }
    Ok(admission)
}

/// Fails if the host's configuration cannot be applied, and so would refuse every run.
pub fn check_configuration(context: &mut Context) -> Result<()> {
    for config in config::find(context)? {
        if let Some(path) = &config.signers {
            Signers::load(path).map_err(|why| config::unusable(&config.path, why))?;
        }
        if let Some(path) = &config.ceiling {
            Ceiling::load(&config, path, context)?;
        }
    }
    Ok(())
}

impl Admission {
    /// Refuses a plan whose paths, as they resolve here, reach beyond a ceiling.
    pub fn check_plan(&self, plan: &Plan, context: &Context) -> Result<()> {
        (self.ceilings.iter()).try_for_each(|ceiling| ceiling.check_plan(plan, context))
    }
}

/// `lists` is not empty, and each of them must have the key.
fn check_signature(file: &File, policy: &Policy, lists: &[(&Config, Signers)]) -> Result<Hold> {
    let unfit = |config: &Config, why: &dyn Display| {
        let why = format_args!("only signed executables run here\n  this one does not: {why}");
        refusal(&config.path, why)
    };
    let (first, signers) = &lists[0];
    let hold = Hold::take(file).map_err(|why| unfit(first, &why))?;
    // `policy` was read before the file was held.
    let stamps = executable::stamps(file).map_err(|why| unfit(first, &why))?;
    let held = stamps.first().map(|stamp| sealed::open(&stamp.sealed));
    if held.and_then(Result::ok).as_ref() != Some(policy) {
        return Err(unfit(first, &"it changed while it was being read"));
    }
    let key = signature::verify(file, &stamps, Some(signers)).map_err(|why| unfit(first, &why))?;
    for (config, signers) in lists {
        signers.check(key).map_err(|why| unfit(config, &why))?;
    }
    hold.check(file)?;
    Ok(hold)
}
