//! The author's and operator's tool.

mod check;
mod doctor;
mod embed;
mod output;
mod remove;
mod risks;
mod show;
mod stamp;
mod subject;

use std::process::ExitCode;

use clap::Parser;

/// Stamps sandbox policies into executables, and checks them
#[derive(Parser)]
#[command(version)]
enum Command {
    Embed(embed::Args),
    Remove(remove::Args),
    Show(show::Args),
    Check(check::Args),
    Doctor(doctor::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Embed(args) => embed::run(args),
        Command::Remove(args) => remove::run(args),
        Command::Show(args) => show::run(args),
        Command::Check(args) => check::run(args),
        Command::Doctor(args) => doctor::run(args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("sectool: {error}");
        ExitCode::from(2)
    })
}
