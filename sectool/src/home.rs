//! `sectool home`: this project's private home.

use crate::output;
use crate::project::Project;
use policy_format::text::escape;
use sandbox_plan::{Home, stores};
use std::error::Error;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

/// Show or clear the home directory that this project's runs have
#[derive(clap::Args)]
pub struct Args {
    action: Action,
    /// A policy file or a stamped executable, for the home that it gets in this directory
    file: Option<PathBuf>,
}

#[derive(Clone, clap::ValueEnum)]
enum Action {
    /// Print its path
    Path,
    /// Remove it, with the caches, conversations and settings that runs have saved
    Reset,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    Project::refuse_inside_run("home")?;
    let project = Project::find()?;
    let (policy, root) = match &args.file {
        Some(file) => (
            crate::subject::Subject::read(file)?.policy().clone(),
            project.context.start(),
        ),
        None => (
            project.load_file()?.map(|it| it.policy).unwrap_or_default(),
            project.root(),
        ),
    };
    let store = stores(&project.context)
        .next()
        .ok_or("neither HOME nor XDG_STATE_HOME is set")?;
    let (dir, records) = Home::paths(&store.canonicalize().unwrap_or(store), root, &policy);
    match args.action {
        // Scripts use it as it is.
        Action::Path => io::stdout().write_all(&[dir.as_os_str().as_bytes(), b"\n"].concat())?,
        Action::Reset => {
            sandbox_enforce::home::reset(&dir, &records)
                .map_err(|error| format!("cannot clear {}: {error}", escape(&dir)))?;
            output::text(&format!("cleared {}\n", escape(&dir)))?
        }
    }
    Ok(ExitCode::SUCCESS)
}
