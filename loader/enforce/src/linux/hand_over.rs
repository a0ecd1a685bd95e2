//! Giving a run's file rules to the broker of the run that it lies in.

use super::landlock::{Ports, Ruleset};
use crate::job::Job;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_plan::{FileRules, Plan};
use sandbox_sys as sys;

pub struct HandOver {
    /// The policy's whole grants, in which that broker then acts. The program's own ruleset follows,
    /// and lacks the rights that only the broker may use.
    grants: Option<Ruleset>,
    rules: Vec<u8>,
}

impl HandOver {
    pub fn prepare(plan: &Plan, job: &Job, rules: &FileRules) -> Result<HandOver> {
        let grants = || Ruleset::new(plan.landlock, Ports::default())?.with_grants(plan, job);
        let grants = (!rules.names.is_empty()).then(grants).transpose()?;
        let rules = rules.to_bytes();
        if rules.len() > FileRules::MAX_SIZE {
            return Err(Error::refused(format_args!(
                "inside another run, a policy's paths may take at most {} KiB",
                FileRules::MAX_SIZE >> 10
            )));
        }
        Ok(HandOver { grants, rules })
    }

    pub fn finish(self) -> Result<()> {
        self.grants.map_or(Ok(()), Ruleset::enter)?;
        (sys::ask_broker(FileRules::HAND_OVER, &self.rules).map(drop))
            .step("hand the file rules to the outer run")
    }
}
