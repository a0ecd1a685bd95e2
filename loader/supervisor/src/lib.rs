//! Starts, confines and ends the processes of a supervised run.
//!
//! The supervisor is the process that the user started. It passes on signals, prints what its
//! helpers report, and parses nothing that the program wrote.
#![forbid(unsafe_code)]

mod gateway;
#[cfg(target_os = "linux")]
mod linux;
mod log;
mod logins;
#[cfg(target_os = "macos")]
mod macos;
mod record;
pub mod report;
mod variables;

pub use gateway::pass_on_certificates;
pub use gateway::stand_ins;
#[cfg(target_os = "linux")]
pub use linux::run;
pub use log::open as open_log;
pub use logins::hand_out as hand_out_logins;
#[cfg(target_os = "macos")]
pub use macos::run;
