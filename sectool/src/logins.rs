//! `sectool logins`: the logins that the gateway keeps for the user's runs. It reads no token.

use crate::output;
use crate::project::Project;
use policy_format::accounts::LoginName;
use policy_format::text::escape;
use sandbox_gateway::LoginStore;
use sandbox_plan::{Context, logins_directory};
use serde_json::json;
use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

/// List or remove the logins that were made inside runs
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List them
    List {
        /// Report in JSON
        #[arg(long)]
        json: bool,
    },
    /// Forget one, also in the runs that are going; exits 1 if there is none of that name
    Remove { name: LoginName },
}

pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    Project::refuse_inside_run("logins")?;
    let dir =
        logins_directory(&Context::here()?).ok_or("neither HOME nor XDG_STATE_HOME is set")?;
    let name = match args.action {
        Action::List { json } => return list(&dir, json),
        Action::Remove { name } => name,
    };
    if !dir
        .join(name.to_string())
        .metadata()
        .is_ok_and(|it| it.len() > 0)
    {
        eprintln!("sectool: no login is stored as {name}; see `sectool logins list`");
        return Ok(ExitCode::FAILURE);
    }
    LoginStore::open(&dir, &name)
        .and_then(|it| it.remove())
        .map_err(|error| format!("cannot remove {name}: {error}"))?;
    output::text(&format!(
        "removed {name}; its tokens stay valid until they expire, or you revoke them at the service\n"
    ))?;
    Ok(ExitCode::SUCCESS)
}

fn list(dir: &Path, is_json: bool) -> Result<ExitCode, Box<dyn Error>> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<LoginName> = entries
        .filter_map(|it| it.file_name().to_str()?.parse().ok())
        .collect();
    names.sort();
    let (mut logins, mut text) = (Vec::new(), String::new());
    for name in names {
        let shown = LoginStore::open(dir, &name).and_then(|it| it.shown());
        let Some(shown) = shown.map_err(|error| format!("cannot read {name}: {error}"))? else {
            continue;
        };
        let (account, hosts) = (
            shown.account(),
            Vec::from_iter(shown.hosts.iter().map(ToString::to_string)),
        );
        let label = account
            .as_ref()
            .map_or(String::new(), |it| format!(" as {:.100}", escape(it)));
        text += &format!("{name}{label}, for {}\n", hosts.join(", "));
        logins.push(
            json!({ "name": name, "account": account, "token_url": shown.url, "hosts": hosts }),
        );
    }
    match is_json {
        true => output::json(&json!({ "logins": logins }))?,
        false if logins.is_empty() => output::text("no login is stored\n")?,
        false => output::text(&text)?,
    }
    Ok(ExitCode::SUCCESS)
}
