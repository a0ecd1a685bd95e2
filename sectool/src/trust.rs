//! `sectool trust`: the project's policy, the credentials in its settings, and the versions of guarded
//! files in its history become the user's own.

use crate::agents::{AGENTS, ClaudeState};
use crate::output;
use crate::project::{Found, Project, Source, widening};
use policy_format::text::escape;
use std::collections::BTreeMap;
use std::error::Error;
use std::process::ExitCode;

/// Approve this project's policy as it is now, and every version of a guarded file in its history
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<ExitCode, Box<dyn Error>> {
    Project::refuse_inside_run("trust")?;
    let project = Project::find()?;
    let (context, file) = (&project.context, project.load_file()?);
    let source = match &file {
        Some(file) => Source::of(file),
        None => project.draft()?,
    };
    let (_lock, earlier) = (project.lock()?, project.record().ok().flatten());
    let mut record = project.approve(source, earlier.clone())?;
    let mut lines = vec![match file {
        Some(_) => format!("approved {}", escape(project.file())),
        None => format!(
            "approved the default policy for {} as it is now",
            escape(project.root())
        ),
    }];
    let loaded = file.map_or_else(|| record.policy(), Ok)?;
    let wider = widening(&loaded, earlier.as_ref(), context).unwrap_or_default();
    lines.extend(wider.iter().map(|it| format!("  {it}")));
    lines.extend(
        record
            .push
            .iter()
            .map(|it| format!("  + {}", it.trim_end())),
    );

    let with_agents = AGENTS
        .iter()
        .flat_map(|it| it.add_to(&loaded.policy, context));
    let policies = with_agents.chain([loaded.policy.clone()]);
    let claude =
        ClaudeState::read(context).map(|it| Found::in_text(&it.source, &it.part.to_string()));
    let found = policies
        .flat_map(|it| Found::in_run(&it, context))
        .chain(claude.unwrap_or_default());
    let found = BTreeMap::from_iter(found.map(|it| (it.digest, it.place)));
    let new = found.iter().filter(|it| !record.credentials.contains(it.0));
    lines.extend(new.map(|it| format!("runs here may now read a credential in {}", it.1)));
    record.credentials = found.into_keys().collect();
    project.save(&record)?;
    #[cfg(target_os = "linux")]
    lines.extend(trust_history(context)?);
    output::text(&(lines.join("\n") + "\n"))?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(target_os = "linux")]
fn trust_history(context: &sandbox_plan::Context) -> std::io::Result<Option<String>> {
    use sandbox_judge::{Programs, State, WorkTree, trust_now};
    let tree = context.start().ancestors().find_map(WorkTree::at);
    let Some((tree, store)) = tree.zip(sandbox_plan::stores(context).next()) else {
        return Ok(None);
    };
    let state = State::in_store(&store);
    state.create(&state.project(&tree.root))?;
    let programs = Programs::find(context, |path| {
        path.starts_with(&tree.root) || path.starts_with(&context.cwd)
    });
    trust_now(&state, &programs, &tree)?;
    let root = escape(&tree.root);
    Ok(Some(format!(
        "trusted the history of {root}: a run may check out each version of a guarded file in it"
    )))
}
