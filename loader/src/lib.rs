//! Runs an executable inside the limits that it carries.
//!
//! An agent's author needs one function of this library, [`confine_self`].

// `launch` reads the policy, `plan` resolves it for this machine, and `platform` enforces the plan
// with the help of `unix`.
mod admission;
mod cli;
mod error;
#[cfg(target_os = "linux")]
mod explain;
mod launch;
mod launcher;
mod plan;
mod program;
#[cfg(target_os = "linux")]
mod review;
mod unix;

// The rest of the crate uses only what both of these export.
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(target_os = "macos")]
use macos as platform;

pub use launcher::confine_self;

/// For this project's own executables. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::admission::admit;
    pub use crate::cli::HELP;
    pub use crate::launch::main;
    pub use crate::launcher::{LOADER, find as find_command};
    pub use crate::plan::*;
    pub use crate::platform::Machine;
    pub use crate::program::{find as find_program, read_policy};
    #[cfg(target_os = "linux")]
    pub use crate::{
        explain::{is_harmless_call, is_harmless_path},
        linux::{control, gain_owners_rights, observe},
    };

    #[cfg(target_os = "linux")]
    pub mod review {
        pub use crate::review::*;
    }
}
