//! `sectool show`: print the whole policy.

use crate::output;
use crate::subject::{Failure, Subject};
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

/// Print the whole policy, as TOML that embed accepts; exits 1 if FILE has no stamp
#[derive(clap::Args)]
pub struct Args {
    /// A stamped executable or a policy file
    file: PathBuf,
    /// Print the same keys as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let toml = match Subject::read(&args.file) {
        Err(Failure::Unstamped(message)) => {
            eprintln!("sectool: {message}");
            return Ok(ExitCode::FAILURE);
        }
        subject => subject?.policy().to_toml(),
    };
    match args.json {
        true => output::json(&toml::from_str(&toml)?)?,
        false => output::text(&toml)?,
    }
    Ok(ExitCode::SUCCESS)
}
