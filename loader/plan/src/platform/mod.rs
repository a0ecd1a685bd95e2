//! What planning asks of the operating system that it runs on.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub use linux::{home_of_account, open_exact, open_exact_at, respell};
#[cfg(target_os = "macos")]
pub use macos::{home_of_account, open_exact, respell};
