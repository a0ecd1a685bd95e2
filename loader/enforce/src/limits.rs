//! The limits that hold for each process.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use policy_format::Limit;
use sandbox_plan::Plan;
use sandbox_plan::error::{Result, Step};

pub fn set(plan: &Plan) -> Result<()> {
    for (limit, resource, unit) in [
        (Limit::OpenFiles, Resource::RLIMIT_NOFILE, 1),
        (Limit::FileSize, Resource::RLIMIT_FSIZE, 1),
        (Limit::CpuTime, Resource::RLIMIT_CPU, 1000),
    ] {
        if let Some(amount) = plan.policy.limit(limit) {
            let (_, ceiling) = getrlimit(resource).step("read a resource limit")?;
            let amount = amount.div_ceil(unit).min(ceiling);
            setrlimit(resource, amount, amount).step_at("set limits", limit.key())?;
        }
    }
    Ok(())
}
