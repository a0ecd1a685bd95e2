//! From the command line to a plan, and on to its enforcement.
//!
//! This is the loader, as a library: `sectool` shares its admission checks and its description of
//! the command line. It may change in any release.
#![forbid(unsafe_code)]

mod admission;
mod cli;
mod launch;
mod launcher;
mod policy_source;
mod retention;
mod start;
mod wrapped;

pub use admission::{admit, beyond, check_configuration};
pub use cli::command;
pub use launcher::{LOADER, Role, confine_self};
pub use wrapped::find as find_command;

use cli::Request;
use sandbox_plan::error::{Result, Step};
use std::io::{self, Write};

/// Returns only if the program did not take this process's place. `role` is [`LOADER`], unless
/// `sectool` has given this copy another [`Role`].
pub fn main(role: &[u8]) -> u8 {
    let status = match Role::of(role) {
        Role::Loader => run_command_line(),
        Role::Launcher => launcher::run(),
        Role::Embedded => launcher::run_embedded(),
    };
    status.unwrap_or_else(|error| {
        error.tell();
        error.status
    })
}

fn run_command_line() -> Result<u8> {
    let request = cli::parse(std::env::args_os());
    let report = match &request {
        Ok(Request::Run(options)) => options.report,
        Ok(Request::Print(_)) => None,
        Err(_) => cli::report_despite_errors(std::env::args_os()),
    };
    report.map_or(Ok(()), sandbox_supervisor::report::open)?;
    match request? {
        Request::Print(text) => io::stdout()
            .write_all(text.as_bytes())
            .map(|()| 0)
            .step("write"),
        Request::Run(options) => launch::run(*options, None),
    }
}
