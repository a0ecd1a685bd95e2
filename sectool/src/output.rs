//! Writing a report.

use policy_format::text::is_hidden;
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
    let escaped = |c| match is_hidden(c) {
        true => format!("\\u{:04x}", c as u32),
        false => String::from(c),
    };
    text(&(value.to_string().chars().map(escaped).collect::<String>() + "\n"))
}

pub fn verdict(is_yes: bool) -> ExitCode {
    if is_yes {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
