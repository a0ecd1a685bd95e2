//! `sectool presets`: list the built-in policies, or print one.

use crate::output;
use policy_format::presets::ALL;
use policy_format::text::{closest, escape};
use serde_json::json;
use std::error::Error;
use std::process::ExitCode;

/// List the presets that `extends` can name, or print one
#[derive(clap::Args)]
pub struct Args {
    /// The preset to print, as TOML
    name: Option<String>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    match &args.name {
        Some(name) => show(name, args.json)?,
        None => list(args.json)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn show(name: &str, as_json: bool) -> Result<(), Box<dyn Error>> {
    let Some((_, toml)) = ALL.iter().find(|preset| preset.0 == name) else {
        let hint = match closest(name, ALL.iter().map(|preset| preset.0)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`sectool presets` lists them".into(),
        };
        return Err(format!("unknown preset `{}`; {hint}", escape(name)).into());
    };
    Ok(match as_json {
        true => output::json(&json!({ "name": name, "summary": summary(toml), "toml": toml })),
        false => output::text(toml),
    }?)
}

fn list(as_json: bool) -> std::io::Result<()> {
    let presets = ALL.iter().map(|(name, toml)| (name, summary(toml)));
    if as_json {
        let presets = presets.map(|(name, summary)| json!({ "name": name, "summary": summary }));
        return output::json(&json!({ "presets": presets.collect::<Vec<_>>() }));
    }
    let lines = presets.map(|(name, summary)| format!("{name:<15}{summary}\n"));
    output::text(&lines.collect::<String>())
}

fn summary(toml: &str) -> &str {
    let first = toml.lines().next().unwrap_or_default();
    first.trim_start_matches("# ")
}
