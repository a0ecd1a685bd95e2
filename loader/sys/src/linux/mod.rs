//! The wrappers for Linux.

pub mod channel;
mod descriptors;
pub mod lease;
mod mounts;
pub mod netlink;
mod network;
mod poll;
mod privileges;
mod process;
pub mod process_tree;
mod result;
mod seccomp;

pub use {descriptors::*, mounts::*, network::*, poll::*, privileges::*, process::*, seccomp::*};
