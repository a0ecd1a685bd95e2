//! The arguments that choose a run and some of its changes.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Target {
    /// The run's name; by default this directory's latest, or else its held changes
    pub run: Option<String>,
    /// Report in JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Choice {
    #[command(flatten)]
    pub target: Target,
    /// Only the changes at or below these paths
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The same, where no RUN is given
    #[arg(last = true, value_name = "PATH")]
    pub after_dashes: Vec<PathBuf>,
    /// Leave out the changes at or below this path; may be repeated
    #[arg(long, value_name = "PATH")]
    pub except: Vec<PathBuf>,
}
