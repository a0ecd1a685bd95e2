//! Runs an executable inside the limits that it carries.
//!
//! `launch` reads the policy, `plan` resolves it for this machine, and `linux` enforces the plan.

mod admission;
mod cli;
mod error;
mod launch;
mod linux;
mod plan;
mod program;

/// For this project's own executables. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::launch::main;
    pub use crate::linux::Machine;
    pub use crate::plan::*;
    pub use crate::program::read_policy;
}
