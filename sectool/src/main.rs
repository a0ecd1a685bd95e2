//! The author's and operator's tool.

mod embed;
mod remove;
mod stamp;

use std::process::ExitCode;

use clap::Parser;

/// Stamps sandbox policies into executables, and checks them
#[derive(Parser)]
#[command(version)]
enum Command {
    Embed(embed::Args),
    Remove(remove::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Embed(args) => embed::run(args),
        Command::Remove(args) => remove::run(args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("sectool: {error}");
        ExitCode::from(2)
    })
}
