//! Why the program did not start.

use policy_format::text::escape;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;

pub const REFUSED: u8 = 125;
pub const CANNOT_EXECUTE: u8 = 126;
pub const NOT_FOUND: u8 = 127;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Error {
    pub status: u8,
    /// Safe on a terminal.
    pub message: String,
}

impl Error {
    pub fn refused(message: impl Display) -> Error {
        Error {
            status: REFUSED,
            message: message.to_string(),
        }
    }

    /// Tells the user that the program does not start.
    pub fn tell(&self) {
        send(&self.message, Some(self.status))
    }

    /// With the status that a shell gives for the same failure.
    pub fn cannot_run(program: &Path, error: io::Error) -> Error {
        let status = match error.kind() {
            io::ErrorKind::NotFound => NOT_FOUND,
            _ => CANNOT_EXECUTE,
        };
        Error {
            status,
            message: format!("cannot run {}: {error}", escape(program)),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Names the step that failed.
pub trait Step<T> {
    fn step(self, step: &str) -> Result<T>;
    fn step_at(self, step: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, step: &str) -> Result<T> {
        self.map_err(|error| Error::refused(format_args!("cannot {step}: {error}")))
    }

    fn step_at(self, step: &str, path: impl AsRef<Path>) -> Result<T> {
        self.or_else(|error| Err(error).step(&format!("{step} {}", escape(path.as_ref()))))
    }
}

/// Takes a message, and the exit status if that is why the program does not start.
pub type Recipient = fn(&str, Option<u8>);

/// If it is set, it gets every message in the place of standard error.
pub static RECIPIENT: OnceLock<Recipient> = OnceLock::new();

/// Tells the user. Where standard error is closed, there is nobody to tell.
pub fn tell(message: impl Display) {
    send(&message.to_string(), None)
}

fn send(message: &str, status: Option<u8>) {
    match RECIPIENT.get() {
        Some(recipient) => recipient(message, status),
        None => _ = io::stderr().write_all(format!("sandbox-load: {message}\n").as_bytes()),
    }
}
