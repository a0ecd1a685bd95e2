//! From the command line to a plan, and on to its enforcement.
//!
//! This is the loader, as a library: `sectool` shares its admission checks and its description of
//! the command line. It may change in any release.
#![forbid(unsafe_code)]

mod admission;
mod cli;
mod launch;
mod launcher;
mod retention;
mod start;
mod wrapped;

pub use admission::{admit, beyond, check_configuration};
pub use cli::command;
pub use launcher::{LOADER, confine_self};
pub use wrapped::find as find_command;

use cli::Request;
use sandbox_plan::error::{Result, Step, tell};
use std::io::{self, Write};

/// Returns only if the program did not take this process's place. `role` is [`LOADER`], unless
/// `sectool wrap` has made this executable a launcher.
pub fn main(role: &[u8]) -> u8 {
    let status = match launcher::is_loader(role) {
        true => run_command_line(),
        false => launcher::run(),
    };
    status.unwrap_or_else(|error| {
        tell(&error);
        error.status
    })
}

fn run_command_line() -> Result<u8> {
    match cli::parse(std::env::args_os())? {
        Request::Print(text) => io::stdout()
            .write_all(text.as_bytes())
            .map(|()| 0)
            .step("write"),
        Request::Run(options) => launch::run(options, None),
    }
}
