//! Has the kernel enforce a plan: Landlock, seccomp and the view on Linux, and Seatbelt on macOS.
//!
//! Every run ends in [`confine`], which confines the calling process and execs the program.
#![forbid(unsafe_code)]

mod arguments;
pub mod descriptors;
mod hold;
pub mod home;
mod job;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub mod scratch;
mod sweep;

pub use hold::Hold;
pub use job::{Job, Stop};
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
