//! `sectool init`: write sandbox.toml for the project in the current directory.

use crate::agents::AGENTS;
use crate::defaults::{self, Draft};
use crate::output;
use crate::project::{FILE, Project};
use sandbox_enforce::Machine;
use sandbox_plan::{Context, Outcome, Plan, UnenforcedRule};
use serde_json::json;
use std::error::Error;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

/// Write sandbox.toml for the project in this directory; never overwrites
#[derive(clap::Args)]
pub struct Args {
    /// An agent that is to run; may be repeated. `sectool run` adds one by itself
    #[arg(long, value_name = "NAME", value_parser = AGENTS.map(|agent| agent.preset))]
    agent: Vec<String>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let context = Context::here()?;
    if Path::new(FILE).symlink_metadata().is_ok() {
        return Err(format!("{FILE} exists; edit it, or move it away first").into());
    }
    let agents = Vec::from_iter(
        AGENTS
            .iter()
            .filter(|it| args.agent.iter().any(|name| name == it.preset)),
    );
    let project = Project::at(context.clone());
    let presets = Vec::from_iter(agents.iter().map(|it| it.preset));
    let draft = defaults::draft(&context, &presets, project.earlier_policy().as_ref())?;
    let toml = draft.to_toml();
    let policy = policy_format::parse(FILE, &toml)?.policy;
    write_new(&toml).map_err(|error| format!("cannot write {FILE}: {error}"))?;
    if let Err(error) = project.approve_written(&toml, &policy) {
        eprintln!("warning: `sectool run` will ask about it: {error}");
    }

    let is_repository =
        |dir: &Path| dir.join(".git").exists() && !defaults::holds_home(dir, &context);
    if !is_repository(&context.cwd) && context.cwd.ancestors().any(is_repository) {
        eprintln!(
            "warning: runs under this file cannot use git, because the repository starts above it"
        );
    }
    let unenforced = Plan::new(policy, &context, &Machine::probed()).unenforced;
    match args.json {
        true => report_json(&draft, &unenforced)?,
        false => report(&draft, &unenforced, agents.first().map(|it| it.command))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The file appears whole or not at all, and never in the place of another.
fn write_new(toml: &str) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    let mut file = builder
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(".")?;
    file.write_all(toml.as_bytes())?;
    file.persist_noclobber(FILE).map(drop).map_err(|e| e.error)
}

fn report(draft: &Draft, unenforced: &[UnenforcedRule], command: Option<&str>) -> io::Result<()> {
    for note in &draft.notes {
        eprintln!("note: {note}");
    }
    for unenforced in unenforced {
        eprintln!("warning: this host cannot keep {unenforced}");
    }
    if unenforced
        .iter()
        .any(|unenforced| unenforced.outcome != Outcome::Warned)
    {
        eprintln!("warning: the loader refuses {FILE} here until that is put right");
    }
    let next = format!("sectool run {}", command.unwrap_or("COMMAND"));
    let presets = draft.presets.join(", ");
    output::text(&format!(
        "wrote {FILE}: {presets}\nread it, then run: {next}\n"
    ))
}

fn report_json(draft: &Draft, unenforced: &[UnenforcedRule]) -> io::Result<()> {
    let unenforced = unenforced.iter().map(|unenforced| {
        json!({
            "rule": unenforced.requirement.to_string(),
            "reason": unenforced.reason,
            "remedy": unenforced.remedy,
            "refused": unenforced.outcome != Outcome::Warned,
        })
    });
    let unenforced: Vec<_> = unenforced.collect();
    output::json(
        &json!({ "file": FILE, "extends": draft.presets, "notes": draft.notes, "unkept": unenforced }),
    )
}
