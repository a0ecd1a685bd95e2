//! `sectool prove`

use std::error::Error;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<ExitCode, Box<dyn Error>> {
    Err("this release does not have `prove`".into())
}
