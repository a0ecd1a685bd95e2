//! Runs an executable inside the limits that it carries.
//!
//! An agent's author needs one function of this library, [`confine_self`].

// `launch` reads the policy, `plan` resolves it for this machine, and `linux` enforces the plan.
mod admission;
mod cli;
mod error;
mod explain;
mod launch;
mod launcher;
mod linux;
mod plan;
mod program;
mod review;

use linux as platform;

pub use launcher::confine_self;

/// For this project's own executables. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::cli::HELP;
    pub use crate::explain::{is_harmless_call, is_harmless_path};
    pub use crate::launch::main;
    pub use crate::launcher::{LOADER, find as find_command};
    pub use crate::plan::*;
    pub use crate::platform::{Machine, control, observe};
    pub use crate::program::read_policy;

    pub mod review {
        pub use crate::review::*;
    }
}
