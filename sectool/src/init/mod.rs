//! `sectool init`: write sandbox.toml for the project in the current directory.
//!
//! The project is not trusted: its files give names and nothing more, and none of them runs.

mod draft;
mod git;
mod project;
mod providers;
mod registries;
mod remote;

use crate::{output, tools};
use draft::Draft;
use policy_format::autorun::{self, Guard, Root};
use policy_format::text::escape;
use project::Project;
use sandbox_enforce::Machine;
use sandbox_plan::{Context, Outcome, Plan, UnenforcedRule, within};
use serde_json::json;
use std::error::Error;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;
use tools::Tools;

const FILE: &str = "sandbox.toml";
/// Each agent's preset, and the command that starts it with its own sandbox off.
const AGENTS: [(&str, &str); 6] = [
    ("claude-code", "claude"),
    ("codex", "codex --sandbox danger-full-access"),
    ("gemini-cli", "gemini"),
    ("copilot-cli", "copilot"),
    ("opencode", "opencode"),
    ("aider", "aider"),
];

/// Write sandbox.toml for the project in this directory; never overwrites
#[derive(clap::Args)]
pub struct Args {
    /// The agent that is to run
    #[arg(long, value_name = "NAME", value_parser = AGENTS.map(|agent| agent.0))]
    agent: Option<String>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let context = Context::here()?;
    if Path::new(FILE).symlink_metadata().is_ok() {
        return Err(format!("{FILE} exists; edit it, or move it away first").into());
    }
    let home = context.home().and_then(|home| home.canonicalize().ok());
    if within(home.unwrap_or("/".into()), &context.cwd) {
        let here = escape(&context.cwd);
        return Err(format!("{here} is or holds the home directory; start in a project's").into());
    }
    let agent = AGENTS
        .iter()
        .find(|agent| Some(agent.0) == args.agent.as_deref());
    let mut draft = draft(&context, agent.map(|agent| agent.0));
    providers::add(&context.env, &mut draft)?;
    let toml = draft.to_toml();
    let policy = policy_format::parse(FILE, &toml)?.policy;
    write_new(&toml).map_err(|error| format!("cannot write {FILE}: {error}"))?;

    let unenforced = Plan::new(policy, &context, &Machine::probed()).unenforced;
    match args.json {
        true => report_json(&draft, &unenforced)?,
        false => report(&draft, &unenforced, agent.map(|agent| agent.1))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn draft(context: &Context, agent: Option<&'static str>) -> Draft {
    let (project, tools) = (Project::scan(&context.cwd), Tools::new(context));
    let mut draft = Draft::default();
    draft.presets.push("workspace");
    draft
        .presets
        .extend(project.toolchains.iter().copied().chain(agent));
    if project.is_partial {
        draft
            .note("The project is too large to search whole: look for more secret files yourself.");
    }
    let tracked = git::tracked(&tools, &context.cwd, &project.secrets);
    for path in &project.secrets {
        if tracked.contains(path) {
            let path = escape(path);
            draft.note(&format!(
                "{path} is not denied: git tracks it, and would show it anyway."
            ));
        } else {
            draft.deny.push(draft::pattern("$CWD/", path));
        }
    }
    let is_in_home = |path: &str| context.home().is_some_and(|home| home.join(path).exists());
    if agent == Some("claude-code")
        && context.variable("CLAUDE_CONFIG_DIR").is_none()
        && is_in_home(".claude.json")
        && !is_in_home(".claude/.claude.json")
    {
        draft.note("Confined, Claude Code keeps its settings in ~/.claude. To start from yours: cp ~/.claude.json ~/.claude/");
    }
    note_unguarded_files(context, &mut draft);
    git::configuration(&tools, context, &mut draft);
    registries::add(&tools, context, &project, &mut draft);
    draft
}

/// Names the project's files that run later outside the sandbox, and that `workspace` leaves writable.
fn note_unguarded_files(context: &Context, draft: &mut Draft) {
    let writable = autorun::entries(Root::Project).filter(|it| it.guard == Guard::Writable);
    let paths = writable.map(|entry| entry.pattern);
    let found: Vec<_> = paths.filter(|it| context.cwd.join(it).exists()).collect();
    if !found.is_empty() {
        draft.note(&format!(
            "What a run writes to {} can run outside the sandbox later. To prevent that, use fs.guard.",
            found.join(", ")
        ));
    }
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
    let next = match command {
        Some(command) => {
            let name = command.split(' ').next().unwrap_or(command);
            format!("sectool wrap {FILE} -o ~/.local/bin/{name}-safe -- {command}")
        }
        None => format!("sandbox-load --policy {FILE} COMMAND"),
    };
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
