//! `sectool show`: print the whole policy.

use crate::output;
use crate::subject::{Failure, Subject};
use sandbox_plan::Plan;
use sandbox_plan::seatbelt::{Run, profile};
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

/// Stands for the gateway's port, which each run chooses anew.
const GATEWAY: u16 = 49152;

/// Print the whole policy, as TOML that embed accepts; exits 1 if FILE has no stamp
#[derive(clap::Args)]
pub struct Args {
    /// A stamped executable or a policy file
    file: PathBuf,
    /// Print the same keys as JSON
    #[arg(long)]
    json: bool,
    /// Print the Seatbelt profile for a run in this directory; exits 1 if macOS would refuse the policy
    #[arg(long, conflicts_with = "json")]
    seatbelt: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let subject = match Subject::read(&args.file) {
        Err(Failure::Unstamped(message)) => {
            eprintln!("sectool: {message}");
            return Ok(ExitCode::FAILURE);
        }
        subject => subject?,
    };
    if args.seatbelt {
        return show_profile(&subject);
    }
    let toml = subject.policy().to_toml();
    match args.json {
        true => output::json(&toml::from_str(&toml)?)?,
        false => output::text(&toml)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn show_profile(subject: &Subject) -> Result<ExitCode, Box<dyn Error>> {
    let mut context = subject.context()?;
    subject.supply_secrets(&mut context);
    let plan = Plan::for_mac(subject.policy().clone(), &context);
    for unenforced in &plan.unenforced {
        eprintln!("sectool: on macOS, the loader cannot enforce {unenforced}");
    }
    if plan.refusals(false).next().is_some() {
        return Ok(ExitCode::FAILURE);
    }
    let run = Run {
        gateway: plan.network.has_gateway().then_some(GATEWAY),
        ..Run::default()
    };
    output::text(&profile(&plan, &run))?;
    Ok(ExitCode::SUCCESS)
}
