//! The author's and operator's tool.
#![forbid(unsafe_code)]

mod agents;
mod allow;
#[cfg(target_os = "linux")]
mod changes;
mod check;
mod defaults;
mod diff;
mod doctor;
mod embed;
mod git;
mod home;
mod init;
#[cfg(target_os = "linux")]
mod learn;
#[cfg(target_os = "macos")]
mod linux_only;
mod loader_copy;
mod log;
mod logins;
mod manuals;
#[cfg(target_os = "linux")]
mod names;
mod output;
mod policy_file;
mod presets;
mod project;
mod prove;
mod records;
mod remove;
#[cfg(target_os = "linux")]
mod replace;
mod risks;
mod run;
#[cfg(target_os = "linux")]
mod runs;
mod show;
mod subject;
mod tools;
mod trust;
mod typos;
#[cfg(target_os = "linux")]
mod undo;
mod verify;
mod why;
mod wrap;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
#[cfg(target_os = "macos")]
use linux_only::{changes, learn, runs, undo};
use sectool::stamp;

/// Stamps sandbox policies into executables, and checks them
#[derive(Parser)]
#[command(version)]
enum Command {
    Run(run::Args),
    Allow(allow::Args),
    Trust(trust::Args),
    Log(log::Args),
    Undo(undo::Args),
    Home(home::Args),
    Logins(logins::Args),
    Embed(embed::Args),
    Wrap(wrap::Args),
    Remove(remove::Args),
    Show(show::Args),
    Check(check::Args),
    Init(init::Args),
    Presets(presets::Args),
    Doctor(doctor::Args),
    Why(why::Args),
    Learn(learn::Args),
    Prove(prove::Args),
    Diff(diff::Args),
    Verify(verify::Args),
    Changes(changes::Args),
    Ps(runs::Ps),
    Stop(runs::Stop),
    Watch(runs::watch::Args),
    #[command(hide = true)]
    Manuals(manuals::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(args) => run::run(args),
        Command::Allow(args) => allow::run(args),
        Command::Logins(args) => logins::run(args),
        Command::Log(args) => log::run(args),
        Command::Undo(args) => undo::run(args),
        Command::Home(args) => home::run(args),
        Command::Embed(args) => embed::run(args),
        Command::Wrap(args) => wrap::run(args),
        Command::Remove(args) => remove::run(args),
        Command::Show(args) => show::run(args),
        Command::Check(args) => check::run(args),
        Command::Init(args) => init::run(args),
        Command::Presets(args) => presets::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Why(args) => why::run(args),
        Command::Learn(args) => learn::run(args),
        Command::Prove(args) => prove::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Changes(args) => changes::run(args),
        Command::Trust(args) => trust::run(args),
        Command::Ps(args) => runs::ps(args),
        Command::Stop(args) => runs::stop(args),
        Command::Watch(args) => runs::watch::run(args),
        Command::Manuals(args) => manuals::run(args, &Command::command()),
    };
    result.unwrap_or_else(|error| {
        eprintln!("sectool: {error}");
        ExitCode::from(2)
    })
}
