//! Judges a run's changes to guarded files, and keeps those that it holds. docs/guards.md has the rules.
//!
//! The [`Judge`] answers the file broker, in a confined process that may start git. It reads whatever
//! the program has written, so it believes git only where it can check a hash. `sectool` uses the rest
//! to show and apply what is held.
#![forbid(unsafe_code)]

pub mod git;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;
