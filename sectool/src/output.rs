//! Writing a report.

use policy_format::text::escape_json;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

/// A reader that has had enough, such as `head`, is no error.
pub fn text(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// One line of JSON. It also escapes what JSON allows, but a terminal would act on.
pub fn json(value: &serde_json::Value) -> io::Result<()> {
    text(&(escape_json(&value.to_string()) + "\n"))
}

pub fn verdict(is_yes: bool) -> ExitCode {
    if is_yes {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
