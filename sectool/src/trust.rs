//! `sectool trust`: the versions of guarded files in a repository's history become the user's own.

use crate::output;
use policy_format::text::escape;
use sandbox_judge::{Programs, State, WorkTree, trust_now};
use sandbox_plan::{Context, stores};
use std::error::Error;
use std::process::ExitCode;

/// Let runs check out every version of a guarded file that this repository's history has now
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<ExitCode, Box<dyn Error>> {
    let context = Context::here()?;
    let tree = context.cwd.ancestors().find_map(WorkTree::at);
    let tree = tree.ok_or("this directory is in no git repository")?;
    let store = stores(&context).next();
    let store = store.ok_or("neither HOME nor XDG_STATE_HOME is set")?;
    let state = State::in_store(&store);
    state.create(&state.project(&tree.root))?;
    let programs = Programs::find(&context, |path| path.starts_with(&tree.root));
    trust_now(&state, &programs, &tree)?;
    output::text(&format!(
        "trusted the history of {}: a run may check out each version of a guarded file in it\n",
        escape(&tree.root)
    ))?;
    Ok(ExitCode::SUCCESS)
}
