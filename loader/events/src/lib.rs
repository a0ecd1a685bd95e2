//! What a run reports, and to whom: the `--log` file, the terminal under `--explain`, and
//! `sectool watch`; and the record for `sectool log`. Nothing here enforces.
//!
//! The gateway and the broker hand each [`Event`] to a [`Reporter`], which sends it to the
//! supervisor. There the [`Journal`] decides who hears of it.
#![forbid(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod control;
mod denial;
mod journal;
mod json;
pub mod record;
mod report;
mod reporter;
mod traffic;

pub use denial::{Denial, Program};
pub use journal::{Journal, Outputs};
pub use json::{json_line, rfc3339};
pub use reporter::{Event, Reporter};
pub use traffic::{Route, Traffic, UNLISTED, Verdict};

/// How long a connection waits under `net.unlisted = "ask"`. After that, the answer is no.
pub const TIME_TO_ANSWER: std::time::Duration = std::time::Duration::from_secs(60);
